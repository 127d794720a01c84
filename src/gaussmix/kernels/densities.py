"""The E-step on one tile: weighted log-densities, and responsibilities.

Differences from the mean come first, so no offset in the data costs accuracy.
"""

from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.elementary import exp, log
from gaussmix.kernels.compiler.jit import helper, inlined
from gaussmix.kernels.compiler.simd import (
    STRIP,
    WIDE,
    Vec,
    greater_bits,
    if_greater,
    lanes,
    load,
    prefetch,
    store,
    zeros,
)

FARTHEST = 1e300  # Caps a squared distance, so that overflow cannot turn responsibilities into NaN.
_FARTHEST_FLOAT32 = 1e37
_COLUMNS_TOGETHER = 64  # of a vector of rows, which then stay in the first cache for every diagonal component
_LONG_SPHERES = 8  # columns, from which it pays to scale a distance once instead of column by column

# For each precision, in nats below a row's largest term: what changes no sum by more than its own rounding,
# and what would underflow.
NEGLIGIBLE = {np.dtype(np.float64): -30.0, np.dtype(np.float32): -16.0}
UNDERFLOW = {np.dtype(np.float64): -708.0, np.dtype(np.float32): -87.0}


@inlined
def _observed_distance(tile: Array, i: int, mean: Array, scale: Array, column_constants: Array) -> Vec:
    """Over the observed columns. A missing one takes its own term back out of the density's constant."""
    distance = zeros(tile)
    for j in range(len(mean)):
        z = (load(tile, j, i) - mean[j]) * scale[j]
        distance += if_greater(z * z, -1.0, z * z, column_constants[j])
    return distance


@inlined
def diagonal_distance(tile: Array, i: int, mean: Array, scale: Array) -> Vec:
    """Σ_j ((x_j − mean_j) scale_j)², for the vector of rows from i on. `mean` is (d,)."""
    distance = zeros(tile)
    for j in range(len(mean)):
        z = (load(tile, j, i) - mean[j]) * scale[j]
        distance += z * z
    return distance


@inlined
def plain_distance(tile: Array, i: int, mean: Array) -> Vec:
    """Σ_j (x_j − mean_j)², for the vector of rows from i on. `mean` is (d,)."""
    even = odd = zeros(tile)  # Two independent sums hide the latency of an addition.
    for j in range(1, len(mean), 2):
        y, z = mean[j - 1] - load(tile, j - 1, i), mean[j] - load(tile, j, i)
        even, odd = even + y * y, odd + z * z
    if len(mean) % 2 == 1:
        z = mean[len(mean) - 1] - load(tile, len(mean) - 1, i)
        even += z * z
    return even + odd


@inlined
def _are_spheres(factors: Array, d: int) -> bool:
    for c in range(len(factors)):
        for j in range(1, d):
            if factors[c, 1 + d + j] != factors[c, 1 + d]:
                return False
    return True


@inlined
def _whiten(tile: Array, i: int, factor: Array, group: Array, keep: bool) -> Vec:
    """The squared distance under a full covariance. With `keep`, the whitened rows are left in `group`."""
    d, inverse = len(group), factor[1 + len(group) :]
    for j in range(d):
        store(group, j, 0, load(tile, j, i) - factor[1 + j])
    distance = zeros(tile)
    for a in range(d - 2, -1, -2):  # Two rows of the triangle at a time share each load.
        upper, lower = inverse[a * d :], inverse[(a + 1) * d :]
        y, z = zeros(tile), load(group, a + 1, 0) * lower[a + 1]
        for j in range(a + 1):
            x = load(group, j, 0)
            y += x * upper[j]
            z += x * lower[j]
        distance = distance + y * y + z * z
        if keep:
            store(group, a, 0, y)
            store(group, a + 1, 0, z)
    if d % 2 == 1:
        z = load(group, 0, 0) * inverse[0]
        distance += z * z
        store(group, 0, 0, z)
    return distance


