"""The E-step for rows that may have missing values, on the CPU (Ghahramani and Jordan 1994).

A gap counts at its conditional mean and covariance, given the rest of its row. Blocks with none take the dense way.
"""

from functools import cached_property

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.block import Block
from gaussmix.estep.base import Scores
from gaussmix.estep.dense import Dense
from gaussmix.kernels.gaps import accumulate_with_gaps, gap_terms, score_with_gaps
from gaussmix.kernels.sums import Accumulators
from gaussmix.parameters.layout import Factors


class MissingValues(Dense):
    @cached_property
    def _gap_terms(self) -> Array:
        return gap_terms(self.models.factors)

    def _add(self, block: Block, weights: Array | None, factors: Factors, spans: Array, totals: Accumulators) -> None:
        if block.has_gaps:
            tied, most, noise = self.models.tied, self.models.most_components, self.models.noise
            accumulate_with_gaps(block.values, weights, factors, self._gap_terms, spans, tied, most, totals, noise)
        else:
            super()._add(block, weights, factors, spans, totals)

    def score(self, block: Block, with_responsibilities: bool = False) -> Scores:
        # A gap shows as a hopeless density, which spares clean rows a pass to look for one.
        if block.shows_gaps:
            return self._score_with_care(block, with_responsibilities)
        return super().score(block, with_responsibilities)

    def _score_with_care(self, block: Block, with_responsibilities: bool) -> Scores:
        if not block.has_gaps:
            return super()._score_with_care(block, with_responsibilities)
        responsibilities = np.empty((block.n_rows, len(self.models.factors))) if with_responsibilities else None
        lines = self._score_gaps(block, responsibilities, None)
        return Scores(lines[0], lines[1], lines[2], responsibilities)

    def impute(self, block: Block) -> Array:
        filled = block.values.copy()
        if block.has_gaps:
            self._score_gaps(block, None, filled)
        return filled

    def far_rows(self, block: Block, limit: float) -> tuple[Array, Array]:
        """A row with its gaps filled is as far from its component as its observed columns are."""
        filled = Block(self.impute(block), block.weights, has_gaps=False) if block.has_gaps else block
        return super().far_rows(filled, limit)

    def _score_gaps(self, block: Block, responsibilities: Array | None, filled: Array | None) -> Array:
        factors, tied = self.models.factors, bool(self.models.tied[0])
        return score_with_gaps(block.values, factors, self._gap_terms, tied, responsibilities, filled)
