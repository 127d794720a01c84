"""The pass for rows with known measurement errors: extreme deconvolution (Bovy, Hogg and Roweis 2011).

Under a component, a row with error covariance S has covariance T = Σ + S. With u = T⁻¹(x − μ), its true value has mean
μ + Σu and covariance Σ − ΣT⁻¹Σ. So the kernel sums only u and uuᵀ − T⁻¹, and Σ is applied once, to the sums. A missing
value is an infinite error, which leaves zeros in u and T⁻¹. Vector lanes run over rows.

A "slab" has a line for each entry of the lower triangle of [[T, y], [yᵀ, 0]], row by row. Where both Σ and S are
diagonal it has only T's diagonal, and then y and one spare line.
"""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.elementary import log
from gaussmix.kernels.compiler.jit import helper, inlined, kernel
from gaussmix.kernels.compiler.simd import WIDE, Vec, greater_bits, if_greater, load, store, total, zeros
from gaussmix.kernels.densities import FARTHEST, NEGLIGIBLE, UNDERFLOW, normalise
from gaussmix.kernels.linalg import LOG_2PI
from gaussmix.kernels.scores import keep_scores
from gaussmix.kernels.sums import NoiseLine
from gaussmix.kernels.tiles import NO_WEIGHTS, aligned
from gaussmix.parameters.layout import Factors, Layout, Parameters, Sums


@inlined
def _at(a: int, b: int) -> int:
    return a * (a + 1) // 2 + b


@helper
def _load_rows(
    block: Array, errors: Array, weights: Array, first: int, rows: Array, seen: Array, per_row: Array
) -> None:
    """One vector of rows as a slab of S and x, with zeros for what is missing. Padding has weight 0."""
    d, is_diagonal = block.shape[1], len(rows) == 2 * block.shape[1] + 1
    for lane in range(WIDE):
        i, n_seen = min(first + lane, len(block) - 1), 0
        for a in range(d):
            is_seen = not math.isnan(block[i, a])
            seen[a, lane], rows[len(rows) - 1 - d + a, lane] = is_seen, block[i, a] if is_seen else 0.0
            n_seen += is_seen
            if errors.shape[1] == d:
                rows[a if is_diagonal else _at(a, a), lane] = errors[i, a] ** 2 if is_seen else 0.0
            else:
                for b in range(a + 1):
                    rows[_at(a, b), lane] = errors[i, a * d + b] if is_seen and seen[b, lane] else 0.0
        counts = n_seen > 0 and first + lane < len(block)
        per_row[0, lane] = (weights[i] if len(weights) > 0 else 1.0) if counts else 0.0


@helper
def _solve_diagonal(rows: Array, seen: Array, component: Array, slab: Array) -> Vec:
    """As `_solve`, column by column."""
    d, distance = len(seen), zeros(slab)
    for a in range(d):
        variance, y = load(rows, a, 0) + component[1 + d + a], load(rows, d + a, 0) - component[1 + a]
        precision = load(seen, a, 0) / variance
        store(slab, a, 0, zeros(slab) - precision)
        store(slab, d + a, 0, y * precision)
        distance += y * y * precision + load(seen, a, 0) * (log(variance) + LOG_2PI)
    return distance


