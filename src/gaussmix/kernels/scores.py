"""The scoring pass: each row's log-density and, on request, its component or its responsibilities."""

from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel
from gaussmix.kernels.compiler.simd import WIDE, if_greater, lanes, load, store, zeros
from gaussmix.kernels.densities import NEGLIGIBLE, UNDERFLOW, log_densities, normalise, whiten_means
from gaussmix.kernels.linalg import copy
from gaussmix.kernels.tiles import NO_WEIGHTS, load_tile, tile_length, workspace
from gaussmix.parameters.layout import Factors


@helper
def keep_scores(lines: Array, first: int, count: int, per_row: Array, best: Array, responsibilities: Array) -> None:
    """From what `normalise` left for a tile of `count` rows, fill `best` and any `responsibilities` from `first` on."""
    for i in range(0, count, lanes(lines, WIDE)):
        label, probability = zeros(lines), load(lines, 0, i)
        for c in range(1, len(lines)):
            value = load(lines, c, i)
            label = if_greater(value, probability, c, label)
            probability = if_greater(value, probability, value, probability)
        store(per_row, 2, i, label)
        store(per_row, 3, i, probability)
    for line in range(3):
        copy(best[line, first:], per_row[1 + line, :count])
    if len(responsibilities) > 0:
        for i in range(count):
            for c in range(len(lines)):
                responsibilities[first + i, c] = lines[c, i]


@kernel
def _score(
    block: Array,
    no_weights: Array,
    factors: Array,
    column_constants: Any,
    tied: bool,
    whitened: Array,
    best: Array,
    responsibilities: Array,
    length: int,
    cutoff: float,
    tile: Array,
    lines: Array,
    per_row: Array,
    group: Array,
    ending: Array,
) -> None:
    """See `score`.

    block: (n, d)
    no_weights: empty
    factors: packed, for one model
    column_constants: (k, d), from `gap_terms`; or None
    whitened: (k, d) of scratch
    best: (3, n); the result
    responsibilities: (n, k), or empty if they are not wanted
    length: the rows in a tile
    cutoff: how far below a row's largest term, in nats, a responsibility becomes 0; it is negative
    The rest are the fields of a `Workspace`.
    """
    k = len(factors)
    if tied:
        whiten_means(factors, block.shape[1], whitened)
    for first in range(0, len(block), length):
        count = load_tile(block, no_weights, first, length, ending, tile, per_row)[1]
        log_densities(tile, count, block[first + length :], factors, tied, whitened, column_constants, group, lines)
        normalise(lines[:k], count, cutoff, per_row)
        keep_scores(lines[:k], first, min(count, len(block) - first), per_row, best, responsibilities)


def score(
    block: Array,
    factors: Factors,
    tied: bool,
    responsibilities: Array | None = None,
    column_constants: Array | None = None,
) -> Array:
    """Three lines: each row's log-density, likeliest component, and that component's probability.

    Fills `responsibilities`, of shape (rows, k), if it is given. All have the precision of `block` and `factors`.
    """
    (n, d), k, dtype = block.shape, len(factors), block.dtype
    best = np.empty((3, n), dtype)
    _score(
        block,
        NO_WEIGHTS,
        factors.array,
        column_constants,
        tied,
        np.empty((k, d), dtype),
        best,
        np.empty((0, 0), dtype) if responsibilities is None else responsibilities,
        tile_length(block, factors.layout, k),
        NEGLIGIBLE[dtype] - 6 if responsibilities is None else UNDERFLOW[dtype],  # A single row rounds less than a sum.
        *workspace(block, k)[:5],
    )
    return best
