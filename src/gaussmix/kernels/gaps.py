"""The passes for rows with missing values.

Any row may have its own pattern, so vector lanes run over components here. With precision matrix P and
missing columns m, a row's gaps have covariance P[m, m]⁻¹, which costs little when few values are missing.
"""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.elementary import exp, log
from gaussmix.kernels.compiler.jit import helper, kernel
from gaussmix.kernels.compiler.simd import NARROW, Vec, greater_bits, if_greater, store, total
from gaussmix.kernels.compiler.simd import load_narrow as load
from gaussmix.kernels.compiler.simd import zeros_narrow as zeros
from gaussmix.kernels.densities import FARTHEST, NEGLIGIBLE, UNDERFLOW
from gaussmix.kernels.linalg import LOG_2PI, copy
from gaussmix.kernels.scores import score
from gaussmix.kernels.sums import NO_NOISE, Accumulators, NoiseLine, accumulate
from gaussmix.kernels.tiles import NO_WEIGHTS
from gaussmix.parameters.layout import Factors

_NEGLIGIBLE, _UNDERFLOW = NEGLIGIBLE[np.dtype(float)], UNDERFLOW[np.dtype(float)]


def gap_terms(factors: Factors) -> Array:
    """What rows with gaps need beyond the factors.

    For full covariances: the factors and then the precisions, transposed. Diagonal ones need no solving, so
    the ordinary kernels take their gaps, given each column's share of the density's constant.
    """
    if not factors.layout.full:
        return 2 * np.log(factors.whiteners) - LOG_2PI
    padded = Factors.joined([factors, *[factors[-1:]] * (NARROW - 1)])  # A vector can start at any component.
    with np.errstate(all="ignore"):  # A trial that is collapsing can overflow. Its likelihood then drops it.
        precisions = (padded.whiteners.mT @ padded.whiteners).reshape(len(padded), -1)
    return np.ascontiguousarray(np.concatenate([padded.array, precisions], axis=1).T)


def _scratch(d: int, k: int) -> tuple[Array, Array]:
    """Lines for the log-densities, the completed row, and the gaps' covariance; and the column lists."""
    return np.zeros((1 + d + d * d, k + NARROW)), np.empty(d, np.intp)


@helper
def _list_columns(row: Array, columns: Array) -> int:
    """List the missing columns from the front and the observed ones from the back. Returns how many are missing."""
    missing, last = 0, len(row) - 1
    for j in range(len(row)):
        columns[missing] = columns[last] = j
        absent = int(math.isnan(row[j]))  # Counted without a branch, which would be mispredicted.
        missing += absent
        last -= 1 - absent
    return missing


@helper
def _complete(row: Array, columns: Array, m: int, terms: Array, at: int, work: Array, lane: int) -> Vec:
    """For NARROW components: the row less its mean with gaps at their expectations, and their covariance.

    The components are those from `at` in `terms`, and the results go from `lane` in `work`. `columns` starts with the m
    missing ones. Returns the squared distance, with the terms that make the density that of the observed columns.
    """
    d = len(row)
    inverse = terms[1 + d :]
    precision = terms[1 + d + d * d :]
    centred = work[1:]
    spread = work[1 + d :]
    for b in range(m, d):
        store(centred, columns[b], lane, row[columns[b]] - load(terms, 1 + columns[b], at))
    for a in range(m):
        for b in range(m):
            store(spread, a * m + b, lane, load(precision, columns[a] * d + columns[b], at))
        pull = zeros(work)
        for b in range(m, d):
            pull -= load(precision, columns[a] * d + columns[b], at) * load(centred, columns[b], lane)
        store(centred, columns[a], lane, pull)
    distance = zeros(work) - m * LOG_2PI
    for a in range(m):  # Gauss-Jordan, in place, solving for the gaps as it goes.
        pivot = load(spread, a * m + a, lane)
        pivot = if_greater(pivot, 1e-300, pivot, 1e-300)
        distance += log(pivot)
        reciprocal = 1.0 / pivot
        store(spread, a * m + a, lane, zeros(work) + 1.0)
        for b in range(a * m, a * m + m):
            store(spread, b, lane, load(spread, b, lane) * reciprocal)
        solved = load(centred, columns[a], lane) * reciprocal
        store(centred, columns[a], lane, solved)
        for other in range(m):
            if other != a:
                scale = load(spread, other * m + a, lane)
                store(spread, other * m + a, lane, zeros(work))
                for b in range(m):
                    change = scale * load(spread, a * m + b, lane)
                    store(spread, other * m + b, lane, load(spread, other * m + b, lane) - change)
                store(centred, columns[other], lane, load(centred, columns[other], lane) - scale * solved)
    for a in range(d):
        z = zeros(work)
        for j in range(a + 1):
            z += load(inverse, a * d + j, at) * load(centred, j, lane)
        distance += z * z
    return distance


