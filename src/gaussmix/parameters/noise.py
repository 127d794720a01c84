"""The noise component: a flat background beside the Gaussians (Banfield and Raftery 1993).

Within a fit, the Gaussians' weights sum to 1 less the noise's share, so the share needs no place of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.parameters.layout import Gaussians

N_NOISE_PARAMETERS = 2  # its share and its height, as mclust counts them
LEAST_SHARE = 1e-8  # which keeps it alive, and apart from the rounding in a sum of weights


class Noise(NamedTuple):
    share: float  # of the rows
    log_widths: Array  # (d,), of the box that it is spread over
    depth: float = 0.0  # nats by which it lies below that even spread, so that it takes only the wildest rows

    @property
    def log_height(self) -> float:
        """Its log-density at a whole row, anywhere, before its share is counted."""
        return -float(self.log_widths.sum()) - self.depth

    @property
    def log_level(self) -> float:
        """The same, times its share."""
        return math.log(self.share) + self.log_height

    def log_terms(self, values: Array) -> Array:
        """The level over each row's observed columns."""
        return self.log_level + np.isnan(values) @ self.log_widths

    def left_by(self, components: Gaussians) -> "Noise":
        """With the share that these components' weights leave."""
        return self._replace(share=max(1 - float(components.weights.sum()), LEAST_SHARE))


def with_total[Kind: Gaussians](components: Kind, total: float = 1.0) -> Kind:
    """With their weights scaled to this sum."""
    result = components.copy()
    result.weights[:] *= total / components.weights.sum()
    return result
