"""When float32 rows can be given float32 arithmetic, which is nearly twice as fast."""

import numpy as np

from gaussmix.kernels.linalg import precision_diagonals, try_factorising
from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array

_WORTHWHILE = 2e6  # nanoseconds in a pass; less work than this would not repay compiling a second kernel
_MOST_OFFSET = 256  # of a mean from 0, in conditional standard deviations
_MOST_INFLATION = 30  # of a column's standard deviation over its conditional one
_MOST_CHANGE = 1000  # of a variance, as a factor, in one step
_RANGE = 1e9  # of standard deviations, either side of 1


def suits_float32(rows: Rows, cost: float) -> bool:
    work = rows.n_rows * (cost + rows.n_columns)  # float64 would have to convert the rows too
    return rows.dtype is np.float32 and not (rows.on_device or rows.has_gaps) and work > _WORTHWHILE


def float32_factors(params: Array, factors: Array, d: int) -> Array | None:
    """The factors in float32, unless rounding would show in these components' densities or moments."""
    _, means, inverse = unpack(factors, d)
    deviations = np.sqrt(diagonals(params, d))
    if not 1 / _RANGE < deviations.min() <= deviations.max() < _RANGE:
        return None
    sharpness = np.sqrt(precision_diagonals(inverse))
    if (np.abs(means) * sharpness).max() > _MOST_OFFSET or (deviations * sharpness).max() > _MOST_INFLATION:
        return None
    return factors.astype(np.float32)


def float32_noise(log_likelihoods: Array, mass: float, d: int) -> float:
    """A bound on the error of log-likelihoods that were summed from float32 terms."""
    return 1e-8 * (float(np.abs(log_likelihoods).max()) + (10 + d) * mass)


def survives_float32(sums: Array, params: Array, d: int, one_covariance: bool) -> bool:
    """Whether no variance moves so far in this step that rounding in the sums would show in it.

    That happens when a component collapses, comes from far away, or takes in a wild row.
    """
    live = sums[:, 0] > 0
    moments, before = sums[live] / sums[live, :1], diagonals(params, d)[live]
    about_old_means = diagonals(moments, d).copy()
    if not (np.isfinite(sums).all() and (about_old_means < _MOST_CHANGE * before).all()):
        return False
    _, shifts, spreads = unpack(moments, d)
    spreads -= shifts**2 if spreads.ndim == 2 else shifts[:, :, None] * shifts[:, None]
    factors = try_factorising(moments, d, one_covariance)
    least = np.maximum(about_old_means, before) / _MOST_CHANGE
    return factors is not None and bool((diagonals(factors, d) ** -2.0 > least).all())


def is_trustworthy(log_densities: Array) -> bool:
    """Whether every row was finite, and near enough for the precision to tell its components apart."""
    return bool(log_densities.min() > (-1e5 if log_densities.dtype == np.float32 else -1e299))
