"""The pass for values that are known only to lie in intervals, under diagonal covariances (McLachlan and Jones 1988).

A row's likelihood is a density in its exact columns times a probability in each of the others. It counts at the
moments of the normal truncated to its interval.
"""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel
from gaussmix.kernels.compiler.simd import WIDE, load, total
from gaussmix.kernels.densities import FARTHEST, NEGLIGIBLE, UNDERFLOW, normalise
from gaussmix.kernels.linalg import LOG_2PI
from gaussmix.kernels.scores import keep_scores
from gaussmix.kernels.tiles import NO_WEIGHTS, aligned
from gaussmix.parameters.layout import Factors

_FAR_TAIL = 25.0  # standard deviations. Beyond about 37, erfc underflows; from here Mills's series is good to 1e-13.
_NARROW = 2e-3  # The log-density changes by less across such an interval, and a difference of tails would cancel.
_ENDLESS = 1e150  # stands for infinity, so that 0 times it is 0


@helper
def _mills_ratio(z: float) -> float:
    """The upper tail over the density, for a large z."""
    s = 1 / (z * z)
    return (1 - s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s * (1 - 9 * s))))) / z


@helper
def _truncated(low: float, high: float) -> tuple[float, float, float]:
    """For a standard normal: the log-probability of an interval, and the mean and the mean square within it."""
    low, high = min(max(low, -_ENDLESS), _ENDLESS), min(max(high, -_ENDLESS), _ENDLESS)
    sign = 1.0 if low + high >= 0 else -1.0  # By symmetry, only the upper tail is needed.
    a, b = (low, high) if sign > 0 else (-high, -low)
    middle, width = (a + b) / 2, b - a
    if width * max(middle, 1.0) < _NARROW:
        spread, log_density = width * width / 12, -0.5 * (middle * middle + LOG_2PI)
        log_probability = log_density + math.log(max(width, 1e-300)) + (middle * middle - 1) * spread / 2
        return log_probability, sign * middle * (1 - spread), middle * middle * (1 - 2 * spread) + spread
    if a < _FAR_TAIL:
        probability = 0.5 * (math.erfc(a / math.sqrt(2)) - math.erfc(b / math.sqrt(2)))
        log_probability = math.log(probability)
        at_a, at_b = math.exp(-0.5 * (a * a + LOG_2PI)) / probability, math.exp(-0.5 * (b * b + LOG_2PI)) / probability
    else:  # Everything is relative to the density at a.
        fall = math.exp(-width * middle)
        at_a = 1 / (_mills_ratio(a) - fall * _mills_ratio(b))
        log_probability, at_b = -0.5 * (a * a + LOG_2PI) - math.log(at_a), fall * at_a
    return log_probability, sign * (at_a - at_b), 1 + a * at_a - b * at_b


@helper
def _weigh(low: Array, high: Array, factor: Array, lane: int, moments: Array) -> float:
    """One row's weighted log-likelihood under one component. Its z and z² go in one lane of 2d lines of `moments`."""
    d, term = len(low), factor[0]
    for j in range(d):
        scale = factor[1 + d + j]
        z = (low[j] - factor[1 + j]) * scale
        if low[j] == high[j]:
            square = min(z * z, FARTHEST)
            term -= 0.5 * square
        else:  # The probability takes the place of this column's share of the peak.
            log_probability, z, square = _truncated(z, (high[j] - factor[1 + j]) * scale)
            term += log_probability - math.log(scale) + 0.5 * LOG_2PI
        moments[j, lane], moments[d + j, lane] = z, square
    return term


@kernel
def _read(
    lows: Array,
    highs: Array,
    weights: Array,
    factors: Array,
    spans: Array,
    cutoff: float,
    moments: Array,
    lines: Array,
    per_row: Array,
    sums: Array,
    likelihoods: Array,
    best: Array,
    responsibilities: Array,
) -> None:
    """Add up a block for the models in `spans` or, if `best` has room, score it for one.

    lows, highs, weights: (n, d), (n, d), and (n,) or empty. An open end is infinite.
    factors: packed, in the diagonal layout
    cutoff: how far below a row's largest term, in nats, a responsibility becomes 0; it is negative
    moments, lines, per_row: scratch of WIDE lanes, with 2d lines and one line for each component of a model, and 4
    sums, likelihoods: packed and (models, 3); added to
    best, responsibilities: (3, n) and (n, k), as from `score`; or empty
    """
    d = lows.shape[1]
    for first in range(0, len(lows), WIDE):
        count = min(WIDE, len(lows) - first)
        for lane in range(WIDE):
            per_row[0, lane] = 0.0 if lane >= count else weights[first + lane] if len(weights) > 0 else 1.0
        for m in range(len(spans)):
            model, start, k = spans[m, 0], spans[m, 1], spans[m, 2] - spans[m, 1]
            for c in range(k):
                for lane in range(count):
                    row = first + lane
                    lines[c, lane] = _weigh(lows[row], highs[row], factors[start + c], lane, moments[2 * d * c :])
                for lane in range(count, WIDE):
                    lines[c, lane] = 0.0
            normalise(lines[:k], WIDE, cutoff, per_row)
            if len(best) > 0:
                keep_scores(lines[:k], first, count, per_row, best, responsibilities)
                continue
            likelihoods[model, 0] += total(load(per_row, 0, 0) * load(per_row, 1, 0))
            likelihoods[model, 1] += total(load(per_row, 0, 0) * load(per_row, 2, 0))
            for c in range(k):
                shares, own = load(lines, c, 0), sums[start + c]
                own[0] += total(shares)
                for j in range(d):
                    deviation = 1 / factors[start + c, 1 + d + j]
                    own[1 + j] += deviation * total(shares * load(moments, 2 * d * c + j, 0))
                    own[1 + d + j] += deviation * deviation * total(shares * load(moments, 2 * d * c + d + j, 0))


def _scratch(d: int, k: int) -> list[Array]:
    return [aligned(count, WIDE, np.dtype(float)) for count in (2 * d * k, k, 4)]


def accumulate_intervals(
    lows: Array, highs: Array, weights: Array, factors: Factors, spans: Array, sums: Array, likelihoods: Array
) -> None:
    """Add one block to the packed sums and the totals of each model in `spans`."""
    scratch, nothing = _scratch(lows.shape[1], int((spans[:, 2] - spans[:, 1]).max())), np.empty((0, 0))
    cutoff = NEGLIGIBLE[np.dtype(float)]
    _read(lows, highs, weights, factors.array, spans, cutoff, *scratch, sums, likelihoods, nothing, nothing)


def score_intervals(lows: Array, highs: Array, factors: Factors, responsibilities: Array | None) -> Array:
    """The three lines of `score`."""
    best, nothing, k = np.empty((3, len(lows))), np.empty((0, 0)), len(factors)
    results = nothing, nothing, best, nothing if responsibilities is None else responsibilities
    scratch, cutoff = _scratch(lows.shape[1], k), UNDERFLOW[np.dtype(float)]
    _read(lows, highs, NO_WEIGHTS, factors.array, np.array([[0, 0, k]]), cutoff, *scratch, *results)
    return best
