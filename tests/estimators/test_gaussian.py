"""GaussianMixture's seeds, types and errors."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit

from gaussmix import GaussianMixture, MomentMixture


def test_the_same_seed_gives_the_same_fit(iris):
    a, b = (GaussianMixture(4, covariance_type="diag", random_state=42).fit(iris) for _ in range(2))
    assert (a.mixture_, a.log_likelihood_, a.n_iter_) == (b.mixture_, b.log_likelihood_, b.n_iter_)
    assert (np.diff(a.means_[:, 0]) >= 0).all()


def test_float32_in_gives_float32_out(faithful):
    X = faithful.astype(np.float32)
    model = fit(X)
    results = (
        model.weights_,
        model.means_,
        model.covariances_,
        model.precisions_,
        model.score_samples(X),
        model.predict_proba(X),
    )
    assert {result.dtype for result in results} == {np.dtype(np.float32)}


GOOD = np.arange(20.0).reshape(10, 2) ** 1.5


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([[1, 2], [3, np.inf], [0, 1]], {}, "infinity, first in row 1, column 1"),
        (np.empty((0, 2)), {}, "empty"),
        ([], {}, "empty"),
        (np.full((4, 2), np.nan), {}, "Every value is missing"),
        (pd.DataFrame({"a": [1, 2, 3], "b": np.nan}), {}, "Nothing is observed in column 'b'"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), {}, "Column 'b' holds"),
        (np.zeros((2, 2, 2)), {}, "shape"),
        (GOOD * 1e200, {}, "too large"),
        (GOOD * 1e-200, {}, "too close"),
        (GOOD, {"n_components": 0}, "at least 1"),
        (GOOD, {"n_components": 2.5}, "integer"),
        (GOOD, {"n_components": 11}, "n_samples = 10"),
        (GOOD, {"covariance_type": "round"}, "Unknown covariance type 'round'"),
        (GOOD, {"covariance_type": "E"}, "one column"),
        (GOOD, {"criterion": "dic"}, "criterion must be"),
        (GOOD, {"tol": -1}, "tol must be"),
        (GOOD, {"n_components": 2, "weights_init": [1.5, -0.5]}, "max value 1.50000, min value -0.50000"),
        (GOOD, {"n_components": 2, "weights_init": [0.5, 0.4]}, "should be normalized"),
        (GOOD, {"n_components": 2, "weights_init": [1]}, r"shape of \(2,\)"),
        (GOOD, {"n_jobs": 0}, "n_jobs"),
        (GOOD, {"random_state": "a"}, "random_state"),
        (GOOD, {"n_components": [1, 2], "means_init": [[0, 0]]}, "one model"),
        (GOOD, {"fixed": {"means": True}}, "means_init must be given"),
        (GOOD, {"fixed": {"mean": True}}, "keys among"),
        (GOOD, {"fixed": {"means": [3]}, "means_init": [[0, 0]]}, "from 0 to 0"),
        (
            GOOD,
            {"n_components": 2, "covariance_type": "tied", "precisions_init": np.eye(2), "fixed": {"covariances": [0]}},
            "all of the covariances or none",
        ),
        (np.broadcast_to(1.0, (1000, 200_000)), {"n_components": 50}, r"needs about [\d,.]+ GB .* limit"),
    ],
)
def test_mistakes_get_an_error_that_names_the_cause(X, settings, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**settings).fit(X)


@pytest.mark.parametrize("estimator", [GaussianMixture, MomentMixture])
@pytest.mark.parametrize(
    ("weights", "message"),
    [([-1] + [1] * 9, "row 0 has weight -1"), ([np.nan] * 10, "finite"), ([0] * 10, "zero"), ([1] * 9, "10 rows")],
)
def test_bad_weights_are_refused(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(GOOD, sample_weight=weights)


def test_a_failed_fit_leaves_the_earlier_one(faithful):
    model = fit(faithful)
    before = model.mixture_
    with pytest.raises(ValueError):
        model.fit([[1, 2, np.inf]] * 3)
    assert model.mixture_ is before and model.n_features_in_ == 2
