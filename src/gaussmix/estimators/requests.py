"""From the parameters that both EM estimators take from scikit-learn to the options of a fit."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.checks import check_choice, check_count, make_rng
from gaussmix.data.inputs import as_rows
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import Options
from gaussmix.estimators.starts import NAMED_STARTS, NamedStart
from gaussmix.fitting.many import Method, fit_many, warnings_of_many
from gaussmix.progress import Progress

# Steps of scikit-learn's loop, which its subclasses override to change the model. The fused passes call none of them.
_HOOKS = (
    "_initialize_parameters", "_initialize", "_e_step", "_m_step", "_compute_lower_bound", "_estimate_log_prob",
    "_estimate_log_weights", "_estimate_weighted_log_prob", "_estimate_log_prob_resp", "_set_parameters",
)  # fmt: skip


def _print_step(interval: int, verbose: int, stage: str, step: int, likelihood: float) -> None:
    if step % interval == 0:
        print(f"{stage}: iteration {step}" + (f", mean log-likelihood {likelihood:.6f}" if verbose > 1 else ""))


def print_ending(estimator: Any, converged: bool, n_steps: int) -> None:
    if estimator.verbose:
        print(f"{'Converged' if converged else 'Did not converge'} after {n_steps} iterations.")


def with_progress(options: Options, progress: Progress) -> Options:
    return replace(options, progress=progress.on_pass) if progress.is_visible else options


def _read_set(X: Any, sample_weight: Any, estimator: Any) -> Rows | ValueError:
    try:
        return as_rows(X, sample_weight, estimator.n_jobs, device=estimator.device)
    except (ValueError, TypeError, OSError) as error:
        return ValueError(str(error))


def fit_each(
    estimator: Any, datasets: Any, sample_weights: Any, options: Options, method: Method, rng: np.random.Generator
) -> list[Mixture | None]:
    """The work of both estimators' `fit_many`."""
    if (
        isinstance(datasets, str | Mapping)
        or hasattr(datasets, "columns")
        or hasattr(datasets, "groups")
        or not np.iterable(datasets)
    ):
        raise TypeError(
            f"fit_many takes a sequence of data sets, but got one {type(datasets).__name__}. Pass a list, such as "
            "[table[name] for name in table]."
        )
    datasets = list(datasets)
    if datasets and (np.isscalar(datasets[0]) and not isinstance(datasets[0], str)):
        raise TypeError("fit_many takes a sequence of data sets, but got a sequence of numbers. Use fit for one set.")
    weights = [None] * len(datasets) if sample_weights is None else list(sample_weights)
    if len(weights) != len(datasets):
        raise ValueError(f"There are {len(datasets)} data sets, but sample_weights has {len(weights)} entries.")
    with Progress() as progress:
        sets = [_read_set(X, own, estimator) for X, own in zip(datasets, weights, strict=True)]
        outcomes = fit_many(sets, options, method, rng, estimator.n_jobs, progress)
    for warning in warnings_of_many(outcomes, [f"data set {i}" for i in range(len(sets))]):
        warnings.warn(warning, stacklevel=3)
    return [outcome if isinstance(outcome, Mixture) else None for outcome in outcomes]


def make_options(estimator: Any, ours: type, changes: dict[str, Any]) -> tuple[Options, np.random.Generator]:
    """`estimator` is of the class `ours`, or of a user's subclass of it."""
    if overridden := [name for name in _HOOKS if getattr(type(estimator), name) is not getattr(ours, name)]:
        raise TypeError(
            f"{type(estimator).__name__} overrides {', '.join(overridden)}, which gaussmix never calls while it fits. "
            f"Subclass sklearn.mixture.{ours.__name__} instead."
        )
    check_choice("init_params", estimator.init_params, ("auto", *NAMED_STARTS))
    check_count("verbose", estimator.verbose, 0)
    check_count("verbose_interval", estimator.verbose_interval, 1)
    if not isinstance(estimator.warm_start, bool | np.bool_):
        raise ValueError(f"warm_start must be True or False; got {estimator.warm_start!r}.")
    settings = {
        name: value for name, value in vars(estimator).items() if name in Options.__dataclass_fields__
    } | changes
    if "warm" not in settings and estimator.init_params != "auto":
        is_bayesian = hasattr(estimator, "weight_concentration_prior")
        settings["starter"] = NamedStart(estimator.init_params, estimator.random_state, counts_seeds=is_bayesian)
    if estimator.verbose and "progress" not in settings:
        settings["progress"] = functools.partial(_print_step, estimator.verbose_interval, estimator.verbose)
    # A named start must find the user's random state as scikit-learn would.
    return Options(**settings), make_rng(0 if "starter" in settings else estimator.random_state)
