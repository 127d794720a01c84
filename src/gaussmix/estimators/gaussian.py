"""Fitting by EM, with scikit-learn's interface."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import sklearn.mixture

from gaussmix.checks import is_auto
from gaussmix.data.inputs import as_rows, check_columns, known_rows
from gaussmix.data.known import Known
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import MAX_ITER, Options, WarmStart
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Settings
from gaussmix.estep.density import Density
from gaussmix.estimators.base import MixtureEstimator, without_weights
from gaussmix.estimators.requests import fit_each, make_options, print_ending, with_progress
from gaussmix.fitting.fit import Result, fit_mixture
from gaussmix.fitting.many_em import em_method
from gaussmix.fitting.online import Stream
from gaussmix.inference.bootstrap import bootstrap_em
from gaussmix.inference.likelihood_ratio import check_testable, likelihood_ratio_tests
from gaussmix.inference.uncertainty import Bootstrap
from gaussmix.parameters.criteria import criteria
from gaussmix.progress import Progress


class GaussianMixture(MixtureEstimator, sklearn.mixture.GaussianMixture):
    """A Gaussian mixture fitted by EM. It replaces, and is a subclass of, `sklearn.mixture.GaussianMixture`.

    Parameters
    ----------
    n_components : int, sequence of int or "auto", default=1
        The number of components. `criterion` chooses within a sequence. "auto" tries 1 to 9, and more while they find
        more separate groups.
    covariance_type : str or sequence of str, default="full"
        The family: "full", "tied", "diag", "spherical", or one of mclust's 14 codes such as "VEV" ("E" or "V" for one
        column). `criterion` chooses within a sequence, or with "auto" among all of mclust's.
    criterion : str, default="bic"
        What chooses among models: "bic", "aic" or "icl".
    init_params : str, default="auto"
        "auto" searches for the best optimum. "kmeans", "k-means++", "random" and "random_from_data" are scikit-learn's
        starts. Any of those, or any `*_init`, replaces the search.
    solver : str, default="auto"
        "auto" is accelerated, and rejects a leap that would lower the objective. "em" takes textbook steps.
    tol : float or "auto", default="auto"
        "auto" stops when the gain still to be had is negligible or, on large data, not worth its time. A number stops
        when a step changes the mean log-likelihood by less, as in scikit-learn.
    reg_covar : float or "auto", default="auto"
        "auto" keeps variances as coarse as the data's rounding, and leaves well-resolved fits exact. A number is added
        to every variance instead, and turns the prior off.
    prior : "auto", None or Mixture, default="auto"
        "auto" steadies the covariances as far as the evidence asks, and not at all where rows are ample. None is plain
        maximum likelihood. A `Mixture` is adapted to the rows: it gives the start, the number of components, their
        order and the family, and `fixed` says what stays as it is.
    prior_strength : float or "auto", default="auto"
        The prior's weight, in rows for each component. A number is used even where rows are ample; a positive one is
        refused if the prior is off. For a `Mixture`, "auto" is 16.
    noise : "auto" or bool, default="auto"
        "auto" sets aside the few wild rows that would take or wreck a component, and names them in a warning. It is off
        when the prior is. True fits a flat background beside the Gaussians. False counts every row.
    max_iter : int, default=10000
        The most iterations in a run of EM.
    n_init : int, default=1
        With `init_params="auto"`, a larger number buys more search. With a named start, it is the number of starts.
    weights_init : array_like of shape (k,), default=None
        Starting weights. Any `*_init` needs a single `n_components` and `covariance_type`.
    means_init : array_like of shape (k, d), default=None
        Starting means.
    precisions_init : array_like, default=None
        Starting inverse covariances, shaped like `covariances_`.
    fixed : dict, default=None
        Starting values to hold still. The keys are "weights", "means" and "covariances", and a value is True or a list
        of components: `{"means": [0], "weights": True}`.
    random_state : int or Generator or RandomState, default=None
        The source of random numbers. None draws from NumPy's global state.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit. A model that was chosen among several is not chosen again.
    verbose : int, default=0
        1 prints progress, and 2 adds the mean log-likelihood.
    verbose_interval : int, default=10
        The number of iterations between lines of progress.
    n_jobs : int, default=None
        The number of threads; -1 is one for each core. None uses the cores that the process may use, within
        `OMP_NUM_THREADS` and threadpoolctl's limits. Results do not depend on it.
    device : str, default=None
        Where the passes over the rows run: "cpu", "cuda", or such as "cuda:1". None is where the data is.

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
        Each component's share of the rows that are not outliers. They sum to 1.
    means_ : ndarray of shape (k, d)
        The components' means.
    covariances_ : ndarray
        (k,) for spherical families, (k, d) for diagonal ones, (d, d) for "tied" and "EEE", and otherwise (k, d, d).
    precisions_ : ndarray
        The inverse covariances, shaped like `covariances_`.
    precisions_cholesky_ : ndarray
        Upper triangular U with `U @ U.T` the precision, or the precisions' square roots; shaped like `covariances_`.
    log_likelihood_ : float
        The total log-likelihood of the returned model, with no penalty.
    lower_bounds_ : list of float
        The mean log-likelihood, plus any penalty, before each iteration.
    lower_bound_ : float
        The last of `lower_bounds_`.
    prior_strength_ : float
        The strength that was used; 0 is no prior.
    outlier_fraction_ : float
        The share of the rows that was set aside as noise.
    selection_ : dict of ndarray
        A table with a row for each model that was tried. Its columns are "covariance_type", "n_components",
        "log_likelihood", "n_parameters", "prior_strength", "bic", "aic", "icl", "caic", "sabic", "entropy"
        (from 0 to 1, where every row's component is certain), "smallest_class" (a share), "converged" and "degenerate".
    converged_ : bool
        Whether EM met `tol`.
    n_iter_ : int
        The number of iterations in the returned model's last run.
    n_components_ : int
        The number of components, k, that was given or chosen.
    covariance_type_ : str
        The family that was given or chosen.
    n_features_in_ : int
        The number of columns, d.
    feature_names_in_ : ndarray of shape (d,)
        The columns' names. It is set only if the data had names.
    bootstrap_ : Bootstrap
        The result of `bootstrap`. It is set by that method, and removed by the next fit.

    References
    ----------
    - Celeux and Govaert (1995), "Gaussian parsimonious clustering models": the families.
    - Fraley and Raftery (2007), "Bayesian regularization for normal mixture estimation and model-based clustering": the
      prior.
    - Banfield and Raftery (1993), "Model-based Gaussian and non-Gaussian clustering": the noise component.
    - Reynolds, Quatieri and Dunn (2000), "Speaker verification using adapted Gaussian mixture models": adaptation.
    - Schwarz (1978), "Estimating the dimension of a model": BIC.
    - Biernacki, Celeux and Govaert (2000), "Assessing a mixture model for clustering with the integrated completed
      likelihood": ICL.

    Examples
    --------
    >>> from gaussmix import GaussianMixture, Mixture
    >>> X, _ = Mixture([0.7, 0.3], [[0, 0], [6, 3]], [1, 1]).sample(2000, random_state=0)
    >>> model = GaussianMixture(range(1, 5), random_state=0).fit(X)
    >>> model.n_components_
    2
    >>> model.weights_.round(1)
    array([0.7, 0.3])
    >>> model.predict([[0, 1], [5, 3]])
    array([0, 1])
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
        noise: Any = "auto",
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
        self.noise = noise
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        errors: Any = None,
        upper: Any = None,
        window: Any = None,
    ) -> Self:
        """Fit to the rows of X, and choose among the models if several were asked for.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), or (n,) for one column: an array, a pandas, Polars or Arrow table, files, a Dask
            collection or a CUDA tensor. NaN is a missing value.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
        errors : array_like or dict, default=None
            Known measurement errors: standard deviations (n, d), or covariances (n, d, d). The fit is then of the true
            values. For files it may name columns, as `{"x": "x_err"}`.
        upper : array_like or dict, default=None
            Each value is known only to lie between X and this (n, d). They are equal where it is exact, and infinite
            at an open end. For files it may name columns. It needs one column, or an axis-aligned family.
        window : pair of float or array_like, default=None
            The corners (low, high) of a box outside which rows could not have been recorded. The fit is then of the
            whole population. It needs one column, or an axis-aligned family.

        Returns
        -------
        self
            The fitted estimator.
        """
        with Progress(is_wanted=not self.verbose) as progress:
            rows = known_rows(X, sample_weight, Known(errors, upper, window), self.n_jobs, self.device)
            options, rng = self._request(rows, self.warm_start and self.__sklearn_is_fitted__())
            result = fit_mixture(rows, with_progress(options, progress), rng)
        print_ending(self, result.fit.converged, result.fit.n_steps)
        self._record(result, rows.survey.mass, None)
        self._adopt(result.mixture, result.fit.family, rows.dtype, result.warnings)
        return self

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        errors: Any = None,
        upper: Any = None,
        window: Any = None,
    ) -> Any:
        """Fit, and return each row's likeliest component.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as for `fit`.
        y, sample_weight, errors, upper, window : object, default=None
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            Component numbers, from 0.
        """
        self.fit(X, y, sample_weight, errors=errors, upper=upper, window=window)
        return self.predict(without_weights(X, sample_weight), errors=errors, upper=upper)

    def fit_many(self, datasets: Any, sample_weights: Any = None) -> list[Mixture | None]:
        """Fit each of many data sets on its own, far faster than a loop when they are small.

        The estimator itself is not changed.

        Parameters
        ----------
        datasets : sequence of array_like or table
            Each as for `fit`; their lengths may differ. A 3-D array is (sets, n, d), and a 2-D one is (sets, n).
        sample_weights : sequence of array_like, default=None
            The frequencies of each set's rows, or None for a set that has none.

        Returns
        -------
        list of Mixture
            One for each set, whose `fit_info` has the criteria and any warnings. A set that cannot be fitted gets
            None, and one warning names such sets.

        Examples
        --------
        >>> from gaussmix import GaussianMixture, Mixture
        >>> genes = [Mixture([0.5, 0.5], [0, shift], [1, 1]).sample(200, 0)[0] for shift in (0, 8)]
        >>> [mixture.n_components for mixture in GaussianMixture([1, 2, 3], random_state=0).fit_many(genes)]
        [1, 2]
        """
        options, rng = make_options(self, GaussianMixture, {"progress": None})
        return fit_each(self, datasets, sample_weights, options, em_method(options), rng)

    def likelihood_ratio_tests(self, X: Any, n_replicates: int = 999, sample_weight: Any = None) -> dict[str, Any]:
        """Test k components against k + 1, by the parametric bootstrap.

        A sequence `n_components` is tested step by step, from its least k to its greatest.
        A single k is tested, and "auto" goes up from 1 until a p-value is over 0.05. If there are several families, the
        criterion's choice is the one tested. The estimator need not be fitted.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as for `fit`; at most 100,000. Wild rows are left out, as they are from a fit.
        n_replicates : int, default=999
            The number of data sets that are drawn from each smaller model, and fitted as X is.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies, which must be whole numbers.

        Returns
        -------
        dict of ndarray
            A table with the columns "n_components" (the smaller k), "statistic" (twice the gain in log-likelihood)
            and "p_value". A small p-value favours k + 1.

        Examples
        --------
        >>> from gaussmix import GaussianMixture, Mixture
        >>> X, _ = Mixture([0.5, 0.5], [0, 5], [1, 1]).sample(200, random_state=0)
        >>> tests = GaussianMixture([1, 2, 3], random_state=0).likelihood_ratio_tests(X, 99)
        >>> tests["n_components"], tests["p_value"] < 0.05
        (array([1, 2]), array([ True, False]))
        """
        with Progress() as progress:
            rows = as_rows(X, sample_weight, self.n_jobs)
            options, rng = make_options(self, GaussianMixture, {"progress": None})
            check_testable(rows, options)
            fitted = fit_mixture(rows, options, rng).mixture
            tests = likelihood_ratio_tests(rows, fitted, options, n_replicates, rng, progress)
        # A report shows them only beside a fit to the same rows.
        keys, own = ("n_rows", "covariance_type"), self.mixture_ if self.__sklearn_is_fitted__() else None
        if (
            own
            and all(own._fit.get(key) == fitted._fit[key] for key in keys)
            and np.allclose(own.mean(), fitted.mean())
        ):
            self._tests = tests, n_replicates
        return tests

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the fit with one more batch of rows, by stepwise EM.

        A sample of up to 60,000 of the rows is kept, and is part of a pickle. The model is searched for again on it as
        the stream grows, and when a batch is unlike the earlier ones, so sorted streams come out right; components may
        then be renumbered. `log_likelihood_` becomes a running estimate.

        Parameters
        ----------
        X : array_like or table or path
            The batch, as for `fit`. The first needs at least k rows.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not hasattr(self, "_result"):
            rows = as_rows(X, sample_weight, self.n_jobs, device=self.device)
            stream = Stream.start(rows, *self._request(rows, False))
        else:
            mixture, rows = self._prepare(X, sample_weight)
            if {"has_errors", "has_bounds", "window"} & mixture._fit.keys():
                raise ValueError("partial_fit cannot go on from a fit with errors, upper or window.")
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
        return make_options(self, GaussianMixture, self._warm_settings(rows) if warm else {})

    def _warm_settings(self, rows: Rows) -> dict[str, Any]:
        mixture, family = self.mixture_, self._family()
        check_columns(rows, mixture.n_features, mixture.feature_names, type(self).__name__)
        for name, fitted in ("n_components", mixture.n_components), ("covariance_type", family.name):
            asked = getattr(self, name)
            if np.isscalar(asked) and not is_auto(asked) and asked != fitted and not isinstance(self.prior, Mixture):
                raise ValueError(f"The last fit has {name}={fitted!r}, so a warm start cannot change it to {asked!r}.")
        warm = WarmStart(mixture._density.params.in_layout(family.layout), getattr(self, "lower_bound_", -np.inf))
        return {"warm": warm, "n_components": mixture.n_components, "covariance_type": family.name}

    def _record(self, result: Result, mass: float, stream: Stream | None) -> None:
        fit, self._result, self._stream = result.fit, result, stream
        self.log_likelihood_ = fit.log_likelihood
        self.prior_strength_ = result.mixture._fit["prior_strength"]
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
        family = self._family()
        extra = self._result.settings.n_extra_parameters(family) if hasattr(self, "_result") else 0
        return family.n_parameters(len(self.means_)) + extra

    def _bootstrap(self, rows: Rows, count: int, rng: np.random.Generator) -> Bootstrap:
        rows.require_observations()
        settings = self._result.settings if hasattr(self, "_result") else Settings(Pilot.draw(rows, GLANCE, rng).floor)
        return bootstrap_em(rows, self.mixture_, self._family(), settings, count, rng)

    def _criteria(self, X: Any, sample_weight: Any, errors: Any, upper: Any) -> dict[str, float]:
        mixture, rows = self._prepare(X, sample_weight, errors, upper)
        mass, log_likelihood, label_entropy = mixture._with_noise.likelihood(rows)
        if hasattr(self, "_result") and mixture is self._result.mixture:
            log_likelihood -= mass * self._result.rounding_cost
        return criteria(log_likelihood, label_entropy, self._n_parameters(), mass)

    def bic(self, X: Any, sample_weight: Any = None, *, errors: Any = None, upper: Any = None) -> float:
        """The Bayesian information criterion: p·ln n − 2·log-likelihood, for p free parameters.

        n is the rows' total weight. The criteria give no credit for a variance that is finer than the data's rounding,
        so on rounded data they can exceed their formulas.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        float
            The criterion. Lower is better.
        """
        return self._criteria(X, sample_weight, errors, upper)["bic"]

    def aic(self, X: Any, sample_weight: Any = None, *, errors: Any = None, upper: Any = None) -> float:
        """Akaike's information criterion: 2p − 2·log-likelihood, for p free parameters.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        float
            The criterion. Lower is better.
        """
        return self._criteria(X, sample_weight, errors, upper)["aic"]

    def icl(self, X: Any, sample_weight: Any = None, *, errors: Any = None, upper: Any = None) -> float:
        """BIC plus a penalty for rows whose component is in doubt: −2·Σ ln of each row's largest responsibility.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        float
            The criterion. Lower is better.
        """
        return self._criteria(X, sample_weight, errors, upper)["icl"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.array_api_support = True, False
        return tags
