"""The variational posterior and its bound, from sufficient statistics (Bishop 2006, section 10.2).

The formulas are scikit-learn's. Every family has a Wishart posterior, whose scale is restricted as the family says.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from gaussmix.arrays import Array, along
from gaussmix.em.hyperparameters import Hyperparameters
from gaussmix.em.lineup import Lineup
from gaussmix.kernels.linalg import whiteners
from gaussmix.kernels.statistics import WEIGHT_FLOOR
from gaussmix.parameters.layout import Gaussians, Parameters, Statistics


def outer_squares(vectors: Array, full: bool) -> Array:
    """v vᵀ for each row v, or only its diagonal."""
    return vectors[:, :, None] * vectors[:, None] if full else vectors**2


def expected_log_scales(degrees_of_freedom: Array, mean_precisions: Array, d: int) -> Array:
    """What averaging over the posterior adds to a component's log-density, at its expected mean and precision."""
    digammas = digamma((degrees_of_freedom[:, None] - np.arange(d)) / 2).sum(axis=1)
    return (digammas + d * np.log(2 / degrees_of_freedom) - d / mean_precisions) / 2


class Sizes(NamedTuple):
    """How much the posterior has seen, for each component."""

    counts: Array
    later_counts: Array  # of the components after it in its model
    mean_precisions: Array
    degrees_of_freedom: Array


class Posteriors:
    """For models of one family, side by side, on rows of total weight `mass`. Weights are shares of those rows."""

    def __init__(self, prior: Hyperparameters, lineup: Lineup, mass: float | Array, ridge: float) -> None:
        self.prior, self.family, self.ridge, self.total = prior, lineup.families[0], ridge, lineup.total
        self._firsts, self._lasts = lineup.spans[:, 1], lineup.each(lineup.spans[:, 2] - 1)
        self._models, self._n_empty = lineup.each(lineup.spans[:, 0]), prior.n_components - lineup.sizes
        self._is_tied = self.family.own_share == 0
        scatters = lineup.of_set(prior.scatter, 2 if self.family.full else 1)
        self._empty_terms = self._wishart_terms(np.full(len(lineup), float(prior.degrees_of_freedom)), scatters)
        self._masses, self._prior_scatters = lineup.each(lineup.of_set(mass)), lineup.each(scatters)
        self._prior_means = lineup.each(lineup.of_set(prior.mean, 1))

    def sizes(self, components: Gaussians) -> Sizes:
        prior, counts = self.prior, self._masses * np.where(components.weights > WEIGHT_FLOOR, components.weights, 0.0)
        from_end = np.cumsum(counts[::-1])[::-1]
        later = np.maximum(from_end - counts - (from_end - counts)[self._lasts], 0.0)
        seen = self.total(counts)[self._models] / prior.n_components if self._is_tied else counts
        return Sizes(counts, later, prior.mean_precision + counts, prior.degrees_of_freedom + seen)

    def _scatters(self, statistics: Statistics, sizes: Sizes) -> Array:
        prior, own = self.prior, statistics.copy()
        own.variances[:] += self.ridge
        offsets = outer_squares(own.means - self._prior_means, self.family.full)
        spreads = own.covariances + along(prior.mean_precision / sizes.mean_precisions, offsets) * offsets
        scatters = along(sizes.counts, spreads) * spreads
        if self._is_tied:
            scatters = self.total(scatters)[self._models] / prior.n_components
        return self._prior_scatters + (scatters.mean(axis=1, keepdims=True) if self.family.is_spherical else scatters)

    def parameters(self, statistics: Statistics) -> Parameters:
        """The expected means, and the inverses of the expected precisions."""
        centres, sizes = self._prior_means, self.sizes(statistics)
        means = centres + (sizes.counts / sizes.mean_precisions)[:, None] * (statistics.means - centres)
        scatters = self._scatters(statistics, sizes)
        return Parameters.of(statistics.weights, means, scatters / along(sizes.degrees_of_freedom, scatters))

    def log_weights(self, sizes: Sizes) -> Array:
        """What takes the place of each component's log weight when a row is scored."""
        prior = self.prior
        if prior.is_process:
            own, rest = 1 + sizes.counts, prior.concentration + sizes.later_counts
            passed = digamma(rest) - digamma(own + rest)
            before = np.cumsum(np.append(0.0, np.where(self._lasts == np.arange(len(own)), 0.0, passed)[:-1]))
            expected = digamma(own) - digamma(own + rest) + (before - before[self._firsts][self._models])
        else:
            totals = prior.n_components * prior.concentration + self.total(sizes.counts)
            expected = digamma(prior.concentration + sizes.counts) - digamma(totals)[self._models]
        return expected + expected_log_scales(sizes.degrees_of_freedom, sizes.mean_precisions, self.family.d)

    def _wishart_terms(self, degrees_of_freedom: Array, scatters: Array) -> Array:
        d = self.family.d
        gammas = gammaln((degrees_of_freedom[:, None] - np.arange(d)) / 2).sum(axis=1)
        return gammas + degrees_of_freedom / 2 * (d * math.log(2) - whiteners(scatters, np.zeros(d))[1])

    def log_normalisers(self, statistics: Statistics) -> Array:
        """For each model, the log of its posterior's normalising constant, less terms that no fit changes.

        With the entropy of the responsibilities that gave these statistics, that is the bound.
        """
        prior, sizes, n_empty = self.prior, self.sizes(statistics), self._n_empty
        wisharts = self._wishart_terms(sizes.degrees_of_freedom, self._scatters(statistics, sizes))
        result = self.total(wisharts - self.family.d / 2 * np.log(sizes.mean_precisions))
        empty = wisharts[self._firsts] if self._is_tied else self._empty_terms
        result += n_empty * (empty - self.family.d / 2 * math.log(prior.mean_precision))
        if prior.is_process:
            sticks = betaln(1 + sizes.counts, prior.concentration + sizes.later_counts)
            return result + self.total(sticks) - n_empty * math.log(prior.concentration)
        result += self.total(gammaln(prior.concentration + sizes.counts)) + n_empty * gammaln(prior.concentration)
        return result - gammaln(prior.n_components * prior.concentration + self.total(sizes.counts))
