"""The Gaussian mixture distribution."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.arrays import Array, read_only
from gaussmix.checks import checked_names, frozen, is_whole, make_rng
from gaussmix.data.inputs import check_columns, known_rows
from gaussmix.data.known import NOTHING, Known
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.draws import draw_parameters, draw_rows
from gaussmix.distribution.modes import find_modes
from gaussmix.distribution.test_functions import SphericalTestFunctions, checked_test_functions
from gaussmix.estep.density import Density
from gaussmix.files import PathLike, reading_document, write_document
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters
from gaussmix.parameters.noise import Noise, with_total
from gaussmix.text.render import as_html

FORMAT_VERSION = 2  # A file without noise is written as version 1, which every release reads.
_WEIGHT_SLACK = 0.0101  # Weights that were printed to two places, such as three of 0.33, miss 1 by this much.


def _noise_entry(noise: Noise) -> dict[str, Any]:
    return {"share": noise.share, "log_widths": noise.log_widths.tolist(), "depth": noise.depth}


def _read_noise(entry: Mapping[str, Any], d: int) -> Noise:
    noise = Noise(float(entry["share"]), np.array(frozen("log_widths", entry["log_widths"])), float(entry["depth"]))
    if not (0 < noise.share < 1 and noise.log_widths.shape == (d,) and np.isfinite(noise.depth)):
        raise ValueError(f"its noise needs a share between 0 and 1, {d} log_widths and a finite depth.")
    return noise


class Mixture:
    """A mixture of k Gaussians in d columns. It is immutable, and is what every fit returns as `mixture_`.

    Parameters
    ----------
    weights : array_like of shape (k,)
        At least 0, and summing to 1. Rounded ones, whose sum is within 0.01 of that, are rescaled.
    means : array_like of shape (k, d)
        The components' means; (k,) for one column.
    covariances : array_like
        Variances, not standard deviations: (k,) for spheres, (k, d) for diagonals, or (k, d, d).
    feature_names : sequence of str, default=None
        The columns' names, which tables are then checked against.

    Examples
    --------
    >>> from gaussmix import Mixture
    >>> mixture = Mixture(weights=[0.7, 0.3], means=[0, 6], covariances=[1, 1])
    >>> print(f"{mixture.cdf(1):.6f} {mixture.ppf(0.95):.6f}")
    0.588941 6.967422
    >>> pair = Mixture([0.5, 0.5], [[0, 0], [4, 8]], [1, 1], feature_names=["x", "y"])
    >>> pair.conditional({"x": 2}).mean()
    array([4.])
    """

    def __init__(
        self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike, feature_names: Sequence[str] | None = None
    ) -> None:
        self._weights, self._means = frozen("weights", weights), frozen("means", means)
        self._covariances = spread = frozen("covariances", covariances)
        if self._weights.ndim != 1 or not self._weights.size:
            raise ValueError(f"The weights must have shape (k,); got {self._weights.shape}.")
        if self._weights.min() < 0 or abs(self._weights.sum() - 1) > _WEIGHT_SLACK:
            raise ValueError(f"The weights must be at least 0 and sum to 1; they sum to {self._weights.sum():.9g}.")
        if abs(self._weights.sum() - 1) > 1e-6:
            self._weights = frozen("weights", self._weights / self._weights.sum())
        k = len(self._weights)
        if self._means.ndim not in (1, 2) or len(self._means) != k or not self._means.size:
            raise ValueError(f"With {k} weights the means must have shape ({k},) or ({k}, d); got {self._means.shape}.")
        self._means = self._means.reshape(k, -1)
        d = self._means.shape[1]
        if spread.shape not in ((k,), (k, d), (k, d, d)):
            raise ValueError(f"The covariances must have shape {(k,)}, {(k, d)} or {(k, d, d)}; got {spread.shape}.")
        if not (self.variances > 0).all():
            raise ValueError("The covariances must be positive definite, but a variance is not positive.")
        if spread.ndim == 3:
            deviations = np.sqrt(self.variances)
            if (np.abs(spread - spread.mT) > 1e-6 * deviations[:, :, None] * deviations[:, None]).any():
                raise ValueError("The covariances must be symmetric.")
        self._names = checked_names(feature_names, d)
        self._fit: dict[str, Any] = {}
        self._noise: Noise | None = None
        _ = self._density  # It refuses a matrix that is not positive definite.

    @cached_property
    def _density(self) -> Density:
        spread = self._covariances if self._covariances.ndim == 3 else self.variances
        return Density(Parameters.of(self._weights, self._means, spread))

    @classmethod
    def _many_from_parameters(
        cls, params: Parameters, family: Family, names: Sequence[Any], fits: Sequence[dict[str, Any]]
    ) -> list[Mixture]:
        """One for each of `fits`, from sound models of one size. Checking them would take longer than fitting did."""
        parts = params.weights, params.means, family.present(params.covariances)
        mixtures = [cls.__new__(cls) for _ in fits]
        for mixture, own_names, fit, *own in zip(
            mixtures,
            names,
            fits,
            *(read_only(part).reshape(len(fits), -1, *part.shape[1:]) for part in parts),
            strict=True,
        ):
            mixture._weights, mixture._means, mixture._covariances = own
            mixture._names, mixture._fit, mixture._noise = own_names, fit, None
        return mixtures

    @classmethod
    def _from_parameters(
        cls,
        params: Parameters,
        family: Family,
        names: Sequence[str] | None,
        fit: Mapping[str, Any] | None = None,
        noise: Noise | None = None,
    ) -> Mixture:
        params = params if noise is None else with_total(params)
        mixture = cls(params.weights, params.means, family.present(params.covariances), names)
        mixture._fit, mixture._noise = dict(fit or {}), noise
        return mixture

    @cached_property
    def _with_noise(self) -> Density:
        """What the rows were fitted by. `_density`, and so every public method, is of the Gaussians alone."""
        if self._noise is None:
            return self._density
        return Density(with_total(self._density.params, 1 - self._noise.share), self._noise)

    @property
    def weights(self) -> Array:
        """The components' weights, as (k,)."""
        return self._weights

    @property
    def means(self) -> Array:
        """The components' means, as (k, d) even for one column."""
        return self._means

    @property
    def covariances(self) -> Array:
        """The covariances in the shape that they were given: (k,), (k, d) or (k, d, d)."""
        return self._covariances

    @property
    def variances(self) -> Array:
        """Each component's variance in each column, as (k, d) whatever the covariances' shape."""
        if self._covariances.ndim == 3:
            return np.diagonal(self._covariances, axis1=1, axis2=2)
        return np.broadcast_to(self._covariances.reshape(self.n_components, -1), self._means.shape)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, or None."""
        return self._names

    @property
    def n_components(self) -> int:
        """The number of components, k."""
        return self._means.shape[0]

    @property
    def n_features(self) -> int:
        """The number of columns, d."""
        return self._means.shape[1]

    @property
    def fit_info(self) -> dict[str, Any]:
        """How it was fitted: the model file's "fit" entry. Empty for a mixture made by hand."""
        return copy.deepcopy(self._fit)

    @property
    def _kind(self) -> str:
        return ("spherical", "diag", "full")[self._covariances.ndim - 1]

    def _matrices(self) -> Array:
        if self._covariances.ndim == 3:
            return self._covariances
        return self.variances[:, :, None] * np.eye(self.n_features)

    def _rows(
        self,
        X: Any,
        sample_weight: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
        owner: str = "Mixture",
        known: Known = NOTHING,
    ) -> Rows:
        rows = known_rows(X, sample_weight, known, n_jobs, device, (self._names, self.n_features))
        check_columns(rows, self.n_features, self._names, owner)
        return rows

    def logpdf(self, X: Any) -> Any:
        """The log-density of each row, over its observed columns.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), or (n,) for one column. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n,)
            Natural logarithms. A scalar gives a scalar.
        """
        result = self._density.logpdf(self._rows(X))
        return result[0] if isinstance(X, int | float | np.number) else result

    def pdf(self, X: Any) -> Any:
        """The density of each row, over its observed columns.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), or (n,) for one column. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n,)
            The densities. A scalar gives a scalar.
        """
        logs = self.logpdf(X)
        return logs.exp() if hasattr(logs, "exp") else np.exp(logs)  # NumPy cannot reach a tensor on a GPU.

    def responsibilities(self, X: Any) -> Any:
        """The probability of each component given each row's observed columns.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), or (n,) for one column. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n, k)
            Probabilities that sum to 1 along each row.
        """
        return self._density.responsibilities(self._rows(X))

    def impute(self, X: Any) -> Any:
        """Fill each NaN with its mean given the rest of its row. With NaN for a response, this is mixture regression.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), or (n,) for one column. NaN is a missing value.

        Returns
        -------
        ndarray of shape (n, d)
            The filled rows. X is left as it was.
        """
        return self._density.impute(self._rows(X))

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.cholesky(self._covariances).mT if self._covariances.ndim == 3 else np.sqrt(self.variances)

    def sample(self, n: int, random_state: Any = None) -> tuple[Array, Array]:
        """Draw independent rows. They are not grouped by component.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int or Generator or RandomState, default=None
            The source of random numbers. None draws from NumPy's global state.

        Returns
        -------
        X : ndarray of shape (n, d)
            The rows.
        labels : ndarray of shape (n,)
            The component that each came from.
        """
        return self._sample(n, random_state, None)

    def _sample(self, n: int, random_state: Any, n_jobs: int | None) -> tuple[Array, Array]:
        if not is_whole(n) or n < 0:
            raise ValueError(f"The number of rows to sample must be an integer of at least 0; got {n!r}.")
        return draw_rows(self._weights, self._means, self._roots, int(n), make_rng(random_state), n_jobs)

    def mean(self) -> Any:
        """The mean of the whole mixture.

        Returns
        -------
        ndarray of shape (d,)
            The weighted average of the components' means.
        """
        return self._weights @ self._means

    def cov(self) -> Array:
        """The covariance of the whole mixture.

        Returns
        -------
        ndarray of shape (d, d)
            The covariance within the components plus that between them.
        """
        centred = self._means - self.mean()
        within = (
            np.tensordot(self._weights, self._covariances, 1)
            if self._covariances.ndim == 3
            else np.diag(self._weights @ self.variances)
        )
        return within + (centred.T * self._weights) @ centred

    def modes(self) -> tuple[Array, Array]:
        """The peaks of the density, and the peak that each component's mean climbs to.

        Components that share a peak are one group whose shape is not Gaussian, so `groups[model.predict(X)]` labels
        rows by group. Two peaks are one if the density between them dips by less than a quarter of the lower.

        Returns
        -------
        peaks : ndarray of shape (g, d)
            In the order of their first components.
        groups : ndarray of shape (k,)
            For each component, its row of `peaks`.

        Examples
        --------
        >>> from gaussmix import Mixture
        >>> Mixture([0.4, 0.2, 0.4], [0, 1, 9], [1, 4, 1]).modes()[1].tolist()
        [0, 0, 1]
        """
        return self._modes[0].copy(), self._modes[1].copy()

    @cached_property
    def _modes(self) -> tuple[Array, Array]:
        return find_modes(self._density)

    def _univariate(self, what: str) -> tuple[Array, Array, Array]:
        if self.n_features > 1:
            raise ValueError(
                f"{what} needs a mixture of one column, but this has {self.n_features}. Take marginal(column) first."
            )
        return self._weights, self._means[:, 0], np.sqrt(self.variances[:, 0])

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x), for a mixture of one column. It is accurate far into the lower tail.

        Parameters
        ----------
        x : float or array_like
            The points.

        Returns
        -------
        float or ndarray
            Probabilities, in the shape of x.
        """
        from gaussmix.distribution.univariate import lower_tail

        return lower_tail(np.asarray(x, dtype=float), *self._univariate("cdf"))[()]

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x), for a mixture of one column. It is accurate far into the upper tail, where 1 − cdf(x) is not.

        Parameters
        ----------
        x : float or array_like
            The points.

        Returns
        -------
        float or ndarray
            Probabilities, in the shape of x.
        """
        from gaussmix.distribution.univariate import lower_tail

        weights, means, deviations = self._univariate("sf")
        return lower_tail(-np.asarray(x, dtype=float), weights, -means, deviations)[()]

    def ppf(self, q: ArrayLike) -> Any:
        """The inverse of `cdf`, for a mixture of one column. It is accurate far into both tails.

        Parameters
        ----------
        q : float or array_like
            Probabilities.

        Returns
        -------
        float or ndarray
            Quantiles, in the shape of q. They are infinite at 0 and 1, and NaN outside that range.
        """
        from gaussmix.distribution.univariate import quantiles

        return quantiles(np.asarray(q, dtype=float), *self._univariate("ppf"))[()]

    def _positions(self, columns: Any) -> list[int]:
        d, positions = self.n_features, []
        for column in [columns] if isinstance(columns, str | Integral) else columns:
            if isinstance(column, str) and column in (self._names or ()):
                positions.append((self._names or ()).index(column))
            elif isinstance(column, Integral) and not isinstance(column, bool) and -d <= int(column) < d:
                positions.append(int(column) % d)
            else:
                raise ValueError(
                    f"The mixture has no column {column!r}. Its columns are {list(self._names or range(d))}."
                )
        if len(set(positions)) < len(positions):
            raise ValueError(f"A column is named twice in {list(columns)}.")
        return positions

    def marginal(self, columns: Any) -> Mixture:
        """The distribution of some of the columns.

        Parameters
        ----------
        columns : int, str or a sequence of them
            The columns to keep, by index or name.

        Returns
        -------
        Mixture
            A mixture of those columns, in the order given.
        """
        kept, spread = self._positions(columns), self._covariances
        if not kept:
            raise ValueError("A marginal needs at least one column.")
        if spread.ndim > 1:
            spread = spread[:, kept] if spread.ndim == 2 else spread[:, kept][:, :, kept]
        return Mixture(self._weights, self._means[:, kept], spread, self._names and [self._names[j] for j in kept])

    def conditional(self, given: Mapping[Any, float]) -> Mixture:
        """The distribution of the other columns, given the values of some.

        Parameters
        ----------
        given : dict
            `{column: value}`, with columns by index or name. At least one column must be left free.

        Returns
        -------
        Mixture
            A mixture of the free columns, in their own order.
        """
        known = self._positions(list(dict(given)))
        values = frozen("given values", list(dict(given).values()))
        if not known:
            return self
        rest = [j for j in range(self.n_features) if j not in known]
        if not rest or values.ndim != 1:
            raise ValueError("Give one value for each of some columns, and leave at least one column free.")
        free, weights = self.marginal(rest), self.marginal(known).responsibilities(values[None])[0]
        if self._covariances.ndim < 3:
            return Mixture(weights, free.means, free.covariances, free.feature_names)
        # With the known columns first, the Cholesky factor's blocks are the regression and what it leaves.
        m, lower = len(known), np.linalg.cholesky(self.marginal(known + rest).covariances)
        scores = np.linalg.solve(lower[:, :m, :m], (values - self._means[:, known])[:, :, None])
        means, left = free.means + (lower[:, m:, :m] @ scores)[:, :, 0], lower[:, m:, m:]
        return Mixture(weights, means, left @ left.mT, free.feature_names)

    def kernel_moments(self, centers: ArrayLike, scales: ArrayLike) -> Array:
        """The expectation of each test function exp(−‖x − center‖² / (2·scale²)), in closed form.

        Parameters
        ----------
        centers : array_like of shape (J, d)
            The test functions' centres; (J,) for one column.
        scales : float or array_like of shape (J,) or (J, d)
            Their widths, all positive. (J, d) is for columns in different units, and must have the same proportions in
            every row.

        Returns
        -------
        ndarray of shape (J,)
            What a `Sketch` of rows from this mixture has as its `moments`, on average.
        """
        functions = SphericalTestFunctions.of(*checked_test_functions(centers, scales))
        if len(functions.units) != self.n_features:
            raise ValueError(f"The centers have {len(functions.units)} columns, but the mixture has {self.n_features}.")
        return functions.expectations(self._weights, functions.in_own_axes(self._density.params)).sum(axis=0)

    @classmethod
    def random(
        cls, k: int, d: int, separation: float = 3.5, random_state: Any = None, *, covariance_type: str = "spherical"
    ) -> Mixture:
        """A random mixture with uneven weights, and σ from 0.6 to 1.2 along each axis.

        Parameters
        ----------
        k : int
            The number of components.
        d : int
            The number of columns.
        separation : float, default=3.5
            The least distance between two means.
        random_state : int or Generator or RandomState, default=None
            The source of random numbers. None draws from NumPy's global state.
        covariance_type : str, default="spherical"
            "spherical", "diag", "tied" or "full".

        Returns
        -------
        Mixture
            The mixture that was drawn.
        """
        if not (isinstance(k, Integral) and isinstance(d, Integral) and k >= 1 and d >= 1 and 0 <= separation < np.inf):
            raise ValueError(
                f"k and d must be integers of at least 1, and separation at least 0; got {k}, {d} and {separation}."
            )
        if covariance_type not in ("spherical", "diag", "tied", "full"):
            raise ValueError(f"covariance_type must be 'spherical', 'diag', 'tied' or 'full'; got {covariance_type!r}.")
        return cls(*draw_parameters(k, d, separation, covariance_type, make_rng(random_state)))

    def _parameters(self) -> dict[str, Any]:
        return {
            "weights": self._weights.tolist(),
            "means": self._means.tolist(),
            "covariances": self._covariances.tolist(),
        }

    def _document(self) -> dict[str, Any]:
        return {
            "format": "gaussmix.mixture",
            "version": FORMAT_VERSION if self._noise else 1,
            "feature_names": self._names,
            **self._parameters(),
            **({"noise": _noise_entry(self._noise)} if self._noise else {}),
            **({"fit": self._fit} if self._fit else {}),
        }

    def save(self, path: PathLike) -> None:
        """Write a model file: JSON that reads back exactly.

        Parameters
        ----------
        path : str or path
            Where to write. If the write fails, an earlier file is left whole.
        """
        write_document(path, self._document())

    @classmethod
    def load(cls, path: PathLike) -> Mixture:
        """Read a model file. No code in it is run.

        Parameters
        ----------
        path : str or path
            A file from `save` or from the command line.

        Returns
        -------
        Mixture
            The saved mixture, with its `fit_info`.
        """
        with reading_document(path, "mixture", FORMAT_VERSION) as document:
            return cls._from_document(document)

    @classmethod
    def _from_document(cls, document: Mapping[str, Any]) -> Mixture:
        mixture = cls(document["weights"], document["means"], document["covariances"], document.get("feature_names"))
        mixture._fit = dict(document.get("fit") or {})
        if entry := document.get("noise"):
            mixture._noise = _read_noise(entry, mixture.n_features)
        return mixture

    @classmethod
    def from_sklearn(cls, model: Any) -> Mixture:
        """The distribution of a fitted scikit-learn mixture.

        A Bayesian one scores rows with weights other than its `weights_`, which sum to under 1. Those are taken and
        rescaled, so the responsibilities are its own, and the log-densities are its scores plus one constant.

        Parameters
        ----------
        model : fitted estimator
            A `GaussianMixture` or a `BayesianGaussianMixture`.

        Returns
        -------
        Mixture
            Its distribution, with any column names.
        """
        if not hasattr(model, "means_"):
            raise ValueError(f"This {type(model).__name__} is not a fitted Gaussian mixture. Fit it first.")
        covariances = np.asarray(model.covariances_)
        if getattr(model, "covariance_type_", model.covariance_type) in ("tied", "EEE"):
            covariances = np.broadcast_to(covariances, (len(model.means_), *covariances.shape))
        weights = model.weights_
        if hasattr(model, "degrees_of_freedom_"):
            peaks = cls(np.ones(len(weights)) / len(weights), model.means_, covariances)._density.factors.log_peaks
            logs = np.diagonal(model._estimate_weighted_log_prob(model.means_)) - peaks
            weights = np.exp(logs - np.logaddexp.reduce(logs))
        return cls(weights, model.means_, covariances, getattr(model, "feature_names_in_", None))

    def _sklearn_attributes(self, family: Family) -> dict[str, Any]:
        k, d = self._means.shape
        roots = self._density.factors.whiteners
        if family.has_matrices:
            roots = roots.reshape(k, d, d).mT
            precisions = roots @ roots.mT
        else:
            roots = family.present(roots)
            precisions = roots**2
        spreads = {"covariances_": self._covariances, "precisions_": precisions, "precisions_cholesky_": roots}
        return {
            "weights_": self._weights.copy(),
            "means_": self._means.copy(),
            **{name: (value[0] if family.is_tied else value).copy() for name, value in spreads.items()},
        }

    def to_sklearn(self) -> Any:
        """Convert to scikit-learn's own estimator.

        Returns
        -------
        sklearn.mixture.GaussianMixture
            An estimator with this distribution, ready to predict.
        """
        from sklearn.mixture import GaussianMixture

        name = self._kind
        if name == "full" and (self._density.tied or self._fit.get("covariance_type") in ("tied", "EEE")):
            name = "tied"
        model = GaussianMixture(self.n_components, covariance_type=name)
        vars(model).update(self._sklearn_attributes(Family(name, self.n_features)), n_features_in_=self.n_features)
        if self._names is not None:
            model.feature_names_in_ = np.array(self._names, dtype=object)
        return model

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mixture)
            and self._names == other._names
            and self._means.shape == other._means.shape
            and np.array_equal(self._density.params.array, other._density.params.array)
        )

    def __hash__(self) -> int:
        return hash((self._names, (self._density.params.array + 0.0).tobytes()))

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            Mixture,
            (self._weights, self._means, self._covariances, self._names),
            {"_fit": self._fit, "_noise": self._noise},
        )

    def _repr_html_(self) -> str:
        return as_html(self)

    def __repr__(self) -> str:
        kind = "diagonal" if self._kind == "diag" else self._kind
        columns = list(self._names) if self._names else f"{self.n_features}-D"
        return f"<Mixture of {self.n_components} {kind} Gaussians in {columns}>"


def as_mixture(model: Any) -> Mixture:
    """The distribution of a Mixture, or of a fitted estimator of ours or of scikit-learn's."""
    if isinstance(model, Mixture):
        return model
    return model.mixture_ if hasattr(type(model), "mixture_") else Mixture.from_sklearn(model)
