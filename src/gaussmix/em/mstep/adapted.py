"""The M-step of maximum a posteriori adaptation (Reynolds, Quatieri and Dunn 2000).

A component's pseudo-rows come from the background's, so its mean and covariance are Reynolds's. The weights together
get as many pseudo-rows as one component, shared out as the background's are. Unlike his rule that is an exact step, and
it lets a component that the rows never visit fade.
"""

import numpy as np
from scipy.special import xlogy

from gaussmix.arrays import Array
from gaussmix.em.hyperparameters import Adaptation
from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.em.variational import outer_squares
from gaussmix.kernels.merge import merged
from gaussmix.parameters.layout import Factors, Statistics


class Adapted(Amended):
    """For any number of models of the background's size."""

    def __init__(self, inner: MStep, adaptation: Adaptation) -> None:
        super().__init__(inner)
        self._k, self._share = len(adaptation.background), adaptation.strength / adaptation.n_rows
        self._background = Statistics.joined([adaptation.background] * (len(self.params) // self._k))
        self._penalties = np.zeros(len(self.last_gains))

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        both, count, total = (
            Statistics.joined([statistics, self._background]),
            len(statistics),
            1 + self._k * self._share,
        )
        both.weights[count:] = self._share
        blended = merged(both, np.arange(2 * count).reshape(2, -1).T.copy(), np.zeros(both.layout.d))
        blended.weights[:] /= total
        self.inner.maximise(blended, spans)
        self.params.weights[:] = (statistics.weights + self._share * self._background.weights) / (1 + self._share)

    def factors(self, spans: Array) -> Factors:
        """The penalty is the pseudo-rows' mean log-density, less a constant."""
        factors, background = self.inner.factors(spans), self._background
        full, whiteners = factors.layout.full, factors.whiteners
        spreads = background.covariances + outer_squares(background.means - factors.means, full)
        distances = ((whiteners @ spreads if full else whiteners * spreads) * whiteners).reshape(len(factors), -1)
        with np.errstate(divide="ignore"):  # Models that are not in `spans` may have no factors yet.
            terms = np.log(factors.inverse_deviations).sum(axis=1) - distances.sum(axis=1) / 2
        terms += xlogy(background.weights, self.params.weights)
        self._penalties = self._share * terms.reshape(-1, self._k).sum(axis=1)
        return factors

    def penalty(self, spans: Array) -> Array:
        return self._penalties
