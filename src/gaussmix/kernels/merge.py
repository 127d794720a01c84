"""Merging two components, and the likelihood that it costs, in closed form."""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel
from gaussmix.kernels.linalg import cholesky, copy
from gaussmix.parameters.layout import Statistics


@helper
def _blend(a: Array, b: Array, share: float, stretch: float, d: int, out: Array) -> None:
    """Mix packed row b into a by `share`, and add `stretch` times the outer product of the means' difference."""
    for j in range(1, len(out)):
        out[j] = a[j] + share * (b[j] - a[j])
    out[0] = a[0] + b[0]
    for i in range(d):
        gap = stretch * (a[1 + i] - b[1 + i])
        if len(out) == 1 + 2 * d:
            out[1 + d + i] += gap * (a[1 + i] - b[1 + i])
        else:
            for j in range(d):
                out[1 + d + i * d + j] += gap * (a[1 + j] - b[1 + j])


@kernel
def _merge(
    statistics: Array, pairs: Array, floor: Array, scratch: Array, sizes: Array, merged: Array, costs: Array
) -> None:
    """Merge each pair of components, or estimate the log-likelihood per row that doing so would lose.

    statistics: packed
    pairs: (p, 2), of components
    floor: (d,), the least variance of each column
    scratch: (2, width)
    sizes: (k,) of scratch for the log-determinants, or empty without `costs`
    merged: (p, width), which gets the unions; or empty
    costs: (p,), which gets the estimates; or empty
    """
    d = len(floor)
    trial, lower = scratch[0], scratch[1]
    for c in range(len(sizes)):
        copy(trial, statistics[c])
        sizes[c] = cholesky(trial[1 + d :], floor, lower)
    for p in range(len(pairs)):
        a, b = statistics[pairs[p, 0]], statistics[pairs[p, 1]]
        share = b[0] / (a[0] + b[0])
        out = merged[p] if len(merged) > 0 else trial
        _blend(a, b, share, share * (1 - share), d, out)
        if len(costs) > 0:
            size_a, size_b = sizes[pairs[p, 0]], sizes[pairs[p, 1]]
            swelling = 0.5 * (cholesky(out[1 + d :], floor, lower) - (1 - share) * size_a - share * size_b)
            # That is the cost if each row's component were known. Take off what a row says about its
            # component, estimated from the Bhattacharyya distance.
            _blend(a, b, 0.5, 0.0, d, trial)
            middle = cholesky(trial[1 + d :], floor, lower)
            _blend(a, b, 0.5, 1.0, d, trial)
            separation = math.exp(min(cholesky(trial[1 + d :], floor, lower) - middle, 50.0)) - 1
            overlap = math.exp(-1.7 * (separation / 8 + 0.5 * middle - 0.25 * (size_a + size_b)))
            information = -(1 - share) * math.log(1 - share + share * overlap + 1e-300)
            information -= share * math.log(share + (1 - share) * overlap + 1e-300)
            costs[p] = (a[0] + b[0]) * max(swelling - information, 0.02 * swelling)


def merged(statistics: Statistics, pairs: Array, floor: Array) -> Statistics:
    """The statistics of each pair's union."""
    result, nothing = Statistics.zeros(len(pairs), statistics.layout), np.empty(0)
    _merge(statistics.array, pairs, floor, np.empty((2, statistics.layout.width)), nothing, result.array, nothing)
    return result


def merge_costs(statistics: Statistics, pairs: Array, floor: Array) -> Array:
    """An estimate of the log-likelihood per row that merging each pair would lose."""
    costs, scratch = np.empty(len(pairs)), np.empty((2, statistics.layout.width))
    _merge(statistics.array, pairs, floor, scratch, np.empty(len(statistics)), scratch[:0], costs)
    return costs