@helper
def _solve(rows: Array, seen: Array, component: Array, column: Array, slab: Array) -> Vec:
    """Leave −T⁻¹ and u in the slab, by the sweep operator. Returns −2 times the log-density."""
    d, distance = len(seen), zeros(slab)
    for a in range(d):
        own = load(seen, a, 0)
        for b in range(a + 1):
            entry = load(rows, _at(a, b), 0) + component[1 + d + a * d + b]
            store(slab, _at(a, b), 0, entry * own * load(seen, b, 0))
        store(slab, _at(d, a), 0, (load(rows, _at(d, a), 0) - component[1 + a]) * own)
    store(slab, _at(d, d), 0, zeros(slab))
    for p in range(d):
        own, pivot = load(seen, p, 0), load(slab, _at(p, p), 0)
        pivot = if_greater(pivot, 1e-300, pivot, 1e-300)
        distance += own * (log(pivot) + LOG_2PI)
        reciprocal = own / pivot
        for a in range(d + 1):
            store(column, a, 0, load(slab, _at(max(a, p), min(a, p)), 0))
        for a in range(d + 1):
            scaled, start = load(column, a, 0) * reciprocal, _at(a, 0)
            for b in range(0 if a == p else a + 1):
                store(slab, start + b, 0, load(slab, start + b, 0) - scaled * load(column, b, 0))
            store(slab, _at(max(a, p), min(a, p)), 0, scaled)
        store(slab, _at(p, p), 0, zeros(slab) - reciprocal)
    return distance - load(slab, _at(d, d), 0)


@helper
def _add(slab: Array, d: int, share: Vec, sums: Array) -> None:
    """To a slab of sums: uuᵀ − T⁻¹, then u, and in the last line the count."""
    u, is_diagonal = len(slab) - 1 - d, len(slab) == 2 * d + 1
    for a in range(d):
        weighted = share * load(slab, u + a, 0)
        store(sums, u + a, 0, load(sums, u + a, 0) + weighted)
        for b in range(a if is_diagonal else 0, a + 1):
            line = a if is_diagonal else _at(a, b)
            store(sums, line, 0, load(sums, line, 0) + weighted * load(slab, u + b, 0) + share * load(slab, line, 0))
    store(sums, u + d, 0, load(sums, u + d, 0) + share)


@kernel
def _read(
    block: Array,
    errors: Array,
    weights: Array,
    components: Array,
    spans: Array,
    noise_levels: Array,
    log_widths: Array,
    cutoff: float,
    rows: Array,
    seen: Array,
    column: Array,
    slabs: Array,
    lines: Array,
    per_row: Array,
    sums: Array,
    likelihoods: Array,
    best: Array,
    responsibilities: Array,
) -> None:
    """Add up a block for the models in `spans` or, if `best` has room, score it for one.

    block, errors, weights: (n, d); (n, d) of deviations or (n, d²); and (n,) or empty
    components: packed, with log weights and covariances
    noise_levels, log_widths: see `NoiseLine`
    cutoff: how far below a row's largest term, in nats, a responsibility becomes 0; it is negative
    rows, seen, column, slabs, lines, per_row: scratch of WIDE lanes, with a slab, d lines, d + 1 lines, a slab for each
        component of a model, a line for each and one more, and 4 lines
    sums, likelihoods: a slab for each component, and (models, 3); added to
    best, responsibilities: (3, n) and (n, k), as from `score`; or empty
    """
    d, size = block.shape[1], len(rows)
    for first in range(0, len(block), WIDE):
        _load_rows(block, errors, weights, first, rows, seen, per_row)
        for m in range(len(spans)):
            model, start, k = spans[m, 0], spans[m, 1], spans[m, 2] - spans[m, 1]
            for c in range(k):
                component, slab = components[start + c], slabs[c * size : (c + 1) * size]
                if size == 2 * d + 1:
                    distance = _solve_diagonal(rows, seen, component, slab)
                else:
                    distance = _solve(rows, seen, component, column, slab)
                store(lines, c, 0, component[0] - 0.5 * if_greater(FARTHEST, distance, distance, FARTHEST))
            if len(best) > 0:
                for lane in range(WIDE):
                    per_row[0, lane] = 1.0
                normalise(lines[:k], WIDE, cutoff, per_row)
                keep_scores(lines[:k], first, min(WIDE, len(block) - first), per_row, best, responsibilities)
                continue
            has_noise = len(noise_levels) > 0
            if has_noise:
                level = zeros(lines) + noise_levels[model]
                for a in range(d):
                    level += (1.0 - load(seen, a, 0)) * log_widths[a]
                store(lines, k, 0, level)
            normalise(lines[: k + has_noise], WIDE, cutoff, per_row)
            likelihoods[model, 0] += total(load(per_row, 0, 0) * load(per_row, 1, 0))
            likelihoods[model, 1] += total(load(per_row, 0, 0) * load(per_row, 2, 0))
            likelihoods[model, 2] += total(load(lines, k, 0)) if has_noise else 0.0
            for c in range(k):
                if greater_bits(load(lines, c, 0), 0.0):
                    _add(slabs[c * size : (c + 1) * size], d, load(lines, c, 0), sums[(start + c) * size :])


