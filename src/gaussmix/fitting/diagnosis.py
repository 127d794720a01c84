"""What to warn a user of, with its cause and its cure."""

import functools
from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, column_label
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Degeneracy, Fit
from gaussmix.em.tuning.degeneracy import NO_ROWS, ONE_ROW
from gaussmix.estep.base import EStep
from gaussmix.estep.density import Density
from gaussmix.estep.intervals import window_share
from gaussmix.fitting.undetermined import find_unobserved
from gaussmix.fitting.unresolved import find_unresolved
from gaussmix.notices import DegenerateFitWarning, NotConverged, OutlierWarning, range_edge_warnings
from gaussmix.parameters.criteria import bic_penalty
from gaussmix.parameters.noise import Noise
from gaussmix.search.selection import Selection
from gaussmix.words import count

_MOST_NAMED = 10
_LEAST_WITHIN_WINDOW = 0.15  # of a component. With less, the rows do not reach its point of inflection.


def _place(row: Array) -> str:
    return ", ".join(f"{value:.6g}" for value in row[:4]) + (", ..." if len(row) > 4 else "")


def _cause_and_cure(fit: Fit, degeneracies: Sequence[Degeneracy], rows: Rows) -> tuple[str, str]:
    (component, column), d = degeneracies[0], rows.n_columns
    size, mean = fit.statistics.weights[component] * rows.survey.n_observations, fit.params.means[component]
    is_alone = fit.k == 1
    fewer = "Use more rows" if is_alone else "Use fewer components"
    if column is not None:
        cause = f"has collapsed onto the value {mean[column]:.6g} of {column_label(rows.names, column)}"
        cure = "Use reg_covar='auto', which keeps variances as coarse as the data's rounding"
    elif size < NO_ROWS:
        cause, cure = "has no rows", fewer
    elif size < ONE_ROW:
        cause = f"sits on a single row, at ({_place(mean)})"
        cure = "Use more rows" if is_alone else "Check that row for a wild value, or use fewer components"
    else:
        cause = f"rests on {size:.0f} rows, too few for its own covariance in {count(d, 'column')}"
        has_enough = rows.survey.n_observations >= 3 * fit.k
        cure = "Use prior='auto' and reg_covar='auto', which steady it" if has_enough else fewer
    others = len(degeneracies) - 1
    also = f" ({others} more {'is' if others == 1 else 'are'} degenerate too)" if others else ""
    return f"component {component} {cause}{also}", cure


def _is_wild(fit: Fit, c: int, n: float) -> bool:
    """Whether a component on one row pays BIC's price for its mean and weight, and for picking the row among n."""
    row, others = fit.params.means[c : c + 1], fit.params[np.arange(fit.k) != c]
    gain = Density(fit.params).score(row).log_densities[0] - Density(others).score(row).log_densities[0]
    return gain > bic_penalty(fit.family.d + 1, n) / 2 + np.log(n)


def _degeneracy(fit: Fit, selection: Selection, rows: Rows, pilot: Pilot, options: Options) -> str | None:
    """The most serious thing that is wrong with the fit's components."""
    k, rival = fit.k, min(selection.fits.values(), key=selection.value)
    sizes = fit.statistics.weights * rows.survey.n_observations
    if fit.degeneracies:
        cause, cure = _cause_and_cure(fit, fit.degeneracies, rows)
        return f"The fit is degenerate: {cause}. Its likelihood is not meaningful. {cure}."
    if len(rival.degeneracies) == 1 and selection.value(rival) < selection.value(fit) - 10 - 0.05 * selection.mass:
        rival = rival.in_order()
        cause, _ = _cause_and_cure(rival, rival.degeneracies, rows)
        model = f"{rival.family.name} with {rival.k} components"
        return f"The chosen fit is sound. {model} scored much better, but was passed over because its {cause}."
    for c in np.flatnonzero(sizes < ONE_ROW).tolist() if k > 1 and options.fixed is None else ():
        if _is_wild(fit, c, rows.survey.n_observations):
            return "In this fit {}. {}.".format(*_cause_and_cure(fit, [Degeneracy(c)], rows))
    if fit.family.is_spherical and pilot.constant.any() and not pilot.constant.all():
        name = column_label(rows.names, int(pilot.constant.argmax()))
        return f"Spheres cannot describe {name}, which is constant. Leave it out, or use 'diag'."
    return None


