"""Densities of one tile of rows. A tile is transposed, so that vector lanes run over rows for any d."""

import threading
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gaussmix.kernels.jit import Array, helper, inlined
from gaussmix.kernels.simd import WIDE, Vec, exp, full, greater_bits, if_greater, load, log, store

TILE = 256
_STRIDE = TILE + 8  # Not a power of two, or a tile's columns would evict each other from the cache.
FARTHEST = 1e300  # Caps a squared distance, so that overflow cannot turn responsibilities into NaN.

_thread = threading.local()


def workspace(lines: int) -> tuple[Array, Array]:
    """This thread's scratch: at least `lines` cache-aligned lines of a tile's length, and a list of rows."""
    if getattr(_thread, "lines", 0) < lines:
        memory = np.zeros(lines * _STRIDE + 8)
        start = -memory.ctypes.data % 64 // 8
        _thread.scratch = (memory[start : start + lines * _STRIDE].reshape(lines, _STRIDE), np.zeros(TILE, np.intp))
        _thread.lines = lines
    return _thread.scratch


@helper
def gather(block: Array, chosen: Array, count: int, tile: Array) -> int:
    """Transpose the chosen rows into `tile`, repeating the last to fill a vector. Returns the padded count."""
    padded = (count + WIDE - 1) // WIDE * WIDE
    for i in range(count, padded):
        chosen[i] = chosen[count - 1]
    for i in range(0, padded, 4):
        a, b, c, e = block[chosen[i]], block[chosen[i + 1]], block[chosen[i + 2]], block[chosen[i + 3]]
        for j in range(block.shape[1]):
            tile[j, i], tile[j, i + 1], tile[j, i + 2], tile[j, i + 3] = a[j], b[j], c[j], e[j]
    return padded


@helper
def load_tile(block: Array, weights: Array, first: int, chosen: Array, tile: Array, shares: Array) -> int:
    """Load the tile that starts at row `first`, and its weights (0 for padding). Returns the padded count."""
    count = min(TILE, len(block) - first)
    for i in range(count):
        chosen[i] = first + i
        shares[i] = weights[first + i] if len(weights) else 1.0
    padded = gather(block, chosen, count, tile)
    for i in range(count, padded):
        shares[i] = 0.0
    return padded


@helper
def list_positive(lines: Array, line: int, count: int, first: int, chosen: Array, values: Array) -> int:
    """List the rows (numbered from `first`) that are positive in a line, and their values."""
    found = 0
    for i in range(0, count, WIDE):
        bits = greater_bits(load(lines, line, i), 0.0)
        while bits:
            row = i + trailing_zeros(bits)
            chosen[found] = first + row
            values[found] = lines[line, row]
            found += 1
            bits &= bits - 1
    return found


@inlined
def diagonal_distance(tile: Array, i: int, mean: Array, scale: Array) -> Vec:
    distance = full(0.0)
    for j in range(len(mean)):
        z = (load(tile, j, i) - mean[j]) * scale[j]
        distance += z * z
    return distance


@inlined
def _observed_distance(tile: Array, i: int, mean: Array, scale: Array, refunds: Array) -> Vec:
    """Over the observed columns. A missing one takes its own term back out of the density's constant."""
    distance = full(0.0)
    for j in range(len(mean)):
        z = (load(tile, j, i) - mean[j]) * scale[j]
        distance += if_greater(z * z, -1.0, z * z, refunds[j])
    return distance


@inlined
def plain_distance(tile: Array, i: int, mean: Array) -> Vec:
    distance = full(0.0)
    for j in range(len(mean)):
        z = load(tile, j, i) - mean[j]
        distance += z * z
    return distance


@inlined
def _full_distance(tile: Array, i: int, mean: Array, inverse: Array, centred: Array) -> Vec:
    d = len(mean)
    for j in range(d):
        store(centred, j, 0, load(tile, j, i) - mean[j])
    distance = full(0.0)
    if d % 2:
        z = load(centred, 0, 0) * inverse[0]
        distance = z * z
    # Two rows of the triangle at a time share each load.
    for a in range(d % 2, d, 2):
        upper, lower = inverse[a * d :], inverse[(a + 1) * d :]
        y = full(0.0)
        z = load(centred, a + 1, 0) * lower[a + 1]
        for j in range(a + 1):
            x = load(centred, j, 0)
            y += x * upper[j]
            z += x * lower[j]
        distance += y * y
        distance += z * z
    return distance


@helper
def whiten_means(factors: Array, d: int, whitened: Array) -> None:
    """For components that share a covariance: their means in the coordinates that `log_densities` uses."""
    for c in range(len(factors)):
        for a in range(d):
            z = 0.0
            for j in range(a + 1):
                z += factors[0, 1 + d + a * d + j] * (factors[c, 1 + j] - factors[0, 1 + j])
            whitened[c, a] = z


@helper
def log_densities(tile: Array, i: int, factors: Array, whitened: Array, refunds: Any, spare: Array, out: Array) -> None:
    """Weighted log-densities of the WIDE rows from i on: one line of `out` per component.

    Differences from the mean come first, so no offset in the data costs accuracy. `whitened` is empty unless
    the components share a full covariance; then the rows are whitened once for all of them. `refunds` is
    None unless a diagonal model meets missing values, which numba then compiles separately.
    """
    d = len(tile)
    if len(whitened):
        for a in range(d):
            z = full(0.0)
            for j in range(a + 1):
                z += (load(tile, j, i) - factors[0, 1 + j]) * factors[0, 1 + d + a * d + j]
            store(spare, a, 0, z)
    for c in range(len(factors)):
        mean, inverse = factors[c, 1 : 1 + d], factors[c, 1 + d :]
        if refunds is not None:
            distance = _observed_distance(tile, i, mean, inverse, refunds[c])
        elif len(whitened):
            distance = plain_distance(spare, 0, whitened[c])
        elif len(inverse) == d:
            distance = diagonal_distance(tile, i, mean, inverse)
        else:
            distance = _full_distance(tile, i, mean, inverse, spare)
        store(out, c, i, factors[c, 0] - 0.5 * if_greater(full(FARTHEST), distance, distance, FARTHEST))


@helper
def normalise(lines: Array, i: int, cutoff: float, shares: Array, totals: Array) -> None:
    """Turn log-densities into responsibilities times `shares`, and fill two lines of `totals`.

    They are each row's log-density, and minus the log of its largest responsibility.
    A term more than −`cutoff` nats below its row's largest becomes exactly 0.
    """
    peak = load(lines, 0, i)
    for c in range(1, len(lines)):
        value = load(lines, c, i)
        peak = if_greater(value, peak, value, peak)
    mass = full(0.0)
    for c in range(len(lines)):
        value = load(lines, c, i) - peak
        term = exp(value, cutoff) if greater_bits(value, cutoff) else full(0.0)
        store(lines, c, i, term)
        mass += term
    scale = load(shares, 0, i) / mass
    for c in range(len(lines)):
        store(lines, c, i, load(lines, c, i) * scale)
    doubt = log(mass)
    store(totals, 0, i, peak + doubt)
    store(totals, 1, i, doubt)
