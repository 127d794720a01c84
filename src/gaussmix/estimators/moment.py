"""The kernel method of moments, with scikit-learn's interface."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import make_rng
from gaussmix.data.inputs import as_rows
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.estimators.base import MixtureEstimator
from gaussmix.inference.uncertainty import Bootstrap
from gaussmix.moments.bootstrap import bootstrap_moments
from gaussmix.moments.fit import MomentOptions, MomentResult, fit_sketch, make_sketch
from gaussmix.moments.guide import pilot_size
from gaussmix.moments.sketch import Sketch, require_plain
from gaussmix.parameters.families import Family
from gaussmix.progress import Progress


class MomentMixture(MixtureEstimator):
    """A Gaussian mixture fitted by Spokoiny's kernel method of moments: one read of the data, unmoved by junk.

    The rows are reduced to a `Sketch`, the means of Gaussian test functions, and the fit makes the mixture's
    expectations match them. An option that the other settings would ignore must stay at its default, or fitting raises
    a ValueError.

    Parameters
    ----------
    n_components : int, sequence of int or "auto", default=1
        The number of components. It is chosen on a pilot sample, unless it is one number.
    covariance_type : str, default="auto"
        "spherical", "diag", "full" or "auto". "auto" chooses by BIC on a pilot sample. It means "spherical"
        unless both `test_functions` and `solver` are "auto".
    test_functions : str or tuple, default="auto"
        "auto" places them around EM's fit to a pilot sample. "per_point" (one for each of at most 50,000 rows) and
        "multiscale" (at sampled rows, with scales of 0.3, 1 and 3 times s₀) are the published strategies. A pair
        `(centers, scales)` gives your own, as in `Sketch`.
    n_test_functions : int or "auto", default="auto"
        How many there are. Only for `test_functions="auto"` and "multiscale".
    solver : str, default="auto"
        "auto" minimises the moments' χ² plus a pull toward that fit. "alternating" is the published procedure,
        which has no full covariances and sets no outliers aside.
    bandwidth : float or "auto", default="auto"
        The scale s₀, in median nearest-neighbour distances. Only for the published strategies.
    jitter : float, default=0.1
        The standard deviation of a centre about its row, in units of s₀. Only for the published strategies.
    max_iter : int, default=200
        The most iterations in a run of the solver.
    tol : float, default=1e-6
        The relative fall in the loss at which to stop. Only for `solver="alternating"`.
    random_state : int or Generator or RandomState, default=None
        The source of random numbers. None draws from NumPy's global state.
    n_jobs : int, default=None
        The number of threads; -1 is one for each core. None uses the cores that the process may use, within
        `OMP_NUM_THREADS` and threadpoolctl's limits. Results do not depend on it.
    device : str, default=None
        Where the passes over the rows run: "cpu", "cuda", or such as "cuda:1". None is where the data is.
    verbose : int, default=0
        1 prints the loss and the number of iterations after each fit.

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
        Each component's share of the rows that are not outliers. They sum to 1.
    means_ : ndarray of shape (k, d)
        The components' means.
    covariances_ : ndarray
        (k,) for "spherical", (k, d) for "diag", and (k, d, d) for "full".
    precisions_ : ndarray
        The inverse covariances, shaped like `covariances_`.
    precisions_cholesky_ : ndarray
        Their factors, as in `GaussianMixture`.
    outlier_fraction_ : float
        The share of the rows that no component accounts for.
    sketch_ : Sketch
        The sketch that was fitted.
    loss_history_ : list of float
        The loss at the start of the solver's last run, and after each iteration. It is [0.0] if the pilot held every
        row, since EM's fit to it is then the minimum.
    converged_ : bool
        Whether the solver converged.
    n_iter_ : int
        The number of iterations in its last run.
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
    - V. Spokoiny's method of moments for Gaussian mixtures, as the `gmm-recovery` package describes it.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussmix import Mixture, MomentMixture
    >>> X, _ = Mixture([0.7, 0.3], [[0, 0], [6, 3]], [1, 1]).sample(2700, random_state=0)
    >>> junk = np.random.default_rng(0).uniform(-30, 30, (300, 2))
    >>> model = MomentMixture(2, random_state=0).fit(np.concatenate([X, junk]))
    >>> model.weights_.round(1)
    array([0.7, 0.3])
    >>> round(model.outlier_fraction_, 1)
    0.1
    """

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "auto",
        test_functions: Any = "auto",
        n_test_functions: Any = "auto",
        solver: str = "auto",
        bandwidth: Any = "auto",
        jitter: float = 0.1,
        max_iter: int = 200,
        tol: float = 1e-6,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.test_functions = test_functions
        self.n_test_functions = n_test_functions
        self.solver = solver
        self.bandwidth = bandwidth
        self.jitter = jitter
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def _options(self) -> MomentOptions:
        return MomentOptions(**{name: getattr(self, name) for name in MomentOptions.__dataclass_fields__})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Sketch the rows of X, and fit to the sketch.

        The sketch takes one read. Placing the test functions takes a sample first, unless you gave them.

        Parameters
        ----------
        X : array_like or table or path
            The rows, in any form that `GaussianMixture.fit` takes. Missing values are refused.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = as_rows(X, sample_weight, self.n_jobs, device=self.device)
        options = self._options()
        rng = make_rng(self.random_state)
        with Progress("Sketching") as progress:
            sketch = make_sketch(rows, options, rng)
            progress.show("Fitting the sketch")
            result = fit_sketch(sketch, options, rng)
        return self._finish(sketch, result, rows.dtype)

    def fit_sketch(self, sketch: Sketch) -> Self:
        """Fit to a sketch, without the data.

        The test functions are the sketch's, whatever `test_functions`, `n_test_functions`, `bandwidth` and `jitter`
        say. `covariance_type="auto"` takes the type that the sketch was designed with, or "spherical" for one
        made from given centres.

        Parameters
        ----------
        sketch : Sketch
            A sketch that has seen some rows. A copy is kept as `sketch_`.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._finish(
            copy.copy(sketch), fit_sketch(sketch, self._options(), make_rng(self.random_state)), np.float64
        )

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the sketch, and refit.

        The first 4,000 rows are kept until they are enough to design the sketch on. A group that first appears after
        them is out of its reach, and a `CoverageWarning` says so.

        Parameters
        ----------
        X : array_like or table or path
            The batch, as for `fit`.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.

        Returns
        -------
        self
            The fitted estimator.
        """
        started, options, rng = hasattr(self, "sketch_"), self._options(), make_rng(self.random_state)
        rows = (
            self._prepare(X, sample_weight)[1]
            if started
            else as_rows(X, sample_weight, self.n_jobs, device=self.device)
        )
        early = self._early if started else (np.empty((0, rows.n_columns)), np.empty(0))
        is_new = early is not None
        if early is None:
            sketch = copy.copy(self.sketch_).update(rows)
        else:
            sample = rows.sample(pilot_size(None), rng)
            values, weights, complete = sample.values, sample.weights, sample.is_complete
            weights = weights if complete else weights * rows.survey.mass / len(weights)
            names = self.sketch_.feature_names if started else rows.names
            seen = np.concatenate([early[0], values]), np.concatenate([early[1], weights])
            sketch = make_sketch(ArrayRows(*seen, names, self.n_jobs), options, rng)
            if not complete:  # The sample only shaped the design; the sums must be of the rows themselves.
                sketch = sketch._emptied().update(*early).update(rows)
            early = seen if complete and len(seen[0]) < pilot_size(None) else None
        expected = None if is_new else self._first_outliers
        return self._finish(sketch, fit_sketch(sketch, options, rng, expected), rows.dtype, early, expected)

    def _bootstrap(self, rows: Rows, count: int, rng: np.random.Generator) -> Bootstrap:
        require_plain(rows)
        return bootstrap_moments(rows, self.mixture_, self.covariance_type_, self.sketch_, count, rng)

    def _finish(
        self,
        sketch: Sketch,
        result: MomentResult,
        dtype: type,
        early: tuple[Array, Array] | None = None,
        first_outliers: float | None = None,
    ) -> Self:
        info = result.mixture.fit_info
        self.sketch_, self.loss_history_, self._early = sketch, result.losses, early
        self.converged_ = info["converged"]
        self.n_iter_ = info["n_iter"]
        self._first_outliers = info["outlier_fraction"] if first_outliers is None else first_outliers
        if self.verbose:
            print(f"{sketch!r}: loss {result.losses[-1]:.6g} after {self.n_iter_} iterations.")
        self._adopt(result.mixture, Family(info["covariance_type"], result.mixture.n_features), dtype, result.warnings)
        return self
