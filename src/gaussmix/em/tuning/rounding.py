"""Top-ups, which keep a component's variances as coarse as the rounding where it sits."""

from __future__ import annotations

import copy

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.records import Fit, Settings
from gaussmix.em.tuning.stack import Stack
from gaussmix.kernels.linalg import precision_diagonals, whiteners
from gaussmix.parameters.layout import Parameters

# A Gaussian with this many times the rounding's variance (0.65 of a step wide) sums to 1 over the grid within 0.05%,
# so it cannot gain by it. The top-up fades from the whole rounding to nothing there. With that slope, splitting a 0/1
# column into two spikes never pays, whatever its share of ones.
_RESOLVED = 5
_LEEWAY = 0.05  # of the rounding's variance: how far a variance can move before its top-up has to
_NEGLIGIBLE = 1e-6  # of the rounding's variance: a shortfall that is only arithmetic's error
_LEAST_SHARE = 1e-9  # of a column's variance: below this, what the other columns leave of it is arithmetic's error


class Rounding:
    """Arrays are (k, d). A variance is taken given all the other columns, which covers those that nearly follow."""

    def __init__(self, stack: Stack, settings: Settings) -> None:
        self.stack = stack
        self._floor = floor = stack.each(stack.floor)
        is_varying = stack.lineup.of_set(~stack.scales.constant, 1)
        self.n_varying = is_varying.sum(axis=1)  # for each model
        least = stack.scales.resolution.least_variances(stack.means, stack.variances, stack.each(stack.lineup.sets))
        self.least = least = np.maximum(least, np.maximum(floor, _LEAST_SHARE * stack.variances))
        self.floors = (1 - 2 * _LEEWAY) * least
        slack = _LEEWAY / 5 * least  # makes a singular matrix invertible
        inverses, _ = whiteners(stack.covariances_plus(slack), _LEEWAY / 10 * floor)
        given_others = 1 / precision_diagonals(inverses) - slack
        self._is_free = np.ones((len(least), 1), bool)
        if settings.fixed is not None:
            self._is_free[:, 0] = ~np.tile(settings.fixed.covariances, len(stack.sizes))
            given_others = np.where(self._is_free, given_others, np.inf)
        self._needed = (1 - _NEGLIGIBLE) * least - given_others
        self.top_ups = np.clip(least - (given_others - _LEEWAY * least) / _RESOLVED, 0, least)
        # Nearly all of the component's rows have the same value in the column, though the data's do not.
        self.on_one_value = (stack.variances < least) & (self.top_ups > 0) & stack.each(is_varying)

    def revised(self, used: Array, fitted: Array | None, may_lower: bool) -> Rounding:
        """After a run with the top-ups `used`. Given its `fitted` variances, none may be finer than the rounding."""
        revised = copy.copy(self)
        if fitted is not None:
            revised._cover(used, fitted)
        if not may_lower:
            revised.top_ups = np.maximum(revised.top_ups, used)
        return revised

    def _cover(self, used: Array, fitted: Array) -> None:
        """Scale up the top-ups where a family's constraint left a variance too fine."""
        ratios, observed = np.where(self._is_free, self.least / fitted, 0.0), self.stack.variances
        is_short = ratios > 1 + _NEGLIGIBLE
        self.top_ups = np.maximum(
            self.top_ups, (observed + used) * ratios * np.where(is_short, 1 + 2 * _LEEWAY, 1.0) - observed
        )
        self._needed = np.where(is_short, np.inf, self._needed)

    def unpaid(self, used: Array, covariances: Array) -> Array:
        """For each model, what its log-likelihood under these covariances has yet to pay for the right top-ups."""
        if not (missing := self.top_ups - used).any():
            return np.zeros(len(self.stack.sizes))
        precisions = precision_diagonals(whiteners(covariances, self._floor)[0])
        return self.stack.total(self.stack.counts * (missing * precisions).sum(axis=1)) / 2

    def is_met_by(self, used: Array) -> Array:
        """For each model, whether these top-ups are enough, and close to the right ones."""
        misses = (used < self._needed) | (np.abs(used - self.top_ups) > _LEEWAY * np.maximum(self.least, used))
        return self.stack.total(misses.sum(axis=1)) == 0


def shows_top_ups(params: Parameters, top_ups: Array) -> Array:
    """As (k, d), whether a top-up is enough of a component's variance to show."""
    inverses, _ = whiteners(params.covariances, np.zeros(params.layout.d))
    return top_ups * precision_diagonals(inverses) > _LEEWAY


def rounded_columns(fit: Fit) -> list[int]:
    top_ups = fit.tuning.top_ups
    return [] if top_ups is None else np.flatnonzero(shows_top_ups(fit.params, top_ups).any(axis=0)).tolist()
