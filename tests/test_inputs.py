"""Data as it comes: containers, gaps, fixed parameters, and mistakes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import TYPES, groups, log_density, matrices, never_falls, start_at

from gaussmix import GaussianMixture, Mixture, MomentMixture


def fit(X, k=2, **settings):
    return GaussianMixture(k, random_state=0, **settings).fit(X)


def test_every_container_gives_the_same_fit(faithful, tmp_path):
    columns = {"a": faithful[:, 0], "b": faithful[:, 1].astype(int)}
    np.save(tmp_path / "x.npy", faithful)
    expected = fit(faithful).means_
    arrays = (
        faithful.tolist(),
        np.asfortranarray(faithful),
        faithful.repeat(2, axis=1)[:, ::2],
        faithful.astype(">f8"),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
    )
    for X in arrays:
        assert np.array_equal(fit(X).means_, expected)
    for X in pd.DataFrame(columns), pl.DataFrame(columns), pl.LazyFrame(columns), pa.table(columns):
        model = fit(X)
        assert np.array_equal(model.means_, expected) and model.feature_names_in_.tolist() == ["a", "b"]


def test_one_dimensional_input_is_scalar_observations(faithful):
    expected = fit(faithful[:, :1])
    for x in faithful[:, 0], list(faithful[:, 0]), pd.Series(faithful[:, 0]), pl.Series(faithful[:, 0]):
        assert np.array_equal(fit(x).predict(x), expected.predict(faithful[:, :1]))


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


def test_every_kind_of_null_is_a_gap(faithful):
    X = np.where(np.random.default_rng(0).random(faithful.shape) < 0.2, np.nan, faithful)
    expected = fit(X)
    masked = np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999)
    nullable = pd.DataFrame(X, columns=["a", "b"]).astype({"a": "Float64", "b": "Int64"})
    for other in masked, nullable, pl.from_pandas(nullable), pa.Table.from_pandas(nullable):
        assert np.array_equal(fit(other).means_, expected.means_)
    info = expected.mixture_.fit_info
    assert info["n_blank_rows"] == np.isnan(X).all(axis=1).sum() == 272 - info["n_rows"] > 0
    assert expected.log_likelihood_ == pytest.approx(log_density(expected.mixture_, X).sum())
    assert expected.bic(X) == pytest.approx(expected.bic(X[~np.isnan(X).all(axis=1)]))


def test_a_monotone_pattern_reaches_its_closed_form():
    X = np.random.default_rng(0).standard_normal((2000, 2)) @ [[1, 0.8], [0, 0.6]]
    seen = X[:, 0] < 0.3
    slope, intercept = np.polyfit(X[seen, 0], X[seen, 1], 1)
    residual, variance = np.var(X[seen, 1] - slope * X[seen, 0]), X[:, 0].var()
    X[~seen, 1] = np.nan
    model = fit(X, 1)
    np.testing.assert_allclose(model.means_[0], [X[:, 0].mean(), intercept + slope * X[:, 0].mean()], atol=2e-4)
    expected = [[variance, slope * variance], [slope * variance, residual + slope**2 * variance]]
    np.testing.assert_allclose(model.covariances_[0], expected, atol=5e-4)


@pytest.mark.parametrize("kind", TYPES)
def test_the_search_finds_the_groups_through_gaps(kind):
    truth = Mixture.random(6, 5, 5, 0, covariance_type=kind)
    X = truth.sample(3000, 0)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.25] = np.nan
    assert (
        fit(X, 6, covariance_type=kind).log_likelihood_
        > GaussianMixture(**start_at(truth, kind)).fit(X).log_likelihood_ - 1
    )


@pytest.mark.parametrize("kind", TYPES)
def test_impute_is_the_conditional_mean(kind):
    mixture = Mixture.random(5, 4, 2, 0, covariance_type=kind)
    filled = mixture.impute([[0.5, np.nan, -1, np.nan], [1, 2, 3, 4], [np.nan] * 4])
    np.testing.assert_allclose(filled[0, [1, 3]], mixture.conditional({0: 0.5, 2: -1}).mean())
    np.testing.assert_allclose(filled[2], mixture.mean(), atol=1e-12)
    assert filled[0, [0, 2]].tolist() == [0.5, -1] and filled[1].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    "fixed", [{"means": [0]}, {"weights": True}, {"weights": [1], "means": True}, {"covariances": True}]
)
def test_fixed_values_stay_and_are_not_counted(kind, fixed):
    start = Mixture.random(3, 2, 3, 0, covariance_type=kind)
    X = 1.1 * start.sample(600, 0)[0]
    model, free = (GaussianMixture(**start_at(start, kind), fixed=held).fit(X) for held in (fixed, None))
    parts = {
        "weights": (model.weights_, start.weights),
        "means": (model.means_, start.means),
        "covariances": (matrices(model.mixture_), matrices(start)),
    }
    for part, (after, before) in parts.items():
        held = np.arange(3) if fixed.get(part) is True else fixed.get(part, [])
        assert [np.allclose(after[c], before[c], rtol=1e-12, atol=1e-14) for c in range(3)] == [
            c in held for c in range(3)
        ]
    spread = {"spherical": 3, "diag": 6, "tied": 3, "full": 9}[kind]
    taken = {"means": 2, "weights": 2, "weightsmeans": 7, "covariances": spread}["".join(fixed)]
    assert model.aic(X) == pytest.approx(2 * (8 + spread - taken) - 2 * model.log_likelihood_)
    assert never_falls(model.lower_bounds_) and model.log_likelihood_ < free.log_likelihood_


def test_a_fixed_mean_gets_the_spread_about_it():
    x = groups(0, [3], [100])[0]
    assert fit(x, 1, means_init=[[0]], fixed={"means": True}).covariances_.item() == pytest.approx(np.mean(x**2))


def test_one_components_covariance_can_be_fixed():
    x = groups(0, [0, 9], [300, 300], [1, 2])[0]
    model = fit(x, covariance_type="spherical", means_init=[0, 9], precisions_init=[0.8, 1], fixed={"covariances": [0]})
    np.testing.assert_allclose(model.covariances_, [1.25, 4], rtol=0.2)
    assert model.covariances_[0] == 1.25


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


def test_wrong_columns_are_refused_at_predict_time(faithful):
    frame = pd.DataFrame(faithful, columns=["a", "b"])
    model = fit(frame)
    cases = (
        (frame[["b", "a"]], "same order"),
        (frame.rename(columns={"b": "c"}), "missing:\n- b"),
        (faithful[:, :1], "1 features"),
        ([[0, np.inf]], "infinity"),
    )
    for X, message in cases:
        for method in model.predict, model.score, model.mixture_.logpdf:
            with pytest.raises(ValueError, match=message):
                method(X)


def test_a_failed_fit_leaves_the_earlier_one(faithful):
    model = fit(faithful)
    before = model.mixture_
    with pytest.raises(ValueError):
        model.fit([[1, 2, np.inf]] * 3)
    assert model.mixture_ is before and model.n_features_in_ == 2
