"""What the estimators do once they have a mixture."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from gaussmix.arrays import Array
from gaussmix.checks import is_whole, make_rng
from gaussmix.data.known import Known
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.estep.density import Density
from gaussmix.files import PathLike
from gaussmix.inference.findings import Findings
from gaussmix.inference.uncertainty import Bootstrap
from gaussmix.notices import NotConverged
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters
from gaussmix.progress import Progress
from gaussmix.text.render import as_text

_PARAMETERS = ("weights_", "means_", "covariances_", "precisions_cholesky_")


def without_weights(X: Any, sample_weight: Any) -> Any:
    return X.drop(columns=sample_weight) if isinstance(sample_weight, str) and hasattr(X, "columns") else X


class MixtureEstimator(DensityMixin, BaseEstimator):
    covariance_type: Any
    n_jobs: int | None
    device: str | None
    random_state: Any
    weights_: Array
    means_: Array
    covariances_: Array
    precisions_cholesky_: Array

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def _bootstrap(self, rows: Rows, count: int, rng: np.random.Generator) -> Bootstrap:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return "means_" in vars(self)

    def _adopt(
        self, mixture: Mixture, family: Family, dtype: type, notices: Iterable[Warning], shown: Mixture | None = None
    ) -> None:
        """Set the fitted attributes, and then warn. The arrays are those of `shown`, if it has more components."""
        attributes = (shown or mixture)._sklearn_attributes(family)
        self.__dict__.update({name: value.astype(dtype, copy=False) for name, value in attributes.items()})
        self.n_components_, self.covariance_type_ = mixture.n_components, family.name
        self.outlier_fraction_ = mixture._fit.get("outlier_fraction", 0.0)
        self.n_features_in_ = mixture.n_features
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.pop("bootstrap_", None)
        self.__dict__.pop("_tests", None)
        if mixture.feature_names is not None:
            self.feature_names_in_ = np.array(mixture.feature_names, dtype=object)
        self._fitted = mixture, self._snapshot()
        for notice in notices:
            warning = ConvergenceWarning(*notice.args) if isinstance(notice, NotConverged) else notice
            warnings.warn(warning, stacklevel=3)

    def _snapshot(self) -> list[bytes]:
        return [np.asarray(getattr(self, name, 0)).tobytes() for name in _PARAMETERS]

    def _family(self) -> Family:
        means = np.asarray(self.means_)
        return Family(getattr(self, "covariance_type_", self.covariance_type), means.size // len(means))

    @property
    def mixture_(self) -> Mixture:
        """The fitted `Mixture`. Like predictions, it follows `weights_`, `means_` and `covariances_` set by hand."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        mixture, before = getattr(self, "_fitted", (None, [np.asarray(0).tobytes()] * 4))
        now = self._snapshot()
        if mixture is not None and now == before:
            return mixture
        family, k = self._family(), len(self.means_)
        if now[2] == before[2] and now[3] != before[3]:  # scikit-learn predicts from the factor alone.
            roots = np.asarray(self.precisions_cholesky_, dtype=float)
            covariances = np.linalg.inv(roots @ roots.mT) if family.has_matrices else roots**-2
        else:
            covariances = np.asarray(self.covariances_, dtype=float)
        if covariances.shape != family.shape(k):
            raise ValueError(
                f"covariances_ must have shape {family.shape(k)} for {family.name!r}; got {covariances.shape}."
            )
        params = Parameters.of(
            np.asarray(self.weights_), np.reshape(self.means_, (k, -1)), family.packed(covariances, k)
        )
        return Mixture._from_parameters(params, family, getattr(self, "feature_names_in_", None))

    def _scorer(self, mixture: Mixture) -> Density:
        """What predicts and scores."""
        return mixture._with_noise

    def _prepare(
        self, X: Any, sample_weight: Any = None, errors: Any = None, upper: Any = None
    ) -> tuple[Mixture, Rows]:
        mixture = self.mixture_
        known = Known(errors, upper, mixture._fit.get("window"))
        return mixture, mixture._rows(X, sample_weight, self.n_jobs, self.device, type(self).__name__, known)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's likeliest component.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as for `fit`.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.

        Returns
        -------
        ndarray of shape (n,)
            Component numbers, from 0.
        """
        return self.fit(X, y, sample_weight).predict(without_weights(X, sample_weight))

    def predict(self, X: Any, *, errors: Any = None, upper: Any = None) -> Any:
        """Each row's likeliest component.

        Like the other predictions, it uses each row's observed columns. It is lazy for a Dask collection, and stays on
        the GPU for a CUDA tensor.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n,)
            Component numbers, from 0.
        """
        mixture, rows = self._prepare(X, None, errors, upper)
        return self._scorer(mixture).labels(rows, in_own_type=True)

    def predict_proba(self, X: Any, *, errors: Any = None, upper: Any = None) -> Any:
        """The probability of each component given each row.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n, k)
            Probabilities that sum to 1 along each row.
        """
        mixture, rows = self._prepare(X, None, errors, upper)
        return self._scorer(mixture).responsibilities(rows, in_own_type=True)

    def outlier_probability(self, X: Any, *, errors: Any = None, upper: Any = None) -> Any:
        """The probability that each row is noise, and from no component. It is 0 if the fit set nothing aside.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n,)
            Probabilities.
        """
        mixture, rows = self._prepare(X, None, errors, upper)
        return self._scorer(mixture).noise_probabilities(rows)

    def score_samples(self, X: Any, *, errors: Any = None, upper: Any = None) -> Any:
        """Each row's log-density, over its observed columns.

        If the fit set rows aside, the density includes their flat background. If it had a window, the density is
        that of a row which was recorded. `mixture_.logpdf` leaves out both.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        ndarray of shape (n,)
            Natural logarithms.
        """
        mixture, rows = self._prepare(X, None, errors, upper)
        return self._scorer(mixture).logpdf(rows, in_own_type=True)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, errors: Any = None, upper: Any = None
    ) -> float:
        """The mean log-density of the rows, with no penalty.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.
        y : object, default=None
            Not used. Pipelines pass it.
        sample_weight : array_like of shape (n,) or str, default=None
            Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        float
            The weighted mean over the rows that have any value. Higher is better.
        """
        mixture, rows = self._prepare(X, sample_weight, errors, upper)
        if rows.dtype is np.float32 and rows.in_memory and not rows.weighted and not rows.survey.n_blank:
            return float(self.score_samples(rows).mean())  # To the last digit, as in scikit-learn.
        likelihood = self._scorer(mixture).likelihood(rows)
        return likelihood.log_likelihood / likelihood.mass

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Draw independent rows from the fitted mixture. They are not grouped by component.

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
            The component that each came from.
        """
        mixture = self.mixture_
        if not is_whole(n_samples) or n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples!r}. Ask for at least one row.")
        return mixture._sample(n_samples, self.random_state if random_state is None else random_state, self.n_jobs)

    def bootstrap(
        self,
        X: Any,
        n_replicates: int = 999,
        sample_weight: Any = None,
        random_state: Any = None,
        *,
        errors: Any = None,
        upper: Any = None,
    ) -> Bootstrap:
        """Standard errors and intervals for the parameters, from refits to reweighted rows.

        Parameters
        ----------
        X : array_like or table or path
            The rows that were fitted.
        n_replicates : int, default=999
            The number of refits, at least 2.
        sample_weight : array_like of shape (n,) or str, default=None
            The weights that were given to `fit`.
        random_state : int or Generator or RandomState, default=None
            The source of random numbers. None uses the estimator's.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.

        Returns
        -------
        Bootstrap
            The refits. It is also kept as `bootstrap_`, and `summary()` then shows it.

        Raises
        ------
        ValueError
            If the rows are found to differ from those that were fitted.
        """
        rng = make_rng(self.random_state if random_state is None else random_state)
        mixture, rows = self._prepare(X, sample_weight, errors, upper)
        if "n_rows" in mixture._fit:
            likelihood = self._scorer(mixture).likelihood(rows)
            found = {"total_weight": likelihood.mass, "log_likelihood": likelihood.log_likelihood}
            if not all(
                math.isclose(value, mixture._fit.get(key, value), rel_tol=1e-4, abs_tol=0.01)
                for key, value in found.items()
            ):
                raise ValueError(
                    "These are not the rows that were fitted. Pass bootstrap the same X and sample_weight as fit, "
                    "and any errors or upper bounds."
                )
        with Progress("Bootstrapping"):
            self.bootstrap_ = self._bootstrap(rows, n_replicates, rng)
        return self.bootstrap_

    def report(
        self, X: Any, path: PathLike, sample_weight: Any = None, *, errors: Any = None, upper: Any = None
    ) -> None:
        """Write the HTML page of `gaussmix fit --report`: the answer in words, pictures, and every table.

        After `bootstrap` or `likelihood_ratio_tests`, it includes their results.

        Parameters
        ----------
        X : array_like or table or path
            The rows that were fitted, on the host.
        path : str or path
            Where to write. The page needs no other file.
        sample_weight : array_like of shape (n,) or str, default=None
            The weights that were given to `fit`.
        errors, upper : array_like or dict, default=None
            The rows' measurement errors or upper bounds, as for `GaussianMixture.fit`.
        """
        from gaussmix.plot.files import model_figure  # Matplotlib is slow to import.
        from gaussmix.report import write_report

        mixture = self.mixture_
        if Path(path).is_file() and Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"{path} exists, and is not an HTML page. Write the report to another name.")
        known = Known(errors, upper, mixture._fit.get("window"))
        rows = mixture._rows(X, sample_weight, self.n_jobs, None, type(self).__name__, known)
        if rows.on_device:
            raise ValueError("A report needs the rows on the host. Pass a copy, such as X.cpu().")
        findings = Findings(
            mixture,
            getattr(self, "loss_history_", getattr(self, "lower_bounds_", ())),
            getattr(self, "selection_", None) if mixture._fit else None,
            self.bootstrap_._uncertainty if hasattr(self, "bootstrap_") else None,
            mixture._density.classes(rows, with_posteriors=True),
            *getattr(self, "_tests", ()),
        )
        write_report(path, "Gaussian mixture", findings, model_figure(mixture, rows), [], repr(self))

    def summary(self) -> str:
        """The model in plain words, its runners-up, and a table of its components.

        Returns
        -------
        str
            Text to print. After `bootstrap` it includes the uncertainty.
        """
        return as_text(self.mixture_, self.bootstrap_._uncertainty if hasattr(self, "bootstrap_") else None)
