"""The one entry point to fitting by EM, for the estimator and the command line alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.loop import run_em
from gaussmix.em.options import Options, component_counts
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Settings
from gaussmix.em.tuning.rounding import rounded_columns
from gaussmix.estep.choice import choose_e_step
from gaussmix.fitting.diagnosis import find_warnings
from gaussmix.fitting.given import fit_given
from gaussmix.fitting.initial import initial_values, parse_fixed
from gaussmix.memory import require_memory
from gaussmix.parameters.families import Family, resolve_families
from gaussmix.search.selection import Selection
from gaussmix.search.strategy import FIRST_RANGE, Strategy, pilot_size

_PARAMETER_COPIES = 20  # the loop's state, the sums in flight, and the results


@dataclass(frozen=True)
class Result:
    mixture: Mixture
    fit: Fit
    settings: Settings
    selection: dict[str, Any]
    warnings: list[Warning]
    rounding_cost: float  # what the criteria take off the log-likelihood of each row


def _runners_up(selection: Selection) -> list[dict[str, Any]]:
    def value(fit: Fit) -> float:
        return selection.criteria(fit)[selection.criterion]

    best = selection.ranked()[0]
    others = [fit for fit in selection.ranked(finished=False) if fit is not best][:3]
    return [
        {
            "covariance_type": fit.family.name,
            "n_components": fit.k,
            "margin": value(fit) - value(best),
            "note": "degenerate" if fit.degeneracies else "" if fit.converged else "not converged",
        }
        for fit in others
    ]


def _from_given_starts(
    rows: Rows,
    pilot: Pilot,
    families: list[Family],
    counts: list[int] | None,
    options: Options,
    settings: Settings,
    rng: np.random.Generator,
) -> Selection:
    selection = Selection(
        options.criterion, rows.survey.mass, settings.fixed.n_parameters(families[0]) if settings.fixed else 0
    )
    for k in counts or range(1, rows.survey.n_used + 1):
        if counts is None and k > max(FIRST_RANGE, selection.ranked()[0].k + 2 if selection.fits else 0):
            break
        selection.offer(fit_given(rows, pilot, family, k, options, settings, rng) for family in families)
    return selection


def _with_plain_likelihoods(fits: list[Fit], rows: Rows, settings: Settings) -> list[Fit]:
    """Users are told the likelihood of the rows as recorded. Only the criteria go on paying for top-ups."""
    topped_up = [i for i, fit in enumerate(fits) if fit.tuning.top_ups is not None]
    scored = run_em(rows, [fits[i].resumed(0) for i in topped_up], replace(settings, on_pass=None))
    result = list(fits)
    for i, plain in zip(topped_up, scored, strict=True):
        result[i] = fits[i]._replace(
            log_likelihood=plain.log_likelihood,
            label_entropy=plain.label_entropy,
            rounding_cost=fits[i].rounding_cost + (plain.log_likelihood - fits[i].log_likelihood),
        )
    return result


def _check_request(rows: Rows, families: list[Family], options: Options) -> list[int] | None:
    """Refuse what cannot be done, the cheapest checks first. Returns the numbers of components to try."""
    d = rows.n_columns
    largest = max(component_counts(options.n_components, rows.n_rows) or [FIRST_RANGE])
    needed = 8 * _PARAMETER_COPIES * largest * max(family.layout.width for family in families)
    require_memory(
        needed, f"Fitting {largest} components to {d} columns", "Use fewer of either, or a diagonal covariance"
    )
    rows.require_observations()
    choose_e_step(rows)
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
    settings = options.settings(pilot, survey.mass, survey.n_observations, "Fitting")
    if options.fixed and counts:
        settings = replace(
            settings,
            fixed=parse_fixed(options.fixed, counts[0], families[0], initial_values(options, families[0], counts[0])),
        )
    if options.has_inits or options.warm or options.starter:
        selection = _from_given_starts(rows, pilot, families, counts, options, settings, rng)
    else:
        selection = Strategy(rows, pilot, families, counts, options, settings, rng).run()

    selection = selection.with_fits(_with_plain_likelihoods(list(selection.fits.values()), rows, settings))
    fit = selection.ranked()[0] if options.has_inits or options.warm else selection.ranked()[0].in_order()
    warnings = find_warnings(fit, selection, rows, pilot, counts, options)
    record = {
        "method": "em",
        "covariance_type": fit.family.name,
        "n_rows": survey.n_used,
        "total_weight": survey.mass,
        "n_partial_rows": survey.n_partial,
        "n_blank_rows": survey.n_blank,
        "log_likelihood": fit.log_likelihood,
        "n_parameters": selection.n_parameters(fit),
        "prior_strength": fit.prior_strength,
        **selection.criteria(fit),
        "criterion": options.criterion,
        "n_iter": fit.n_steps,
        "converged": fit.converged,
        "degenerate": bool(fit.degeneracies),
        "rounded_columns": rounded_columns(fit),
        "n_models": len(selection.fits),
        "runners_up": _runners_up(selection),
        "warnings": list(map(str, warnings)),
    }
    mixture = Mixture._from_parameters(fit.params, fit.family, rows.names, record)
    return Result(
        mixture,
        fit,
        replace(settings, on_pass=None),
        selection.columns(families),
        warnings,
        fit.rounding_cost / survey.mass,
    )
