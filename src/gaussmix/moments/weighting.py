"""Weights for the moments, from their covariance under a model. A product of test functions is one too."""

import numpy as np
import scipy.linalg

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.design import MOST_TEST_FUNCTIONS
from gaussmix.moments.model import MomentModel

_MOST_LEVELS = 24


def _log_products(offsets: Array, others: Array, square: float, other_square: float, variances: Array) -> Array:
    """log E[ω·ω′] under one Gaussian, for every pair from two groups of test functions that share a scale."""
    rate = 1 / square + 1 / other_square
    narrowed = variances / (1 + rate * variances)
    own, other = (y**2 @ (narrowed / s**2 - 1 / s) for y, s in ((offsets, square), (others, other_square)))
    result = (offsets * (narrowed / (square * other_square))) @ others.T
    result += 0.5 * (own - np.log1p(rate * variances).sum())[:, None]
    result += 0.5 * other
    return result


def moment_covariance(functions: SphericalTestFunctions, model: MomentModel) -> Array:
    """The covariance of the test functions at one row. They must be in order of scale."""
    levels, firsts = np.unique(functions.squares, return_index=True)
    d, shares = functions.centres.shape[1], model.shares(functions)
    moments = model.moments(functions)
    result = np.zeros((len(moments), len(moments)))
    terms = [
        (model.offsets(functions, c), model.variances[c], np.log(model.weights[c]), share > 1e-24 * moments)
        for c, share in enumerate(shares)
    ]
    if model.background:  # A very wide Gaussian is flat.
        wide = 1e6 * max(levels[-1], np.abs(functions.centres).max() ** 2)
        height = np.log(model.background) + 0.5 * d * np.log(wide / levels[-1])
        terms.append((functions.centres, np.full(d, wide), height, np.ones(len(moments), bool)))
    for offsets, variances, log_weight, felt in terms:
        index = np.flatnonzero(felt)
        cuts, near = [*np.searchsorted(index, firsts), len(index)], offsets[index]
        part = np.full((len(index), len(index)), -np.inf)
        for a, square in enumerate(levels):
            for b, other in enumerate(levels[: a + 1]):
                rows, columns = slice(cuts[a], cuts[a + 1]), slice(cuts[b], cuts[b + 1])
                part[rows, columns] = _log_products(near[rows], near[columns], square, other, variances)
        part = np.exp(np.maximum(part + log_weight, -300))
        if len(index) == len(moments):
            result += part
        else:
            result[np.ix_(index, index)] += part
    result = np.tril(result)
    return result + np.tril(result, -1).T - np.outer(moments, moments) / max(model.weights.sum(), 1)


def can_correlate(functions: SphericalTestFunctions) -> bool:
    return len(functions.squares) <= MOST_TEST_FUNCTIONS and len(np.unique(functions.squares)) <= _MOST_LEVELS


class Weighting:
    """Turns errors in the moments into roughly independent standard scores. Lines run over the moments."""

    def __init__(
        self, deviations: Array, lower: Array | None = None, freedom: float | None = None, blur: float = 0.0
    ) -> None:
        self.deviations, self.lower, self.blur = deviations, lower, blur
        self.freedom = len(deviations) if freedom is None else freedom  # the expected sum of squared scores

    @classmethod
    def independent(
        cls, functions: SphericalTestFunctions, model: MomentModel, observed: Array, n: float, blur: float
    ) -> "Weighting":
        """Each moment by its own variance, with room for whatever the model has yet to explain.

        `blur` is an error that every moment may have on top of that.
        """
        squared = SphericalTestFunctions(functions.centres, functions.squares / 2, functions.origin, functions.units)
        expected, second = model.moments(functions), model.shares(squared).sum(axis=0)
        typical = np.clip(second / (expected + 1e-300), observed, 1)  # value of a function where it is felt
        variances = np.maximum(second - expected**2, 0.1 * typical * observed)
        return cls(np.sqrt((variances + typical**2 / n) / n + blur**2 + 1e-200), blur=blur)

    def correlated(self, covariance: Array, n: float, shrinkage: float) -> "Weighting":
        """The full covariance, shrunk toward these weights so that no faint combination is trusted too far."""
        scaled = covariance / np.outer(self.deviations, n * self.deviations)
        added = shrinkage + (self.blur / self.deviations) ** 2
        scaled[np.diag_indices_from(scaled)] += added
        lower = scipy.linalg.cholesky(scaled, lower=True, overwrite_a=True, check_finite=False)
        inverse = scipy.linalg.lapack.dtrtri(lower, lower=1)[0]
        return Weighting(self.deviations, inverse, len(lower) - (inverse**2).sum(axis=0) @ added)

    def __call__(self, lines: Array) -> Array:
        scaled = lines / self.deviations
        return scaled if self.lower is None else scaled @ self.lower.T
