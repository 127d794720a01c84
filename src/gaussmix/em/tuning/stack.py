"""The moments of several models in one array, so that tuning them all takes one trip through NumPy."""

from collections.abc import Sequence

import numpy as np

from gaussmix.em.records import spans_of
from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.model.families import Family
from gaussmix.rows.block import Array


def along(values: Array, covariances: Array) -> Array:
    """One value for each covariance, shaped to multiply them."""
    return values.reshape(-1, *[1] * (covariances.ndim - 1))


class Stack:
    """Models of one layout, each with its moments on n rows."""

    def __init__(self, families: Sequence[Family], moments: Sequence[Array], n: float) -> None:
        self.families, self.n, self.d = families, n, families[0].d
        self.sizes = np.array([len(part) for part in moments])
        self.spans, self._moments = spans_of(self.sizes), np.concatenate(moments)
        self.weights, self.means, _ = unpack(self._moments, self.d)
        self.counts, self.variances = n * self.weights, np.maximum(diagonals(self._moments, self.d), 0)

    def total(self, values: Array) -> Array:
        """For each model, the sum over its components."""
        return np.add.reduceat(values, self.spans[:, 1])

    def each(self, values: Array) -> Array:
        """For each component, its model's value."""
        return np.repeat(values, self.sizes, axis=0)

    def covariances_plus(self, variances: Array | float) -> Array:
        moments = self._moments.copy()
        diagonals(moments, self.d)[:] += variances
        return unpack(moments, self.d)[2]
