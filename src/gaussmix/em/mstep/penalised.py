"""The M-step under a prior on the covariances, and under the data's resolution.

Both add to the moments before a family's constraint is applied, so they serve all 14 families, and each is the exact
EM step for a term of the objective:

- ν pseudo-rows of covariance Ψ in each component stand for the penalty −ν KL(N(0, Ψ) ‖ N(0, Σ)).
- A top-up D of a component's variances stands for rows that are spread over their rounding, which costs each of
  them ½ tr(D Σ⁻¹) in log-density.
"""

from collections.abc import Sequence

import numpy as np

from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.em.records import Start, stacked
from gaussmix.kernels.penalty import penalise, steady
from gaussmix.rows.block import Array

# Under a prior a spare component is as good as a copy of another, and its weight can drift to 0 at no cost. This many
# pseudo-rows in each weight stop that, and are too few to show in the others.
_WEIGHT_ROWS = 0.1


class Penalised(Amended):
    def __init__(self, inner: MStep, starts: Sequence[Start]) -> None:
        super().__init__(inner)
        (k, width), d = self.params.shape, starts[0].family.d
        self._top_ups = stacked([start.tuning.top_ups for start in starts], [len(start.packed) for start in starts], d)
        self._shares, self._targets = np.zeros((len(starts), 2)), np.zeros((len(starts), width - 1 - d))
        self._penalties, self._constants = np.zeros(len(starts)), np.zeros(len(starts))
        for m, start in enumerate(starts):
            if (prior := start.tuning.prior) is not None:
                share = prior.strength / prior.n_rows
                self._shares[m], self._targets[m] = (share, _WEIGHT_ROWS / prior.n_rows), prior.target
                self._constants[m] = 0.5 * share * len(start.packed) * (d + prior.log_determinant)
        self._steadied, self._weights = np.empty((k, width)), self.params[:, 0].copy()

    def maximise(self, moments: Array, spans: Array) -> None:
        steady(moments, spans, self._top_ups, self._shares, self._targets, self._steadied, self._weights)
        self.inner.maximise(self._steadied, spans)
        self.params[:, 0] = self._weights

    def factors(self, spans: Array) -> Array:
        factors = self.inner.factors(spans)
        penalise(self.params, factors, spans, self._top_ups, self._shares, self._targets, self._penalties)
        return factors

    def penalty(self, spans: Array) -> Array:
        return self._penalties + self._constants
