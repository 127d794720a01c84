"""The prior on the covariances, chosen from a model's own statistics (empirical Bayes).

Components that have covariance parameters of their own are drawn toward the pooled covariance. A model with one
covariance has it drawn toward its diagonal. Either way the strength maximises the evidence: the marginal likelihood of
the scatter under an inverse-Wishart prior (Friedman 1989; Fraley and Raftery 2007).
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.em.batch import Tunings
from gaussmix.em.records import Settings
from gaussmix.em.tuning.rounding import Rounding
from gaussmix.em.tuning.stack import Stack
from gaussmix.kernels.evidence import best_strengths
from gaussmix.kernels.linalg import whiteners
from gaussmix.parameters.layout import spans_of

# Maximum likelihood on m rows loses about (q + 1) / 4m nats in each column of a new row, where q is d for a matrix
# and 1 for a variance. With this many times q + 1 rows that is 1/80, and they are ample.
_AMPLE = 20
# Pseudo-rows for each column, which draw the pooled target toward its diagonal. A target is trusted in every
# direction, so its thinnest ones must not be chance; sample eigenvalues spread as d / n does.
_TOWARD_DIAGONAL = 2
# A group that has kept to one value of a column may yet leave it, about once in as many rows again (Laplace's rule of
# succession). That row would differ from the value as two draws differ, by twice the variance.
_STRAY_ROWS = 2
_STRONGEST = 100  # times the rows: beyond it the components are the target, for any purpose


class _Level(NamedTuple):
    """What the evidence chooses, with an entry for each model."""

    strengths: Array  # for each component
    targets: Array
    log_determinants: Array  # of the targets
    log_evidences: Array  # less (d / 2) log 2π for each degree of freedom


class Priors:
    def __init__(self, stack: Stack, rounding: Rounding, settings: Settings, kept: Array | bool = False) -> None:
        """The models marked in `kept` get a prior even if their rows are ample."""
        self.stack, self.settings, self.floor = stack, settings, stack.each(stack.floor)
        self._kept, self._observed = kept, stack.lineup.of_set(stack.scales.least_observed)
        self.covariances = stack.covariances_plus(rounding.top_ups)
        self.pooled = stack.total(along(stack.weights, self.covariances) * self.covariances)
        self._variances = np.maximum(stack.variances + rounding.top_ups, self.floor)
        self._dofs = np.maximum(stack.n - stack.sizes, 1.0)
        own_shares = stack.lineup.of_family(lambda family: family.own_share)
        self.has_one = (stack.sizes == 1) | (own_shares == 0)  # covariance, that is
        self._ample = _AMPLE * stack.lineup.of_family(lambda family: stack.d + 1 if family.code[2] == "V" else 2)
        # The evidence is that of free covariances, and a constrained family has only a share of their freedom.
        self._freedom = np.where(self.has_one, 1.0, own_shares)
        # A point mass in every column is taken at its word.
        spiked = rounding.on_one_value.sum(axis=1)
        self._may_stray = stack.total((spiked > 0) & (spiked < stack.each(rounding.n_varying))) > 0

    @cached_property
    def has_prior(self) -> Array:
        """For each model, whether it gets a prior."""
        stack, settings = self.stack, self.settings
        if settings.fixed is not None and settings.fixed.covariances.all():
            return np.zeros(len(stack.sizes), bool)
        if settings.prior_strength is not None:
            return np.full(len(stack.sizes), settings.prior_strength > 0)
        has_few = self._observed * np.minimum.reduceat(stack.counts, stack.spans[:, 1]) < self._ample
        few_in_all = stack.lineup.layout.full & (self._observed * self._dofs < _AMPLE * (stack.d + 1))
        few_in_all &= settings.steadies_one | ~self.has_one
        return self._kept | few_in_all | (~self.has_one & (has_few | self._may_stray))

    def _weigh(self, scatters: Array, dofs: Array, spans: Array, targets: Array, bounds: Array) -> _Level:
        """The best prior for sums of squares with these degrees of freedom, within each model's bounds."""
        d, found, is_diagonal = self.stack.d, np.empty((len(spans), 2)), scatters.ndim == 2
        inverses, log_determinants = whiteners(targets, self.stack.floor)
        inverses = inverses.repeat(spans[:, 2] - spans[:, 1], axis=0)
        relative = scatters * inverses**2 if is_diagonal else np.linalg.eigvalsh(inverses @ scatters @ inverses.mT)
        best_strengths(np.maximum(relative, 0), dofs, spans, 1 if is_diagonal else d, bounds, found)
        constants = np.add.reduceat(dofs, spans[:, 1]) / 2 * (d * math.log(2) - log_determinants)
        return _Level(found[:, 0], targets, log_determinants, found[:, 1] + constants)

    def _bounds(self, least: Array, rows: Array) -> Array:
        if self.settings.prior_strength:
            return np.full((len(rows), 2), self.settings.prior_strength)
        return np.array([least, _STRONGEST * rows]).T.copy()

    @cached_property
    def _unbiased(self) -> Array:
        """The pooled covariances, allowing for the degrees of freedom that the means took."""
        stack = self.stack
        observed = stack.covariances
        return self.pooled + along(stack.n / self._dofs - 1, observed) * stack.total(
            along(stack.weights, observed) * observed
        )

    @cached_property
    def _diagonals(self) -> Array:
        return self._unbiased * np.eye(self.stack.d) if self.pooled.ndim == 3 else self._unbiased

    @cached_property
    def _for_one(self) -> _Level:
        stack = self.stack
        bounds = self._bounds(np.zeros(len(stack.sizes)), stack.n / stack.sizes) * stack.sizes[:, None]
        spans = spans_of(np.ones(len(bounds), np.intp))
        level = self._weigh(along(stack.n, self.pooled) * self.pooled, self._dofs, spans, self._diagonals, bounds)
        return level._replace(strengths=level.strengths / stack.sizes)

    @cached_property
    def _for_each(self) -> _Level:
        stack, pseudo_rows = self.stack, _TOWARD_DIAGONAL * self.stack.d
        pull = along(pseudo_rows / (self._dofs + pseudo_rows), self.pooled)
        targets = self._unbiased + pull * (self._diagonals - self._unbiased)
        scatters = along(stack.counts, self.covariances) * self.covariances
        bounds = self._bounds(np.where(self._may_stray, _STRAY_ROWS, 0), stack.n / stack.sizes)
        level = self._weigh(scatters, stack.counts - 1, stack.spans, targets, bounds)
        if self.settings.prior_strength:
            return level
        # More than ample pseudo-rows would add little to a small component, and bend the large ones.
        return level._replace(
            strengths=np.minimum(level.strengths, _AMPLE * (stack.d + 1 if scatters.ndim == 3 else 2))
        )

    def tunings(self, rounding: Rounding) -> Tunings:
        """These priors, with the top-ups of `rounding`."""
        tunings = Tunings.plain(self.stack.lineup)
        for has_one in True, False:
            if (chosen := self.has_prior & (self.has_one == has_one)).any():
                level = self._for_one if has_one else self._for_each
                tunings.strengths[chosen], tunings.targets[chosen] = level.strengths[chosen], level.targets[chosen]
                tunings.log_determinants[chosen] = level.log_determinants[chosen]
        return tunings._replace(n_rows=self.stack.n_rows, top_ups=rounding.top_ups, floors=rounding.floors)

    def posterior_covariances(self, tunings: Tunings) -> Array:
        """Each component's covariance under these priors, before its family's constraint."""
        stack, strengths, targets = self.stack, tunings.strengths, tunings.targets
        has_one, strengths = stack.each(self.has_one), stack.each(strengths)
        counts = np.where(has_one, stack.each(stack.n / stack.sizes), stack.counts)
        own = np.where(along(has_one, targets), stack.each(self.pooled), self.covariances)
        return own + along(strengths / (strengths + counts), own) * (stack.each(targets) - own)

    def distances(self, before: Array, after: Array) -> Array:
        """For each model, about how many nats lie between two sets of covariances."""
        inverses, _ = whiteners(after, self.floor)
        change = (before - after) * inverses**2 if after.ndim == 2 else inverses @ (before - after) @ inverses.mT
        return self._freedom * self.stack.total(self.stack.counts * (change**2).reshape(len(after), -1).sum(axis=1)) / 4

    def overfits(self, fitted: Array) -> Array:
        """By how much each model's log-likelihood under these covariances exceeds its log-evidence.

        This is Cheeseman and Stutz's (1996) approximation: the rows' responsibilities are taken as given.
        """
        stack, n_rows = self.stack, self.stack.each(self.stack.n_rows)
        inverses, log_determinants = whiteners(fitted, self.floor)
        whitened = inverses * self.covariances if fitted.ndim == 2 else inverses @ self.covariances
        traces = (whitened * inverses).reshape(len(fitted), -1).sum(axis=1)
        explained = -0.5 * stack.total(stack.counts * (log_determinants + traces))
        of_scatters = self._for_one.log_evidences if self.has_one.any() else 0.0
        if not self.has_one.all():
            of_scatters = np.where(self.has_one, of_scatters, self._for_each.log_evidences)
        # Each mean uses up one row, which only the spread of all the rows could have foretold.
        overall = stack.overall_variances(self._variances)
        of_means = -0.5 * stack.sizes * (np.log(overall).sum(axis=1) + stack.d)
        # The evidence would empty a component that is not needed, but the user asked for it. A Dirichlet prior on
        # the weights prevents that (Rousseau and Mengersen 2011). The row that a mean uses up does not count.
        of_weights = stack.d / 2 * stack.total(np.log(np.maximum(stack.counts - 1, 1 / n_rows) / n_rows))
        return self._freedom * (explained - of_scatters - of_means - of_weights)
