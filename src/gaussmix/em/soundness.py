"""Telling sound fits from spikes.

A mixture's likelihood is unbounded, and a thorough search finds the spikes. A fit with such a flaw is ranked
by the likelihood that it has once the flaw is undone, less a margin: a spike earns nothing, but the groups
that the fit does find still count.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from gaussmix.em.climb import Fit, Rules, Start, climb
from gaussmix.em.pilot import Pilot
from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.model.families import Family
from gaussmix.rows.base import Array, Rows, column_label

EMPTY, FEW_ROWS, ONE_VALUE, FLAT = "empty", "few rows", "one value", "flat"

_THIN = 0.01  # of the typical component's variance in the same direction


@functools.cache
def _rows_needed(family: Family, d: int) -> tuple[float, float]:
    """The rows that a component needs at all, and the rows that it needs for a thin shape to be believed."""
    if family.code in ("VVV", "EVV"):
        return d + 1.5, 3 * d + 3
    return (0.5, 0.5) if family.code in ("EII", "EEI", "EEE", "EEV") else (2.5, 6.5)


def evidence(rows: Rows) -> float:
    """How many observations the rows amount to. Weights that average below 1 are not frequencies."""
    return max(rows.survey.mass, rows.survey.n_used)


def _find_flaws(fits: Sequence[Fit], pilot: Pilot, n: float, rules: Rules) -> None:
    """For fits of one layout. A pivot is a column's variance given the columns before it."""
    d, sizes = pilot.d, [len(fit.params) for fit in fits]
    firsts = np.cumsum(sizes) - sizes
    params = np.concatenate([fit.params for fit in fits])
    pivots = diagonals(pilot.factors(params), d) ** -2.0
    overall = diagonals(pilot.overall(fits[0].family.full)[1], d)[0] ** -2.0
    resolution = np.maximum(0.05 * pilot.step**2, np.maximum(100 * pilot.floor[:-1], 1.5 * rules.ridge))
    collapsed = pivots < np.minimum(resolution, 0.05 * overall)
    typical = np.exp(np.add.reduceat(params[:, :1] * np.log(pivots), firsts))
    thin = (pivots < _THIN * np.repeat(typical, sizes, axis=0)).any(axis=1)
    varying = int(d - pilot.constant.sum())
    least, enough = np.repeat([_rows_needed(fit.family, varying) for fit in fits], sizes, axis=0).T
    counts = np.concatenate([fit.moments[:, 0] for fit in fits]) * n
    few = (counts < least) | (thin & (counts < enough))
    for c in np.flatnonzero(few | collapsed.any(axis=1)).tolist():
        m = int(np.searchsorted(firsts, c, side="right")) - 1
        fit, component = fits[m], c - int(firsts[m])
        if rules.held is not None and rules.held.covariances[component]:
            continue
        if few[c]:
            if len(fit.params) > 1 or counts[c] < least[c] - 0.75:
                fit.flaws.append((component, EMPTY if counts[c] < 0.5 else FEW_ROWS, -1))
        elif fit.family.code[1] != "I" or (collapsed[c] | pilot.constant).all():
            variances = diagonals(params, d)[c]
            for j in np.flatnonzero(collapsed[c]).tolist():
                if variances[j] >= resolution[j]:
                    fit.flaws.append((component, FLAT, j))
                elif not pilot.is_point_mass(j, params[c, 1 + j]):
                    fit.flaws.append((component, ONE_VALUE, j))


def _widen(fit: Fit, pilot: Pilot, n: float) -> Array:
    """A component on few rows gets the pooled covariance; a spike in a column gets that column's marginal."""
    d, params = pilot.d, fit.params.copy()
    weights, means, covariances = unpack(params, d)
    variances = diagonals(params, d)
    overall = pilot.overall(False)[0][0]
    pooled = np.tensordot(weights, covariances, 1)
    pooled_variances = weights @ variances
    pooled_variances = np.where(pooled_variances > 100 * pilot.floor[:-1], pooled_variances, overall[1 + d :])
    if pooled.ndim == 2:  # Correlations from few rows are as spurious as the spike.
        pooled *= max(1 - (d + len(params)) / n, 0.0)
    for c, kind, j in fit.flaws:
        if kind == FLAT:
            variances[c, j] += pooled_variances[j]
        elif kind == ONE_VALUE:
            covariances[c, j] = covariances[c, ..., j] = 0.0
            means[c, j], variances[c, j] = overall[1 + j], overall[1 + d + j]
        else:
            covariances[c], variances[c] = pooled, pooled_variances
    pilot.factors(params)
    return params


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
        # One component's worth of BIC: what chance alone might give.
        k = len(fit.params)
        margin = 0.5 * math.log(n) * (fit.family.n_parameters(k + 1) - fit.family.n_parameters(k))
        fit.merit = min(widened.log_likelihood, fit.log_likelihood) - margin * rows.survey.mass / n


@functools.cache
def _unconstrained(d: int, full: bool) -> Family:
    return Family("VVV" if full else "VVI", d)


def explain(fit: Fit, rows: Rows) -> str:
    """One message that names a flawed component, the cause and the cure."""
    component, kind, column = fit.flaws[0]
    d, count = rows.n_columns, fit.moments[component, 0] * evidence(rows)
    mean, name = fit.params[component, 1 : 1 + d], column_label(rows.names, column)
    simpler = "a simpler covariance type such as 'tied' or 'diag'" if fit.family.full else "a shared variance"
    if kind == EMPTY:
        cause, cure = "has no rows", "Use fewer components, or another start"
    elif kind == FEW_ROWS and count < 1.5:
        place = ", ".join(f"{value:.6g}" for value in mean[:4]) + ", ..." * (d > 4)
        cause, cure = f"sits on a single row, at ({place})", "Check that row for a wild value, or use fewer components"
    elif kind == FEW_ROWS:
        cause = f"rests on {count:.0f} rows, too few for its own covariance in {d} column{'s' * (d > 1)}"
        cure = f"Use fewer components or columns, more rows, or {simpler}"
    elif kind == ONE_VALUE:
        cause = f"has collapsed onto the value {mean[column]:.6g} of {name}, which is rounded or has few values"
        cure = "Use fewer components, or leave that column out"
    else:
        cause = f"is flat: on its {count:.0f} rows, {name} follows exactly from the other columns"
        cure = f"Use fewer components or {simpler}, or leave that column out"
    others = len({flaw[0] for flaw in fit.flaws}) - 1
    also = f" ({others} more {'is' if others == 1 else 'are'} degenerate too)" if others else ""
    return f"The fit is degenerate: component {component} {cause}{also}. Its likelihood is not meaningful. {cure}."
