"""The mixture distribution, and what can be computed from it."""
