"""The one entry point to fitting by EM, for the estimator and the command line alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussmix.em.auto import FIRST_RANGE, Strategy, pilot_size
from gaussmix.em.climb import Fit
from gaussmix.em.fixed import count_fixed, parse_fixed
from gaussmix.em.given import fit_given, given_parts
from gaussmix.em.options import Options, component_counts
from gaussmix.em.pilot import Pilot
from gaussmix.em.selection import Table, criteria
from gaussmix.em.soundness import evidence, explain
from gaussmix.kernels.packed import width
from gaussmix.model.families import resolve_families
from gaussmix.model.mixture import Mixture
from gaussmix.model.notices import DegenerateFitWarning, NotConverged, range_edge_warnings, require_memory
from gaussmix.rows.base import Rows

_PARAMETER_COPIES = 20  # the climb's state, the sums in flight, and the results


@dataclass(frozen=True)
class Result:
    mixture: Mixture
    fit: Fit
    selection: dict[str, Any]
    warnings: list[Warning]


def _sorted(fit: Fit) -> Fit:
    order = np.lexsort(fit.params[:, fit.family.d : 0 : -1].T)
    place = np.argsort(order)
    return replace(
        fit,
        params=fit.params[order],
        moments=fit.moments[order],
        flaws=sorted((int(place[component]), kind, column) for component, kind, column in fit.flaws),
        widened=None if fit.widened is None else fit.widened[order],
    )


def _warnings(fit: Fit, table: Table, rows: Rows, counts: list[int] | None, options: Options) -> list[Warning]:
    found: list[Warning] = []
    if fit.flaws:
        found.append(DegenerateFitWarning(explain(fit, rows)))
    elif table.value(rival := min(table.fits.values(), key=table.value)) < table.value(fit) - 10 and rival.flaws:
        found.append(
            DegenerateFitWarning(
                f"{rival.family.name} with {len(rival.params)} components describes the data better, but was passed "
                f"over. {explain(_sorted(rival), rows)}"
            )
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


def fit_mixture(rows: Rows, options: Options, rng: np.random.Generator) -> Result:
    d = rows.n_columns
    families = resolve_families(options.covariance_type, d)
    largest = max(component_counts(options.n_components, rows.n_rows) or [1])
    needed = 8 * _PARAMETER_COPIES * largest * width(d, any(family.full for family in families))
    require_memory(needed, f"Fitting {largest} components to {d} columns", "Use fewer of either, or covariance_type='diag'")
    survey = rows.survey
    counts = component_counts(options.n_components, survey.n_used)
    one_model = counts is not None and len(counts) == len(families) == 1
    if not one_model and (options.has_inits or options.fixed):
        raise ValueError("Starting values belong to one model: give a single n_components and covariance_type.")
    if not one_model and survey.mass < 2 <= survey.n_used:
        raise ValueError(
            f"The weights sum to {survey.mass:.3g}, but they count as frequencies when models are compared. "
            "Scale them to sum to the number of observations."
        )
    first_counts = counts or list(range(1, min(FIRST_RANGE, survey.n_used) + 1))
    pilot = Pilot.draw(rows, pilot_size(rows.n_rows, families, first_counts), rng)

    if options.has_inits or options.fixed or options.warm or options.starter:
        masks = None
        if options.fixed:
            masks = parse_fixed(options.fixed, largest, families[0], given_parts(options, families[0], largest))
        table = Table(options.criterion, survey.mass, count_fixed(masks, families[0]) if masks else 0)
        rules = options.rules(pilot, survey.mass, evidence(rows), "Fitting")
        table.offer(fit_given(rows, pilot, family, k, options, rules, masks, rng) for family in families for k in first_counts)
        while counts is None and (top := max(k for _, k in table.fits)) == len(table.ranked()[0].params) < survey.n_used:
            table.offer(fit_given(rows, pilot, family, top + 1, options, rules, masks, rng) for family in families)
    else:
        table = Strategy(rows, pilot, families, counts, options, rng).run()

    fit = table.ranked()[0]
    if not (options.has_inits or options.warm):
        fit = _sorted(fit)
    n_parameters = table.n_parameters((fit.family, len(fit.params)))
    record = {
        "method": "em",
        "covariance_type": fit.family.name,
        "n_rows": survey.n_used,
        "total_weight": survey.mass,
        "log_likelihood": fit.log_likelihood,
        "n_parameters": n_parameters,
        **criteria(fit.log_likelihood, fit.doubt, n_parameters, survey.mass),
        "criterion": options.criterion,
        "n_iter": fit.n_steps,
        "converged": fit.converged,
        "degenerate": bool(fit.flaws),
        "n_partial_rows": survey.n_partial,
        "n_blank_rows": survey.n_blank,
    }
    mixture = Mixture._from_packed(fit.params, fit.family, rows.names, record)
    return Result(mixture, fit, table.columns(families), _warnings(fit, table, rows, counts, options))
