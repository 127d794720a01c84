"""A mixture made ready to score blocks of rows."""

from functools import cached_property

import numpy as np

from gaussmix.kernels.gaps import gap_table, score_with_gaps
from gaussmix.kernels.linalg import factorise
from gaussmix.kernels.scores import score
from gaussmix.rows.base import Array, Block, Rows, Summary, counted_weights


def pass_cost(n_components: int, width: int) -> float:
    """Rough nanoseconds per row of a pass over packed components."""
    return n_components * (3 + width / 12)


class Density:
    def __init__(self, params: Array, d: int) -> None:
        self.params, self.d = params, d
        spread = params[:, 1 + d :]
        self.shared = len(params) > 1 and spread.shape[1] > d and bool((spread == spread[0]).all())
        self.cost = pass_cost(*params.shape)
        self.factors = np.zeros(params.shape)
        spans = np.array([[0, 0, len(params)]])
        if not factorise(params.copy(), spans, np.array([self.shared]), np.zeros(d), self.factors):
            raise ValueError("Every covariance must be positive definite.")

    @cached_property
    def _table(self) -> Array:
        return gap_table(self.factors, self.d)

    def best(self, block: Block, responsibilities: Array | None = None, filled: Array | None = None) -> Array:
        """Three lines: each row's log-density, likeliest component, and that component's probability."""
        if block.device:
            return block.device.score(self.factors).cpu().numpy()
        if block.has_gaps:
            return score_with_gaps(block.values, self.factors, self._table, self.shared, responsibilities, filled)
        return score(block.values, self.factors, self.shared, responsibilities)

    def impute(self, block: Block) -> Array:
        filled = block.values.copy()
        if block.has_gaps:
            self.best(block, filled=filled)
        return filled

    def logpdf(self, block: Block) -> Array:
        return (block.device.score(self.factors) if block.device else self.best(block))[0]

    def labels(self, block: Block) -> Array:
        return (block.device.score(self.factors) if block.device else self.best(block))[1]

    def responsibilities(self, block: Block) -> Array:
        if block.device:
            return block.device.score(self.factors, responsibilities=True)
        result = np.empty((block.n_rows, len(self.factors)))
        self.best(block, result)
        return result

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
