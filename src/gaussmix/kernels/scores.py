"""The scoring pass: each row's log-density and, on request, its component or its responsibilities."""

from typing import Any

import numpy as np

from gaussmix.kernels.jit import Array, kernel
from gaussmix.kernels.simd import EXP_UNDERFLOW, WIDE, full, if_greater, load, store
from gaussmix.kernels.sums import NEGLIGIBLE, NO_WEIGHTS
from gaussmix.kernels.tiles import TILE, load_tile, log_densities, normalise, whiten_means, workspace


@kernel
def _score(
    block: Array,
    no_weights: Array,
    factors: Array,
    refunds: Any,
    work: Array,
    chosen: Array,
    whitened: Array,
    best: Array,
    responsibilities: Array,
) -> None:
    d, k = block.shape[1], len(factors)
    shares, found = work[0:1], work[1:4]
    tile, spare, lines = work[4 : 4 + d], work[4 + d : 4 + 2 * d], work[4 + 2 * d : 4 + 2 * d + k]
    cutoff = EXP_UNDERFLOW if len(responsibilities) else NEGLIGIBLE
    if len(whitened):
        whiten_means(factors, d, whitened)
    for first in range(0, len(block), TILE):
        for i in range(0, load_tile(block, no_weights, first, chosen, tile, shares[0]), WIDE):
            log_densities(tile, i, factors, whitened, refunds, spare, lines)
            normalise(lines, i, cutoff, shares, found)
            label, probability = full(0.0), load(lines, 0, i)
            for c in range(1, k):
                value = load(lines, c, i)
                label = if_greater(value, probability, c, label)
                probability = if_greater(value, probability, value, probability)
            store(found, 1, i, label)
            store(found, 2, i, probability)
        count = min(TILE, len(block) - first)
        for line in range(3):
            for i in range(count):
                best[line, first + i] = found[line, i]
        if len(responsibilities):
            for i in range(count):
                for c in range(k):
                    responsibilities[first + i, c] = lines[c, i]


def score(
    block: Array, factors: Array, shared: bool, responsibilities: Array | None = None, refunds: Array | None = None
) -> Array:
    """Three lines: each row's log-density, likeliest component, and that component's probability.

    Fills `responsibilities`, of shape (rows, k), if it is given.
    """
    k, d = len(factors), block.shape[1]
    best = np.empty((3, len(block)))
    table = np.empty((0, 0)) if responsibilities is None else responsibilities
    _score(
        block, NO_WEIGHTS, factors, refunds, *workspace(4 + 2 * d + k), np.empty((k if shared else 0, d)), best, table
    )
    return best
