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
from gaussmix.moments.design import pilot_size
from gaussmix.moments.fit import MomentOptions, MomentResult, fit_sketch, make_sketch
from gaussmix.moments.sketch import Sketch
from gaussmix.parameters.families import Family


class MomentMixture(MixtureEstimator):
    """A Gaussian mixture fitted by Spokoiny's kernel method of moments: one read of the data, unmoved by junk.

    Parameters
    ----------
    n_components : int, sequence of int, or "auto"
        Chosen from the sketch, unless it is one number.
    covariance_type : "spherical", "diag", "full" or "auto"
        "auto" chooses by BIC on the pilot sample of the default design.
    test_functions : "auto", "per_point", "multiscale", or (centers, scales)
        "per_point" and "multiscale" are the published strategies. "per_point" takes at most 50,000 rows.
    n_test_functions : "auto" or int
        For "auto" and "multiscale".
    solver : "auto" or "alternating"
        "auto" is weighted Gauss-Newton with a local search. "alternating" is the published procedure.
    bandwidth : "auto" or float
        For the published strategies: the scale s₀, in median nearest-neighbour distances.
    jitter : float
        For the published strategies: the standard deviation of a centre about its row, in units of s₀.
    max_iter : int
    tol : float
        The relative fall in the loss at which "alternating" stops.
    random_state : int, numpy Generator, RandomState or None
    device : None, "cpu" or "cuda"
        Where the passes over the rows run. None is where the data is.
    n_jobs : int or None
    verbose : int

    Attributes
    ----------
    mixture_, weights_, means_, covariances_, n_components_
        As in GaussianMixture. The weights sum to 1, over the rows that are not outliers.
    outlier_fraction_ : the share of the rows that no component accounts for.
    sketch_ : Sketch
    loss_history_, converged_, n_iter_
    """

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "spherical",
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
        """Sketch the rows of X in one read, and fit to the sketch."""
        rows = as_rows(X, sample_weight, self.n_jobs, device=self.device)
        options = self._options()
        rng = make_rng(self.random_state)
        sketch = make_sketch(rows, options, rng)
        return self._finish(sketch, fit_sketch(sketch, options, rng), rows.dtype)

    def fit_sketch(self, sketch: Sketch) -> Self:
        """Fit without the data."""
        return self._finish(
            copy.copy(sketch), fit_sketch(sketch, self._options(), make_rng(self.random_state)), np.float64
        )

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the sketch, and refit.

        The first 4,000 rows are kept until they are enough to design the sketch on. A group that first appears
        after them is out of its reach, and a warning says so.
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
        self.outlier_fraction_ = info["outlier_fraction"]
        self.converged_ = info["converged"]
        self.n_iter_ = info["n_iter"]
        self._first_outliers = self.outlier_fraction_ if first_outliers is None else first_outliers
        if self.verbose:
            print(f"{sketch!r}: loss {result.losses[-1]:.6g} after {self.n_iter_} iterations.")
        self._adopt(result.mixture, Family(info["covariance_type"], result.mixture.n_features), dtype, result.warnings)
        return self
