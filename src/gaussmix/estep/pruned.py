"""An approximate E-step for many components, whose cost hardly depends on their number (Salwig et al. 2025).

Each row keeps a shortlist of its likeliest components, and in each pass tries their neighbours too. The pass's
log-likelihood is over the shortlists alone, so it is a lower bound, which EM raises. The search uses it; no reported
figure comes from it.
"""

from __future__ import annotations

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.estep.base import EStep, Models, Scores
from gaussmix.estep.dense import Dense
from gaussmix.kernels.pruned import padded_lines, read_pruned
from gaussmix.parameters.layout import Parameters, Sums, pass_cost
from gaussmix.parameters.neighbours import nearest

LENGTH = 3  # of a shortlist
_NEIGHBOURS = 10  # tried beside a row's best component in each pass; half as many beside its second, and so on
EQUIVALENT = 100  # components, whose dense pass costs about as much as a pruned one


class ShortlistedRows(ArrayRows):
    """Complete rows in memory that remember their likeliest components. They serve one model at a time."""

    extra_shapes = {"shortlists": (LENGTH,)}  # noqa: RUF012

    def __init__(self, rows: ArrayRows, rng: np.random.Generator) -> None:
        super().__init__(rows.values, rows.weights, rows.names, rows.n_jobs)
        self.shortlists = np.zeros((self.n_rows, LENGTH), np.int32)
        self._plain, self._rng = rows, np.random.default_rng(rng.integers(2**63))
        self._params: Parameters | None = None

    def follow(self, models: Models) -> Array:
        """Make the shortlists refer to this model's components, and return the neighbours to try in the next pass."""
        params, last = models.params, self._params
        self._params = params
        if last is None:
            labels = self._plain.map(Dense(self._plain, models).labels, models.cost, (), np.int32)
            self.shortlists[:] = labels[:, None]
        elif params is not last:
            self.shortlists[:] = nearest(last.means, params, 1)[self.shortlists, 0]
        if params is not last:
            return nearest(params.means, params, min(_NEIGHBOURS + 1, len(params)))[:, 1:].astype(np.int32)
        # A component's neighbours are the runners-up of a random few of the rows that it wins.
        k = len(params)
        rows = self._rng.integers(self.n_rows, size=2 * k * _NEIGHBOURS)
        neighbours = self._rng.integers(k, size=(k, _NEIGHBOURS), dtype=np.int32)
        places, ranks = self._rng.integers([[0], [1]], [[_NEIGHBOURS], [LENGTH]], (2, len(rows)))
        neighbours[self.shortlists[rows, 0], places] = self.shortlists[rows, ranks]
        return neighbours


class Pruned(EStep):
    takes_batches = False

    def __init__(self, rows: Rows, models: Models, may_round: bool = False) -> None:
        assert isinstance(rows, ShortlistedRows) and len(models.tied) == 1
        # Each block makes k components' sums, however short it is. A low cost asks for few and long blocks.
        super().__init__(rows, models._replace(cost=pass_cost(EQUIVALENT // 8, models.params.layout)))
        self._shortlists, self._neighbours = rows.shortlists, rows.follow(models)
        self._lines, self._noise_level = padded_lines(models.factors), float(models.noise.levels.max(initial=-np.inf))

    def _read(self, block: Block, weights: Array) -> tuple[Sums, Scores]:
        shortlists = self._shortlists[block.start : block.start + block.n_rows]
        sums, best = read_pruned(
            block.values, weights, self.models.factors, self._lines, self._neighbours, shortlists, self._noise_level
        )
        return sums, Scores(best[0], shortlists[:, 0].astype(float), best[1])

    def accumulate(self, block: Block) -> Summary:
        weights = read_only(counted_weights(block))
        sums, scores = self._read(block, weights)
        totals = (weights * scores.log_densities).sum(), -(weights * np.log(scores.probabilities)).sum()
        noise_mass = weights.sum() - sums.counts.sum() if self._noise_level > -np.inf else 0.0
        return sums.array, np.array([[*totals, noise_mass]])

    def score(self, block: Block, with_responsibilities: bool = False) -> Scores:
        assert not with_responsibilities
        return self._read(block, read_only(np.zeros(block.n_rows)))[1]
