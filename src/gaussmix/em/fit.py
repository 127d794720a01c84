"""The one entry point to fitting by EM, for the estimator and the command line alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussmix.em.auto import FIRST_RANGE, Strategy, pilot_size
from gaussmix.em.climb import climb
from gaussmix.em.diagnosis import find_warnings
from gaussmix.em.given import fit_given, given_parts
from gaussmix.em.mstep.fixed import parse_fixed
from gaussmix.em.options import Options, component_counts
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Rules, in_order
from gaussmix.em.selection import Table
from gaussmix.em.tuning.rounding import rounded_columns
from gaussmix.kernels.packed import width
from gaussmix.model.families import Family, resolve_families
from gaussmix.model.mixture import Mixture
from gaussmix.model.notices import require_memory
from gaussmix.rows.base import Rows

_PARAMETER_COPIES = 20  # the climb's state, the sums in flight, and the results


@dataclass(frozen=True)
class Result:
    mixture: Mixture
    fit: Fit
    rules: Rules
    selection: dict[str, Any]
    warnings: list[Warning]
    rounding_cost: float  # what the criteria take off the log-likelihood of each row


def _runners_up(table: Table) -> list[dict[str, Any]]:
    def value(fit: Fit) -> float:
        return table.criteria(fit)[table.criterion]

    best = table.ranked()[0]
    others = [fit for fit in table.ranked(finished=False) if fit is not best][:3]
    return [
        {
            "covariance_type": fit.family.name,
            "n_components": len(fit.params),
            "margin": value(fit) - value(best),
            "note": "degenerate" if fit.flaws else "" if fit.converged else "not converged",
        }
        for fit in others
    ]


def _from_given_starts(
    rows: Rows,
    pilot: Pilot,
    families: list[Family],
    counts: list[int] | None,
    options: Options,
    rules: Rules,
    rng: np.random.Generator,
) -> Table:
    table = Table(options.criterion, rows.survey.mass, rules.held.n_parameters(families[0]) if rules.held else 0)
    for k in counts or range(1, rows.survey.n_used + 1):
        if counts is None and k > max(FIRST_RANGE, len(table.ranked()[0].params) + 2 if table.fits else 0):
            break
        table.offer(fit_given(rows, pilot, family, k, options, rules, rng) for family in families)
    return table


def _report_plain_likelihoods(fits: list[Fit], rows: Rows, rules: Rules) -> None:
    """Users are told the likelihood of the rows as recorded. Only the criteria go on paying for top-ups."""
    topped_up = [fit for fit in fits if fit.tuning.top_ups is not None]
    scored = climb(rows, [fit.resumed(0) for fit in topped_up], replace(rules, on_pass=None))
    for fit, plain in zip(topped_up, scored, strict=True):
        fit.rounding_cost += plain.log_likelihood - fit.log_likelihood
        fit.log_likelihood, fit.doubt = plain.log_likelihood, plain.doubt


def _check_request(rows: Rows, families: list[Family], options: Options) -> list[int] | None:
    """Refuse what cannot be done, the cheapest checks first. Returns the numbers of components to try."""
    d = rows.n_columns
    largest = max(component_counts(options.n_components, rows.n_rows) or [FIRST_RANGE])
    needed = 8 * _PARAMETER_COPIES * largest * width(d, any(family.full for family in families))
    require_memory(
        needed, f"Fitting {largest} components to {d} columns", "Use fewer of either, or a diagonal covariance"
    )
    rows.require_observations()
    counts = component_counts(options.n_components, rows.survey.n_used)
    if counts is None or len(counts) * len(families) > 1:
        if options.has_inits or options.fixed:
            raise ValueError("Starting values belong to one model: give a single n_components and covariance_type.")
        if rows.survey.mass < 2 <= rows.survey.n_used:
            raise ValueError(
                f"The weights sum to {rows.survey.mass:.3g}, but they count as frequencies when models are compared. "
                "Scale them to sum to the number of observations."
            )
    return counts


def fit_mixture(rows: Rows, options: Options, rng: np.random.Generator) -> Result:
    families = resolve_families(options.covariance_type, rows.n_columns)
    counts, survey = _check_request(rows, families, options), rows.survey
    size = pilot_size(rows.n_rows, families, counts or list(range(1, FIRST_RANGE + 1)))
    pilot = Pilot.draw(rows, min(size, GLANCE) if options.warm or options.has_all_inits else size, rng)
    rules = options.rules(pilot, survey.mass, survey.n_observations, "Fitting")
    if options.fixed and counts:
        rules = replace(
            rules, held=parse_fixed(options.fixed, counts[0], families[0], given_parts(options, families[0], counts[0]))
        )
    if options.has_inits or options.warm or options.starter:
        table = _from_given_starts(rows, pilot, families, counts, options, rules, rng)
    else:
        table = Strategy(rows, pilot, families, counts, options, rules, rng).run()

    _report_plain_likelihoods(list(table.fits.values()), rows, rules)
    fit = table.ranked()[0] if options.has_inits or options.warm else in_order(table.ranked()[0])
    warnings = find_warnings(fit, table, rows, pilot, counts, options)
    record = {
        "method": "em",
        "covariance_type": fit.family.name,
        "n_rows": survey.n_used,
        "total_weight": survey.mass,
        "n_partial_rows": survey.n_partial,
        "n_blank_rows": survey.n_blank,
        "log_likelihood": fit.log_likelihood,
        "n_parameters": table.n_parameters(fit),
        "prior_strength": fit.prior_strength,
        **table.criteria(fit),
        "criterion": options.criterion,
        "n_iter": fit.n_steps,
        "converged": fit.converged,
        "degenerate": bool(fit.flaws),
        "rounded_columns": rounded_columns(fit),
        "n_models": len(table.fits),
        "runners_up": _runners_up(table),
        "warnings": list(map(str, warnings)),
    }
    mixture = Mixture._from_packed(fit.params, fit.family, rows.names, record)
    return Result(
        mixture, fit, replace(rules, on_pass=None), table.columns(families), warnings, fit.rounding_cost / survey.mass
    )
