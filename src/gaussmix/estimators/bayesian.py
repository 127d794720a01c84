"""Variational Bayes, with scikit-learn's interface."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import sklearn.mixture

from gaussmix.arrays import Array
from gaussmix.data.inputs import as_rows, check_columns
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import MAX_ITER, WarmStart
from gaussmix.em.variational import expected_log_scales
from gaussmix.estep.density import Density
from gaussmix.estimators.base import MixtureEstimator
from gaussmix.estimators.requests import fit_each, make_options, print_ending, with_progress
from gaussmix.fitting.bayes import BayesPriors, BayesResult, fit_bayes
from gaussmix.fitting.many_bayes import bayes_method
from gaussmix.inference.uncertainty import Bootstrap
from gaussmix.parameters.layout import Parameters
from gaussmix.progress import Progress


class BayesianGaussianMixture(MixtureEstimator, sklearn.mixture.BayesianGaussianMixture):
    """A Gaussian mixture fitted by variational Bayes, which leaves empty the components that the data does not need.

    It replaces, and is a subclass of, `sklearn.mixture.BayesianGaussianMixture`.

    Parameters
    ----------
    n_components : int, default=1
        The most components that may be used.
    covariance_type : str, default="full"
        "full", "tied", "diag" or "spherical".
    tol : float or "auto", default="auto"
        "auto" stops when the gain still to be had is negligible or, on large data, not worth its time. A number stops
        when a step changes the bound by less, as in scikit-learn.
    reg_covar : float or "auto", default="auto"
        A number is added to every variance. "auto" adds none: the prior keeps them positive, in the data's own units.
    max_iter : int, default=10000
        The most iterations in a run.
    n_init : int, default=1
        Multiplies the starts, and buys more search.
    init_params : str, default="auto"
        "auto" starts from partitions into several numbers of components. "kmeans", "k-means++", "random" and
        "random_from_data" are scikit-learn's starts.
    solver : str, default="auto"
        "auto" is accelerated, and merges, deletes and splits components when the bound rises. "em" takes textbook
        steps and, from one of scikit-learn's starts, makes no such moves.
    weight_concentration_prior_type : str, default="dirichlet_process"
        "dirichlet_process" or "dirichlet_distribution".
    weight_concentration_prior : float, default=None
        The larger it is, the more components are used. None is 1 / `n_components`.
    mean_precision_prior : float, default=None
        How many rows the prior on each mean is worth. None is 1.
    mean_prior : array_like of shape (d,), default=None
        The centre of the prior on the means. None is the rows' mean.
    degrees_of_freedom_prior : float, default=None
        Of the Wishart prior, above d − 1. None is d.
    covariance_prior : float or array_like, default=None
        The inverse of the Wishart prior's scale: (d, d) for "full" and "tied", (d,) for "diag", and a number for
        "spherical". None is the rows' covariance.
    random_state : int or Generator or RandomState, default=None
        The source of random numbers. None draws from NumPy's global state.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit, by steps alone.
    verbose : int, default=0
        1 prints progress, and 2 adds the bound for each row.
    verbose_interval : int, default=10
        The number of iterations between lines of progress.
    n_jobs : int, default=None
        The number of threads; -1 is one for each core. None uses the cores that the process may use.
    device : str, default=None
        Where the passes over the rows run: "cpu", "cuda", or such as "cuda:1". None is where the data is.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The expected weights. After a search the heaviest come first, and the empty components last.
    means_ : ndarray of shape (n_components, d)
        The expected means.
    covariances_ : ndarray
        The inverses of the expected precisions, shaped as in `GaussianMixture`.
    precisions_ : ndarray
        The expected precisions.
    precisions_cholesky_ : ndarray
        Their factors, as in `GaussianMixture`.
    n_components_ : int
        The number of components in use: those with at least half a row. `mixture_` has only these, in the same order.
    lower_bounds_ : list of float
        The bound on the log-evidence after each iteration of the last run, less the constant that scikit-learn omits.
    lower_bound_ : float
        The last of `lower_bounds_`.
    converged_ : bool
        Whether the last run met `tol`.
    n_iter_ : int
        The number of its iterations.
    weight_concentration_ : ndarray or pair of ndarray
        The posterior's Dirichlet parameters or, for the process, those of each stick's Beta distribution.
    mean_precision_ : ndarray of shape (n_components,)
        How many rows each mean's posterior is worth.
    degrees_of_freedom_ : ndarray of shape (n_components,) or float
        Of each Wishart posterior; one number for "tied".
    weight_concentration_prior_ : float
        The prior that was used, as are the next four.
    mean_precision_prior_ : float
        See `mean_precision_prior`.
    mean_prior_ : ndarray of shape (d,)
        See `mean_prior`.
    degrees_of_freedom_prior_ : float
        See `degrees_of_freedom_prior`.
    covariance_prior_ : float or ndarray
        See `covariance_prior`.
    outlier_fraction_ : float
        Always 0: every row counts.
    covariance_type_ : str
        The same as `covariance_type`.
    n_features_in_ : int
        The number of columns, d.
    feature_names_in_ : ndarray of shape (d,)
        The columns' names. It is set only if the data had names.

    References
    ----------
    - Bishop (2006), "Pattern recognition and machine learning", section 10.2.
    - Blei and Jordan (2006), "Variational inference for Dirichlet process mixtures".
    - Hughes and Sudderth (2013), "Memoized online variational inference for Dirichlet process mixture models": moves
      that are kept when the bound rises.

    Examples
    --------
    >>> from gaussmix import BayesianGaussianMixture, Mixture
    >>> X, _ = Mixture([0.7, 0.3], [[0, 0], [6, 3]], [1, 1]).sample(2000, random_state=0)
    >>> model = BayesianGaussianMixture(10, random_state=0).fit(X)
    >>> model.n_components_
    2
    >>> model.weights_[:3].round(1)
    array([0.7, 0.3, 0. ])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: Any = "auto",
        reg_covar: Any = "auto",
        max_iter: int = MAX_ITER,
        n_init: int = 1,
        init_params: str = "auto",
        solver: str = "auto",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.solver = solver
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of X.

        Parameters
        ----------
        X : array_like or table or path
            The rows, in any form that `GaussianMixture.fit` takes. NaN is a missing value.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.

        Returns
        -------
        self
            The fitted estimator.
        """
        priors = self._priors()
        with Progress(is_wanted=not self.verbose) as progress:
            rows = as_rows(X, sample_weight, self.n_jobs, device=self.device)
            warm = {"warm": self._warm_start(rows)} if self.warm_start and hasattr(self, "_result") else {}
            options, rng = make_options(self, BayesianGaussianMixture, {"prior": None, **warm})
            result = fit_bayes(rows, with_progress(options, progress), priors, rng)
        self._record(result)
        print_ending(self, self.converged_, self.n_iter_)
        shown = Parameters.of(result.weights, result.params.means, result.params.covariances)
        self._adopt(
            result.mixture,
            result.family,
            rows.dtype,
            result.warnings,
            Mixture._from_parameters(shown, result.family, None),
        )
        return self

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
            One for each set, whose `fit_info` has the bound and any warnings. A set that cannot be fitted gets
            None, and one warning names such sets.

        Examples
        --------
        >>> from gaussmix import BayesianGaussianMixture, Mixture
        >>> genes = [Mixture([0.5, 0.5], [0, shift], [1, 1]).sample(200, 0)[0] for shift in (0, 8)]
        >>> [mixture.n_components for mixture in BayesianGaussianMixture(4, random_state=0).fit_many(genes)]
        [1, 2]
        """
        options, rng = make_options(self, BayesianGaussianMixture, {"prior": None, "progress": None})
        return fit_each(self, datasets, sample_weights, options, bayes_method(options, self._priors()), rng)

    def _priors(self) -> BayesPriors:
        return BayesPriors(**{name: getattr(self, name) for name in BayesPriors.__dataclass_fields__})

    def _warm_start(self, rows: Rows) -> WarmStart:
        last, mixture = self._result, self.mixture_
        check_columns(rows, mixture.n_features, mixture.feature_names, type(self).__name__)
        for name, fitted in ("n_components", len(last.params)), ("covariance_type", last.family.name):
            if (asked := getattr(self, name)) != fitted:
                raise ValueError(f"The last fit has {name}={fitted!r}, so a warm start cannot change it to {asked!r}.")
        rows.require_observations()
        return WarmStart(last.params, self.lower_bound_ / rows.survey.mass)

    def _record(self, result: BayesResult) -> None:
        prior, sizes, family, self._result = result.prior, result.sizes, result.family, result
        self.lower_bounds_: list[float] = result.bounds.tolist()
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -np.inf
        self.converged_, self.n_iter_ = result.converged, result.mixture._fit["n_iter"]
        sticks = 1 + sizes.counts, prior.concentration + sizes.later_counts
        self.weight_concentration_ = sticks if prior.is_process else prior.concentration + sizes.counts
        self.mean_precision_ = sizes.mean_precisions
        self.degrees_of_freedom_ = sizes.degrees_of_freedom[0] if family.is_tied else sizes.degrees_of_freedom
        self.weight_concentration_prior_, self.mean_precision_prior_ = prior.concentration, prior.mean_precision
        self.mean_prior_, self.degrees_of_freedom_prior_ = prior.mean, prior.degrees_of_freedom
        self.covariance_prior_ = family.present(prior.scatter[None])[0]
        self._fitted_scorer = self._expected_density(result.params)

    def _expected_density(self, params: Parameters) -> Density:
        """A row is scored by its expected log-density under the posterior, so these weights sum to under 1."""
        freedoms, params = np.broadcast_to(self.degrees_of_freedom_, len(params)), params.copy()
        scales = expected_log_scales(freedoms, self.mean_precision_, params.layout.d)
        params.weights[:] = np.exp(self._estimate_log_weights() + scales)
        return Density(params)

    def _is_as_fitted(self, mixture: Mixture) -> bool:
        """Otherwise its attributes were set by hand, and the mixture has all the components."""
        return hasattr(self, "_result") and mixture is self._result.mixture

    def _scorer(self, mixture: Mixture) -> Density:
        return self._fitted_scorer if self._is_as_fitted(mixture) else self._expected_density(mixture._density.params)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Draw independent rows from the components in use. They are not grouped by component.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows, at least 1.
        random_state : int or Generator or RandomState, default=None
            The source of random numbers. None uses the estimator's.

        Returns
        -------
        X : ndarray of shape (n_samples, d)
            The rows.
        labels : ndarray of shape (n_samples,)
            The component that each came from, numbered as in `means_`.
        """
        X, labels = super().sample(n_samples, random_state)
        return X, self._result.in_use[labels] if self._is_as_fitted(self.mixture_) else labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _bootstrap(self, rows: Rows, count: int, rng: np.random.Generator) -> Bootstrap:
        raise ValueError(
            "A Bayesian mixture has no bootstrap. Its posterior is in weight_concentration_, mean_precision_ and "
            "degrees_of_freedom_."
        )
