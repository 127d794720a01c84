"""Classification with a Gaussian mixture for each class."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gaussmix.arrays import Array
from gaussmix.checks import is_auto, make_rng
from gaussmix.data.inputs import as_rows
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.data.rows.labelled import only
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import Options
from gaussmix.estimators.requests import with_progress
from gaussmix.fitting.classes import fit_classes
from gaussmix.parameters.noise import with_total
from gaussmix.progress import Progress


def _in_memory(rows: Rows) -> ArrayRows:
    if not isinstance(rows, ArrayRows):
        raise ValueError("MixtureClassifier needs rows that fit in the host's memory. Pass an array or a table.")
    return rows


def _encoded(y: Array, counts: Array) -> tuple[Array, Array]:
    """The classes of the rows that count, and each such row's number among them, or −1."""
    is_given = np.array([label is not None and str(label) not in ("nan", "<NA>") for label in y.tolist()], bool)
    is_labelled = is_given & ~np.isin(y.astype(str), ["-1", "-1.0"])
    if is_labelled.any():
        with np.errstate(invalid="ignore"):
            check_classification_targets(np.array(y[is_labelled].tolist()) if y.dtype == object else y[is_labelled])
    if len(np.unique(y[is_labelled])) < 2:  # As in y = ±1, it can only be the other class.
        is_labelled = is_given
    classes, numbers = np.unique(y[is_labelled & counts], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"A classifier needs rows of at least two classes, but got {len(classes)} class.")
    codes = np.full(len(y), -1)
    codes[is_labelled & counts] = numbers
    return classes, codes[counts]


class MixtureClassifier(ClassifierMixin, BaseEstimator):
    """A classifier with a Gaussian mixture for each class. It takes missing values and unlabelled rows.

    Parameters
    ----------
    n_components : int, sequence of int or "auto", default="auto"
        The number of components for each class. BIC chooses within a sequence, class by class, and "auto" is 1 to 5.
        If 1 is allowed, more are kept only where they classify rows that are left out better.
        A class whose rows cannot support so many gets fewer.
    covariance_type : str or sequence of str, default="auto"
        A family, as for `GaussianMixture`. All the classes share what it shares, so "tied" with one component is linear
        discriminant analysis. Under the prior, "auto" is VVV, or VVI with no more rows than columns. Without it, BIC
        chooses among all 14.
    prior : "auto" or None, default="auto"
        "auto" draws the covariances toward their average over all the classes, as far as the evidence asks. None is
        plain maximum likelihood.
    random_state : int or Generator or RandomState, default=None
        The source of random numbers. None draws from NumPy's global state.
    n_jobs : int, default=None
        The number of threads, as for `GaussianMixture`.

    Attributes
    ----------
    classes_ : ndarray of shape (c,)
        The labels, sorted.
    mixtures_ : list of Mixture
        Each class's distribution.
    class_prior_ : ndarray of shape (c,)
        Each class's share of the rows.
    covariance_type_ : str
        The family that was given or chosen.
    log_likelihood_ : float
        That of the rows' values under the mixture of all the classes, as mclust reports it.
    n_features_in_ : int
        The number of columns, d.
    feature_names_in_ : ndarray of shape (d,)
        The columns' names. It is set only if the data had names.

    References
    ----------
    - Hastie and Tibshirani (1996), "Discriminant analysis by Gaussian mixtures".
    - Bensmail and Celeux (1996), "Regularized Gaussian discriminant analysis through eigenvalue decomposition".

    Examples
    --------
    >>> from gaussmix import Mixture, MixtureClassifier
    >>> X, y = Mixture([0.5, 0.5], [[0, 0], [6, 3]], [1, 1]).sample(200, random_state=0)
    >>> y[20:] = -1
    >>> MixtureClassifier(random_state=0).fit(X, y).predict([[0, 1], [5, 3]])
    array([0, 1])
    """

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        covariance_type: Any = "auto",
        prior: Any = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.prior = prior
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X and their labels.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d). NaN is a missing value.
        y : array_like of shape (n,)
            The labels. A missing one marks an unlabelled row, and so does -1 unless there is only one other label.
        sample_weight : array_like of shape (n,), default=None
            Frequencies: a row of weight 2 counts as two rows.

        Returns
        -------
        self
            The fitted classifier.
        """
        if not (self.prior is None or is_auto(self.prior)):
            raise ValueError(f"prior must be 'auto' or None; got {self.prior!r}.")
        if y is None:  # The wording is scikit-learn's, which its estimator checks match.
            raise ValueError("MixtureClassifier requires y to be passed, but the target y is None.")
        options = Options(self.n_components, self.covariance_type, prior=self.prior, noise=False)
        rows, y = _in_memory(as_rows(X, sample_weight, self.n_jobs)), column_or_1d(np.asarray(y), warn=True)
        if len(y) != rows.n_rows:
            raise ValueError(f"X has {rows.n_rows} rows, but y has {len(y)} labels.")
        rows.require_observations()
        counts = counted_weights(Block(rows.values[:], rows.weights)) > 0
        classes, codes = _encoded(y, counts)
        with Progress() as progress:
            options, rng = with_progress(options, progress), make_rng(self.random_state)
            fit, sizes = fit_classes(only(rows, counts), codes, options, rng)
        self.classes_, self.covariance_type_, self._firsts = classes, fit.family.name, sizes.cumsum() - sizes
        self.mixtures_ = [
            Mixture._from_parameters(with_total(fit.params[first : first + size]), fit.family, rows.names)
            for first, size in zip(self._firsts, sizes, strict=True)
        ]
        shares = np.add.reduceat(fit.statistics.weights, self._firsts)
        self.class_prior_, self.n_features_in_ = shares / shares.sum(), rows.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if rows.names is not None:
            self.feature_names_in_ = np.array(rows.names, dtype=object)
        self.log_likelihood_ = self._whole()._density.likelihood(rows).log_likelihood
        return self

    def _whole(self) -> Mixture:
        """Made from the attributes each time, so that `class_prior_` can be set by hand."""
        check_is_fitted(self)
        parts = (
            (share * own.weights, own.means, own.covariances)
            for share, own in zip(self.class_prior_, self.mixtures_, strict=True)
        )
        weights, means, covariances = map(np.concatenate, zip(*parts, strict=True))
        return Mixture(weights, means, covariances, self.mixtures_[0].feature_names)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class given each row's observed columns.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.

        Returns
        -------
        ndarray of shape (n, c)
            Probabilities that sum to 1 along each row, in the order of `classes_`.
        """
        whole = self._whole()
        rows = _in_memory(whole._rows(X, None, self.n_jobs, owner=type(self).__name__))
        return np.add.reduceat(whole._density.responsibilities(rows), self._firsts, axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """The logs of `predict_proba`.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.

        Returns
        -------
        ndarray of shape (n, c)
            Natural logarithms, which are −inf below about −708.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class.

        Parameters
        ----------
        X : array_like or table or path
            The rows, as (n, d), with the columns that were fitted.

        Returns
        -------
        ndarray of shape (n,)
            Labels.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
