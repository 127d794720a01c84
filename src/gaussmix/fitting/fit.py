"""The one entry point to fitting by EM, for the estimator and the command line alike."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import is_auto
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.loop import run_em
from gaussmix.em.options import Options
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Settings
from gaussmix.em.tuning.rounding import rounded_columns
from gaussmix.estep.choice import support_for
from gaussmix.estep.density import Density
from gaussmix.fitting.adapted import adapt
from gaussmix.fitting.diagnosis import convergence_warnings, find_warnings, name_outliers
from gaussmix.fitting.given import from_given_starts
from gaussmix.fitting.initial import initial_values, parse_fixed
from gaussmix.fitting.record import families_left_out, known_of_rows, row_counts, runners_up
from gaussmix.fitting.request import check_request
from gaussmix.fitting.table import table_of_fits
from gaussmix.fitting.wild import find_wild_rows, is_as_expected
from gaussmix.notices import tiling_warning
from gaussmix.parameters.families import resolve_families
from gaussmix.search.background import rough_guide
from gaussmix.search.effort import EFFORT
from gaussmix.search.selection import Selection
from gaussmix.search.strategy import Outcome, Strategy, pilot_size


@dataclass(frozen=True)
class Result:
    mixture: Mixture
    fit: Fit
    settings: Settings
    selection: dict[str, Any]
    warnings: list[Warning]
    rounding_cost: float  # what the criteria take off the log-likelihood of each row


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


class _Found(NamedTuple):
    fit: Fit
    selection: Selection
    settings: Settings
    table: dict[str, Any]
    warnings: list[Warning]
    notes: dict[str, Any]  # for the record


def _adapted(rows: Rows, options: Options, rng: np.random.Generator) -> _Found:
    fit, settings = adapt(rows, options, rng)
    selection = Selection(options.criterion, rows.survey.mass, settings.n_extra_parameters(fit.family)).with_fits([fit])
    notes = {"adapted": True, "prior_strength": settings.adaptation.strength if settings.adaptation else 0.0}
    warnings = convergence_warnings(fit, options) if options.max_iter > 1 else []  # One step is Reynolds's method.
    table = table_of_fits(selection, [fit.family], rows, Pilot.draw(rows, GLANCE, rng))
    table["prior_strength"][:] = notes["prior_strength"]
    return _Found(fit, selection, settings, table, warnings, notes)


def _searched(rows: Rows, options: Options, rng: np.random.Generator) -> _Found:
    asked = resolve_families(options.covariance_type, rows.n_columns)
    if is_auto(options.covariance_type) and not support_for(rows).takes_matrices:
        asked = [family for family in asked if not family.full]
    if not rows.is_plain and is_auto(options.noise):  # A far value may be no more than a large error or a wide bin.
        options = replace(options, noise=False)
    if rows.window is not None and options.has_prior:  # A component's weight no longer says how many rows it has.
        if not is_auto(options.prior_strength) and options.prior_strength:
            raise ValueError("prior_strength cannot be used with a window.")
        options = replace(options, prior=None)
    # With no more rows than columns a matrix is mostly its prior, yet the criteria would charge for all of it.
    is_wide = is_auto(options.covariance_type) and rows.n_rows <= rows.n_columns
    families = [family for family in asked if not (is_wide and family.full)]
    counts, survey = check_request(rows, families, options), rows.survey
    size = pilot_size(rows.n_rows, families, counts or list(range(1, EFFORT.first_range + 1)))
    pilot = Pilot.draw(rows, min(size, GLANCE) if options.warm or options.has_all_inits else size, rng)
    settings = options.settings(pilot, survey.mass, survey.n_observations, "Fitting")
    if options.fixed and counts:
        given = initial_values(options, families[0], counts[0])
        settings = replace(settings, fixed=parse_fixed(options.fixed, counts[0], families[0], given))

    def search(settings: Settings, guide: Density | None) -> Outcome:
        if options.has_inits or options.warm or options.starter:
            return from_given_starts(rows, pilot, families, counts, options, settings, rng, guide)
        return Strategy(rows, families, counts, options, settings, rng, guide).run(pilot)

    guide = None
    if options.has_background:
        guide = rough_guide(rows, pilot, settings, rng)
        settings = replace(settings, noise=guide.noise and guide.noise._replace(share=EFFORT.junk_guess))
    outcome = search(settings, guide)
    if options.sets_wild_rows_aside and (guide := find_wild_rows(outcome.selection.ranked()[0], rows, pilot, settings)):
        again = search(with_noise := replace(settings, noise=guide.noise), guide)
        if is_as_expected(again.selection.ranked()[0], guide):
            outcome, settings = again, with_noise

    fits = _with_plain_likelihoods(list(outcome.selection.fits.values()), rows, settings)
    selection = Selection(options.criterion, survey.mass, settings.n_extra_parameters(families[0])).with_fits(fits)
    fit = selection.ranked()[0] if options.has_inits or options.warm else selection.ranked()[0].in_order()
    warnings = find_warnings(fit, selection, rows, pilot, counts, options)
    if settings.noise is not None and options.sets_wild_rows_aside:
        warnings += name_outliers(Density(fit.params, settings.noise.left_by(fit.params)), rows)
    if outcome.is_cut_short:
        warnings.append(tiling_warning(fit.k))
    notes = {"prior_strength": fit.prior_strength, **families_left_out(asked, families, selection, counts)}
    return _Found(fit, selection, settings, table_of_fits(selection, families, rows, pilot), warnings, notes)


def fit_mixture(rows: Rows, options: Options, rng: np.random.Generator) -> Result:
    fit, selection, settings, table, warnings, notes = (_adapted if options.adapts else _searched)(rows, options, rng)
    survey, noise = rows.survey, settings.noise and settings.noise.left_by(fit.params)
    record = {
        "method": "em",
        "covariance_type": fit.family.name,
        **row_counts(survey.n_used, survey.mass, survey.n_partial, survey.n_blank),
        "log_likelihood": fit.log_likelihood,
        "n_parameters": selection.n_parameters(fit),
        **selection.criteria(fit),
        "criterion": options.criterion,
        "n_iter": fit.n_steps,
        "converged": fit.converged,
        "degenerate": bool(fit.degeneracies),
        "rounded_columns": rounded_columns(fit),
        **({} if noise is None else {"outlier_fraction": noise.share}),
        **known_of_rows(rows, fit),
        "n_models": len(selection.fits),
        **notes,
        "runners_up": runners_up(selection),
        "warnings": list(map(str, warnings)),
    }
    names = rows.names or (options.prior.feature_names if options.adapts else None)
    mixture = Mixture._from_parameters(fit.params, fit.family, names, record, noise)
    return Result(mixture, fit, replace(settings, on_pass=None), table, warnings, fit.rounding_cost / survey.mass)
