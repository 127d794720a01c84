"""Adding one tile's weighted rows to one component's count and sums.

There are two ways. Lanes can run across all the tile's rows, which suits few columns. Or they run along each
row that counts, which skips the others and needs no sums across lanes.

`sums` and `factor` are the component's packed rows, and `mean` is (d,). The first line of `shares` has each row's
weight times its responsibility, and `rows` is the tile before it was transposed. Other arrays are a `Workspace`'s.
"""

from typing import Any

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, inlined
from gaussmix.kernels.compiler.simd import (
    NARROW,
    STRIP,
    WIDE,
    greater_bits,
    if_greater,
    lanes,
    load,
    load_narrow,
    load_strip,
    outer,
    store,
    store_patch,
    total,
    trailing_zeros,
    zeros,
    zeros_narrow,
    zeros_patch,
    zeros_strip,
)
from gaussmix.kernels.linalg import add_scaled, copy
from gaussmix.kernels.tiles import PANEL

MOST_COLUMNS_ACROSS = 14  # for which the workspace's `per_row` has room


@helper
def add_diagonal_across(
    tile: Array, count: int, shares: Array, factor: Array, column_constants: Any, sums: Array
) -> None:
    d = len(tile)
    for j in range(d):
        first = second = zeros(tile)
        for i in range(0, count, lanes(tile, WIDE)):
            centred, share = load(tile, j, i) - factor[1 + j], load(shares, 0, i)
            if column_constants is None:
                weighted = centred * share
                first += weighted
                second += weighted * centred
            else:  # For a gap y, which is NaN, E[y] = 0 and E[y²] = σ².
                square = centred * centred
                first += if_greater(square, -1.0, centred, 0.0) * share
                second += if_greater(square, -1.0, square, 1 / (factor[1 + d + j] * factor[1 + d + j])) * share
        sums[1 + j] += total(first)
        sums[1 + d + j] += total(second)


@inlined
def _add_three(sums: Array, d: int, a: int, b: int, x: float, y: float, z: float) -> None:
    """Add to entries (a, b) to (a, b + 2) of the products, where they exist."""
    if a < d:
        start = 1 + d + a * d + b
        sums[start] += x
        if b + 1 <= a:
            sums[start + 1] += y
        if b + 2 <= a:
            sums[start + 2] += z


@helper
def add_full_across(tile: Array, count: int, shares: Array, mean: Array, spare: Array, sums: Array) -> None:
    """The lower triangle only, in 3 × 3 patches that stay in registers."""
    d = len(mean)
    centred, weighted = spare[: d + 2], spare[d + 2 :]
    for j in range(d):
        first = zeros(tile)
        for i in range(0, count, lanes(tile, WIDE)):
            x = load(tile, j, i) - mean[j]
            y = x * load(shares, 0, i)
            store(centred, j, i, x)
            store(weighted, j, i, y)
            first += y
        sums[1 + j] += total(first)
    for a in range(0, d, 3):
        for b in range(0, a + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = zeros_narrow(tile)
            for i in range(0, count, lanes(tile, NARROW)):
                x0, x1 = load_narrow(centred, b, i), load_narrow(centred, b + 1, i)
                x2 = load_narrow(centred, b + 2, i)
                w = load_narrow(weighted, a, i)
                s00, s01, s02 = s00 + w * x0, s01 + w * x1, s02 + w * x2
                w = load_narrow(weighted, a + 1, i)
                s10, s11, s12 = s10 + w * x0, s11 + w * x1, s12 + w * x2
                w = load_narrow(weighted, a + 2, i)
                s20, s21, s22 = s20 + w * x0, s21 + w * x1, s22 + w * x2
            _add_three(sums, d, a, b, total(s00), total(s01), total(s02))
            _add_three(sums, d, a + 1, b, total(s10), total(s11), total(s12))
            _add_three(sums, d, a + 2, b, total(s20), total(s21), total(s22))


@helper
def list_positive(shares: Array, count: int, chosen: Array) -> Array:
    """The numbers of the rows whose share is not zero."""
    found = 0
    for start in range(0, count, 64):
        bits = 0
        for i in range(start, min(start + 64, count), lanes(shares, WIDE)):
            bits |= greater_bits(load(shares, 0, i), 0.0) << (i - start)
        while bits:
            chosen[found] = start + trailing_zeros(bits)
            found += 1
            bits &= bits - 1
    return chosen[:found]


@helper
def add_diagonal_along(rows: Array, chosen: Array, shares: Array, mean: Array, columns: Array, sums: Array) -> None:
    d = len(mean)
    copy(columns[0], mean)
    for j in range(0, d, lanes(rows, WIDE)):
        centre, first, second = load(columns, 0, j), zeros(rows), zeros(rows)
        for r in range(len(chosen)):
            centred = load(rows, chosen[r], j) - centre
            weighted = centred * shares[0, chosen[r]]
            first += weighted
            second += weighted * centred
        store(columns, 1, j, first)
        store(columns, 2, j, second)
    add_scaled(sums[1:], 1.0, columns[1], d)
    add_scaled(sums[1 + d :], 1.0, columns[2], d)


@helper
def add_full_along(
    rows: Array, chosen: Array, shares: Array, mean: Array, panels: Array, columns: Array, sums: Array
) -> None:
    """The lower triangle only, in patches of NARROW of its rows by one strip of columns."""
    d, width = len(mean), lanes(rows, STRIP)
    weighted, strips = panels[:PANEL], panels[PANEL:]
    copy(columns[0], mean)
    for j in range(0, d, width):
        centre, first, strip = load_strip(columns, 0, j), zeros_strip(rows), strips[j // width * PANEL :]
        for r in range(len(chosen)):
            i = chosen[r]
            x = load_strip(rows, i, j) - centre
            y = x * shares[0, i]
            store(strip, r, 0, x)
            store(weighted, r, 0, y)
            first += y
        store(columns, 1, j, first)
        for a in range(j, min(j + width, d), NARROW):
            for b in range(0, j + 1, width):
                strip, patch = strips[b // width * PANEL :], zeros_patch(rows)
                for r in range(len(chosen)):
                    patch += outer(weighted, r, a - j, load_strip(strip, r, 0))
                store_patch(columns, 2, b, patch)
            for line in range(a, min(a + NARROW, d)):
                add_scaled(sums[1 + d + line * d :], 1.0, columns[2 + line - a], line + 1)
    add_scaled(sums[1:], 1.0, columns[1], d)
