"""The E-step for complete rows on the CPU. On large data it takes two shortcuts, where they cost no accuracy."""

from __future__ import annotations

import functools

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block
from gaussmix.estep import float32, pooling
from gaussmix.estep.base import EStep, Models, Scores, Totals
from gaussmix.kernels.scores import score
from gaussmix.kernels.sums import Accumulators, accumulate
from gaussmix.parameters.layout import Factors, Sums


class Dense(EStep):
    """A subclass changes how a block is summed in `_add`, which every way of reading goes through."""

    def __init__(self, rows: Rows, models: Models, may_round: bool = False) -> None:
        super().__init__(rows, models)
        self._rounded: Factors | None = None
        if may_round and float32.suits(rows, models.cost):
            self._rounded = float32.rounded_factors(models.params, models.factors)

    def accumulate(self, block: Block) -> Summary:
        return self._accumulate(self.models.factors, False, block)[:2]

    def _accumulate(self, factors: Factors, pooled: bool, block: Block) -> Accumulators:
        models = self.models
        totals = Accumulators.zeros(factors, len(models.tied), pooled)
        for weights, spans in self._weighings(block):
            self._add(block, weights, factors, spans, totals)
        return totals

    def _add(self, block: Block, weights: Array | None, factors: Factors, spans: Array, totals: Accumulators) -> None:
        values, models = block.as_type(factors.array.dtype), self.models
        accumulate(values, weights, factors, None, spans, models.tied, models.most_components, totals, models.noise)

    def read(self, rows: Rows) -> Totals:
        if self._rounded is not None and float32.holds_weights(rows):
            with np.errstate(all="ignore"):
                totals, pooled = self._read(rows, self._rounded)
            has_one_covariance = pooled and len(self.models.tied) == 1
            if float32.survives(totals.sums, self.models.params, has_one_covariance):
                return float32.corrected(totals, self.models, self._rounded, rows.survey.mass)
        return self._read(rows, self.models.factors)[0]

    def _read(self, rows: Rows, factors: Factors) -> tuple[Totals, bool]:
        """One pass in the factors' precision, and whether it was pooled."""
        models, cost = self.models, self._cost
        pooled = models.may_pool and pooling.suits(rows, cost, factors, models.spans)
        sums, by_model, scatters = rows.reduce(functools.partial(self._accumulate, factors, pooled), cost)
        full_sums = pooling.shared_out(sums, scatters, factors, models.spans) if pooled else Sums(sums, factors.layout)
        return Totals(full_sums, by_model), pooled

    def score(self, block: Block, with_responsibilities: bool = False) -> Scores:
        scores = self._score(block, self._rounded or self.models.factors, with_responsibilities)
        if float32.is_trustworthy(scores.log_densities):
            return scores
        return self._score_with_care(block, with_responsibilities)

    def _score_with_care(self, block: Block, with_responsibilities: bool) -> Scores:
        """For a block with a row that is not finite, or very far away."""
        _ = block.values  # Raises the error for an infinity, with its place.
        return self._score(block, self.models.factors, with_responsibilities)

    def _score(self, block: Block, factors: Factors, with_responsibilities: bool) -> Scores:
        dtype = factors.array.dtype
        responsibilities = np.empty((block.n_rows, len(factors)), dtype) if with_responsibilities else None
        lines = score(block.as_type(dtype), factors, bool(self.models.tied[0]), responsibilities)
        return Scores(lines[0], lines[1], lines[2], responsibilities)
