"""The M-step beside a noise component, whose share is what the Gaussians' weights leave."""

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.parameters.layout import Statistics, spans_of


class BesideNoise(Amended):
    """The families pool covariances by weights that sum to 1, so they are scaled for that and then put back."""

    def __init__(self, inner: MStep, sizes: Sequence[int]) -> None:
        super().__init__(inner)
        self._sizes, self._firsts = np.array(sizes), spans_of(sizes)[:, 1]

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        totals = np.ones(len(self._sizes))
        totals[spans[:, 0]] = np.add.reduceat(statistics.weights, self._firsts)[spans[:, 0]]
        scaled, totals = statistics.copy(), np.repeat(totals, self._sizes)
        scaled.weights[:] /= totals
        self.inner.maximise(scaled, spans)
        self.params.weights[:] *= totals
