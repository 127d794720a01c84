"""What the EM loop asks of an M-step."""

from abc import ABC, abstractmethod

from gaussmix.arrays import Array
from gaussmix.parameters.layout import Factors, Parameters, Statistics, Sums


class MStep(ABC):
    """The parameters of a batch of models, and their update. The loop climbs log-likelihood plus `penalty`.

    Each row of `spans` is a model's index, its first component and the end of its components. A method touches
    only those models.
    """

    params: Parameters  # of every component of every model
    last_gains: Array  # for each model, the gain per row of an iterative M-step's last cycle
    singular: Array  # for each model, whether its last `factors` failed

    @abstractmethod
    def maximise(self, statistics: Statistics, spans: Array) -> None:
        """Set `params` to the best ones for rows with these statistics."""

    @abstractmethod
    def factors(self, spans: Array) -> Factors:
        """The factors of `params`, which a pass scores rows with."""

    @abstractmethod
    def penalty(self, spans: Array) -> Array:
        """For each model, what is added to the log-likelihood per row of the last `factors`."""

    @abstractmethod
    def amend(self, sums: Sums) -> None:
        """Change a pass's sums, if need be, before the loop turns them into statistics."""

    @abstractmethod
    def keep(self, is_accepted: Array) -> None:
        """Hear, for each model, whether the loop kept its last parameters."""


class Amended(MStep):
    """An M-step that changes part of another."""

    def __init__(self, inner: MStep) -> None:
        self.inner, self.params = inner, inner.params
        self.last_gains, self.singular = inner.last_gains, inner.singular

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        self.inner.maximise(statistics, spans)

    def factors(self, spans: Array) -> Factors:
        return self.inner.factors(spans)

    def penalty(self, spans: Array) -> Array:
        return self.inner.penalty(spans)

    def amend(self, sums: Sums) -> None:
        self.inner.amend(sums)

    def keep(self, is_accepted: Array) -> None:
        self.inner.keep(is_accepted)