class Deconvolution:
    """Some models, ready for rows whose errors are deviations or, with `are_matrices`, covariances."""

    def __init__(self, params: Parameters, factors: Factors, most_components: int, are_matrices: bool) -> None:
        d = params.layout.d
        self.layout, self._most = params.layout, most_components
        self._components = params.in_layout(Layout.of(d, params.layout.full or are_matrices)).copy()
        self._size = (d + 1) * (d + 2) // 2 if self._components.layout.full else 2 * d + 1
        with np.errstate(divide="ignore", invalid="ignore"):  # Models that have stopped may have no factors.
            self._components.weights[:] = factors.log_weights

    def _run(
        self, block: Array, errors: Array, weights: Array, spans: Array, noise: NoiseLine, *results: Array
    ) -> None:
        d, size, cutoffs = self.layout.d, self._size, UNDERFLOW if len(results[2]) else NEGLIGIBLE
        scratch = (aligned(n, WIDE, np.dtype(float)) for n in (size, d, d + 1, self._most * size, self._most + 1, 4))
        rows = block, errors.reshape(len(block), -1), weights
        _read(*rows, self._components.array, spans, *noise, cutoffs[np.dtype(float)], *scratch, *results)

    def accumulate(
        self, block: Array, errors: Array, weights: Array | None, spans: Array, noise: NoiseLine, likelihoods: Array
    ) -> Array:
        """The block's (k, slab) sums, which `sums` turns into those of the true values."""
        lanes, nothing = aligned(len(self._components) * self._size, WIDE, np.dtype(float)), np.empty((0, 0))
        self._run(
            block,
            errors,
            NO_WEIGHTS if weights is None else weights,
            spans,
            noise,
            lanes,
            likelihoods,
            nothing,
            nothing,
        )
        return lanes.sum(axis=1).reshape(-1, self._size)

    def score(self, block: Array, errors: Array, noise: NoiseLine, responsibilities: Array | None) -> Array:
        best, nothing, spans = np.empty((3, len(block))), np.empty((0, 0)), np.array([[0, 0, len(self._components)]])
        wanted = nothing if responsibilities is None else responsibilities
        self._run(block, errors, NO_WEIGHTS, spans, noise, nothing, nothing, best, wanted)
        return best

    def sums(self, slabs: Array) -> Sums:
        d, spreads = self.layout.d, self._components.covariances
        pulls, firsts, counts = slabs[:, : -1 - d], slabs[:, -1 - d : -1], slabs[:, -1]
        sums = Sums.zeros(len(slabs), self.layout)
        sums.counts[:] = counts
        if spreads.ndim == 2:
            sums.firsts[:], sums.seconds[:] = spreads * firsts, spreads * (counts[:, None] + pulls * spreads)
            return sums
        matrices, (a, b) = np.empty(spreads.shape), np.tril_indices(d)
        matrices[:, a, b] = matrices[:, b, a] = pulls
        seconds = counts[:, None, None] * spreads + spreads @ matrices @ spreads
        sums.firsts[:] = np.matvec(spreads, firsts)
        sums.seconds[:] = seconds if self.layout.full else np.diagonal(seconds, axis1=1, axis2=2)
        return sums
