"""The M-step under a prior on the covariances, and under the data's resolution.

Both add to the statistics before a family's constraint is applied, so they serve all 14 families, and each is the exact
EM step for a term of the objective:

- ν pseudo-rows of covariance Ψ in each component stand for the penalty −ν KL(N(0, Ψ) ‖ N(0, Σ)).
- A top-up D of a component's variances stands for rows that are spread over their rounding, which costs each of
  them ½ tr(D Σ⁻¹) in log-density.
"""

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.em.records import Start, stacked
from gaussmix.kernels.penalty import add_pseudo_rows, penalise
from gaussmix.parameters.layout import Factors, Statistics

# Under a prior a spare component is as good as a copy of another, and its weight can drift to 0 at no cost. This many
# pseudo-rows in each weight stop that, and are too few to show in the others.
_WEIGHT_ROWS = 0.1


class Penalised(Amended):
    def __init__(self, inner: MStep, starts: Sequence[Start]) -> None:
        super().__init__(inner)
        layout, sizes = self.params.layout, [start.k for start in starts]
        self._top_ups = stacked([start.tuning.top_ups for start in starts], sizes, layout.d)
        self._shares = np.zeros((len(starts), 2))
        self._targets = np.zeros((len(starts), self.params.covariances[0].size))
        self._penalties, self._constants = np.zeros(len(starts)), np.zeros(len(starts))
        for m, start in enumerate(starts):
            if (prior := start.tuning.prior) is not None:
                share = prior.strength / prior.n_rows
                self._shares[m] = share, _WEIGHT_ROWS / prior.n_rows
                self._targets[m] = prior.target.ravel()
                self._constants[m] = 0.5 * share * sizes[m] * (layout.d + prior.log_determinant)
        self._with_prior = Statistics.zeros(len(self.params), layout)
        self._weights = self.params.weights.copy()

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        tuning = self._top_ups, self._shares, self._targets
        add_pseudo_rows(statistics.array, spans, *tuning, self._with_prior.array, self._weights)
        self.inner.maximise(self._with_prior, spans)
        self.params.weights[:] = self._weights

    def factors(self, spans: Array) -> Factors:
        factors = self.inner.factors(spans)
        penalise(self.params.array, factors.array, spans, self._top_ups, self._shares, self._targets, self._penalties)
        return factors

    def penalty(self, spans: Array) -> Array:
        return self._penalties + self._constants
