"""The M-step of variational Bayes. The pass is the Gaussian one, with other constants."""

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.em.mstep.base import MStep
from gaussmix.em.records import Settings, Start
from gaussmix.em.variational import Posteriors, outer_squares
from gaussmix.kernels.linalg import factorise
from gaussmix.parameters.layout import Factors, Parameters, Statistics, Sums


class Variational(MStep):
    """The objective is the bound as it will stand after the next M-step, which is scikit-learn's `lower_bound_`."""

    def __init__(self, starts: Sequence[Start], settings: Settings, mass: float) -> None:
        assert settings.hyperparameters is not None
        family, self._ks, self._mass = starts[0].family, [start.k for start in starts], mass
        self._posteriors = Posteriors(settings.hyperparameters, family, self._ks, mass, settings.ridge)
        self.params = Parameters.joined([start.point for start in starts])
        self.last_gains, self.singular = np.zeros(len(starts)), np.zeros(len(starts), bool)
        self._factors, self._penalties = Factors.zeros(len(self.params), family.layout), np.zeros(len(starts))
        self._tied = np.full(len(starts), family.code == "EEE")

    def _components(self, spans: Array) -> Array:
        is_chosen = np.zeros(len(self._ks), bool)
        is_chosen[spans[:, 0]] = True
        return np.repeat(is_chosen, self._ks)

    def maximise(self, statistics: Statistics, spans: Array) -> None:
        chosen = self._components(spans)
        self.params[chosen] = self._posteriors.parameters(statistics)[chosen]

    def factors(self, spans: Array) -> Factors:
        params, posteriors, chosen = self.params, self._posteriors, self._components(spans)
        factorise(params, spans, self._tied, np.zeros(params.layout.d), self._factors, self.singular)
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
        statistics = Statistics.of(sums.counts / self._mass, factors.means + shifts, covariances)
        terms = self._posteriors.total(sums.counts * factors.log_peaks - distances / 2)
        self._penalties = (self._posteriors.log_normalisers(statistics) - terms) / self._mass

    def penalty(self, spans: Array) -> Array:
        return self._penalties

    def keep(self, is_accepted: Array) -> None:
        pass
