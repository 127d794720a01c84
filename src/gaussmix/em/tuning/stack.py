"""The statistics of a batch of models, so that tuning them all takes one trip through NumPy."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.lineup import Lineup
from gaussmix.em.scales import Scales
from gaussmix.parameters.layout import Statistics


class Stack:
    """Each model has its statistics on `n_rows` rows, of which `n` leaves out its noise."""

    def __init__(self, lineup: Lineup, statistics: Statistics, n_rows: float | Array, scales: Scales) -> None:
        self.lineup, self.scales, self._statistics = lineup, scales, statistics
        self.d, self.sizes, self.spans = lineup.d, lineup.sizes, lineup.spans
        self.total, self.each = lineup.total, lineup.each
        self.n_rows = lineup.of_set(n_rows)
        self.counts, self.means = self.each(self.n_rows) * statistics.weights, statistics.means
        self.n, self.variances = self.total(self.counts), np.maximum(statistics.variances, 0)
        self.weights = self.counts / self.each(self.n)
        self.floor = lineup.of_set(scales.floor[:, :-1], 1)  # for each model

    @property
    def covariances(self) -> Array:
        return self._statistics.covariances

    def covariances_plus(self, variances: Array) -> Array:
        statistics = self._statistics.copy()
        statistics.variances[:] += variances
        return statistics.covariances

    def overall_variances(self, variances: Array) -> Array:
        """For each model, those of all its rows if its components have these."""
        weights = self.weights[:, None]
        deviations = self.means - self.each(self.total(weights * self.means))
        return self.total(weights * (deviations**2 + variances))