@helper
def _weigh(
    row: Array, columns: Array, m: int, terms: Array, start: int, k: int, cutoff: float, work: Array
) -> tuple[float, float]:
    """Leave the row's relative densities in the first line of `work`. Returns their log-scale and their sum."""
    for lane in range(0, k, NARROW):
        at = start + lane
        distance = _complete(row, columns, m, terms, at, work, lane)
        store(work, 0, lane, load(terms, 0, at) - 0.5 * if_greater(FARTHEST, distance, distance, FARTHEST))
    peak = -math.inf
    for c in range(k):
        peak = max(peak, work[0, c])
    if k % NARROW > 0:
        store(work, 0, k, zeros(work) - math.inf)
    mass = zeros(work)
    for lane in range(0, k, NARROW):
        term = exp(load(work, 0, lane) - peak, cutoff)
        store(work, 0, lane, term)
        mass += term
    return peak, total(mass)


@helper
def _add_row(
    row: Array, columns: Array, m: int, terms: Array, start: int, k: int, scale: float, work: Array, sums: Array
) -> None:
    """Add the row that `_weigh` left in `work`, times `scale`, to the transposed `sums` of k components."""
    d = len(row)
    for lane in range(0, k, NARROW):
        at, share = start + lane, load(work, 0, lane) * scale
        if not greater_bits(share, 0.0):
            continue
        store(sums, 0, at, load(sums, 0, at) + share)
        for a in range(d):
            weighted = share * load(work, 1 + a, lane)
            store(sums, 1 + a, at, load(sums, 1 + a, at) + weighted)
            line = 1 + d + a * d
            for b in range(a + 1):
                store(sums, line + b, at, load(sums, line + b, at) + weighted * load(work, 1 + b, lane))
        for a in range(m):
            for b in range(a + 1):
                line = 1 + d + columns[a] * d + columns[b]
                store(sums, line, at, load(sums, line, at) + share * load(work, 1 + d + a * m + b, lane))


@kernel
def _accumulate_partial(
    block: Array,
    weights: Array,
    terms: Array,
    spans: Array,
    noise_levels: Array,
    log_widths: Array,
    work: Array,
    columns: Array,
    whole: Array,
    whole_weights: Array,
    sums: Array,
    likelihoods: Array,
) -> int:
    """Add up the partly observed rows, and copy out the whole ones. Returns how many are whole.

    block, weights: (n, d), and (n,) or empty for equal weights
    terms: (width + d², k + NARROW − 1), from `gap_terms`
    noise_levels, log_widths: see `NoiseLine`
    work, columns: (1 + d + d², most + NARROW) and (d,), from `_scratch`
    whole, whole_weights: (n, d) and (n,), filled from the front
    sums: (width, k + NARROW − 1), the packed sums transposed; added to
    likelihoods: (models, 3), as in `Accumulators`; added to
    """
    n_whole = 0
    for i in range(len(block)):
        row, weight = block[i], weights[i] if len(weights) > 0 else 1.0
        m = _list_columns(row, columns)
        if m == 0:
            copy(whole[n_whole], row)
            whole_weights[n_whole] = weight
            n_whole += 1
        elif m < len(row):
            for s in range(len(spans)):
                start, k = spans[s, 1], spans[s, 2] - spans[s, 1]
                peak, mass = _weigh(row, columns, m, terms, start, k, _NEGLIGIBLE, work)
                scale = 1.0  # of the densities in `work`, against the largest term
                if len(noise_levels) > 0:
                    level = noise_levels[spans[s, 0]]
                    for a in range(m):
                        level += log_widths[columns[a]]
                    scale, noise = math.exp(min(peak - level, 0.0)), math.exp(min(level - peak, 0.0))
                    peak, mass = max(peak, level), mass * scale + noise
                    likelihoods[spans[s, 0], 2] += weight * noise / mass
                label_entropy = math.log(mass) if mass > 1 else 0.0
                likelihoods[spans[s, 0], 0] += weight * (peak + label_entropy)
                likelihoods[spans[s, 0], 1] += weight * label_entropy
                _add_row(row, columns, m, terms, start, k, weight * scale / mass, work, sums)
    return n_whole


