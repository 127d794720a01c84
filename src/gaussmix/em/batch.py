"""Several models side by side: their M-step, and the pass that they share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaussmix.em.passes import Pass
from gaussmix.em.records import Rules, Start
from gaussmix.kernels.constrain import EQUAL, constrain
from gaussmix.kernels.decompose import decompose
from gaussmix.kernels.gaps import gap_table
from gaussmix.kernels.linalg import factorise
from gaussmix.kernels.packed import unpack
from gaussmix.model.density import pass_cost
from gaussmix.model.families import Family
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array

# All but the last sentence is scikit-learn's wording, which users' code matches.
_SINGULAR = (
    "Fitting the mixture model failed because some components have ill-defined empirical covariance "
    "(for instance caused by singleton or collapsed samples). Try to decrease the number of components, "
    "increase reg_covar, or scale the input data. reg_covar='auto' avoids this."
)


class Batch:
    """The parameters of several models in one layout, and their M-step."""

    def __init__(self, starts: Sequence[Start], rules: Rules) -> None:
        self.rules, self.d = rules, starts[0].family.d
        sizes = [len(start.packed) for start in starts]
        ends = np.cumsum(sizes)
        self.most = max(sizes)
        self.spans = np.stack([np.arange(len(starts)), ends - sizes, ends], axis=1)
        self.params = np.concatenate([start.packed for start in starts])
        self.factors = np.zeros(self.params.shape)
        self.families = np.array([start.family.rule for start in starts])
        self.tied = np.array([start.family.code == "EEE" for start in starts])
        # Diagonal families are floored before they are constrained, and must not be again.
        self.matrix_floor = rules.floor[:-1] * starts[0].family.full
        self.reweighs = [start.reweigh for start in starts if start.reweigh]
        self.unsettled = np.zeros(len(starts))
        self.cost = pass_cost(*self.params.shape)
        self.may_pool = rules.pool and self.d >= 6 and min(sizes) > 1 and bool(self.tied.all())
        self.was_float32 = False  # the last pass
        self.frames = None if all(start.family.closed_form for start in starts) else self._first_frames(sizes)
        self._accepted_frames: Array | None = None

    def _first_frames(self, sizes: list[int]) -> Array:
        weights, _, covariances = unpack(self.params, self.d)
        least = self.rules.floor[-1] + self.rules.ridge + 1e-300
        if covariances.ndim == 2:
            return np.maximum(covariances, least)
        pooled = np.add.reduceat(weights[:, None, None] * covariances, self.spans[:, 1])
        common = np.repeat(self.families[:, 2] == EQUAL, sizes)[:, None, None]
        axes = np.linalg.eigh(np.where(common, np.repeat(pooled, sizes, axis=0), covariances))[1][:, :, ::-1]
        variances = np.maximum((axes * (covariances @ axes)).sum(axis=1), least)
        return np.concatenate([variances, axes.transpose(0, 2, 1).reshape(len(axes), -1)], axis=1)

    def maximise(self, moments: Array, spans: Array, tolerance: float = 1e-13, most_cycles: int = 1000) -> None:
        """The M-step of the models in `spans`. The last two arguments limit the turning of shared axes."""
        rules, d = self.rules, self.d
        constrain(moments, spans, self.families, rules.floor, rules.ridge, self.params)
        if self.frames is not None:
            scratch = np.empty((self.most, self.params.shape[1])), np.empty((self.most, d)), np.empty(d)
            arguments = self.params, spans, self.families, self.matrix_floor, self.frames
            decompose(*arguments, *scratch, tolerance, most_cycles, self.unsettled)
        if rules.held is not None:
            rules.held.restore(self.params)

    def keep_frames(self, accepted: Array) -> None:
        """Roll back the models whose step was not accepted, or a rejected leap's axes would start the next M-step."""
        if self.frames is not None:
            if self._accepted_frames is not None and not accepted.all():
                rejected = np.repeat(accepted == 0, self.spans[:, 2] - self.spans[:, 1])
                self.frames[rejected] = self._accepted_frames[rejected]
            self._accepted_frames = self.frames.copy()

    def factorise(self, spans: Array) -> None:
        if not factorise(self.params, spans, self.tied, self.matrix_floor, self.factors):
            raise ValueError(_SINGULAR)

    def read(self, rows: Rows, spans: Array, in_float32: bool = False) -> tuple[Array, Array]:
        """One pass: the sums and the log-likelihood of the models in `spans`."""
        self.factorise(spans)
        d, cost = self.d, self.cost * len(spans) / len(self.spans)
        table = None if rows.has_gaps is False else gap_table(self.factors, d)
        e_step = Pass(self.factors, table, spans, self.tied, self.most, self.reweighs, d)
        pool = self.may_pool and table is None and not rows.on_device and rows.n_rows * cost > 1e6
        totals = e_step.read_in_float32(rows, cost, pool, self.params) if in_float32 else None
        self.was_float32 = totals is not None
        return totals or e_step.read(rows, cost, pool)


def m_step(family: Family, moments: Array, rules: Rules) -> Array:
    """The likeliest parameters of a family, given these moments."""
    batch = Batch([Start(family, moments, 0)], rules)
    batch.maximise(moments, batch.spans)
    batch.factorise(batch.spans)
    return batch.params
