"""What the EM loop asks of an M-step."""

from abc import ABC, abstractmethod

from gaussmix.rows.block import Array


class MStep(ABC):
    """The parameters of a batch of models, and their update. The loop climbs log-likelihood plus `penalty`.

    Each row of `spans` is a model's index, its first component and the end of its components. A method touches
    only those models.
    """

    params: Array  # packed, with one row for each component of each model
    unsettled: Array  # for each model, the gain per row of an iterative M-step's last cycle
    singular: Array  # for each model, whether its last `factors` failed

    @abstractmethod
    def maximise(self, moments: Array, spans: Array) -> None:
        """Set `params` to the best ones for rows with these moments."""

    @abstractmethod
    def factors(self, spans: Array) -> Array:
        """The packed factors of `params`, which a pass scores rows with."""

    @abstractmethod
    def penalty(self, spans: Array) -> Array:
        """For each model, what is added to the log-likelihood per row of the last `factors`."""

    @abstractmethod
    def settle(self, accepted: Array) -> None:
        """Hear, for each model, whether the loop kept its last parameters."""


class Amended(MStep):
    """An M-step that changes part of another."""

    def __init__(self, inner: MStep) -> None:
        self.inner, self.params = inner, inner.params
        self.unsettled, self.singular = inner.unsettled, inner.singular

    def maximise(self, moments: Array, spans: Array) -> None:
        self.inner.maximise(moments, spans)

    def factors(self, spans: Array) -> Array:
        return self.inner.factors(spans)

    def penalty(self, spans: Array) -> Array:
        return self.inner.penalty(spans)

    def settle(self, accepted: Array) -> None:
        self.inner.settle(accepted)
