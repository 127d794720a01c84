"""The EM pass in which each row scores only a few candidate components (Salwig et al. 2025).

Rows have their own candidates, so vector lanes run along the columns here.
"""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import inlined, kernel
from gaussmix.kernels.compiler.simd import NARROW, load_narrow, store, total, zeros_narrow
from gaussmix.kernels.densities import FARTHEST
from gaussmix.kernels.linalg import copy
from gaussmix.parameters.layout import Factors, Sums

_NEGLIGIBLE = -16.0  # nats below a row's largest term; the pass is approximate by more than that anyway


def padded_lines(factors: Factors) -> Array:
    """(k, lines, d rounded up to whole vectors): each component's mean, and then its whitener's one line or d lines."""
    k, d = factors.means.shape
    whiteners = factors.whiteners.reshape(k, -1, d)
    lines = np.zeros((k, 1 + whiteners.shape[1], -(-d // NARROW) * NARROW))
    lines[:, 0, :d], lines[:, 1:, :d] = factors.means, whiteners
    return lines


@inlined
def _distance(row: Array, own: Array) -> float:
    """The squared distance of `row[0]` from the component with the padded lines `own`."""
    if len(own) == 2:
        squares = zeros_narrow(row)
        for j in range(0, row.shape[1], NARROW):
            z = (load_narrow(row, 0, j) - load_narrow(own, 0, j)) * load_narrow(own, 1, j)
            squares += z * z
        return total(squares)
    for j in range(0, row.shape[1], NARROW):
        store(row, 1, j, load_narrow(row, 0, j) - load_narrow(own, 0, j))
    distance = 0.0
    for a in range(len(own) - 1):
        terms = zeros_narrow(row)
        for j in range(0, a + 1, NARROW):
            terms += load_narrow(row, 1, j) * load_narrow(own, 1 + a, j)
        distance += total(terms) * total(terms)
    return distance


@inlined
def _add_row(row: Array, share: float, own: Array, sums: Array) -> None:
    for j in range(0, row.shape[1], NARROW):
        centred = load_narrow(row, 0, j) - load_narrow(own, 0, j)
        store(sums, 0, j, load_narrow(sums, 0, j) + centred * share)
        store(row, 1, j, centred)
        if len(own) == 2:
            store(sums, 1, j, load_narrow(sums, 1, j) + centred * centred * share)
    if len(own) > 2:
        for a in range(len(own) - 1):
            for j in range(0, a + 1, NARROW):
                store(sums, 1 + a, j, load_narrow(sums, 1 + a, j) + load_narrow(row, 1, j) * (share * row[1, a]))


@kernel
def _read_pruned(
    block: Array,
    weights: Array,
    noise_level: float,
    log_peaks: Array,
    lines: Array,
    neighbours: Array,
    shortlists: Array,
    seen: Array,
    row: Array,
    logs: Array,
    best: Array,
    counts: Array,
    sums: Array,
) -> None:
    """Renew each row's shortlist, and add the row to the components on it.

    block, weights: (n, d) and (n,)
    noise_level: the noise's weighted log-density, or −∞
    log_peaks, lines: (k,), and see `padded_lines`
    neighbours: (k, any), the components to try beside each one
    shortlists: (n, length), each row's likeliest components so far, best first; updated
    seen, row, logs: scratch of (k,) filled with −1, (2, padded d) of zeros, and (2, length)
    best: (2, n), gets each row's log-density over its shortlist, and its first component's probability
    counts, sums: (k,), and shaped like `lines`; the first line of a component's sums is Σ r y, and the rest Σ r y yᵀ
    """
    length = shortlists.shape[1]
    for i in range(len(block)):
        copy(row[0], block[i])
        shortlist, values, members = shortlists[i], logs[0], logs[1]
        for place in range(length):
            values[place], members[place] = -math.inf, shortlist[place]
        for rank in range(length):
            owner = shortlist[rank]
            # The likelier a member is, the more of its neighbours are tried.
            for turn in range(-1, neighbours.shape[1] >> rank):
                c = owner if turn < 0 else neighbours[owner, turn]
                if seen[c] == i:
                    continue
                seen[c] = i
                value, place = log_peaks[c] - 0.5 * min(_distance(row, lines[c]), FARTHEST), length - 1
                if value > values[place]:
                    while place > 0 and value > values[place - 1]:
                        values[place], members[place] = values[place - 1], members[place - 1]
                        place -= 1
                    values[place], members[place] = value, c
        peak = max(values[0], noise_level)
        mass = math.exp(noise_level - peak) if noise_level - peak > _NEGLIGIBLE else 0.0
        for place in range(length):
            shortlist[place] = int(members[place])
            values[place] = math.exp(values[place] - peak) if values[place] - peak > _NEGLIGIBLE else 0.0
            mass += values[place]
        best[0, i], best[1, i] = peak + math.log(mass), 1 / mass
        for place in range(length):
            if values[place] > 0:
                c, share = shortlist[place], weights[i] * values[place] / mass
                counts[c] += share
                _add_row(row, share, lines[c], sums[c])


def read_pruned(
    block: Array,
    weights: Array,
    factors: Factors,
    lines: Array,
    neighbours: Array,
    shortlists: Array,
    noise_level: float = -math.inf,
) -> tuple[Sums, Array]:
    """The block's sums, and the two lines of `best`. See `_read_pruned`."""
    (n, d), k = block.shape, len(factors)
    best, counts, padded = np.empty((2, n)), np.zeros(k), np.zeros(lines.shape)
    scratch = np.full(k, -1), np.zeros((2, lines.shape[2])), np.empty((2, shortlists.shape[1]))
    _read_pruned(
        block,
        weights,
        noise_level,
        factors.log_peaks.copy(),
        lines,
        neighbours,
        shortlists,
        *scratch,
        best,
        counts,
        padded,
    )
    sums = Sums.zeros(k, factors.layout)
    sums.counts[:], sums.firsts[:] = counts, padded[:, 0, :d]
    sums.seconds[:] = padded[:, 1:, :d].reshape(sums.seconds.shape)
    return sums, best
