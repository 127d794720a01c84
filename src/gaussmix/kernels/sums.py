"""The EM pass: counts and moments about each component's own mean, with no n × k array."""

from typing import Any

import numpy as np

from gaussmix.kernels.jit import Array, helper, inlined, kernel
from gaussmix.kernels.simd import (
    NARROW,
    WIDE,
    count_bits,
    full,
    full_narrow,
    greater_bits,
    if_greater,
    load,
    load_narrow,
    store,
    total,
)
from gaussmix.kernels.tiles import (
    TILE,
    gather,
    list_positive,
    load_tile,
    log_densities,
    normalise,
    whiten_means,
    workspace,
)

NEGLIGIBLE = -36.0  # The log of float64's rounding error: a smaller responsibility changes no sum.
NO_WEIGHTS = np.empty(0)
NO_WEIGHTS.flags.writeable = False


@helper
def _add_diagonal(tile: Array, count: int, shares: Array, factor: Array, refunds: Any, sums: Array) -> None:
    d = len(tile)
    mass = full(0.0)
    for i in range(0, count, WIDE):
        mass += load(shares, 0, i)
    sums[0] += total(mass)
    for j in range(d):
        first = second = full(0.0)
        for i in range(0, count, WIDE):
            centred, share = load(tile, j, i) - factor[1 + j], load(shares, 0, i)
            if refunds is None:
                weighted = centred * share
                first += weighted
                second += weighted * centred
            else:  # A gap is expected at the mean, one standard deviation away.
                square = centred * centred
                first += if_greater(square, -1.0, centred, 0.0) * share
                second += if_greater(square, -1.0, square, 1 / (factor[1 + d + j] * factor[1 + d + j])) * share
        sums[1 + j] += total(first)
        sums[1 + d + j] += total(second)


@inlined
def _add_three(sums: Array, d: int, a: int, b: int, x: float, y: float, z: float) -> None:
    """Add to entries (a, b), (a, b + 1) and (a, b + 2) of the products of (x − mean, 1), where they exist."""
    if a < d:
        start = 1 + d + a * d + b
        sums[start] += x
        if b + 1 <= a:
            sums[start + 1] += y
        if b + 2 <= a:
            sums[start + 2] += z
    elif a == d:
        sums[(1 + b) if b < d else 0] += x
        if b + 1 <= d:
            sums[(2 + b) if b + 1 < d else 0] += y
        if b + 2 <= d:
            sums[(3 + b) if b + 2 < d else 0] += z


@helper
def _add_full(tile: Array, count: int, shares: Array, mean: Array, spare: Array, sums: Array) -> None:
    """The lower triangle only, in 3 × 3 patches that stay in registers."""
    d = len(mean)
    centred, weighted = spare[: d + 3], spare[d + 3 :]
    for j in range(d + 1):
        for i in range(0, count, WIDE):
            x = load(tile, j, i) - mean[j] if j < d else full(1.0)
            store(centred, j, i, x)
            store(weighted, j, i, x * load(shares, 0, i))
    for a in range(0, d + 1, 3):
        for b in range(0, a + 1, 3):
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = full_narrow(0.0)
            for i in range(0, count, NARROW):
                x0, x1, x2 = (
                    load_narrow(centred, b, i),
                    load_narrow(centred, b + 1, i),
                    load_narrow(centred, b + 2, i),
                )
                y = load_narrow(weighted, a, i)
                s00, s01, s02 = s00 + y * x0, s01 + y * x1, s02 + y * x2
                y = load_narrow(weighted, a + 1, i)
                s10, s11, s12 = s10 + y * x0, s11 + y * x1, s12 + y * x2
                y = load_narrow(weighted, a + 2, i)
                s20, s21, s22 = s20 + y * x0, s21 + y * x1, s22 + y * x2
            _add_three(sums, d, a, b, total(s00), total(s01), total(s02))
            _add_three(sums, d, a + 1, b, total(s10), total(s11), total(s12))
            _add_three(sums, d, a + 2, b, total(s20), total(s21), total(s22))


@helper
def _drop_blank_rows(tile: Array, count: int, shares: Array) -> None:
    for i in range(0, count, WIDE):
        share = full(0.0)
        for j in range(len(tile)):
            share = if_greater(load(tile, j, i), -np.inf, load(shares, 0, i), share)
        store(shares, 0, i, share)


@kernel
def _accumulate(
    block: Array,
    weights: Array,
    factors: Array,
    refunds: Any,
    spans: Array,
    shared: Array,
    work: Array,
    chosen: Array,
    whitened: Array,
    sums: Array,
    likelihoods: Array,
) -> None:
    d = block.shape[1]
    is_full = factors.shape[1] > 1 + 2 * d
    shares, totals, kept = work[0:1], work[1:3], work[3:4]
    tile, subset = work[4 : 4 + d], work[4 + d : 4 + 2 * d]
    spare, lines = work[4 + 2 * d : 10 + 4 * d], work[10 + 4 * d :]
    # Picking out a component's rows pays when few enough of them count; wide matrices repay it sooner.
    worth_picking = d / (d + 24) if is_full else d / (5 * d + 40)
    for m in range(len(spans)):
        if shared[spans[m, 0]]:
            whiten_means(factors[spans[m, 1] : spans[m, 2]], d, whitened[spans[m, 1] :])
    for first in range(0, len(block), TILE):
        count = load_tile(block, weights, first, chosen, tile, shares[0])
        if refunds is not None:
            _drop_blank_rows(tile, count, shares)
        for m in range(len(spans)):
            model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
            means = whitened[start : stop if shared[model] else start]
            likelihood = doubt = full(0.0)
            for i in range(0, count, WIDE):
                if refunds is None:
                    log_densities(tile, i, factors[start:stop], means, None, spare, lines)
                else:
                    log_densities(tile, i, factors[start:stop], means, refunds[start:stop], spare, lines)
                normalise(lines[: stop - start], i, NEGLIGIBLE, shares, totals)
                likelihood += load(totals, 0, i) * load(shares, 0, i)
                doubt += load(totals, 1, i) * load(shares, 0, i)
            likelihoods[model, 0] += total(likelihood)
            likelihoods[model, 1] += total(doubt)
            for c in range(stop - start):
                members = 0
                for i in range(0, count, WIDE):
                    members += count_bits(greater_bits(load(lines, c, i), 0.0))
                if members == 0:
                    continue
                rows, used, share = tile, count, lines[c : c + 1]
                if members < worth_picking * count:
                    list_positive(lines, c, count, first, chosen, kept[0])
                    rows, used, share = subset, gather(block, chosen, members, subset), kept
                    for i in range(members, used):
                        kept[0, i] = 0.0
                if is_full:
                    _add_full(rows, used, share, factors[start + c, 1 : 1 + d], spare, sums[start + c])
                else:
                    _add_diagonal(rows, used, share, factors[start + c], refunds, sums[start + c])


def accumulate(
    block: Array,
    weights: Array | None,
    factors: Array,
    refunds: Array | None,
    spans: Array,
    shared: Array,
    most_components: int,
    totals: tuple[Array, Array],
) -> None:
    """Add one block to each model in `spans` (see `factorise`): its packed sums, and the totals of `normalise`."""
    d = block.shape[1]
    weights, scratch = NO_WEIGHTS if weights is None else weights, workspace(10 + 4 * d + most_components)
    _accumulate(block, weights, factors, refunds, spans, shared, *scratch, np.empty((len(factors), d)), *totals)
