"""Large passes use float32 arithmetic for float32 rows, and pool a tied model's sums. Neither may show."""

import warnings

import numpy as np
import pytest
from oracle import TYPES, start_at

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture
from gaussmix.estep import dense, pooling
from gaussmix.estep.float32 import likelihood_error

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def taken(monkeypatch):
    """The precision of each block's pass, and whether it was pooled."""
    seen, accumulate = set(), dense.accumulate

    def spy(block, *arguments):
        seen.add((block.dtype.name, len(arguments[-2].scatters) > 0))
        accumulate(block, *arguments)

    monkeypatch.setattr(dense, "accumulate", spy)
    return seen


def problem(kind, d=9, separation=3, n=90_001):
    truth = Mixture.random(6, d, separation, 1, covariance_type=kind)
    return truth, truth.sample(n, 0)[0].astype(np.float32)


def assert_alike(a, b, tolerance):
    for name in "weights", "means", "covariances":
        np.testing.assert_allclose(getattr(a.mixture_, name), getattr(b.mixture_, name), rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("d", [2, 9, 37])
def test_float32_steps_match_float64(kind, d, taken):
    truth, X = problem(kind, d, n=120_001 if d == 2 else 90_001)
    settings = {**start_at(truth, kind), "tol": 0, "max_iter": 3, "solver": "em"}
    weights = np.random.default_rng(0).uniform(0, 2, len(X))
    single = GaussianMixture(**settings).fit(X, sample_weight=weights)
    assert {name for name, _ in taken} == {"float32"}
    double = GaussianMixture(**settings).fit(X.astype(float), sample_weight=weights)
    assert_alike(single, double, 5e-6)
    assert single.log_likelihood_ == pytest.approx(double.log_likelihood_, rel=2e-8)


@pytest.mark.parametrize("kind", TYPES)
def test_a_float32_fit_converges_to_the_float64_optimum(kind, taken):
    _, X = problem(kind, separation=2.5)
    single, double = (GaussianMixture(6, covariance_type=kind, random_state=0).fit(x) for x in (X, X.astype(float)))
    assert any(name == "float32" for name, _ in taken)
    assert single.converged_
    assert single.mixture_.logpdf(X).sum() == pytest.approx(double.log_likelihood_, abs=0.05)
    assert np.diff(single.lower_bounds_).min() >= -likelihood_error(np.array(single.lower_bounds_), 1, 9)


@pytest.mark.parametrize("spoil", ["offset", "collinear", "tiny", "wild"])
def test_float64_takes_over_where_float32_would_show(spoil):
    truth, X = problem("full")
    mixing, shift = np.eye(9), 1e5 * (spoil == "offset")
    mixing[0, 1], mixing[1, 1] = (1, 1e-4) if spoil == "collinear" else (0, 1e-25 if spoil == "tiny" else 1)
    truth = Mixture(truth.weights, truth.means @ mixing + shift, mixing.T @ truth.covariances @ mixing)
    X = (X @ mixing + shift).astype(np.float32)
    X[7, 3] = 3e30 if spoil == "wild" else X[7, 3]
    with np.errstate(over="ignore"), pytest.warns() if spoil == "wild" else np.errstate():
        single, double = (
            GaussianMixture(**start_at(truth, "full"), tol=0, max_iter=1, noise=False, random_state=0).fit(x)
            for x in (X, X.astype(float))
        )
    assert single.mixture_ == double.mixture_


@pytest.mark.parametrize("kind", TYPES)
def test_float32_predictions_match_float64(kind, monkeypatch):
    truth, X = problem(kind)
    model = GaussianMixture(**start_at(truth, kind), max_iter=1).fit(X)
    X[5, 2], X[-1, 0] = np.nan, 1e15
    used, score = set(), dense.score
    monkeypatch.setattr(dense, "score", lambda block, *rest: used.add(block.dtype.name) or score(block, *rest))
    model.predict(X[100:-1])
    assert used == {"float32"}
    for rows in X, X[100:-1]:
        np.testing.assert_allclose(model.score_samples(rows), model.mixture_.logpdf(rows), rtol=2e-6)
        np.testing.assert_allclose(model.predict_proba(rows), model.mixture_.responsibilities(rows), atol=1e-5)
    X[60_000, 1] = -np.inf
    with pytest.raises(ValueError, match="infinity, first in row 60000, column 1"):
        model.predict(X)


@pytest.mark.parametrize(("separation", "pooled"), [(2, True), (20, True), (1e5, False)])
@pytest.mark.parametrize("fixed", [None, {"means": [1]}])
def test_pooled_sums_give_the_same_tied_steps(separation, pooled, fixed, taken, monkeypatch):
    truth = Mixture.random(6, 9, separation, 1, covariance_type="tied")
    X = truth.sample(30_001, 0)[0]
    settings = {**start_at(truth, "tied"), "tol": 0, "max_iter": 3, "solver": "em", "fixed": fixed}
    quick = GaussianMixture(**settings).fit(X)
    assert taken == {("float64", pooled)}
    monkeypatch.setattr(pooling, "suits", lambda *_: False)
    assert_alike(quick, GaussianMixture(**settings).fit(X), 1e-11)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("slanted", [False, True])
def test_a_variance_that_collapses_in_one_step_is_taken_in_float64(kind, slanted):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=300_000)
    X = rng.normal(size=(len(group), 6)) + 3 * group[:, None]
    X[:, 0] = 37.3 * group + slanted * X[:, 1]
    start = start_at(Mixture([0.5, 0.5], [[7.1] + [0] * 5, [30.2] + [3] * 5], [np.eye(6)] * 2), "full")
    start["precisions_init"] = {"full": [np.eye(6)] * 2, "tied": np.eye(6), "diag": np.ones((2, 6))}[kind]
    settings = {**start, "covariance_type": kind, "reg_covar": 1e-6, "tol": 1e-3, "random_state": 0}
    X = X.astype(np.float32)
    with warnings.catch_warnings(action="ignore", category=DegenerateFitWarning):
        single, double = (GaussianMixture(**settings).fit(x) for x in (X, X.astype(float)))
    np.testing.assert_allclose(single.lower_bounds_, double.lower_bounds_, rtol=1e-5)
    assert_alike(single, double, 1e-5)


def test_a_far_row_gets_the_same_component_in_any_company():
    truth, X = problem("tied")
    model = GaussianMixture(**start_at(truth, "tied"), max_iter=1).fit(X)
    X[:20, 0] = 10.0 ** np.linspace(2, 9, 20)
    assert np.array_equal(model.predict(X)[:20], model.predict(X[:20]))
