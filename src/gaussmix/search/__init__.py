"""Finding the best optimum of a model, and the best model."""
