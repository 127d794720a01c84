"""The EM pass: counts and moments about each component's own mean, with no n × k array."""

import functools
import math
from typing import Any

import numpy as np

from gaussmix.kernels.densities import NEGLIGIBLE, log_densities, normalise, whiten_means
from gaussmix.kernels.jit import Array, helper, kernel
from gaussmix.kernels.packed import is_full
from gaussmix.kernels.products import (
    MOST_COLUMNS_ACROSS,
    add_diagonal_across,
    add_diagonal_along,
    add_full_across,
    add_full_along,
    list_positive,
)
from gaussmix.kernels.simd import (
    NARROW,
    STRIP,
    WIDE,
    count_bits,
    greater_bits,
    if_greater,
    lanes,
    load,
    store,
    total,
    zeros,
)
from gaussmix.kernels.tiles import NO_WEIGHTS, load_tile, tile_length, workspace


@helper
def _drop_blank_rows(tile: Array, count: int, notes: Array) -> None:
    for i in range(0, count, lanes(tile, WIDE)):
        share = zeros(tile)
        for j in range(len(tile)):
            share = if_greater(load(tile, j, i), -np.inf, load(notes, 0, i), share)
        store(notes, 0, i, share)


@kernel
def _accumulate(
    block: Array,
    weights: Array,
    factors: Array,
    refunds: Any,
    spans: Array,
    tied: Array,
    whitened: Array,
    sums: Array,
    likelihoods: Array,
    scatters: Array,
    length: int,
    cutoff: float,
    worth_listing: float,
    tile: Array,
    lines: Array,
    notes: Array,
    group: Array,
    ending: Array,
    panels: Array,
    columns: Array,
    chosen: Array,
) -> None:
    d, wide = block.shape[1], lanes(tile, WIDE)
    full = sums.shape[1] > 1 + 2 * d
    for m in range(len(spans)):
        if tied[spans[m, 0]]:
            whiten_means(factors[spans[m, 1] : spans[m, 2]], d, whitened[spans[m, 1] :])
    for first in range(0, len(block), length):
        rows, count = load_tile(block, weights, first, length, ending, tile, notes)
        if refunds is not None:
            _drop_blank_rows(tile[:d], count, notes)
        for m in range(len(spans)):
            model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
            if refunds is None:
                log_densities(
                    tile,
                    count,
                    block[first + length :],
                    factors[start:stop],
                    tied[model],
                    whitened[start:],
                    None,
                    group,
                    lines,
                )
            else:
                log_densities(
                    tile,
                    count,
                    block[first + length :],
                    factors[start:stop],
                    tied[model],
                    whitened,
                    refunds[start:],
                    group,
                    lines,
                )
            normalise(lines[: stop - start], count, cutoff, notes)
            likelihood = doubt = zeros(tile)
            for i in range(0, count, wide):
                likelihood += load(notes, 1, i) * load(notes, 0, i)
                doubt += load(notes, 2, i) * load(notes, 0, i)
            likelihoods[model, 0] += total(likelihood)
            likelihoods[model, 1] += total(doubt)
            if len(scatters):
                listed = list_positive(notes, count, chosen)
                add_full_along(rows, listed, notes, factors[start, 1 : 1 + d], panels, columns, scatters[model])
            for c in range(start, stop):
                shares, mean, members, mass = lines[c - start :], factors[c, 1 : 1 + d], 0, zeros(tile)
                for i in range(0, count, wide):
                    members += count_bits(greater_bits(load(shares, 0, i), 0.0))
                    mass += load(shares, 0, i)
                if members == 0:
                    continue
                sums[c, 0] += total(mass)
                if members <= worth_listing * count:
                    listed = list_positive(shares, count, chosen)
                    if full:
                        add_full_along(rows, listed, shares, mean, panels, columns, sums[c])
                    else:
                        add_diagonal_along(rows, listed, shares, mean, columns, sums[c])
                elif full:
                    add_full_across(tile, count, shares, mean, notes[3:], sums[c])
                else:
                    add_diagonal_across(tile[:d], count, shares, factors[c], refunds, sums[c])


@functools.cache
def _worth_listing(d: int, full: bool, itemsize: int) -> float:
    """The share of a tile's rows below which it is quicker to list them, from each way's cycles per row."""
    narrow = NARROW * 8 // itemsize
    if not full:
        return min(1.6 * d / narrow / (3 + 4 * math.ceil(d / (4 * narrow))), 0.6)  # Long rows wait on the cache.
    if d > MOST_COLUMNS_ACROSS:
        return 1.0
    thirds, strip = math.ceil(d / 3), STRIP * 8 // itemsize
    patches = sum(a // strip + 1 for a in range(0, d, NARROW))
    return (2.5 * d + 3 * thirds * (thirds + 1)) / narrow / (3 + 4 * math.ceil(d / strip) + 4 * patches)


def accumulate(
    block: Array,
    weights: Array | None,
    factors: Array,
    refunds: Array | None,
    spans: Array,
    tied: Array,
    most_components: int,
    totals: tuple[Array, Array, Array],
) -> None:
    """Add one block to the totals of each model in `spans` (see `factorise`).

    They are its packed sums; its log-likelihood and doubt (see `normalise`); and, if there is room for them,
    the full sums of all the rows about its first mean. The arithmetic has the precision of `block` and `factors`.
    """
    d = block.shape[1]
    listing = _worth_listing(d, is_full(totals[0], d), block.itemsize) if refunds is None else 0.0
    _accumulate(
        block,
        NO_WEIGHTS if weights is None else weights,
        factors,
        refunds,
        spans,
        tied,
        np.empty((len(factors), d), block.dtype),
        *totals,
        tile_length(block, factors),
        NEGLIGIBLE[block.dtype],
        listing,
        *workspace(block, most_components),
    )
