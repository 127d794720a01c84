"""One read of the rows for a batch of models, and two shortcuts that are taken where they cost no accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussmix.kernels.gaps import accumulate_with_gaps
from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.kernels.sums import accumulate
from gaussmix.model.precision import float32_factors, survives_float32
from gaussmix.rows.base import Rows, Summary
from gaussmix.rows.block import Array, Block

_NO_SCATTERS = np.empty((0, 0))


@dataclass(slots=True)
class Pass:
    """The block function of the E-step, for the models in `spans`."""

    factors: Array
    table: Array | None  # for rows with gaps
    spans: Array
    tied: Array
    most_components: int
    reweighs: Sequence[Any]  # for each model, or empty
    d: int
    pooled: bool = False  # whether tied models sum one matrix each, instead of one for each component

    def __call__(self, block: Block) -> Summary:
        (k, width), n_models = self.factors.shape, len(self.tied)
        sums = np.zeros((k, 1 + 2 * self.d if self.pooled else width))
        totals = sums, np.zeros((n_models, 2)), np.zeros((n_models, width)) if self.pooled else _NO_SCATTERS
        if not self.reweighs:
            self._add(block, None, self.spans, totals)
        for m in range(len(self.spans) if self.reweighs else 0):
            self._add(block, self.reweighs[self.spans[m, 0]](block), self.spans[m : m + 1], totals)
        return totals

    def _add(self, block: Block, weights: Array | None, spans: Array, totals: tuple[Array, Array, Array]) -> None:
        """`weights` replace the block's own."""
        if block.device:
            block.device.accumulate(weights, self.factors, spans, totals[:2])
            return
        weights, models = block.weights if weights is None else weights, (spans, self.tied, self.most_components)
        if self.table is not None and block.has_gaps:
            accumulate_with_gaps(block.values, weights, self.factors, self.table, *models, totals)
        else:
            accumulate(block.as_type(self.factors.dtype), weights, self.factors, None, *models, totals)

    def read(self, rows: Rows, cost: float, may_pool: bool) -> tuple[Array, Array]:
        """The packed sums, and each model's log-likelihood and doubt."""
        self.pooled = may_pool and self._are_close()
        sums, likelihoods, scatters = rows.reduce(self, cost)
        return self._shared_out(sums, scatters) if self.pooled else sums, likelihoods

    def read_in_float32(self, rows: Rows, cost: float, may_pool: bool, params: Array) -> tuple[Array, Array] | None:
        """As `read`, or None if the parameters or the result show that float32 will not do."""
        exact, d = self.factors, self.d
        if (rounded := float32_factors(params, exact, d)) is None:
            return None
        with np.errstate(all="ignore"):
            sums, likelihoods = replace(self, factors=rounded).read(rows, cost, may_pool)
        if not survives_float32(sums, params, d, self.pooled and len(self.tied) == 1):
            return None
        # Rounding a factor errs the same way for every row, so it would add up. Undo it.
        counts, firsts, seconds = unpack(sums, d)
        moved = rounded[:, 1 : 1 + d] - exact[:, 1 : 1 + d]
        crossed = moved * firsts if seconds.ndim == 2 else moved[:, :, None] * firsts[:, None]
        seconds += crossed + (crossed if seconds.ndim == 2 else crossed.mT)
        firsts += counts[:, None] * moved
        lost = np.subtract(exact[:, 0], rounded[:, 0], where=counts > 0, out=np.zeros(len(counts)))
        lost += np.log(diagonals(rounded, d) / diagonals(exact, d)).sum(axis=1)
        for model, low, high in self.spans.tolist():
            likelihoods[model, 0] += counts[low:high] @ lost[low:high]
        return sums, likelihoods

    def _are_close(self) -> bool:
        """Whether each model's means are near enough for sums about the first of them not to cancel."""
        _, means, inverses = unpack(self.factors, self.d)
        reach = max(
            (np.einsum("kj,ij->ki", means[low:high] - means[low], inverses[low]) ** 2).sum(axis=1).max()
            for _, low, high in self.spans.tolist()
        )
        return reach < (1e4 if self.factors.dtype == np.float64 else 300)

    def _shared_out(self, diagonal_sums: Array, scatters: Array) -> Array:
        """Full sums in which every component has its model's pooled covariance."""
        d, sums = self.d, np.zeros(self.factors.shape)
        sums[:, : 1 + d] = diagonal_sums[:, : 1 + d]
        for model, low, high in self.spans.tolist():
            counts, firsts, seconds = unpack(sums[low:high], d)
            shifts = firsts / np.maximum(counts, 1e-200)[:, None]
            means = self.factors[low:high, 1 : 1 + d].astype(float)
            offsets = means - means[0] + shifts
            within = scatters[model, 1 + d :].reshape(d, d) - np.einsum("ki,kj->ij", offsets * counts[:, None], offsets)
            np.multiply((counts / counts.sum())[:, None, None], within, out=seconds)
            seconds += firsts[:, :, None] * shifts[:, None]
        return sums
