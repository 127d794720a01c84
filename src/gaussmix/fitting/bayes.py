"""The one entry point to variational Bayes, for the estimator and the command line alike."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_choice, check_count, frozen
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.hyperparameters import Hyperparameters
from gaussmix.em.loop import run_em
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.options import Options
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.tuning.degeneracy import NO_ROWS
from gaussmix.em.variational import Posteriors, Sizes
from gaussmix.fitting.diagnosis import convergence_warnings
from gaussmix.fitting.fit import check_request
from gaussmix.fitting.given import STARTER_VALUES
from gaussmix.fitting.initial import checked_shape, require_positive_definite
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics
from gaussmix.parameters.noise import with_total
from gaussmix.search.strategy import Strategy, pilot_size

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
_STEPS_WITH_GAPS = 30  # for the covariance of all the rows, which is only a prior's scale
_LEAST_EIGENVALUE = 1e-10  # of a correlation matrix; below it a column follows from the others


@dataclass(frozen=True)
class BayesPriors:
    """The fields mean what BayesianGaussianMixture's parameters of the same names do."""

    weight_concentration_prior_type: str = "dirichlet_process"
    weight_concentration_prior: float | None = None
    mean_precision_prior: float | None = None
    mean_prior: Any = None
    degrees_of_freedom_prior: float | None = None
    covariance_prior: Any = None

    def __post_init__(self) -> None:
        kinds = "dirichlet_process", "dirichlet_distribution"
        check_choice("weight_concentration_prior_type", self.weight_concentration_prior_type, kinds)
        for name in "weight_concentration_prior", "mean_precision_prior", "degrees_of_freedom_prior":
            value = getattr(self, name)
            if not (value is None or (isinstance(value, Real) and 0 < float(value) < math.inf)):
                raise ValueError(f"{name} must be None or a number above 0; got {value!r}.")


@dataclass(frozen=True)
class BayesResult:
    mixture: Mixture  # of the components in use
    in_use: Array  # their numbers
    family: Family
    prior: Hyperparameters
    params: Parameters  # of all the components; the weights are their shares of the rows
    sizes: Sizes
    weights: Array  # their expectations
    bounds: Array  # after each step
    converged: bool
    warnings: list[Warning]


def _spread_of_all(rows: Rows, pilot: Pilot, family: Family) -> tuple[Array, Array]:
    """The rows' mean and unbiased covariance, in the family's layout and shape."""
    free = Family("full" if family.full else "diag", family.d)
    start = Start(
        free, _STEPS_WITH_GAPS * bool(rows.has_gaps), pilot.statistics(np.zeros(pilot.n, np.intp), 1, free.full)
    )
    (fit,) = run_em(rows, [start], Settings(pilot.floor))
    if fit.failed:
        raise ValueError(SINGULAR)
    spread, n = fit.statistics.copy(), rows.survey.n_observations
    spread.covariances[:] *= n / max(n - 1, 1)
    # A column that is constant, or that follows from the others, is still known only to its rounding.
    rounding = np.maximum(pilot.resolution.least_variances(spread.means, spread.variances)[0], pilot.floor[:-1])
    spread.variances[0] = np.where(pilot.constant & (spread.variances[0] < rounding), rounding, spread.variances[0])
    if free.full:
        deviations = np.sqrt(spread.variances[0])
        if np.linalg.eigvalsh(spread.covariances[0] / np.outer(deviations, deviations))[0] < _LEAST_EIGENVALUE:
            spread.variances[0] += np.maximum(rounding, 100 * _LEAST_EIGENVALUE * deviations**2)
    covariance = spread.covariances[0]
    return spread.means[0], np.full(family.d, covariance.mean()) if family.is_spherical else covariance


def _given_scatter(value: Any, family: Family) -> Array:
    shape = family.shape(1) if family.is_tied else family.shape(1)[1:]
    name = f"{family.name} covariance_prior"
    scatter = checked_shape(name, value, shape)
    require_positive_definite(name, scatter, family.has_matrices)
    return family.packed(scatter, 1)[0].copy()


