"""What a caller can ask of an EM fit, and the checks on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_amount, check_choice, check_count, is_auto
from gaussmix.em.hyperparameters import Hyperparameters
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Settings
from gaussmix.parameters.layout import Parameters, Statistics

CRITERIA = ("bic", "aic", "icl")
MAX_ITER = 10_000
# Errors, bins and windows leave directions so slow that EM underestimates the gain that remains by this factor.
_HIDDEN_SLOWNESS = 300


def component_counts(n_components: Any, n_rows: float) -> list[int] | None:
    """The numbers of components to try, or None for "auto"."""
    if is_auto(n_components):
        return None
    many = np.iterable(n_components) and not isinstance(n_components, str)
    counts = list(n_components) if many else [n_components]
    if not counts or not all(isinstance(k, Integral) and int(k) >= 1 for k in counts):
        raise ValueError(
            f"n_components must be an integer of at least 1, a sequence of them, or 'auto'; got {n_components!r}."
        )
    if min(counts) > n_rows:
        raise ValueError(
            f"Expected n_samples >= n_components, but there are {min(counts)} components and n_samples = {n_rows}. "
            "Ask for fewer components."
        )
    return sorted({int(k) for k in counts if k <= n_rows})


class WarmStart(NamedTuple):
    params: Parameters
    mean_objective: float  # one step ago


@dataclass(frozen=True)
class Options:
    """The fields mean what GaussianMixture's parameters of the same names do."""

    n_components: Any = 1
    covariance_type: Any = "full"
    criterion: str = "bic"
    solver: str = "auto"
    tol: Any = "auto"
    reg_covar: Any = "auto"
    prior: Any = "auto"
    prior_strength: Any = "auto"
    noise: Any = "auto"
    max_iter: int = MAX_ITER
    n_init: int = 1
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    fixed: Any = None
    # Gives starting statistics for (rows, their weights, k, full layout), in place of the search.
    starter: Callable[[Array, Array, int, bool], Statistics] | None = None
    warm: WarmStart | None = None
    hyperparameters: Hyperparameters | None = None  # for variational Bayes, with `prior=None`
    # Hears the stage's name, the step, and the best likelihood per row so far.
    progress: Callable[[str, int, float], None] | None = None

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, CRITERIA)
        check_choice("solver", self.solver, ("auto", "em"))
        check_count("max_iter", self.max_iter, 0)
        check_count("n_init", self.n_init, 1)
        check_amount("tol", self.tol, or_auto=True)
        check_amount("reg_covar", self.reg_covar, or_auto=True)
        check_amount("prior_strength", self.prior_strength, or_auto=True)
        if not (is_auto(self.noise) or isinstance(self.noise, bool | np.bool_)):
            raise ValueError(f"noise must be 'auto', True or False; got {self.noise!r}.")
        if not (self.prior is None or is_auto(self.prior) or self.adapts):
            raise ValueError(
                f"prior must be 'auto', None or a Mixture, such as a model's mixture_; got {self.prior!r}."
            )
        if not (self.has_prior or self.adapts) and not is_auto(self.prior_strength) and self.prior_strength > 0:
            cause = "prior=None" if self.prior is None else "a number for reg_covar"
            raise ValueError(f"prior_strength={self.prior_strength!r} needs a prior, but {cause} turns it off.")

    @property
    def adapts(self) -> bool:
        """Whether the prior is a mixture. That class is not for this layer to import."""
        return hasattr(self.prior, "responsibilities")

    @property
    def has_prior(self) -> bool:
        """Whether the evidence may choose one."""
        return is_auto(self.prior) and is_auto(self.reg_covar)

    @property
    def has_background(self) -> bool:
        return not is_auto(self.noise) and bool(self.noise)

    @property
    def sets_wild_rows_aside(self) -> bool:
        return is_auto(self.noise) and self.has_prior

    @property
    def has_inits(self) -> bool:
        return any(value is not None for value in (self.weights_init, self.means_init, self.precisions_init))

    @property
    def has_all_inits(self) -> bool:
        return all(value is not None for value in (self.weights_init, self.means_init, self.precisions_init))

    def settings(self, pilot: Pilot, mass: float, n: float, stage: str) -> Settings:
        """The settings for EM on rows of this total weight, which amount to `n` observations."""
        progress = self.progress
        settings = replace(self.settings_on(pilot.floor, mass, n), may_pool=not pilot.is_coarse)
        if not pilot.rows.is_plain:
            # Errors already keep a lone covariance from being thin by chance, and pseudo-rows would tilt its axes.
            settings = replace(settings, steadies_one="errors" not in pilot.rows.extra_shapes)
            if is_auto(self.tol):
                settings = replace(settings, tolerance=settings.tolerance / _HIDDEN_SLOWNESS)
        if progress is None:
            return settings
        return replace(settings, on_pass=lambda step, likelihood: progress(stage, step, likelihood / mass))

    def settings_on(self, floor: Array, mass: Any, n: Any) -> Settings:
        """The same, where the arguments may have an entry for each of several data sets."""
        # A fit 0.1 nats short is well inside one standard error; the margin allows for misjudging the rate.
        negligible = np.minimum(np.maximum(1e-7 * n, 1e-4), 0.02) * mass / n
        strength = None if is_auto(self.prior_strength) else float(self.prior_strength)
        is_bayesian = self.hyperparameters is not None  # scikit-learn then applies `tol` to the total.
        return Settings(
            floor=floor if is_auto(self.reg_covar) else np.zeros(floor.shape),
            ridge=0.0 if is_auto(self.reg_covar) else float(self.reg_covar),
            prior_strength=strength if self.has_prior else 0.0,
            tops_up=is_auto(self.reg_covar) and not (is_bayesian or self.adapts),  # Those priors bound the variances.
            hyperparameters=self.hyperparameters,
            retune_tolerance=negligible,
            tolerance=negligible if is_auto(self.tol) else float(self.tol) / (mass if is_bayesian else 1),
            stops_on_change=not is_auto(self.tol),
            accelerate=self.solver == "auto",
        )
