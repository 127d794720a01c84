"""Pairing the components of two mixtures, whose order is arbitrary."""

from typing import NamedTuple

from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gaussmix.arrays import Array


class Components(NamedTuple):
    weights: Array  # (k,)
    means: Array  # (k, d)
    roots: Array  # (k, any): square roots of the covariances, flat


class Matching:
    """Squared differences between every component of `a` and every one of `b`, and the cheapest pairing."""

    def __init__(self, a: Components, b: Components) -> None:
        self.shifts = cdist(a.means, b.means, "sqeuclidean")
        self.spreads = cdist(a.roots, b.roots, "sqeuclidean")
        self.weights = (a.weights[:, None] - b.weights) ** 2
        self.costs = self.shifts + self.spreads + self.weights
        # By the Hungarian method: the numbers of the paired components in `a`, in order, and in `b`.
        self.pairs = linear_sum_assignment(self.costs)
