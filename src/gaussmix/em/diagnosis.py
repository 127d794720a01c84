"""What to warn a user of, with its cause and its cure."""

from dataclasses import replace

from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, in_order
from gaussmix.em.selection import Table
from gaussmix.em.soundness import EMPTY, FEW_ROWS, ONE_VALUE, evidence
from gaussmix.model.notices import DegenerateFitWarning, NotConverged, range_edge_warnings
from gaussmix.rows.base import Rows
from gaussmix.rows.block import column_label


def _explain(fit: Fit, rows: Rows) -> str:
    """One message that names a flawed component, the cause and the cure."""
    return "The fit is degenerate: {}. Its likelihood is not meaningful. {}.".format(*_cause_and_cure(fit, rows))


def _cause_and_cure(fit: Fit, rows: Rows) -> tuple[str, str]:
    component, kind, column = fit.flaws[0]
    d, count = rows.n_columns, fit.moments[component, 0] * evidence(rows)
    mean, name = fit.params[component, 1 : 1 + d], column_label(rows.names, column)
    simpler = "a simpler covariance type such as 'tied' or 'diag'" if fit.family.full else "a shared variance"
    if kind == EMPTY:
        cause, cure = "has no rows", "Use fewer components, or another start"
    elif kind == FEW_ROWS and count < 1.5:
        place = ", ".join(f"{value:.6g}" for value in mean[:4]) + ", ..." * (d > 4)
        cause = f"sits on a single row, at ({place})"
        cure = "Check that row for a wild value, or use fewer components"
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
    return f"component {component} {cause}{also}", cure


def find_warnings(
    fit: Fit, table: Table, rows: Rows, pilot: Pilot, counts: list[int] | None, options: Options
) -> list[Warning]:
    found: list[Warning] = []
    rival, sizes = min(table.fits.values(), key=table.value), fit.moments[:, 0] * evidence(rows)
    if fit.flaws:
        found.append(DegenerateFitWarning(_explain(fit, rows)))
    elif len(rival.flaws) == 1 and table.value(rival) < table.value(fit) - 10 - 0.05 * table.mass:
        cause, _ = _cause_and_cure(in_order(rival), rows)
        model = f"{rival.family.name} with {len(rival.params)} components"
        found.append(
            DegenerateFitWarning(
                f"The chosen fit is sound. {model} scored much better, but was passed over because its {cause}."
            )
        )
    elif len(sizes) > 1 and sizes.min() < 1.5 and options.fixed is None:
        cause, cure = _cause_and_cure(replace(fit, flaws=[(int(sizes.argmin()), FEW_ROWS, -1)]), rows)
        found.append(DegenerateFitWarning(f"In this fit {cause}. {cure}."))
    elif fit.family.code[1] == "I" and pilot.constant.any() and not pilot.constant.all():
        name = column_label(rows.names, int(pilot.constant.argmax()))
        found.append(
            DegenerateFitWarning(f"Spheres cannot describe {name}, which is constant. Leave it out, or use 'diag'.")
        )
    if not fit.converged and options.max_iter > 0 and (fit.n_steps >= options.max_iter or not fit.flaws):
        # The first two sentences are scikit-learn's, which users' filters match.
        found.append(
            NotConverged(
                "Best performing initialization did not converge. Try different init parameters, or increase "
                f"max_iter, tol, or check for degenerate data. It stopped after {fit.n_steps} iterations."
            )
        )
    return found + range_edge_warnings(len(fit.params), counts)
