"""The distribution and quantile functions of a one-column mixture, accurate far into both tails."""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri

from gaussmix.arrays import Array

_CHUNK = 2**14
_GRID = np.linspace(-39, 9, 769)  # in each component's standard deviations


def lower_tail(x: Array, weights: Array, means: Array, deviations: Array) -> Array:
    total = np.zeros(x.shape)
    for weight, mean, deviation in zip(weights, means, deviations, strict=True):
        total += weight * ndtr((x - mean) / deviation)
    return np.minimum(total / weights.sum(), 1.0)


def lower_quantiles(q: Array, weights: Array, means: Array, deviations: Array) -> Array:
    """For 0 < q ≤ ½: a start and a bracket from a table, then Newton's method on log F."""
    grid = np.unique(means[:, None] + deviations[:, None] * _GRID[:: 1 + len(means) // 16])
    logs = np.maximum.accumulate(logsumexp(log_ndtr((grid[:, None] - means) / deviations), b=weights, axis=1))
    result = np.empty(len(q))
    for start in range(0, len(q), _CHUNK):
        wanted = np.log(q[start : start + _CHUNK])
        above = np.clip(np.searchsorted(logs, wanted), 1, len(grid) - 1)
        low, high = grid[above - 1], grid[above]
        x = low + (high - low) * np.clip((wanted - logs[above - 1]) / (logs[above] - logs[above - 1] + 1e-300), 0, 1)
        going = np.arange(start, start + len(x))
        for _ in range(100):
            z = (x - means[:, None]) / deviations[:, None]
            mass = weights @ ndtr(z) + 5e-324
            error = np.log(mass) - wanted
            slope = (weights / deviations) @ np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)
            low, high = np.where(error < 0, x, low), np.where(error < 0, high, x)
            with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
                step = error * mass / slope
            inside = (low <= x - step) & (x - step <= high)
            result[going] = x = np.where(inside, x - step, np.where(error == 0, x, (low + high) / 2))
            # Newton's method doubles the digits, so after a small step there is nothing left.
            rough = (
                (error != 0) & (~inside | (np.abs(step) > 1e-7 * deviations.min())) & (high - low > 4e-16 * np.abs(x))
            )
            going, x, low, high, wanted = going[rough], x[rough], low[rough], high[rough], wanted[rough]
            if not len(going):
                break
    return result


def quantiles(q: Array, weights: Array, means: Array, deviations: Array) -> Array:
    result = np.array(ndtri(q))  # Right as it is for 0, 1 and what is no probability.
    lower, upper = (q > 0) & (q <= 0.5), (q > 0.5) & (q < 1)
    weights = weights / weights.sum()
    result[lower] = lower_quantiles(q[lower], weights, means, deviations)
    result[upper] = -lower_quantiles(1 - q[upper], weights, -means, deviations)
    return result