@helper
def whiten_means(factors: Array, d: int, whitened: Array) -> None:
    """For packed `factors` that share a whitener W: row c of `whitened` (k, d) gets W (mean_c − mean_0)."""
    for c in range(len(factors)):
        for a in range(d):
            z = 0.0
            for j in range(a + 1):
                z += factors[0, 1 + d + a * d + j] * (factors[c, 1 + j] - factors[0, 1 + j])
            whitened[c, a] = z


@helper
def log_densities(
    tile: Array,
    count: int,
    upcoming: Array,
    factors: Array,
    tied: bool,
    whitened: Array,
    column_constants: Any,
    group: Array,
    out: Array,
) -> None:
    """Fill one line of `out` for each component. If they are `tied`, the rows are whitened once for all.

    tile, group, out: a `Workspace`'s tile, group and lines, with `count` rows
    upcoming: (rows, d), the rest of the block, which is only prefetched
    factors: packed, for one model
    whitened: (k, d), from `whiten_means`
    column_constants: (k, d), from `gap_terms`, if a diagonal model meets missing values. Otherwise None, which numba
        compiles separately.
    """
    d, wide = len(group), lanes(tile, WIDE)
    farthest = FARTHEST if wide == WIDE else _FARTHEST_FLOAT32
    is_full = factors.shape[1] > 1 + 2 * d
    # A full covariance is larger than the rows that it meets, so it is the one to keep in the cache.
    together = 1 if is_full and not tied else len(factors)
    columns = d if is_full or column_constants is not None else _COLUMNS_TOGETHER
    are_spheres = not is_full and d >= _LONG_SPHERES and _are_spheres(factors, d)
    fetched = 0
    for first in range(0, len(factors), together):
        for i in range(0, count, wide):
            distance = _whiten(tile, i, factors[first], group, tied) if is_full else zeros(tile)
            for low in range(0, d, columns):
                high = min(low + columns, d)
                each = wide * (high - low) // len(factors)
                for c in range(first, first + together):
                    mean, scale = factors[c, 1 + low : 1 + high], factors[c, 1 + d + low :]
                    # Prefetch the next tile's rows, a share with each component.
                    for ahead in range(fetched, fetched + each, lanes(tile, STRIP)):
                        prefetch(upcoming, 0, ahead)
                    fetched += each
                    if column_constants is not None:
                        distance = _observed_distance(tile, i, mean, scale, column_constants[c])
                    elif tied:
                        distance = plain_distance(group, 0, whitened[c])
                    elif are_spheres:
                        distance = plain_distance(tile[low:], i, mean) * scale[0] * scale[0]
                    elif not is_full:
                        distance = diagonal_distance(tile[low:], i, mean, scale)
                    so_far = load(out, c, i) if low > 0 else zeros(tile) + factors[c, 0]
                    store(out, c, i, so_far - 0.5 * if_greater(farthest, distance, distance, farthest))


@helper
def normalise(lines: Array, count: int, cutoff: float, per_row: Array) -> None:
    """Turn log-densities into responsibilities times the rows' weights, and fill lines 1 and 2 of `per_row`.

    They are each row's log-density, and minus the log of its largest responsibility.
    A term more than −`cutoff` nats below its row's largest becomes exactly 0.
    """
    for i in range(0, count, lanes(lines, WIDE)):
        peak = load(lines, 0, i)
        for c in range(1, len(lines)):
            value = load(lines, c, i)
            peak = if_greater(value, peak, value, peak)
        mass = zeros(lines)
        for c in range(len(lines)):
            value = load(lines, c, i) - peak
            term = exp(value, cutoff) if greater_bits(value, cutoff) else zeros(lines)
            store(lines, c, i, term)
            mass += term
        scale = load(per_row, 0, i) / mass
        for c in range(len(lines)):
            store(lines, c, i, load(lines, c, i) * scale)
        label_entropy = log(mass)
        store(per_row, 1, i, peak + label_entropy)
        store(per_row, 2, i, label_entropy)
