"""The M-step beside a noise component, whose share is what the Gaussians' weights leave."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.lineup import Lineup
from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.parameters.layout import Statistics


class BesideNoise(Amended):
    """The families pool covariances by weights that sum to 1, so they are scaled for that and then put back."""

    def __init__(self, inner: MStep, lineup: Lineup) -> None:
        super().__init__(inner)
        self._lineup = lineup

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        totals = np.ones(len(self._lineup))
        totals[spans[:, 0]] = self._lineup.total(statistics.weights)[spans[:, 0]]
        scaled, totals = statistics.copy(), self._lineup.each(totals)
        scaled.weights[:] /= totals
        self.inner.maximise(scaled, spans)
        self.params.weights[:] *= totals
