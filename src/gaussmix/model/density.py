"""A mixture made ready to score blocks of rows."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np

from gaussmix.kernels.gaps import gap_table, score_with_gaps
from gaussmix.kernels.linalg import try_factorising
from gaussmix.kernels.scores import score
from gaussmix.model.precision import float32_factors, is_trustworthy, suits_float32
from gaussmix.rows.base import Rows, Summary
from gaussmix.rows.block import Array, Block, counted_weights


def pass_cost(n_components: int, width: int) -> float:
    """Rough nanoseconds per row of a pass over packed components."""
    return n_components * (3 + width / 12)


class Density:
    def __init__(self, params: Array, d: int) -> None:
        self.params, self.d = params, d
        spread = params[:, 1 + d :]
        self.tied = len(params) > 1 and spread.shape[1] > d and bool((spread == spread[0]).all())
        self.cost = pass_cost(*params.shape)
        if (factors := try_factorising(params.copy(), d, self.tied)) is None:
            raise ValueError("Every covariance must be positive definite.")
        self.factors = self._scoring = factors

    def suited_to(self, rows: Rows) -> Density:
        """For results that will be rounded to the rows' precision anyway."""
        if not (rows.in_memory and suits_float32(rows, self.cost)):
            return self
        rounded, density = float32_factors(self.params, self.factors, self.d), copy.copy(self)
        density._scoring = self.factors if rounded is None else rounded
        return density

    @cached_property
    def _table(self) -> Array:
        return gap_table(self.factors, self.d)

    def _score(self, block: Block, shares: bool = False, filled: Array | None = None) -> tuple[Array, Any]:
        """The lines of `best` and, if asked, the responsibilities."""

        def table(dtype: Any) -> Array | None:
            return np.empty((block.n_rows, len(self.factors)), dtype) if shares else None

        # A gap or an infinity shows as a hopeless density, which spares clean rows a pass to look for them.
        if not block.shows_gaps:
            dtype = self._scoring.dtype
            best = score(block.as_type(dtype), self._scoring, self.tied, responsibilities := table(dtype))
            if is_trustworthy(best[0]):
                return best, responsibilities
        responsibilities = table(float)
        if block.has_gaps:
            best = score_with_gaps(block.values, self.factors, self._table, self.tied, responsibilities, filled)
        else:
            best = score(block.values, self.factors, self.tied, responsibilities)
        return best, responsibilities

    def best(self, block: Block) -> Array:
        """Three lines: each row's log-density, likeliest component, and that component's probability."""
        return block.device.score(self.factors).cpu().numpy() if block.device else self._score(block)[0]

    def farther_than(self, block: Block, limit: float) -> tuple[Array, Array]:
        """The numbers of the rows beyond this squared distance from their component, and their distances."""
        if block.device:
            return block.device.farther_than(self.factors, limit)
        log_density, labels, _ = self._score(block)[0]
        distances = 2 * (self.factors[labels.astype(np.intp), 0] - log_density)
        far = np.flatnonzero((distances > limit) & (True if block.weights is None else block.weights > 0))
        return far, distances[far]

    def impute(self, block: Block) -> Array:
        filled = block.values.copy()
        if block.has_gaps:
            self._score(block, filled=filled)
        return filled

    def _lines(self, block: Block) -> Array:
        """As `best`, but left on the block's device."""
        return block.device.score(self.factors) if block.device else self._score(block)[0]

    def logpdf(self, block: Block) -> Array:
        return self._lines(block)[0]

    def labels(self, block: Block) -> Array:
        return self._lines(block)[1]

    def responsibilities(self, block: Block) -> Array:
        if block.device:
            return block.device.score(self.factors, responsibilities=True)
        return self._score(block, shares=True)[1]

    def totals(self, rows: Rows) -> tuple[float, float, float]:
        """The rows' weight, their log-likelihood, and minus the log-probability of their likeliest labelling."""
        mass, log_likelihood, doubt = map(float, rows.reduce(self._block_totals, self.cost))
        if mass == 0:
            raise ValueError("There is nothing to score: every row is empty or has zero weight.")
        return mass, log_likelihood, doubt

    def _block_totals(self, block: Block) -> Summary:
        if block.device:
            return block.device.totals(self.factors)
        weights = counted_weights(block)
        log_density, _, probability = self.best(block)
        return weights.sum(), (weights * log_density).sum(), -(weights * np.log(probability)).sum()