def _undetermined(fit: Fit, rows: Rows) -> str | None:
    if (found := find_unobserved(rows, fit.family, fit.params)) is None:
        return None
    if found.means.any():
        component, column = np.argwhere(found.means)[0]
        cause = f"has {column_label(rows.names, column)}, so its mean there"
        cure, others = "Leave the column out", int(found.means.sum()) - 1
    else:
        component, a, b = np.argwhere(found.covariances)[0]
        cause = f"has both {column_label(rows.names, a)} and {column_label(rows.names, b)}, so their covariance"
        cure, others = "Use 'diag'", int(found.covariances.sum()) // 2 - 1
    also = f", nor are {others} more like it" if others else ""
    return f"Hardly any row of component {component} {cause} is not determined{also}. {cure}, or do not read it."


def _unresolved(fit: Fit, rows: Rows) -> str | None:
    if not rows.extra_shapes or not (found := find_unresolved(rows, fit.family, fit.params))[1].any():
        return None
    means, variances = found
    component, column = np.argwhere(means if means.any() else variances)[0]
    if means.any():
        cause = "lies beyond a limit in {}, so its mean and its width there are"
    else:
        cause = f"is narrower than the {'bins' if 'bounds' in rows.extra_shapes else 'errors'} in {{}}, so its width is"
    also = f", nor are {variances.sum() - 1} more like it" if variances.sum() > 1 else ""
    where = cause.format(column_label(rows.names, column))
    return f"Component {component} {where} not determined{also}. Read its weight, but not those figures."


def _extrapolated(fit: Fit, rows: Rows) -> str | None:
    if rows.window is None:
        return None
    factors = Density(fit.params).factors
    shares = np.array([window_share(factors[c : c + 1], rows.window) for c in range(fit.k)]) / fit.params.weights
    if shares.min() > _LEAST_WITHIN_WINDOW:
        return None
    return (
        f"Only {100 * shares.min():.2g}% of component {shares.argmin()} lies within the window. It describes the rows "
        "there, but its mean, its width and all the weights are extrapolations."
    )


def convergence_warnings(fit: Fit, options: Options) -> list[Warning]:
    if fit.converged or options.max_iter == 0 or (fit.degeneracies and fit.n_steps < options.max_iter):
        return []
    # The first two sentences are scikit-learn's, which users' filters match.
    return [
        NotConverged(
            "Best performing initialization did not converge. Try different init parameters, or increase "
            f"max_iter, tol, or check for degenerate data. It stopped after {fit.n_steps} iterations."
        )
    ]


def find_warnings(
    fit: Fit, selection: Selection, rows: Rows, pilot: Pilot, counts: list[int] | None, options: Options
) -> list[Warning]:
    messages = (
        _degeneracy(fit, selection, rows, pilot, options),
        _undetermined(fit, rows),
        _unresolved(fit, rows),
        _extrapolated(fit, rows),
    )
    found: list[Warning] = [DegenerateFitWarning(message) for message in messages if message]
    return found + convergence_warnings(fit, options) + range_edge_warnings(fit.k, counts)


def _outliers(e_step: EStep, noise: Noise, block: Block) -> Summary:
    found = e_step.noise_rows(noise, block)
    found = found if block.weights is None else found[block.weights[found] > 0]
    return [block.start + found], [block.take(found)]


def name_outliers(density: Density, rows: Rows) -> list[Warning]:
    assert density.noise is not None
    find = functools.partial(_outliers, density.e_step(rows), density.noise)
    numbers, values = map(np.concatenate, rows.reduce(find, density.cost))
    if not len(numbers):
        return []
    named = [f"row {number} ({_place(row)})" for number, row in zip(numbers[:_MOST_NAMED], values, strict=False)]
    more = f", and {len(numbers) - _MOST_NAMED} more" if len(numbers) > _MOST_NAMED else ""
    return [
        OutlierWarning(
            f"Set aside {count(len(numbers), 'wild row')} that would have taken or wrecked a component: "
            f"{', '.join(named)}{more}. Rows count from 0. Use noise=False (--no-noise) to fit every row."
        )
    ]
