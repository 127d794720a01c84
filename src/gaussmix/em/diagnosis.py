"""What to warn a user of, with its cause and its cure."""

import numpy as np

from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Flaw, in_order
from gaussmix.em.selection import Table
from gaussmix.em.tuning.flaws import NO_ROWS, ONE_ROW
from gaussmix.em.undetermined import find_undetermined
from gaussmix.model.density import Density
from gaussmix.model.notices import DegenerateFitWarning, NotConverged, range_edge_warnings
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Block, column_label


def _cause_and_cure(fit: Fit, flaws: list[Flaw], rows: Rows) -> tuple[str, str]:
    (component, column), d = flaws[0], rows.n_columns
    count, mean = fit.moments[component, 0] * rows.survey.n_observations, fit.params[component, 1 : 1 + d]
    is_alone = len(fit.params) == 1
    fewer = "Use more rows" if is_alone else "Use fewer components"
    if column is not None:
        cause = f"has collapsed onto the value {mean[column]:.6g} of {column_label(rows.names, column)}"
        cure = "Use reg_covar='auto', which keeps variances as coarse as the data's rounding"
    elif count < NO_ROWS:
        cause, cure = "has no rows", fewer
    elif count < ONE_ROW:
        place = ", ".join(f"{value:.6g}" for value in mean[:4]) + ", ..." * (d > 4)
        cause = f"sits on a single row, at ({place})"
        cure = "Use more rows" if is_alone else "Check that row for a wild value, or use fewer components"
    else:
        cause = f"rests on {count:.0f} rows, too few for its own covariance in {d} column{'s' * (d > 1)}"
        has_enough = rows.survey.n_observations >= 3 * len(fit.params)
        cure = "Use prior='auto' and reg_covar='auto', which steady it" if has_enough else fewer
    others = len(flaws) - 1
    also = f" ({others} more {'is' if others == 1 else 'are'} degenerate too)" if others else ""
    return f"component {component} {cause}{also}", cure


def _is_wild(fit: Fit, c: int, n: float) -> bool:
    """Whether a component on one row pays BIC's price for its mean and weight, and for picking the row among n."""
    d = fit.family.d
    row, others = Block(fit.params[c : c + 1, 1 : 1 + d]), np.delete(fit.params, c, axis=0)
    return Density(fit.params, d).logpdf(row)[0] - Density(others, d).logpdf(row)[0] > ((d + 1) / 2 + 1) * np.log(n)


def _degeneracy(fit: Fit, table: Table, rows: Rows, pilot: Pilot, options: Options) -> str | None:
    """The most serious thing that is wrong with the fit's components."""
    k, rival = len(fit.params), min(table.fits.values(), key=table.value)
    sizes = fit.moments[:, 0] * rows.survey.n_observations
    if fit.flaws:
        cause, cure = _cause_and_cure(fit, fit.flaws, rows)
        return f"The fit is degenerate: {cause}. Its likelihood is not meaningful. {cure}."
    if len(rival.flaws) == 1 and table.value(rival) < table.value(fit) - 10 - 0.05 * table.mass:
        rival = in_order(rival)
        cause, _ = _cause_and_cure(rival, rival.flaws, rows)
        model = f"{rival.family.name} with {len(rival.params)} components"
        return f"The chosen fit is sound. {model} scored much better, but was passed over because its {cause}."
    for c in np.flatnonzero(sizes < ONE_ROW).tolist() if k > 1 and options.fixed is None else ():
        if _is_wild(fit, c, rows.survey.n_observations):
            return "In this fit {}. {}.".format(*_cause_and_cure(fit, [Flaw(c)], rows))
    if fit.family.code[1] == "I" and pilot.constant.any() and not pilot.constant.all():
        name = column_label(rows.names, int(pilot.constant.argmax()))
        return f"Spheres cannot describe {name}, which is constant. Leave it out, or use 'diag'."
    return None


def _undetermined(fit: Fit, rows: Rows) -> str | None:
    if (found := find_undetermined(rows, fit.family, fit.params)) is None:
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


def find_warnings(
    fit: Fit, table: Table, rows: Rows, pilot: Pilot, counts: list[int] | None, options: Options
) -> list[Warning]:
    messages = _degeneracy(fit, table, rows, pilot, options), _undetermined(fit, rows)
    found: list[Warning] = [DegenerateFitWarning(message) for message in messages if message]
    if not fit.converged and options.max_iter > 0 and (fit.n_steps >= options.max_iter or not fit.flaws):
        # The first two sentences are scikit-learn's, which users' filters match.
        found.append(
            NotConverged(
                "Best performing initialization did not converge. Try different init parameters, or increase "
                f"max_iter, tol, or check for degenerate data. It stopped after {fit.n_steps} iterations."
            )
        )
    return found + range_edge_warnings(len(fit.params), counts)
