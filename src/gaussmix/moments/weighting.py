"""Weights for the moments, from their covariance under a model. A product of test functions is one too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.design import MOST_TEST_FUNCTIONS
from gaussmix.moments.model import MomentModel

_MOST_LEVELS = 24  # distinct scales. Each pair of them is a trip through Python for each component.
_SHRINKAGE = 1e-7  # of each moment's variance, so that no faint combination is trusted too far
_SURPRISE = 0.1  # of the variance that a moment would have if its rows were rare events: the least that it is given
_UNFELT = 1e-24  # of a moment: a component with less adds under 10⁻¹² to its correlations
_OWN_ROWS = 3  # A centre that is a row adds to its own moment, and so do the rows that it was chosen near.


def _products(
    offsets: Array, others: Array, square: float, other_square: float, variances: Array, log_weight: float
) -> Array:
    """E[ω·ω′] under one weighted Gaussian, for every pair from two groups of test functions that share a scale."""
    rate = 1 / square + 1 / other_square
    narrowed = variances / (1 + rate * variances)
    own, other = (0.5 * y**2 @ (narrowed / s**2 - 1 / s) for y, s in ((offsets, square), (others, other_square)))
    own += log_weight - 0.5 * np.log1p(rate * variances).sum()
    # Two more columns let one matrix product add all three terms.
    left = np.column_stack([offsets * (narrowed / (square * other_square)), own, np.ones(len(own))])
    logs = left @ np.column_stack([others, np.ones(len(other)), other]).T
    return np.exp(np.maximum(logs, -300, out=logs), out=logs)


def second_moments(functions: SphericalTestFunctions, model: MomentModel) -> Array:
    """E[ω·ω′] at one row, in the lower triangle. The test functions must be in order of scale.

    It is their covariance if the count of rows is Poisson. That gives the same fit as a fixed count, since the weights'
    sum is free, without the stiff direction that a known total makes.
    """
    levels, firsts = np.unique(functions.squares, return_index=True)
    d, shares = functions.centres.shape[1], model.shares(functions)
    moments = model.moments(functions)
    result = np.zeros((len(moments), len(moments)), order="F")
    terms = [
        (model.offsets(functions, c), model.variances[c], np.log(model.weights[c]), share > _UNFELT * moments)
        for c, share in enumerate(shares)
    ]
    if model.background:  # A very wide Gaussian is flat.
        wide = 1e6 * max(levels[-1], np.abs(functions.centres).max() ** 2)
        height = np.log(model.background) + 0.5 * d * np.log(wide / levels[-1])
        terms.append((functions.centres, np.full(d, wide), height, np.ones(len(moments), bool)))
    for offsets, variances, log_weight, felt in terms:
        groups = [
            (square, index, offsets[index])
            for square, index in zip(
                levels, np.split(np.flatnonzero(felt), np.cumsum(felt)[firsts[1:] - 1]), strict=True
            )
            if len(index)
        ]
        for a, (square, rows, near) in enumerate(groups):
            for other, columns, others in groups[: a + 1]:
                result[_block(rows, columns)] += _products(others, near, other, square, variances, log_weight).T
    return result


def _block(rows: Array, columns: Array) -> tuple[Any, ...]:
    """An index of these rows and columns. Slices, where they serve, are several times as quick."""
    if all(index[-1] - index[0] == len(index) - 1 for index in (rows, columns)):
        return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return np.ix_(rows, columns)


@dataclass(frozen=True)
class Weighting:
    """Turns errors in the moments into roughly independent standard scores. Lines run over the moments."""

    deviations: Array
    freedom: float  # the expected sum of squared scores
    whitener: Array | None = None  # the inverse Cholesky factor of the correlations
    ignored: Array | None = None  # a unit vector of scores that costs nothing

    @property
    def work(self) -> int:
        """Multiplications for each line."""
        return len(self.deviations) if self.whitener is None else self.whitener.size

    def __call__(self, lines: Array) -> Array:
        scores = lines / self.deviations
        if self.whitener is not None and lines.ndim == 1:
            scores = scipy.linalg.blas.dtrmv(self.whitener, scores, lower=1)
        elif self.whitener is not None:
            scores = scipy.linalg.blas.dtrmm(1.0, self.whitener, scores.T, lower=1, overwrite_b=1).T
        return scores if self.ignored is None else scores - np.multiply.outer(scores @ self.ignored, self.ignored)


def _variances(functions: SphericalTestFunctions, model: MomentModel, observed: Array, n: float) -> Array:
    """Of each test function at one row, with room for rows where the model expects none."""
    squared = replace(functions, squares=functions.squares / 2)
    expected, second = model.moments(functions), model.shares(squared).sum(axis=0)
    typical = np.clip(second / (expected + 1e-300), observed, 1)  # the value of a function where it is felt
    return np.maximum(second - expected**2, _SURPRISE * typical * observed) + typical**2 / n


def _correlated(covariance: Array, deviations: Array, added: Array) -> Weighting:
    """`added` goes on the correlations' diagonal, and grows if rounding leaves them indefinite."""
    while True:
        scaled = np.asfortranarray(covariance / deviations / deviations[:, None])
        scaled[np.diag_indices_from(scaled)] += added
        lower, failed = scipy.linalg.lapack.dpotrf(scaled, lower=1, overwrite_a=1)
        if not failed:
            inverse = scipy.linalg.lapack.dtrtri(lower, lower=1, overwrite_c=1)[0]
            return Weighting(deviations, max(len(added) - np.einsum("ij,ij->j", inverse, inverse) @ added, 1), inverse)
        if added.min() > 1:
            return Weighting(deviations, len(added))
        added = 100 * added


def weigh(
    functions: SphericalTestFunctions,
    model: MomentModel,
    observed: Array,
    n: float,
    centres_may_be_rows: bool,
    pattern: Array | None = None,
) -> Weighting:
    """The weights for n rows from this model. Any multiple of `pattern` in the errors is free."""
    blur = _OWN_ROWS / n if centres_may_be_rows else 0.0
    deviations = np.sqrt(_variances(functions, model, observed, n) / n + blur**2 + 1e-200)
    weighting = Weighting(deviations, len(deviations))
    if len(deviations) <= MOST_TEST_FUNCTIONS and len(np.unique(functions.squares)) <= _MOST_LEVELS:
        weighting = _correlated(second_moments(functions, model) / n, deviations, _SHRINKAGE + (blur / deviations) ** 2)
    if pattern is None:
        return weighting
    scores = weighting(pattern)
    return replace(weighting, ignored=scores / (np.linalg.norm(scores) + 1e-300))
