"""From statistics to parameters. `base` has the interface, and each other module one way to meet it."""