def accumulate_with_gaps(
    block: Array,
    weights: Array | None,
    factors: Factors,
    terms: Array,
    spans: Array,
    tied: Array,
    most_components: int,
    totals: Accumulators,
    noise: NoiseLine = NO_NOISE,
) -> None:
    """As `accumulate`, with each gap at its conditional mean and covariance. Rows with nothing observed add nothing."""
    if not factors.layout.full:
        accumulate(block, weights, factors, terms, spans, tied, most_components, totals, noise)
        return
    sums = np.zeros((factors.layout.width, terms.shape[1]))
    whole = np.empty(block.shape)
    whole_weights = np.empty(len(block))
    weights, scratch = NO_WEIGHTS if weights is None else weights, _scratch(block.shape[1], most_components)
    n = _accumulate_partial(block, weights, terms, spans, *noise, *scratch, whole, whole_weights, sums, totals.by_model)
    whole.flags.writeable = whole_weights.flags.writeable = False
    accumulate(whole[:n], whole_weights[:n], factors, None, spans, tied, most_components, totals, noise)
    np.add(totals.sums, sums[:, : len(factors)].T, out=totals.sums)


@kernel
def _score_partial(
    block: Array, terms: Array, k: int, work: Array, columns: Array, best: Array, responsibilities: Array, filled: Array
) -> None:
    """Overwrite the results of the rows that have gaps, for one model with full covariances.

    block: (n, d)
    terms: (width + d², k + NARROW − 1), from `gap_terms`
    work, columns: (1 + d + d², k + NARROW) and (d,), from `_scratch`
    best: (3, n), the lines that `score` returns
    responsibilities: (n, k), or empty if they are not wanted
    filled: (n, d), whose gaps get their expectations; or empty
    """
    d = block.shape[1]
    for i in range(len(block)):
        m = _list_columns(block[i], columns)
        if m == 0:
            continue
        peak, mass = _weigh(block[i], columns, m, terms, 0, k, _UNDERFLOW, work)
        label = 0
        for c in range(k):
            if work[0, c] > work[0, label]:
                label = c
            if len(responsibilities) > 0:
                responsibilities[i, c] = work[0, c] / mass
        best[0, i], best[1, i], best[2, i] = peak + math.log(mass) if m < d else 0.0, label, 1 / mass
        if len(filled) > 0:
            for a in range(m):
                j = columns[a]
                filled[i, j] = 0.0
                for c in range(k):
                    filled[i, j] += work[0, c] / mass * (terms[1 + j, c] + work[1 + j, c])


def score_with_gaps(
    block: Array, factors: Factors, terms: Array, tied: bool, responsibilities: Array | None, filled: Array | None
) -> Array:
    """As `score`, over each row's observed columns. Sets the gaps in `filled`, if given, to their expectations."""
    k, d = len(factors), block.shape[1]
    if factors.layout.full:
        best = score(block, factors, tied, responsibilities)
        outputs = (np.empty((0, 0)) if output is None else output for output in (responsibilities, filled))
        _score_partial(block, terms, k, *_scratch(d, k), best, *outputs)
        return best
    if filled is None:
        return score(block, factors, tied, responsibilities, terms)
    responsibilities = np.empty((len(block), k))
    best = score(block, factors, tied, responsibilities, terms)
    np.copyto(filled, responsibilities @ factors.means, where=np.isnan(block))
    return best
