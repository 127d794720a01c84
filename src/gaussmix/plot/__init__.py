"""Pictures of mixtures and fits. `model` is a Mixture or a fitted estimator. Nothing here calls `show`."""

from gaussmix.plot.fits import convergence, selection
from gaussmix.plot.mixtures import density, pairs

__all__ = ["convergence", "density", "pairs", "selection"]
