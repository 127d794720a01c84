"""The M-step of variational Bayes. The pass is the Gaussian one, with other constants."""

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.em.batch import Starts
from gaussmix.em.mstep.base import MStep
from gaussmix.em.records import Settings
from gaussmix.em.variational import Posteriors, outer_squares
from gaussmix.kernels.linalg import factorise
from gaussmix.parameters.layout import Factors, Statistics, Sums


class Variational(MStep):
    """The objective is the bound as it will stand after the next M-step, which is scikit-learn's `lower_bound_`."""

    def __init__(self, starts: Starts, settings: Settings, mass: float | Array) -> None:
        assert settings.hyperparameters is not None
        self._lineup = lineup = starts.lineup
        self._posteriors = Posteriors(settings.hyperparameters, lineup, mass, settings.ridge)
        self.params, self._masses = starts.params.copy(), lineup.of_set(mass)
        self.last_gains, self.singular = np.zeros(len(lineup)), np.zeros(len(lineup), bool)
        self._factors, self._penalties = Factors.zeros(len(self.params), lineup.layout), np.zeros(len(lineup))
        self._tied = lineup.of_family(lambda family: family.code == "EEE")

    def _components(self, spans: Array) -> Array:
        is_chosen = np.zeros(len(self._lineup), bool)
        is_chosen[spans[:, 0]] = True
        return self._lineup.each(is_chosen)

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        chosen = self._components(spans)
        self.params[chosen] = self._posteriors.parameters(statistics)[chosen]

    def factors(self, spans: Array) -> Factors:
        params, posteriors, chosen = self.params, self._posteriors, self._components(spans)
        factorise(
            params, spans, self._tied, np.zeros((len(self._lineup), params.layout.d)), self._factors, self.singular
        )
        self._factors.log_peaks[chosen] += (posteriors.log_weights(posteriors.sizes(params)) - np.log(params.weights))[
            chosen
        ]
        return self._factors

    def amend(self, sums: Sums) -> None:
        """The responsibilities' entropy is the pass's log-likelihood, less the terms' mean under them."""
        factors, full, counts = self._factors, sums.layout.full, np.maximum(sums.counts, 1e-200)
        seconds = np.tril(sums.seconds) + np.tril(sums.seconds, -1).mT if full else sums.seconds
        whitened = factors.whiteners @ seconds if full else factors.whiteners * seconds
        distances = (whitened * factors.whiteners).reshape(len(sums), -1).sum(axis=1)
        shifts = sums.firsts / counts[:, None]
        covariances = seconds / along(counts, seconds) - outer_squares(shifts, full)
        statistics = Statistics.of(sums.counts / self._lineup.each(self._masses), factors.means + shifts, covariances)
        terms = self._lineup.total(sums.counts * factors.log_peaks - distances / 2)
        self._penalties = (self._posteriors.log_normalisers(statistics) - terms) / self._masses

    def penalty(self, spans: Array) -> Array:
        return self._penalties

    def keep(self, is_accepted: Array) -> None:
        pass
