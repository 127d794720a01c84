"""The EM pass: counts and sums about each component's own mean, with no n × k array."""

import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel
from gaussmix.kernels.compiler.simd import (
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
from gaussmix.kernels.densities import NEGLIGIBLE, log_densities, normalise, whiten_means
from gaussmix.kernels.products import (
    MOST_COLUMNS_ACROSS,
    add_diagonal_across,
    add_diagonal_along,
    add_full_across,
    add_full_along,
    list_positive,
)
from gaussmix.kernels.tiles import NO_WEIGHTS, load_tile, tile_length, workspace
from gaussmix.parameters.layout import Factors, Layout

_NO_SCATTERS, _EVERY_ROW = np.empty((0, 0)), np.empty((0, 2), np.intp)


@helper
def _drop_blank_rows(tile: Array, count: int, per_row: Array) -> None:
    """Give weight 0 to the rows that have nothing observed."""
    for i in range(0, count, lanes(tile, WIDE)):
        share = zeros(tile)
        for j in range(len(tile)):
            share = if_greater(load(tile, j, i), -np.inf, load(per_row, 0, i), share)
        store(per_row, 0, i, share)


@helper
def _fill_noise(tile: Array, count: int, level: float, log_widths: Array, has_gaps: bool, line: Array) -> None:
    """The noise's weighted log-density goes in the first of `line`. A missing column takes its width back out."""
    for i in range(0, count, lanes(tile, WIDE)):
        term = zeros(tile) + level
        for j in range(len(log_widths) if has_gaps else 0):
            term = if_greater(load(tile, j, i), -np.inf, term, term + log_widths[j])
        store(line, 0, i, term)


@helper
def _on_the_same_rows(spans: Array, begin: int, row_ranges: Array, n: int) -> tuple[int, int, int]:
    """The end of the spans from `begin` on that can share each tile, and the first and the end of their rows."""
    if len(row_ranges) == 0:
        return len(spans), 0, n
    own, end = row_ranges[spans[begin, 0]], begin + 1
    while end < len(spans) and row_ranges[spans[end, 0], 0] == own[0]:
        end += 1
    return end, own[0], own[1]


@kernel
def _accumulate(
    block: Array,
    weights: Array,
    factors: Array,
    column_constants: Any,
    spans: Array,
    row_ranges: Array,
    tied: Array,
    noise_levels: Array,
    log_widths: Array,
    whitened: Array,
    sums: Array,
    likelihoods: Array,
    scatters: Array,
    length: int,
    cutoff: float,
    worth_listing: float,
    tile: Array,
    lines: Array,
    per_row: Array,
    group: Array,
    ending: Array,
    panels: Array,
    columns: Array,
    chosen: Array,
) -> None:
    """See `accumulate`.

    block, weights: (n, d), and (n,) or empty for equal weights
    factors: packed
    column_constants: (k, d), from `gap_terms`; or None
    row_ranges: (models, 2), the first row and the end of each one's own; or empty if all have every row
    tied: (models,), whose components have one covariance
    noise_levels, log_widths: see `NoiseLine`
    whitened: (k, d) of scratch
    sums, likelihoods, scatters: packed, (models, 3), and (models, width) or empty: the `Accumulators`; added to
    length: the rows in a tile
    cutoff: how far below a row's largest term, in nats, a responsibility becomes 0; it is negative
    worth_listing: the share of a tile's rows up to which a component sums along just its own
    The rest are the fields of a `Workspace`.
    """
    d, wide = block.shape[1], lanes(tile, WIDE)
    full = sums.shape[1] > 1 + 2 * d
    for m in range(len(spans)):
        if tied[spans[m, 0]]:
            whiten_means(factors[spans[m, 1] : spans[m, 2]], d, whitened[spans[m, 1] :])
    end = 0
    while end < len(spans):
        begin = end
        end, low, high = _on_the_same_rows(spans, begin, row_ranges, len(block))
        own = block[low:high]
        for first in range(0, len(own), length):
            rows, count = load_tile(own, weights[low:], first, length, ending, tile, per_row)
            if column_constants is not None:
                _drop_blank_rows(tile[:d], count, per_row)
            for m in range(begin, end):
                model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
                if column_constants is None:
                    log_densities(
                        tile,
                        count,
                        block[low + first + length :],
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
                        block[low + first + length :],
                        factors[start:stop],
                        tied[model],
                        whitened,
                        column_constants[start:],
                        group,
                        lines,
                    )
                if len(noise_levels) > 0:
                    noise, noise_mass = lines[stop - start :], zeros(tile)
                    _fill_noise(tile, count, noise_levels[model], log_widths, column_constants is not None, noise)
                    normalise(lines[: stop - start + 1], count, cutoff, per_row)
                    for i in range(0, count, wide):
                        noise_mass += load(noise, 0, i)
                    likelihoods[model, 2] += total(noise_mass)
                else:
                    normalise(lines[: stop - start], count, cutoff, per_row)
                likelihood = label_entropy = zeros(tile)
                for i in range(0, count, wide):
                    likelihood += load(per_row, 1, i) * load(per_row, 0, i)
                    label_entropy += load(per_row, 2, i) * load(per_row, 0, i)
                likelihoods[model, 0] += total(likelihood)
                likelihoods[model, 1] += total(label_entropy)
                if len(scatters) > 0:
                    listed = list_positive(per_row, count, chosen)
                    add_full_along(rows, listed, per_row, factors[start, 1 : 1 + d], panels, columns, scatters[model])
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
                        add_full_across(tile, count, shares, mean, per_row[3:], sums[c])
                    else:
                        add_diagonal_across(tile[:d], count, shares, factors[c], column_constants, sums[c])


@functools.cache
def _worth_listing(d: int, full: bool, itemsize: int) -> float:
    """The share of a tile's rows below which it is quicker to list them, from each way's cycles per row."""
    narrow = NARROW * 8 // itemsize
    if not full:
        return min(1.6 * d / narrow / (3 + 4 * math.ceil(d / (4 * narrow))), 0.6)  # Long rows miss the cache.
    if d > MOST_COLUMNS_ACROSS:
        return 1.0
    thirds, strip = math.ceil(d / 3), STRIP * 8 // itemsize
    patches = sum(a // strip + 1 for a in range(0, d, NARROW))
    return (2.5 * d + 3 * thirds * (thirds + 1)) / narrow / (3 + 4 * math.ceil(d / strip) + 4 * patches)


class NoiseLine(NamedTuple):
    """The noise as a pass sees it: one more line of log-densities. Both arrays are empty if there is none."""

    levels: Array  # (models,): the log of its share times its density, at a whole row
    log_widths: Array  # (d,)


NO_NOISE = NoiseLine(np.empty(0), np.empty(0))


class Accumulators(NamedTuple):
    """What blocks are added to, in float64."""

    sums: Array  # packed; in the diagonal layout if the pass is pooled
    by_model: Array  # (models, 3): the log-likelihood, the label entropy and the noise's weight
    scatters: Array  # if pooled, one packed row for each model: the sums of all the rows about its first mean

    @classmethod
    def zeros(cls, factors: Factors, n_models: int, pooled: bool) -> Self:
        k, width = factors.array.shape
        if pooled:
            diagonal = Layout.of(factors.layout.d, False)
            return cls(np.zeros((k, diagonal.width)), np.zeros((n_models, 3)), np.zeros((n_models, width)))
        return cls(np.zeros((k, width)), np.zeros((n_models, 3)), _NO_SCATTERS)


def accumulate(
    block: Array,
    weights: Array | None,
    factors: Factors,
    column_constants: Array | None,
    spans: Array,
    tied: Array,
    most_components: int,
    totals: Accumulators,
    noise: NoiseLine = NO_NOISE,
    row_ranges: Array = _EVERY_ROW,
) -> None:
    """Add one block to the totals of each model in `spans`, with the precision of `block` and `factors`."""
    d = block.shape[1]
    has_full_sums = factors.layout.full and not len(totals.scatters)
    listing = _worth_listing(d, has_full_sums, block.itemsize) if column_constants is None else 0.0
    _accumulate(
        block,
        NO_WEIGHTS if weights is None else weights,
        factors.array,
        column_constants,
        spans,
        row_ranges,
        tied,
        *noise,
        np.empty((len(factors), d), block.dtype),
        *totals,
        tile_length(block, factors.layout, most_components),
        NEGLIGIBLE[block.dtype],
        listing,
        *workspace(block, most_components + 1),
    )