def _hyperparameters(priors: BayesPriors, k: int, family: Family, rows: Rows, pilot: Pilot) -> Hyperparameters:
    d, freedom = family.d, priors.degrees_of_freedom_prior or family.d
    if freedom <= d - 1:  # The wording is scikit-learn's, which users' code matches.
        raise ValueError(
            f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got {freedom:.3f}."
        )
    mean, scatter = _spread_of_all(rows, pilot, family)
    return Hyperparameters(
        k,
        priors.weight_concentration_prior_type == "dirichlet_process",
        priors.weight_concentration_prior or 1 / k,
        priors.mean_precision_prior or 1.0,
        mean if priors.mean_prior is None else checked_shape("means", frozen("mean_prior", priors.mean_prior), (d,)),
        freedom,
        scatter if priors.covariance_prior is None else _given_scatter(priors.covariance_prior, family),
    )


def _without_moves(
    rows: Rows, pilot: Pilot, family: Family, options: Options, settings: Settings, rng: np.random.Generator
) -> Fit:
    """The best of some runs that keep all the components in their order, as scikit-learn's do."""
    if options.warm is not None:
        previous = options.warm.mean_objective * rows.survey.mass
        starts = [Start(family, options.max_iter, params=options.warm.params, previous_objective=previous)]
    else:
        assert options.starter is not None
        seen = pilot if pilot.complete else Pilot.draw(rows, STARTER_VALUES // pilot.d, rng)
        draws = (
            options.starter(seen.filled, seen.weights, options.n_components, family.full) for _ in range(options.n_init)
        )
        starts = [Start(family, options.max_iter, statistics) for statistics in draws]
    fits = run_em(rows, starts, settings)
    if any(fit.failed for fit in fits):
        raise ValueError(SINGULAR)
    return max(fits, key=lambda fit: fit.trace[max(fit.n_steps - 1, 0)])


def _expected_weights(prior: Hyperparameters, sizes: Sizes) -> Array:
    if prior.is_process:
        totals = 1 + sizes.counts + prior.concentration + sizes.later_counts
        passed = (prior.concentration + sizes.later_counts) / totals
        weights = (1 + sizes.counts) / totals * np.append(1.0, np.cumprod(passed[:-1]))
    else:
        weights = prior.concentration + sizes.counts
    return weights / weights.sum()


def fit_bayes(rows: Rows, options: Options, priors: BayesPriors, rng: np.random.Generator) -> BayesResult:
    check_choice("covariance_type", options.covariance_type, COVARIANCE_TYPES)
    check_count("n_components", options.n_components, 1)
    family, k = Family(options.covariance_type, rows.n_columns), options.n_components
    check_request(rows, [family], options)
    survey, counts = rows.survey, list(range(1, k + 1))
    pilot = Pilot.draw(rows, GLANCE if options.warm else pilot_size(rows.n_rows, [family], [k]), rng)
    prior = _hyperparameters(priors, k, family, rows, pilot)
    options = replace(options, hyperparameters=prior)
    settings = options.settings(pilot, survey.mass, survey.n_observations, "Fitting")
    posteriors = Posteriors(prior, family, [k], survey.mass, settings.ridge)
    if options.warm or (options.starter and options.solver == "em"):
        fit = _without_moves(rows, pilot, family, options, settings, rng)
        params, bounds = fit.params, fit.trace[:-1]
    else:
        fit = Strategy(rows, [family], counts, options, settings, rng).run(pilot).selection.ranked(finished=False)[0]
        statistics = Statistics.joined([fit.statistics, Statistics.zeros(k - fit.k, family.layout)])
        statistics.weights[:] = np.maximum(statistics.weights, 1e-300)
        params, bounds = posteriors.parameters(statistics), fit.trace[1:] if fit.n_steps else fit.trace
    sizes = posteriors.sizes(params)
    weights, is_in_use = _expected_weights(prior, sizes), params.weights * survey.n_observations >= NO_ROWS
    in_use = np.flatnonzero(is_in_use) if is_in_use.any() else np.arange(k)
    warnings = convergence_warnings(fit, options)
    record = {
        "method": "bayes",
        "covariance_type": family.name,
        "n_rows": survey.n_used,
        "total_weight": survey.mass,
        "n_partial_rows": survey.n_partial,
        "n_blank_rows": survey.n_blank,
        "max_components": k,
        **({"lower_bound": float(bounds[-1])} if len(bounds) else {}),
        "n_iter": fit.n_steps,
        "converged": fit.converged,
        "warnings": list(map(str, warnings)),
    }
    used = with_total(Parameters.of(weights, params.means, params.covariances)[in_use])
    mixture = Mixture._from_parameters(used, family, rows.names, record)
    return BayesResult(mixture, in_use, family, prior, params, sizes, weights, bounds, fit.converged, warnings)
