"""The E-step for values that are known only to lie in intervals, and for rows that were recorded only within a window.

Under a window that holds a share P of the mixture, n recorded rows stand for n / P in all. The unrecorded ones count at
their expectations, and the likelihood is that of the recorded rows given the window (Lee and Scott 2012).
"""

from functools import cached_property

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.block import Block
from gaussmix.estep.base import Models, Scores, Totals
from gaussmix.estep.dense import Dense
from gaussmix.kernels.intervals import accumulate_intervals, score_intervals
from gaussmix.kernels.sums import Accumulators
from gaussmix.kernels.tiles import NO_WEIGHTS
from gaussmix.parameters.layout import Factors, Sums

_DEARNESS = 20  # of a probability, next to a density


class Intervals(Dense):
    def __init__(self, rows: Rows, models: Models, may_round: bool = False) -> None:
        super().__init__(rows, models._replace(cost=models.cost * (_DEARNESS if rows.extra_shapes else 1)))
        self._window = rows.window

    def _bounds(self, block: Block) -> tuple[Array, Array]:
        """A missing value may be anywhere, but a recorded row lies within the window."""
        lows, highs = block.extras["bounds"].swapaxes(0, 1) if block.extras else (block.values, block.values)
        lows, highs = np.fmax(lows, -np.inf), np.fmin(highs, np.inf)
        if self._window is not None:
            inner_lows, inner_highs = np.maximum(lows, self._window[0]), np.minimum(highs, self._window[1])
            overlaps = inner_lows < inner_highs
            lows, highs = np.where(overlaps, inner_lows, lows), np.where(overlaps, inner_highs, highs)
        return read_only(lows), read_only(highs)

    def _add(self, block: Block, weights: Array | None, factors: Factors, spans: Array, totals: Accumulators) -> None:
        if block.has_gaps:
            weights = read_only(np.where(np.isnan(block.values).all(axis=1), 0.0, 1.0 if weights is None else weights))
        if block.extras or block.has_gaps:
            own = NO_WEIGHTS if weights is None else weights
            accumulate_intervals(*self._bounds(block), own, factors, spans, totals.sums, totals.by_model)
        else:
            super()._add(block, weights, factors, spans, totals)

    @cached_property
    def _within_window(self) -> Accumulators:
        """The pass over one row whose intervals are the window: each model's log P, and its moments within."""
        assert self._window is not None
        models = self.models
        totals, (lows, highs) = Accumulators.zeros(models.factors, len(models.tied), False), read_only(self._window)
        accumulate_intervals(lows[None], highs[None], NO_WEIGHTS, models.factors, models.spans, *totals[:2])
        return totals

    def read(self, rows: Rows) -> Totals:
        totals = super().read(rows)
        if self._window is None:
            return totals
        params, within = self.models.params, Sums(self._within_window.sums, totals.sums.layout)
        for model, low, high in self.models.spans.tolist():
            own, sums = slice(low, high), totals.sums[low:high]
            # A top-up lowers a component's peak, as if its weight were less.
            weights = np.exp(self.models.factors[own].log_weights)
            n, log_share = sums.counts.sum(), self._within_window.by_model[model, 0]
            totals.log_likelihoods[model] -= n * log_share
            with np.errstate(over="ignore", invalid="ignore"):  # A model that misses the window fails.
                everywhere = weights * np.exp(-log_share)
                sums.array[:] -= n * within.array[own]
                sums.counts[:] += n * everywhere
                sums.seconds[:] += n * everywhere[:, None] * params.variances[own]
        return totals

    def score(self, block: Block, with_responsibilities: bool = False) -> Scores:
        if block.extras or block.has_gaps:
            responsibilities = np.empty((block.n_rows, len(self.models.params))) if with_responsibilities else None
            lines = score_intervals(*self._bounds(block), self.models.factors, responsibilities)
            scores = Scores(lines[0], lines[1], lines[2], responsibilities)
        else:
            scores = super().score(block, with_responsibilities)
        if self._window is None:
            return scores
        return scores._replace(log_densities=scores.log_densities - self._within_window.by_model[0, 0])


def window_share(factors: Factors, window: Array) -> float:
    """How much of one mixture lies within the window."""
    lows, highs = read_only(window)
    return float(np.exp(score_intervals(lows[None], highs[None], factors, None)[0, 0]))
