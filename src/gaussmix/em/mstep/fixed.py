"""The M-step with some parameters fixed."""

from gaussmix.arrays import Array
from gaussmix.em.fixed import Fixed
from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.parameters.layout import Statistics, Sums


class FixedParameters(Amended):
    def __init__(self, inner: MStep, fixed: Fixed) -> None:
        super().__init__(inner)
        self.fixed = fixed

    def amend(self, sums: Sums) -> None:
        self.fixed.pin_means(sums)

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        self.inner.maximise(statistics, spans)
        self.fixed.restore(self.params)
