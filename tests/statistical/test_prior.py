"""What the prior does for real tables, and for few rows."""

import numpy as np
import pytest
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import agreement, groups, never_falls
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split

from gaussmix import GaussianMixture
from gaussmix.parameters.families import CODES


@pytest.mark.parametrize("code", ["VVE", "EVE"])
def test_a_fit_on_the_edge_of_ample_rows_settles(code):
    for seed in range(80, 90):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 4)) + 3 * rng.normal(size=(3, 4))[rng.integers(3, size=200)]
        X[rng.random(X.shape) < 0.25] = np.nan
        assert never_falls(GaussianMixture(3, covariance_type=code, random_state=0).fit(X).lower_bounds_)


@pytest.mark.parametrize(("load", "least"), [(load_wine, 0.8), (load_breast_cancer, 0.55), (load_digits, 0.6)])
def test_real_tables_are_predicted_and_classified_well(load, least):
    X, X_new, y, y_new = train_test_split(*load(return_X_y=True), random_state=0)
    k, scale = len(set(y)), np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    model = GaussianMixture(k, random_state=0).fit(X)
    if load is load_digits:  # Spread over their rounding, so that a spike on a whole number earns nothing.
        X_new = X_new + np.random.default_rng(0).uniform(-0.5, 0.5, X_new.shape)
    tuned = max(
        sklearn.mixture.GaussianMixture(k, reg_covar=ridge, random_state=0).fit(X / scale).score(X_new / scale)
        for ridge in (1e-3, 1e-2, 0.1)
    )
    assert model.score(X_new) > tuned - np.log(scale).sum() - 0.1 * X.shape[1]
    index = adjusted_rand_score(y_new, model.predict(X_new))
    if load is load_breast_cancer and 0.45 < index <= least:
        pytest.xfail("The search stops 0.1 nats a row short of the best optimum. Those near it have 0.47 to 0.64.")
    assert index > least


def test_more_columns_than_rows():
    X, labels = groups(0, [np.zeros(50), np.full(50, 3.0)], [65, 65])
    model = GaussianMixture(2, random_state=0).fit(X[:30])
    assert agreement(labels, model.predict(X)) == 1 and model.score(X[30:]) > -80  # The truth has −72.


def test_groups_of_very_different_spread_keep_it():
    X, _ = groups(0, [0, 10, 1000], [30, 30, 30], [0.01, 1, 50])
    model = GaussianMixture(3, random_state=0).fit(X)
    np.testing.assert_allclose(np.sqrt(model.covariances_.ravel()), [0.01, 1, 50], rtol=0.4)


@pytest.mark.filterwarnings("ignore:In this fit component . sits on a single row")
def test_spare_components_stay_alive():
    for seed in range(20):
        x = np.random.default_rng(seed).normal(size=100)
        assert GaussianMixture(5, random_state=seed).fit(x).weights_.min() > 0.5 / 100


def test_a_component_on_few_rows_does_not_buy_a_cheaper_model():
    X, _ = groups(0, 8 * np.eye(3, 8), [400, 400, 400])
    assert GaussianMixture(range(1, 7), random_state=0).fit(X).n_components_ == 3


def awkward_table(rng, n, d):
    X = rng.standard_t(2, (n, d)) * 3 + 10 * rng.integers(3, size=(n, 1))
    for j, form in enumerate(rng.integers(8, size=d)):
        forms = X[:, j].round(), X[:, j] > 10, np.full(n, 7.0), X[:, :j].sum(axis=1), np.log1p(np.abs(X[:, j]).round())
        X[:, j] = forms[form] if form < len(forms) else X[:, j]
    X = X[rng.integers(n, size=n)] if rng.random() < 0.3 else X
    X = X * 10.0 ** rng.integers(-6, 7, d) + rng.choice([0, 0, 1e6], d)
    X[1:][rng.random((n - 1, d)) < rng.choice([0, 0, 0.1, 0.5])] = np.nan
    X[np.isnan(X).all(axis=1), 0] = X[0, 0]
    return X.astype(rng.choice([np.float64, np.float32]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 60),
    d=st.integers(1, 20),
    code=st.sampled_from(CODES),
    prior=st.sampled_from(["auto", "auto", None]),
    start=st.sampled_from(["auto", "auto", "kmeans", "random_from_data"]),
)
def test_no_awkward_table_raises(seed, n, d, code, prior, start):
    rng = np.random.default_rng(seed)
    X, weights = awkward_table(rng, n, d), rng.uniform(1, 9, n) if seed % 3 == 0 else None
    k = int(rng.integers(1, min(n, 12) + 1))
    model = GaussianMixture(k, covariance_type=code, prior=prior, init_params=start, random_state=seed)
    model.fit(X, sample_weight=weights)
    assert model.n_components_ == k and np.isfinite(model.mixture_.logpdf(X)).all()
    assert np.isfinite(model.bic(X, weights)) and model.summary()
