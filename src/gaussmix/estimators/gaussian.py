"""Fitting by EM, with scikit-learn's interface."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import sklearn.mixture

from gaussmix.checks import check_choice, check_count, is_auto, make_rng
from gaussmix.data.inputs import as_rows, check_columns
from gaussmix.data.rows.base import Rows
from gaussmix.em.options import MAX_ITER, Options, WarmStart
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Settings
from gaussmix.estep.density import Density
from gaussmix.estimators.base import MixtureEstimator
from gaussmix.estimators.starts import NAMED_STARTS, NamedStart
from gaussmix.fitting.fit import Result, fit_mixture
from gaussmix.fitting.online import Stream
from gaussmix.inference.bootstrap import bootstrap_em
from gaussmix.inference.uncertainty import Bootstrap
from gaussmix.parameters.criteria import criteria

# Steps of scikit-learn's loop, which its subclasses override to change the model. The fused passes call none of them.
_HOOKS = (
    "_initialize_parameters", "_initialize", "_e_step", "_m_step", "_compute_lower_bound", "_estimate_log_prob",
    "_estimate_log_weights", "_estimate_weighted_log_prob", "_estimate_log_prob_resp", "_set_parameters",
)  # fmt: skip


class GaussianMixture(MixtureEstimator, sklearn.mixture.GaussianMixture):
    """A Gaussian mixture fitted by EM. It replaces, and is a subclass of, `sklearn.mixture.GaussianMixture`.

    Parameters
    ----------
    n_components : int, sequence of int, or "auto"
        A sequence is chosen among by `criterion`. "auto" widens the range while the best is at its edge.
    covariance_type : str, sequence of str, or "auto"
        "full", "tied", "diag", "spherical", or one of mclust's codes such as "VEV" ("E" or "V" for one
        column). "auto" chooses among all of mclust's.
    criterion : "bic", "aic" or "icl"
    init_params : "auto", "kmeans", "k-means++", "random" or "random_from_data"
        "auto" searches for the best optimum. The others, or any `*_init`, give just that start.
    solver : "auto" or "em"
        "auto" is accelerated and still monotone. "em" takes textbook steps.
    tol : "auto" or float
        "auto" stops when the gain still to be had is negligible. A number bounds the change in the mean
        log-likelihood, as in scikit-learn.
    reg_covar : "auto" or float
        "auto" keeps variances as coarse as the data's rounding, and leaves well-resolved fits exact. A number is
        added to every variance instead.
    prior : "auto" or None
        "auto" steadies the covariances as far as the evidence asks, and not at all where rows are ample. None is
        plain maximum likelihood, and so is any number for `reg_covar`.
    prior_strength : "auto" or float
        The prior's weight, in rows for each component. A number is used even where rows are ample.
    max_iter : int
    n_init : int
        The number of starts; with `init_params="auto"`, a multiplier on the search's starts.
    weights_init, means_init, precisions_init : array-like or None
        Shaped like `weights_`, `means_` and `covariances_`.
    fixed : dict or None
        Starting values to hold still, whole or per component: `{"means": [0], "weights": True}`. The third
        key is "covariances".
    random_state : int, numpy Generator, RandomState or None
    warm_start : bool
        Whether `fit` goes on from the last fit. A model that was chosen among several is not chosen again.
    verbose, verbose_interval : int
    device : None, "cpu" or "cuda"
        Where the passes over the rows run. None is where the data is.
    n_jobs : int or None
        Threads. None uses the cores that this process may use. Results do not depend on it.

    Attributes
    ----------
    mixture_ : Mixture
    weights_ : (k,)
    means_ : (k, d)
    covariances_, precisions_, precisions_cholesky_
        (k,) for spherical families, (k, d) for diagonal ones, (d, d) for "tied" and "EEE", else (k, d, d).
    n_components_, covariance_type_ : the chosen model.
    prior_strength_ : the strength that was used; 0 is maximum likelihood.
    log_likelihood_ : the total, of the returned model, with no penalty.
    lower_bounds_ : the mean log-likelihood, plus any penalty, before each iteration; `lower_bound_` is the last.
    converged_, n_iter_, n_features_in_, feature_names_in_
    selection_ : a dict of equal-length columns, with one entry for each model that was tried.
    """

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: Any = "full",
        criterion: str = "bic",
        init_params: str = "auto",
        solver: str = "auto",
        tol: Any = "auto",
        reg_covar: Any = "auto",
        prior: Any = "auto",
        prior_strength: Any = "auto",
        max_iter: int = MAX_ITER,
        n_init: int = 1,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        fixed: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.criterion = criterion
        self.init_params = init_params
        self.solver = solver
        self.tol = tol
        self.reg_covar = reg_covar
        self.prior = prior
        self.prior_strength = prior_strength
        self.max_iter = max_iter
        self.n_init = n_init
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.fixed = fixed
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of X. `sample_weight` holds frequencies."""
        rows = as_rows(X, sample_weight, self.n_jobs, device=self.device)
        result = fit_mixture(rows, *self._request(rows, self.warm_start and self.__sklearn_is_fitted__()))
        if self.verbose:
            print(
                f"{'Converged' if result.fit.converged else 'Did not converge'} after {result.fit.n_steps} iterations."
            )
        self._record(result, rows.survey.mass, None)
        self._adopt(result.mixture, result.fit.family, rows.dtype, result.warnings)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the fit with one more batch of rows, by stepwise EM.

        A sample of up to 60,000 of the rows is kept, and is part of a pickle. The model is searched for again on
        it when a batch is unlike the earlier ones, so sorted streams come out right; components may then be
        renumbered. `log_likelihood_` becomes a running estimate.
        """
        if not hasattr(self, "_result"):
            rows = as_rows(X, sample_weight, self.n_jobs, device=self.device)
            stream = Stream.start(rows, *self._request(rows, False))
        else:
            mixture, rows = self._prepare(X, sample_weight)
            if mixture is not self._result.mixture:
                raise ValueError(
                    "The parameters were changed by hand, so partial_fit cannot go on. Pass them as *_init to a new "
                    "estimator."
                )
            options, rng = self._request(rows, False)
            # With a fixed seed, each batch still needs draws of its own.
            rng = np.random.default_rng([int(rng.integers(2**32)), hash(self._result.fit.log_likelihood) % 2**32])
            stream = (self._stream or Stream.resume(self._result, rng)).feed(rows, options, rng)
        self._record(stream.result, stream.mass, stream)
        self._adopt(stream.result.mixture, stream.result.fit.family, rows.dtype, stream.result.warnings)
        return self

    def _request(self, rows: Rows, warm: bool) -> tuple[Options, np.random.Generator]:
        if overridden := [name for name in _HOOKS if getattr(type(self), name) is not getattr(GaussianMixture, name)]:
            raise TypeError(
                f"{type(self).__name__} overrides {', '.join(overridden)}, which gaussmix never calls while it fits. "
                "Subclass sklearn.mixture.GaussianMixture instead."
            )
        check_choice("init_params", self.init_params, ("auto", *NAMED_STARTS))
        check_count("verbose", self.verbose, 0)
        check_count("verbose_interval", self.verbose_interval, 1)
        if not isinstance(self.warm_start, bool | np.bool_):
            raise ValueError(f"warm_start must be True or False; got {self.warm_start!r}.")
        settings = {name: value for name, value in vars(self).items() if name in Options.__dataclass_fields__}
        if warm:
            settings.update(self._warm_settings(rows))
        elif self.init_params != "auto":
            settings["starter"] = NamedStart(self.init_params, self.random_state)
        # A named start must find the user's random state as scikit-learn would.
        rng = make_rng(0 if "starter" in settings else self.random_state)
        return Options(**settings, progress=self._print_step if self.verbose else None), rng

    def _warm_settings(self, rows: Rows) -> dict[str, Any]:
        mixture, family = self.mixture_, self._family()
        check_columns(rows, mixture.n_features, mixture.feature_names, type(self).__name__)
        for name, fitted in ("n_components", mixture.n_components), ("covariance_type", family.name):
            asked = getattr(self, name)
            if np.isscalar(asked) and not is_auto(asked) and asked != fitted:
                raise ValueError(f"The last fit has {name}={fitted!r}, so a warm start cannot change it to {asked!r}.")
        warm = WarmStart(mixture._density.params.in_layout(family.layout), getattr(self, "lower_bound_", -np.inf))
        return {"warm": warm, "n_components": mixture.n_components, "covariance_type": family.name}

    def _print_step(self, stage: str, step: int, likelihood: float) -> None:
        if step % self.verbose_interval == 0:
            print(
                f"{stage}: iteration {step}" + (f", mean log-likelihood {likelihood:.6f}" if self.verbose > 1 else "")
            )

    def _record(self, result: Result, mass: float, stream: Stream | None) -> None:
        fit, self._result, self._stream = result.fit, result, stream
        self.log_likelihood_ = fit.log_likelihood
        self.prior_strength_ = fit.prior_strength
        self.converged_ = fit.converged
        self.n_iter_ = fit.n_steps
        self.lower_bounds_ = (fit.trace[:-1] / mass).tolist() if stream is None else [stream.mean_likelihood]
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -np.inf
        self.selection_ = result.selection

    def _estimate_log_prob(self, X: Any, xp: Any = None) -> Any:
        """Each row's log-density under each component, as (n, k). scikit-learn's other helpers build on it."""
        mixture, rows = self._prepare(X)
        alone = mixture._density.params.copy()
        alone.weights[:] = 1.0
        return np.stack([Density(alone[c : c + 1]).logpdf(rows, in_own_type=True) for c in range(len(alone))], axis=1)

    def _estimate_log_weights(self, xp: Any = None) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self.mixture_.weights)

    def _n_parameters(self) -> int:
        family, fixed = self._family(), self._result.settings.fixed if hasattr(self, "_result") else None
        return family.n_parameters(len(self.means_)) - (fixed.n_parameters(family) if fixed else 0)

    def _bootstrap(self, rows: Rows, count: int, rng: np.random.Generator) -> Bootstrap:
        rows.require_observations()
        settings = self._result.settings if hasattr(self, "_result") else Settings(Pilot.draw(rows, GLANCE, rng).floor)
        return bootstrap_em(rows, self.mixture_, self._family(), settings, count, rng)

    def _criteria(self, X: Any, sample_weight: Any) -> dict[str, float]:
        mixture, rows = self._prepare(X, sample_weight)
        mass, log_likelihood, label_entropy = mixture._density.likelihood(rows)
        if hasattr(self, "_result") and mixture is self._result.mixture:
            log_likelihood -= mass * self._result.rounding_cost
        return criteria(log_likelihood, label_entropy, self._n_parameters(), mass)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; lower is better."""
        return self._criteria(X, sample_weight)["bic"]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion; lower is better."""
        return self._criteria(X, sample_weight)["aic"]

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """BIC plus a penalty for rows whose component is in doubt; lower is better."""
        return self._criteria(X, sample_weight)["icl"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.array_api_support = True, False
        return tags
