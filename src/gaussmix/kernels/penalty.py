"""The two halves of a penalised EM step: rows added to the statistics, and what they cost the objective."""

import math

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.linalg import copy, dot
from gaussmix.kernels.packed import diagonal_step
from gaussmix.kernels.statistics import WEIGHT_FLOOR


@kernel
def add_pseudo_rows(
    statistics: Array, spans: Array, top_ups: Array, shares: Array, targets: Array, out: Array, weights: Array
) -> None:
    """Add the top-ups to each component's variances, and then its pseudo-rows: Σ = (w S + s Ψ) / (w + s).

    statistics: packed, with weights w and covariances S
    top_ups: (k, d)
    shares: (models, 2), a component's pseudo-rows as shares of the real rows: s for its covariance, then its weight's
    targets: (models, d or d²), the pseudo-rows' covariance Ψ
    out: packed; the result. Its weights are what a family pools by.
    weights: (k,), which gets the mixing weights
    """
    d = top_ups.shape[1]
    step = diagonal_step(statistics.shape[1], d)
    for m in range(len(spans)):
        model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
        total = 1.0  # of the real rows, with any noise
        for c in range(start, stop):
            copy(out[c], statistics[c])
            spread, share, spare = out[c, 1 + d :], shares[model, 0], shares[model, 1]
            # A component with no rows gets no pseudo-rows in its weight.
            weights[c] = statistics[c, 0] + (spare if statistics[c, 0] > WEIGHT_FLOOR else 0.0)
            total += weights[c] - statistics[c, 0]
            for j in range(d):
                spread[j * step] += top_ups[c, j]
            if share > 0:
                pull = share / (statistics[c, 0] + share)
                for j in range(len(spread)):
                    spread[j] += pull * (targets[model, j] - spread[j])
                out[c, 0] = (statistics[c, 0] + share) / (1 + (stop - start) * share)
        for c in range(start, stop):
            weights[c] = max(weights[c] / total, WEIGHT_FLOOR)


@kernel
def penalise(
    params: Array, factors: Array, spans: Array, top_ups: Array, shares: Array, targets: Array, penalties: Array
) -> None:
    """Take ½ tr(top-up Σ⁻¹) off each component's log-density, and find the prior's penalty.

    params, factors: packed; the log peaks of `factors` are lowered
    top_ups, shares, targets: (k, d), (models, 2) and (models, d or d²); see `add_pseudo_rows`
    penalties: (models,), which gets the penalty for each row, less a constant. A component adds
        −½ (tr(target Σ⁻¹) + log |Σ|) for each of the covariance's pseudo-rows, and log(k w) for each of the weight's.
    """
    d = top_ups.shape[1]
    step = diagonal_step(factors.shape[1], d)
    for m in range(len(spans)):
        model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
        has_prior, misfit, evenness = shares[model, 0] > 0, 0.0, 0.0
        for c in range(start, stop):
            for a in range(d):
                line = factors[c, 1 + d + a * (step - 1) :]  # row a of the inverse Cholesky factor
                for b in range(a if step == 1 else 0, a + 1):
                    factors[c, 0] -= 0.5 * line[b] * line[b] * top_ups[c, b]
                    if has_prior:
                        below = 0.0 if step == 1 else dot(line, targets[model, b * d :], b)
                        misfit += line[b] * (2 * below + line[b] * targets[model, b * step])
                if has_prior:
                    misfit -= 2 * math.log(line[a])
            if has_prior and params[c, 0] > 0:  # A user may start from a weight of 0.
                evenness += math.log((stop - start) * params[c, 0])
        penalties[model] = shares[model, 1] * evenness - 0.5 * shares[model, 0] * misfit
