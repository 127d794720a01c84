"""The maximum-likelihood M-step of the 14 covariance families."""

from collections.abc import Sequence

import numpy as np

from gaussmix.em.mstep.base import MStep
from gaussmix.em.records import Rules, Start, spans_of, stacked
from gaussmix.kernels.constrain import EQUAL, constrain
from gaussmix.kernels.decompose import decompose
from gaussmix.kernels.linalg import factorise
from gaussmix.kernels.packed import unpack
from gaussmix.rows.block import Array

TO_THE_END = 1e-13, 1000


class Likelihood(MStep):
    """`turning` limits the turning of shared axes: the least gain per row of a cycle, and the most cycles."""

    def __init__(self, starts: Sequence[Start], rules: Rules, turning: tuple[float, int]) -> None:
        self.rules, self.turning, self.d = rules, turning, starts[0].family.d
        self.params = np.concatenate([start.packed for start in starts])
        self.unsettled, self._no_penalty = np.zeros(len(starts)), np.zeros(len(starts))
        self.singular = np.zeros(len(starts), bool)
        self._sizes = [len(start.packed) for start in starts]
        self._factors = np.zeros(self.params.shape)
        self._families = np.array([start.family.rule for start in starts])
        self._tied = np.array([start.family.code == "EEE" for start in starts])
        self._own_floors = stacked([start.tuning.floors for start in starts], self._sizes, self.d)
        # Diagonal families are floored before they are constrained, and must not be again.
        self._matrix_floor = rules.floor[:-1] * starts[0].family.full
        self._frames = None if all(start.family.closed_form for start in starts) else self._first_frames(starts)
        self._accepted_frames: Array | None = None

    def _first_frames(self, starts: Sequence[Start]) -> Array:
        nearby = [start.packed if start.nearby is None else start.nearby for start in starts]
        weights, _, covariances = unpack(np.concatenate(nearby), self.d)
        least = self.rules.floor[-1] + self.rules.ridge + 1e-300
        if covariances.ndim == 2:
            return np.maximum(covariances, least)
        pooled = np.add.reduceat(weights[:, None, None] * covariances, spans_of(self._sizes)[:, 1])
        common = np.repeat(self._families[:, 2] == EQUAL, self._sizes)[:, None, None]
        axes = np.linalg.eigh(np.where(common, np.repeat(pooled, self._sizes, axis=0), covariances))[1][:, :, ::-1]
        variances = np.maximum((axes * (covariances @ axes)).sum(axis=1), least)
        return np.concatenate([variances, axes.transpose(0, 2, 1).reshape(len(axes), -1)], axis=1)

    def maximise(self, moments: Array, spans: Array) -> None:
        constrain(moments, spans, self._families, self._own_floors, self.rules.floor, self.rules.ridge, self.params)
        if self._frames is not None:
            most, d = max(self._sizes), self.d
            scratch = np.empty((most, self.params.shape[1])), np.empty((most, d)), np.empty(d)
            arguments = self.params, spans, self._families, self._matrix_floor, self._frames
            decompose(*arguments, *scratch, *self.turning, self.unsettled)

    def factors(self, spans: Array) -> Array:
        factorise(self.params, spans, self._tied, self._matrix_floor, self._factors, self.singular)
        return self._factors

    def penalty(self, spans: Array) -> Array:
        return self._no_penalty

    def settle(self, accepted: Array) -> None:
        """Roll back the axes of a rejected leap, which would otherwise start the next M-step."""
        if self._frames is not None:
            if self._accepted_frames is not None and not accepted.all():
                rejected = np.repeat(accepted == 0, self._sizes)
                self._frames[rejected] = self._accepted_frames[rejected]
            self._accepted_frames = self._frames.copy()
