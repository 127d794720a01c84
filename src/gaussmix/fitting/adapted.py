"""Adapting a background mixture to a few rows."""

from dataclasses import replace

import numpy as np

from gaussmix.checks import is_auto
from gaussmix.data.inputs import check_columns
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.hyperparameters import Adaptation
from gaussmix.em.loop import run_em
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.options import Options
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.estep.choice import choose_e_step
from gaussmix.fitting.initial import InitialValues, initial_values, parse_fixed
from gaussmix.parameters.families import Family

RELEVANCE = 16.0  # pseudo-rows for each component, as Reynolds, Quatieri and Dunn (2000) chose
_FLOOR_SHARE = 1e-12  # of the background's least variances: only arithmetic can take a fit so low


def _family(background: Mixture, options: Options) -> Family:
    """The background's model is the fit's, so the defaults give way to it and anything else must agree."""
    name = background._fit.get("covariance_type", "tied" if background._density.tied else background._kind)
    family, asked, k = Family(name, background.n_features), options.covariance_type, options.n_components
    if not (is_auto(k) or np.ravel(k).tolist() in ([1], [background.n_components])):
        raise ValueError(
            f"The prior has {background.n_components} components, which the fit keeps. Leave out n_components (-k)."
        )
    if not (isinstance(asked, str) and (asked in ("full", "auto") or Family(asked, family.d).code == family.code)):
        raise ValueError(f"The prior's covariance type is {name!r}, so covariance_type cannot be {asked!r}.")
    return family


def adapt(rows: Rows, options: Options, rng: np.random.Generator) -> tuple[Fit, Settings]:
    background: Mixture = options.prior
    family, k = _family(background, options), background.n_components
    if options.has_background or options.starter is not None:
        cause = "noise=True" if options.has_background else "init_params"
        raise ValueError(f"{cause} cannot be used with a Mixture as the prior, which the fit starts from.")
    if rows.window is not None:
        raise ValueError("A window cannot be used with a Mixture as the prior.")
    check_columns(rows, background.n_features, background.feature_names, "the prior")
    rows.require_observations()
    choose_e_step(rows, family.full)
    params, survey = background._density.params.in_layout(family.layout), rows.survey
    start = initial_values(options, family, k).laid_over(params)
    strength = RELEVANCE if is_auto(options.prior_strength) else float(options.prior_strength)
    given = InitialValues(start.weights, start.means, start.covariances)
    settings = replace(
        options.settings(Pilot.draw(rows, GLANCE, rng), survey.mass, survey.n_observations, "Adapting"),
        adaptation=Adaptation(params, strength, survey.n_observations) if strength else None,
        fixed=parse_fixed(options.fixed, k, family, given) if options.fixed else None,
        may_pool=False,
    )
    if strength:  # The pseudo-rows keep every variance positive, and a few rows say little of a column's scale.
        settings = replace(
            settings, floor=_FLOOR_SHARE * np.append(params.variances.min(axis=0), params.variances.min())
        )
    previous = -np.inf if options.warm is None else options.warm.mean_objective * survey.mass
    start = start if options.warm is None else options.warm.params
    (fit,) = run_em(rows, [Start(family, options.max_iter, params=start, previous_objective=previous)], settings)
    if fit.failed:
        raise ValueError(SINGULAR)
    return fit, settings
