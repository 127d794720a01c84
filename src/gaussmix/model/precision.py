"""When float32 rows can be given float32 arithmetic, which is nearly twice as fast."""

import numpy as np

from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array

_WORTHWHILE = 2e6  # nanoseconds in a pass; less work than this would not repay compiling a second kernel
_MOST_OFFSET = 256  # of a mean from 0, in conditional standard deviations
_MOST_INFLATION = 30  # of a column's standard deviation over its conditional one
_RANGE = 1e9  # of standard deviations, either side of 1


def suits_float32(rows: Rows, cost: float) -> bool:
    return rows.dtype is np.float32 and not (rows.on_device or rows.has_gaps) and rows.n_rows * cost > _WORTHWHILE


def float32_factors(params: Array, factors: Array, d: int) -> Array | None:
    """The factors in float32, unless rounding would show in these components' densities or moments."""
    _, means, inverse = unpack(factors, d)
    deviations = np.sqrt(diagonals(params, d))
    if not 1 / _RANGE < deviations.min() <= deviations.max() < _RANGE:
        return None
    sharpness = inverse if inverse.ndim == 2 else np.sqrt(np.einsum("kij,kij->kj", inverse, inverse))
    if (np.abs(means) * sharpness).max() > _MOST_OFFSET or (deviations * sharpness).max() > _MOST_INFLATION:
        return None
    return factors.astype(np.float32)


def float32_noise(log_likelihoods: Array, mass: float, d: int) -> float:
    """A bound on the error of log-likelihoods that were summed from float32 terms."""
    return 1e-8 * (float(np.abs(log_likelihoods).max()) + (10 + d) * mass)


def has_overflowed(log_densities: Array) -> bool:
    """Whether some row was too far away for float32, or was not finite."""
    return not log_densities.min() > (-1e18 if log_densities.dtype == np.float32 else -1e299)
