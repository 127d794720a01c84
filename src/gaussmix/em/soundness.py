"""Telling sound fits from spikes.

A mixture's likelihood is unbounded, and a thorough search finds the spikes. A fit with such a flaw is ranked
by the likelihood that it has once the flaw is undone, less a margin: a spike earns nothing, but the groups
that the fit does find still count.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaussmix.em.climb import climb
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Rules, Start
from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.model.families import Family
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array

EMPTY, FEW_ROWS, ONE_VALUE, FLAT = "empty", "few rows", "one value", "flat"

_LEG = 200


@functools.cache
def _rows_needed(family: Family, d: int) -> tuple[float, float]:
    """The rows that a component needs at all, and the rows that it needs for a thin shape to be believed."""
    if family.full and "V" in family.code[1:]:
        return d + 1.5, 3 * d + 3
    return (2.5, 6.5) if "V" in family.code else (0.5, 0.5)


def evidence(rows: Rows) -> float:
    """How many observations the rows amount to. Weights that average below 1 are not frequencies."""
    return max(rows.survey.mass, rows.survey.n_used)


def _isolation(means: Array, c: int, covariance: Array, count: float) -> float:
    """The distance from a small component's mean to the nearest other, in standard deviations, net of its noise."""
    gaps = means[np.arange(len(means)) != c] - means[c]
    scaled = gaps / covariance if covariance.ndim == 1 else np.linalg.solve(covariance, gaps.T).T
    return math.sqrt(max((gaps * scaled).sum(axis=1).min(initial=np.inf) - 6 * len(covariance) / count, 0.0))


def _pooled(params: Array, firsts: Array, d: int) -> Array:
    """The weighted mean covariance of each model, whose components start at `firsts`."""
    return unpack(np.add.reduceat(params[:, :1] * params, firsts), d)[2]


def _thinness(factors: Array, pooled: Array, d: int) -> Array:
    """The sum, over directions, of the pooled variance over the component's own."""
    inverse = unpack(factors, d)[2]
    return (inverse**2 * pooled).sum(axis=1) if pooled.ndim == 2 else ((inverse @ pooled) * inverse).sum(axis=(1, 2))


def _stands_apart(params: Array, c: int, d: int, spiked: Array) -> bool:
    """Whether the other columns alone make a component a group of its own, as when a 0/1 column labels it."""
    means, variances = params[:, 1 : 1 + d][:, ~spiked], diagonals(params, d)[:, ~spiked]
    distances = ((means - means[c]) ** 2 / ((variances + variances[c]) / 2)).max(axis=1, initial=0)
    return len(params) > 1 and np.delete(distances, c).min() > 3.5**2


def _find_flaws(fits: Sequence[Fit], pilot: Pilot, n: float, rules: Rules) -> None:
    """For fits of one layout. A pivot is a column's variance given the columns before it."""
    d, sizes = pilot.d, [len(fit.params) for fit in fits]
    ends, k = np.cumsum(sizes), np.repeat(sizes, sizes)
    params, moments = (
        np.concatenate(parts) for parts in zip(*((fit.params, fit.moments) for fit in fits), strict=True)
    )
    factors = pilot.factors(params)
    overall = diagonals(pilot.overall(fits[0].family.full)[1], d)[0] ** -2.0
    resolution = np.maximum(0.05 * pilot.step**2, np.maximum(100 * pilot.floor[:-1], 1.5 * rules.ridge))
    flat = diagonals(factors, d) ** -2.0 < np.minimum(resolution, 0.05 * overall)
    # Rows on one value pay off as soon as the variance is finer than the rounding, even if it is shared.
    on_one_value = diagonals(moments, d) < np.minimum(resolution, 0.25 * pilot.deviations**2 * ~pilot.constant)
    on_one_value &= diagonals(params, d) < np.maximum(resolution, 0.25 * pilot.step**2)
    varying = int(d - pilot.constant.sum())
    least, enough = np.repeat([_rows_needed(fit.family, varying) for fit in fits], sizes, axis=0).T
    least[k == 1] = enough[k == 1] = 1.5 + max(varying - 1, 0) * fits[0].family.full
    least[(k > 1) & (n < 3 * k)] = 3  # Too few rows are left over even for a shared variance.
    counts = moments[:, 0] * n
    # Among many rows, a few always lie close to some point or plane.
    pooled, thin = _pooled(params, ends - sizes, d), counts < enough
    thin[thin] = _thinness(factors[thin], pooled[np.repeat(np.arange(len(fits)), sizes)[thin]], d) > 25 + 3 * d
    suspects = np.flatnonzero((counts < least) | thin | (flat | on_one_value).any(axis=1))
    for c, m in zip(suspects.tolist(), np.searchsorted(ends, suspects, side="right").tolist(), strict=True):
        fit, own = fits[m], slice(ends[m] - sizes[m], ends[m])
        component, is_small, spiked = c - int(own.start), counts[c] < enough[c], on_one_value[c]
        if rules.held is not None and rules.held.covariances[component]:
            continue
        if counts[c] < least[c]:
            fit.flaws.append((component, EMPTY if counts[c] < 0.5 else FEW_ROWS, -1))
            continue
        found = []
        if spiked.any() and (is_small or not _stands_apart(params[own], component, d, spiked)):
            found += [
                (ONE_VALUE, j) for j in np.flatnonzero(spiked).tolist() if not pilot.is_point_mass(j, params[c, 1 + j])
            ]
        if fit.family.full:
            found += [(FLAT, j) for j in np.flatnonzero(flat[c] & ~spiked).tolist()]
        is_sliver = (
            thin[c] and not spiked.any() and _isolation(params[own, 1 : 1 + d], component, pooled[m], counts[c]) < 5
        )
        if is_sliver or (is_small and found):
            found = [(FEW_ROWS, -1)]
        fit.flaws += [(component, kind, j) for kind, j in found]


