"""The maximum-likelihood M-step of the 14 covariance families."""

from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.batch import Starts
from gaussmix.em.mstep.base import MStep
from gaussmix.em.records import Settings
from gaussmix.kernels.constrain import EQUAL, VARIABLE, constrain
from gaussmix.kernels.decompose import decompose
from gaussmix.kernels.linalg import factorise
from gaussmix.parameters.layout import Factors, Parameters, Statistics, Sums

_LAPACK_COLUMNS = 16  # from which LAPACK finds a component's axes sooner than Jacobi's rotations from the last ones


class Cycles(NamedTuple):
    """The limits on an iterative M-step."""

    least_gain: float  # per row, of one cycle
    most: int


TO_THE_END = Cycles(1e-13, 1000)


def _principal_axes(covariances: Array) -> Array:
    """Each matrix's eigenvectors as columns, the widest first."""
    return np.linalg.eigh(covariances)[1][:, :, ::-1]


class Likelihood(MStep):
    """A family with no closed form keeps a frame for each component: its variances along its axes, and the axes."""

    def __init__(self, starts: Starts, settings: Settings, cycles: Cycles) -> None:
        self.lineup = lineup = starts.lineup
        self.settings, self.cycles, self.layout, self.params = settings, cycles, lineup.layout, starts.params.copy()
        self.last_gains, self._no_penalty = np.zeros(len(lineup)), np.zeros(len(lineup))
        self.singular = np.zeros(len(lineup), bool)
        self._factors = Factors.zeros(len(self.params), self.layout)
        self._constraints = lineup.of_family(lambda family: family.constraints)
        self._tied = lineup.of_family(lambda family: family.code == "EEE")
        self._own_floors, self._floors = starts.tunings.floors, lineup.of_set(settings.floor, 1)
        # Diagonal families are floored before they are constrained, and must not be again.
        self._matrix_floors = self._floors[:, :-1].copy() if self.layout.full else np.zeros((len(lineup), lineup.d))
        is_closed = all(family.closed_form for family in lineup.families)
        self._frames = None if is_closed else self._first_frames(starts.nearby)
        self._accepted_frames: Array | None = None

    def _first_frames(self, nearby: Parameters) -> Array:
        lineup, covariances = self.lineup, nearby.covariances
        least = lineup.each(self._floors[:, -1:]) + self.settings.ridge + 1e-300
        if not self.layout.full:
            return np.maximum(covariances, least)
        pooled = lineup.total(nearby.weights[:, None, None] * covariances)
        shares_axes = lineup.each(self._constraints[:, 2] == EQUAL)[:, None, None]
        axes = _principal_axes(np.where(shares_axes, lineup.each(pooled), covariances))
        variances = np.maximum((axes * (covariances @ axes)).sum(axis=1), least)
        return np.concatenate([variances, axes.mT.reshape(len(axes), -1)], axis=1)

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        params, floors, ridge = self.params.array, self._floors, self.settings.ridge
        constrain(statistics.array, spans, self._constraints, self._own_floors, floors, ridge, params)
        if self._frames is None:
            return
        most, d = self.lineup.sizes.max(), self.layout.d
        if d >= _LAPACK_COLUMNS:
            self._find_own_axes(self._frames, spans)
        scratch = np.empty((most, self.layout.width)), np.empty((most, d)), np.empty(d)
        decompose(
            params, spans, self._constraints, self._matrix_floors, self._frames, *scratch, *self.cycles, self.last_gains
        )

    def _find_own_axes(self, frames: Array, spans: Array) -> None:
        """For the families with one shape and free axes. `decompose` then has only LAPACK's rounding left to mend."""
        for m, low, high in spans.tolist():
            _, shape, orientation = self._constraints[m]
            covariances = self.params.covariances[low:high]
            if shape == EQUAL and orientation == VARIABLE and np.isfinite(covariances).all():
                frames[low:high, self.layout.d :] = _principal_axes(covariances).mT.reshape(high - low, -1)

    def factors(self, spans: Array) -> Factors:
        factorise(self.params, spans, self._tied, self._matrix_floors, self._factors, self.singular)
        return self._factors

    def amend(self, sums: Sums) -> None:
        pass

    def penalty(self, spans: Array) -> Array:
        return self._no_penalty

    def keep(self, is_accepted: Array) -> None:
        """Roll back the axes of a rejected extrapolation, which would otherwise start the next M-step."""
        if self._frames is not None:
            if self._accepted_frames is not None and not is_accepted.all():
                rejected = self.lineup.each(is_accepted == 0)
                self._frames[rejected] = self._accepted_frames[rejected]
            self._accepted_frames = self._frames.copy()
