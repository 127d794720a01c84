"""The M-step under a prior on the covariances, and under the data's resolution.

Both add to the statistics before a family's constraint is applied, so they serve all 14 families, and each is the exact
EM step for a term of the objective:

- ν pseudo-rows of covariance Ψ in each component stand for the penalty −ν KL(N(0, Ψ) ‖ N(0, Σ)).
- A top-up D of a component's variances stands for rows that are spread over their rounding, which costs each of
  them ½ tr(D Σ⁻¹) in log-density.
"""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.batch import Starts
from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.kernels.penalty import add_pseudo_rows, penalise
from gaussmix.parameters.layout import Factors, Statistics

# Under a prior a spare component is as good as a copy of another, and its weight can drift to 0 at no cost. This many
# pseudo-rows in each weight stop that, and are too few to show in the others.
_WEIGHT_ROWS = 0.1


class Penalised(Amended):
    def __init__(self, inner: MStep, starts: Starts) -> None:
        super().__init__(inner)
        layout, tunings, sizes = self.params.layout, starts.tunings, starts.lineup.sizes
        share, spare = tunings.strengths / tunings.n_rows, np.where(tunings.strengths, _WEIGHT_ROWS / tunings.n_rows, 0)
        self._top_ups, self._shares = tunings.top_ups, np.stack([share, spare], axis=1)
        self._targets, self._penalties = tunings.targets.reshape(len(sizes), -1), np.zeros(len(sizes))
        self._constants = 0.5 * share * sizes * (layout.d + tunings.log_determinants)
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
