"""The one entry point to variational Bayes, for the estimator and the command line alike."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.checks import check_choice, check_count, frozen
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.hyperparameters import Hyperparameters
from gaussmix.em.lineup import Lineup
from gaussmix.em.loop import run_em
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.options import Options
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.scales import Scales
from gaussmix.em.tuning.degeneracy import NO_ROWS
from gaussmix.em.variational import Posteriors, Sizes, outer_squares
from gaussmix.fitting.diagnosis import convergence_warnings
from gaussmix.fitting.given import STARTER_VALUES
from gaussmix.fitting.initial import checked_shape, require_positive_definite
from gaussmix.fitting.record import row_counts
from gaussmix.fitting.request import check_request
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
    means, covariances = prior_spreads(fit.statistics, rows, pilot.scales, family)
    return means[0], covariances[0]


def prior_spreads(overall: Statistics, rows: Rows, scales: Scales, family: Family) -> tuple[Array, Array]:
    """From each data set's statistics: its mean and its unbiased covariance, in the family's layout and shape."""
    spread, n = overall.copy(), np.atleast_1d(rows.survey.n_observations)
    spread.covariances[:] *= along(n / np.maximum(n - 1, 1), spread.covariances)
    # A column that is constant, or that follows from the others, is still known only to its rounding.
    least = scales.resolution.least_variances(spread.means, spread.variances, np.arange(len(spread)))
    rounding, variances = np.maximum(least, scales.floor[:, :-1]), spread.variances
    variances[:] = np.where(scales.constant & (variances < rounding), rounding, variances)
    if family.full:
        correlations = spread.covariances / outer_squares(np.sqrt(variances), True)
        is_flat = np.linalg.eigvalsh(correlations)[:, :1] < _LEAST_EIGENVALUE
        variances += np.where(is_flat, np.maximum(rounding, 100 * _LEAST_EIGENVALUE * variances), 0.0)
    if family.is_spherical:
        variances[:] = variances.mean(axis=1, keepdims=True)
    return spread.means, spread.covariances


def _given_scatter(value: Any, family: Family) -> Array:
    shape = family.shape(1) if family.is_tied else family.shape(1)[1:]
    name = f"{family.name} covariance_prior"
    scatter = checked_shape(name, value, shape)
    require_positive_definite(name, scatter, family.has_matrices)
    return family.packed(scatter, 1)[0].copy()


def hyperparameters(priors: BayesPriors, k: int, family: Family, mean: Array, scatter: Array) -> Hyperparameters:
    """The rows' `mean` and `scatter` stand where the user gave none."""
    d, freedom = family.d, priors.degrees_of_freedom_prior or family.d
    if freedom <= d - 1:  # The wording is scikit-learn's, which users' code matches.
        raise ValueError(
            f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got {freedom:.3f}."
        )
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


def expected_weights(prior: Hyperparameters, counts: Array, later_counts: Array) -> Array:
    """Along the last axis, scaled to sum to 1."""
    if prior.is_process:
        totals = 1 + counts + prior.concentration + later_counts
        weights = (1 + counts) / totals
        weights[..., 1:] *= np.cumprod((prior.concentration + later_counts) / totals, axis=-1)[..., :-1]
    else:
        weights = prior.concentration + counts
    return weights / weights.sum(axis=-1, keepdims=True)


def check_bayes(options: Options) -> None:
    check_choice("covariance_type", options.covariance_type, COVARIANCE_TYPES)
    check_count("n_components", options.n_components, 1)


def fit_bayes(rows: Rows, options: Options, priors: BayesPriors, rng: np.random.Generator) -> BayesResult:
    check_bayes(options)
    family, k = Family(options.covariance_type, rows.n_columns), options.n_components
    check_request(rows, [family], options)
    survey, counts = rows.survey, list(range(1, k + 1))
    pilot = Pilot.draw(rows, GLANCE if options.warm else pilot_size(rows.n_rows, [family], [k]), rng)
    prior = hyperparameters(priors, k, family, *_spread_of_all(rows, pilot, family))
    options = replace(options, hyperparameters=prior)
    settings = options.settings(pilot, survey.mass, survey.n_observations, "Fitting")
    posteriors = Posteriors(prior, Lineup.of([family], [k]), survey.mass, settings.ridge)
    if options.warm or (options.starter and options.solver == "em"):
        fit = _without_moves(rows, pilot, family, options, settings, rng)
        params, bounds = fit.params, fit.trace[:-1]
    else:
        fit = Strategy(rows, [family], counts, options, settings, rng).run(pilot).selection.ranked(finished=False)[0]
        statistics = Statistics.joined([fit.statistics, Statistics.zeros(k - fit.k, family.layout)])
        statistics.weights[:] = np.maximum(statistics.weights, 1e-300)
        params, bounds = posteriors.parameters(statistics), fit.trace[1:] if fit.n_steps else fit.trace
    sizes = posteriors.sizes(params)
    weights = expected_weights(prior, sizes.counts, sizes.later_counts)
    is_in_use = params.weights * survey.n_observations >= NO_ROWS
    in_use = np.flatnonzero(is_in_use) if is_in_use.any() else np.arange(k)
    warnings = convergence_warnings(fit, options)
    record = {
        "method": "bayes",
        "covariance_type": family.name,
        **row_counts(survey.n_used, survey.mass, survey.n_partial, survey.n_blank),
        "max_components": k,
        **({"lower_bound": float(bounds[-1])} if len(bounds) else {}),
        "n_iter": fit.n_steps,
        "converged": fit.converged,
        "warnings": list(map(str, warnings)),
    }
    used = with_total(Parameters.of(weights, params.means, params.covariances)[in_use])
    mixture = Mixture._from_parameters(used, family, rows.names, record)
    return BayesResult(mixture, in_use, family, prior, params, sizes, weights, bounds, fit.converged, warnings)