def _widen(fit: Fit, pilot: Pilot, n: float) -> Array:
    """Components on few rows get the pooled covariance. Spiked columns get what one Gaussian would give them."""
    d, params = pilot.d, fit.params.copy()
    weights, means, covariances = unpack(params, d)
    variances = diagonals(params, d)
    _, (centre,), (overall,) = unpack(pilot.overall(fit.family.full)[0], d)
    (pooled,) = _pooled(params, np.array([0]), d)
    pooled_variances = weights @ variances
    pooled_variances = np.where(pooled_variances > 100 * pilot.floor[:-1], pooled_variances, pilot.deviations**2)
    if pooled.ndim == 2:  # Correlations from few rows are as spurious as the spike.
        pooled *= max(1 - (d + len(params)) / n, 0.0)
    spiked = np.zeros(means.shape, bool)
    for c, kind, j in fit.flaws:
        if kind == FLAT:
            variances[c, j] += pooled_variances[j]
        elif kind == ONE_VALUE:
            spiked[c, j] = True
        else:
            covariances[c], variances[c] = pooled, pooled_variances
    for c in np.flatnonzero(spiked.any(axis=1)).tolist():
        own, rest = spiked[c], ~spiked[c]
        if pooled.ndim == 1:
            means[c, own], variances[c, own] = centre[own], overall[own]
            continue
        # The other columns stay as they are, and these follow from them by the overall regression.
        regression = np.eye(d)[:, rest]
        regression[own] = np.linalg.solve(overall[np.ix_(rest, rest)], overall[np.ix_(rest, own)]).T
        means[c] = centre + regression @ (means[c] - centre)[rest]
        covariances[c] = overall + regression @ (covariances[c] - overall)[np.ix_(rest, rest)] @ regression.T
    pilot.factors(params)
    return params


def _margin(fit: Fit, widened: Array, n: float) -> float:
    """What a flawed fit must lead by: one component's worth of BIC, which chance alone might give.

    A small group far from all others is no accident, though. Its rivals' covariances overfit and its widened
    one cannot, so it is credited with what they gain by that.
    """
    family, k, d = fit.family, len(fit.params), fit.family.d
    each = family.n_parameters(k + 1) - family.n_parameters(k)
    weights, means, covariances = unpack(widened, d)
    if not family.full:
        return 0.5 * math.log(n) * each
    small = {c for c, kind, _ in fit.flaws if kind == FEW_ROWS and k > 1 and weights[c] * n > 2.5}
    real = {c for c in small if _isolation(means, c, covariances[c], weights[c] * n) > 8}
    return 0.5 * math.log(n) * each * any(flaw[0] not in real for flaw in fit.flaws) - len(real) * (each - d - 1)


def judge(fits: Sequence[Fit], rows: Rows, pilot: Pilot, rules: Rules) -> None:
    """Fill in the flaws and the merit of fits to `rows`."""
    n, d = evidence(rows), pilot.d
    for full in True, False:
        if alike := [fit for fit in fits if fit.family.full == full]:
            _find_flaws(alike, pilot, n, rules)
    flawed = [fit for fit in fits if fit.flaws]
    starts = []
    for fit in fits:
        fit.merit = fit.log_likelihood
    for fit in flawed:
        fit.widened = _widen(fit, pilot, n)
        starts.append(Start(_unconstrained(d, fit.family.full), fit.widened, 0, exact=True))
    for fit, widened in zip(flawed, climb(rows, starts, Rules(pilot.floor, accelerate=False)), strict=True):
        fit.merit = (
            min(widened.log_likelihood, fit.log_likelihood) - _margin(fit, widened.params, n) * rows.survey.mass / n
        )


@functools.cache
def _unconstrained(d: int, full: bool) -> Family:
    return Family("VVV" if full else "VVI", d)


def climb_soundly(rows: Rows, pilot: Pilot, starts: Sequence[Start], rules: Rules) -> list[Fit]:
    """Climb and judge, in legs, so as not to follow a collapse that can creep on for thousands of steps."""
    fits: dict[int, Fit] = {}
    going = dict(enumerate(starts))
    while going:
        legs = [replace(start, max_steps=min(start.max_steps, _LEG)) for start in going.values()]
        judge(ended := climb(rows, legs, rules), rows, pilot, rules)
        for (i, start), fit in zip(list(going.items()), ended, strict=True):
            del going[i]
            if fit.n_steps == _LEG < start.max_steps and not (fit.converged or fit.flaws):
                going[i] = Start(fit.family, fit.params, start.max_steps - _LEG, start.target, exact=True)
            if i in fits:
                fit.trace = np.append(fits[i].trace[:-1], fit.trace)
            fits[i] = fit
    return [fits[i] for i in range(len(starts))]
