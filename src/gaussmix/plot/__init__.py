"""Pictures of mixtures and fits. Nothing here calls `show`. Up to 30 components get a key.

Examples
--------
>>> from gaussmix import Mixture, plot
>>> mixture = Mixture([0.7, 0.3], [0, 6], [1, 1])
>>> ax = plot.density(mixture, mixture.sample(500, random_state=0)[0])
>>> ax.get_ylabel()
'density'
"""

from gaussmix.plot.fits import convergence, selection
from gaussmix.plot.mixtures import density, pairs
from gaussmix.plot.profile import profiles

__all__ = ["convergence", "density", "pairs", "profiles", "selection"]
