"""Reading rows under a model. `base` has the interface, and `choice` the table of what is supported."""
