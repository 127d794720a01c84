"""The statistics of several models in one array, so that tuning them all takes one trip through NumPy."""

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Statistics, spans_of


class Stack:
    """Models of one layout, each with its statistics on `n_rows` rows. Each model's `n` leaves out its noise."""

    def __init__(self, families: Sequence[Family], statistics: Sequence[Statistics], n_rows: float) -> None:
        self.families, self.n_rows, self.d = families, n_rows, families[0].d
        sizes = [len(part) for part in statistics]
        self.sizes, self.spans, self._statistics = np.array(sizes), spans_of(sizes), Statistics.joined(statistics)
        self.counts, self.means = n_rows * self._statistics.weights, self._statistics.means
        self.n, self.variances = self.total(self.counts), np.maximum(self._statistics.variances, 0)
        self.weights = self.counts / self.each(self.n)

    def total(self, values: Array) -> Array:
        """For each model, the sum over its components."""
        return np.add.reduceat(values, self.spans[:, 1])

    def each(self, values: Array) -> Array:
        """For each component, its model's value."""
        return values.repeat(self.sizes, axis=0)

    @property
    def covariances(self) -> Array:
        return self._statistics.covariances

    def covariances_plus(self, variances: Array) -> Array:
        statistics = self._statistics.copy()
        statistics.variances[:] += variances
        return statistics.covariances
