"""The prior on the covariances: its formulas, where it is used, and what it does for real tables."""

import json
import warnings

import dask.array as da
import numpy as np
import pytest
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import TYPES, agreement, groups, log_density, matrices, never_falls, start_at
from scipy.stats import multivariate_t
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture
from gaussmix.kernels.evidence import best_strengths
from gaussmix.parameters.families import CODES

codes = pytest.mark.parametrize("code", CODES)
WINE, CULTIVARS = load_wine(return_X_y=True)


def predictive_evidence(rows, strength):
    """By the chain rule: zero-mean rows, one at a time, under an inverse Wishart whose mean is the identity."""
    d, total = rows.shape[1], 0.0
    for i, row in enumerate(rows):
        dof, scale = strength + 2 + i, strength * np.eye(d) + rows[:i].T @ rows[:i]
        total += multivariate_t(np.zeros(d), scale / dof, df=dof).logpdf(row)
    return total


@pytest.mark.parametrize("block", [1, 3])
def test_the_strength_maximises_the_marginal_likelihood(block):
    rng = np.random.default_rng(0)
    parts = [rng.normal(size=(n, 3)) * rng.uniform(0.4, 1.6, 3) for n in (2, 9, 30)]
    pieces = parts if block == 3 else [part[:, [j]] for part in parts for j in range(3)]
    eigenvalues = np.array([np.linalg.eigvalsh(x.T @ x) if block == 3 else (x**2).sum(axis=0) for x in parts])
    dofs, found = np.array([2.0, 9, 30]), np.empty((1, 2))
    best_strengths(eigenvalues, dofs, np.array([[0, 0, 3]]), block, np.array([[0.0, 1e4]]), found)
    (strength, evidence), constant = found[0], dofs.sum() * 3 / 2 * np.log(np.pi)
    below, at, above = (sum(predictive_evidence(x, strength * step) for x in pieces) for step in (0.95, 1, 1.05))
    assert evidence - constant == pytest.approx(at, abs=1e-9)
    assert below < at > above


def test_the_covariances_and_the_objective_are_the_textbook_ones():
    X, labels = groups(0, 60 * np.eye(2, 3), [8, 14], [1, 2])
    model = GaussianMixture(2, prior_strength=5, init_params="kmeans", random_state=0).fit(X)
    parts = sorted((X[labels == c] for c in range(2)), key=lambda part: part[0, 0])
    scatters = np.array([len(part) * np.cov(part.T, bias=True) for part in parts])
    pooled = scatters.sum(axis=0) / 20
    target = pooled + 6 / (20 + 6) * (np.diag(np.diag(pooled)) - pooled)
    expected = [(scatter + 5 * target) / (len(part) + 5) for scatter, part in zip(scatters, parts, strict=True)]
    np.testing.assert_allclose(model.covariances_, expected, atol=1e-9)
    ratios = np.linalg.solve(model.covariances_, target)
    divergence = 0.5 * (np.einsum("kii->k", ratios) - np.linalg.slogdet(ratios)[1] - 3).sum()
    assert model.log_likelihood_ == pytest.approx(log_density(model.mixture_, X).sum())
    np.testing.assert_allclose(model.weights_, [(len(part) + 0.1) / 22.2 for part in parts])
    penalty = 0.1 * np.log(2 * model.weights_).sum() - 5 * divergence
    assert model.lower_bound_ * 22 == pytest.approx(model.log_likelihood_ + penalty)


@codes
def test_ample_rows_get_exact_maximum_likelihood(code):
    X = Mixture.random(3, 3, 5, 0, covariance_type="full").sample(2000, 0)[0]
    default, plain = (
        GaussianMixture(3, covariance_type=code, prior=prior, random_state=0).fit(X) for prior in ("auto", None)
    )
    assert default.prior_strength_ == 0 and "Steadied" not in default.summary()
    assert default.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-3)


@codes
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["auto", "em"])
@pytest.mark.parametrize("prior", ["auto", None])
@pytest.mark.parametrize("form", ["as measured", "with gaps", "in whole centimetres"])
def test_no_step_lowers_the_objective(code, solver, prior, form, iris):
    gaps = np.random.default_rng(0).random(iris.shape) < 0.1
    X = {"as measured": iris, "with gaps": np.where(gaps, np.nan, iris), "in whole centimetres": iris.round()}[form]
    options = {"solver": solver, "prior": prior, "tol": 0, "max_iter": 60, "init_params": "kmeans", "random_state": 0}
    model = GaussianMixture(3, covariance_type=code, **options).fit(X)
    assert len(model.lower_bounds_) == model.n_iter_ == 60
    assert never_falls(model.lower_bounds_) and model.lower_bounds_[-1] > model.lower_bounds_[0]


@pytest.mark.parametrize("code", ["VVE", "EVE"])
def test_a_fit_on_the_edge_of_ample_rows_settles(code):
    for seed in range(80, 90):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 4)) + 3 * rng.normal(size=(3, 4))[rng.integers(3, size=200)]
        X[rng.random(X.shape) < 0.25] = np.nan
        assert never_falls(GaussianMixture(3, covariance_type=code, random_state=0).fit(X).lower_bounds_)


@codes
@pytest.mark.parametrize("unit", [1e-100, 1e80])
def test_extreme_units_change_nothing(code, unit):
    X = groups(0, [[0, 0], [4, 4]], [30, 30], [1, 1.5])[0]
    plain, moved = (GaussianMixture(2, covariance_type=code, random_state=0).fit(rows) for rows in (X, X * unit))
    np.testing.assert_allclose(moved.mixture_.variances / unit**2, plain.mixture_.variances, rtol=5e-3)


def test_a_step_that_falls_is_recorded(faithful):
    """A ridge is no part of any objective, so with one the likelihood can fall."""
    start = start_at(GaussianMixture(2, random_state=0).fit(faithful).mixture_, "full")
    model = GaussianMixture(**start, reg_covar=0.5, solver="em").fit(faithful)
    assert model.converged_ and np.diff(model.lower_bounds_)[:3].max() < 0


@codes
def test_every_family_is_steadied_within_its_constraint(code):
    train, test = train_test_split(WINE, train_size=60, random_state=0)
    model = GaussianMixture(3, covariance_type=code, prior_strength=10, random_state=0).fit(train)
    volumes = np.linalg.slogdet(matrices(model.mixture_))[1]
    assert model.prior_strength_ == pytest.approx(10) and "Steadied by a prior" in model.summary()
    assert np.allclose(volumes, volumes[0], atol=1e-8, rtol=0) == (code[0] == "E")
    if code[2] != "I":
        with warnings.catch_warnings(action="ignore"):
            plain = GaussianMixture(3, covariance_type=code, prior=None, random_state=0).fit(train)
        assert model.score(test) > plain.score(test)


@pytest.mark.parametrize(("load", "least"), [(load_wine, 0.8), (load_breast_cancer, 0.55), (load_digits, 0.6)])
def test_real_tables_are_predicted_and_classified_well(load, least):
    X, X_new, y, y_new = train_test_split(*load(return_X_y=True), random_state=0)
    k, scale = len(set(y)), np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    model = GaussianMixture(k, random_state=0).fit(X)
    assert adjusted_rand_score(y_new, model.predict(X_new)) > least
    if load is load_digits:  # Spread over their rounding, so that a spike on a whole number earns nothing.
        X_new = X_new + np.random.default_rng(0).uniform(-0.5, 0.5, X_new.shape)
    tuned = max(
        sklearn.mixture.GaussianMixture(k, reg_covar=ridge, random_state=0).fit(X / scale).score(X_new / scale)
        for ridge in (1e-3, 1e-2, 0.1)
    )
    assert model.score(X_new) > tuned - np.log(scale).sum() - 0.1 * X.shape[1]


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


@pytest.mark.parametrize("kind", ["full", "diag", "tied"])
def test_a_steadied_fit_follows_units(kind):
    units = 10.0 ** np.random.default_rng(0).integers(-6, 7, 13)
    plain, moved = (GaussianMixture(3, covariance_type=kind, random_state=0).fit(X) for X in (WINE, WINE * units))
    assert moved.prior_strength_ == pytest.approx(plain.prior_strength_, rel=0.02)
    np.testing.assert_allclose(moved.mixture_.variances / units**2, plain.mixture_.variances, rtol=1e-3)


def test_every_source_of_rows_gets_the_same_prior(tmp_path):
    X = groups(0, 9 * np.eye(2, 6), [20, 30], [1, 1.5])[0]
    counts = np.random.default_rng(0).integers(1, 3, len(X))
    repeated, stream = np.repeat(X, counts, axis=0), GaussianMixture(2, random_state=0)
    np.save(tmp_path / "rows.npy", repeated)
    for batch in np.array_split(repeated, 3):
        stream.partial_fit(batch)
    expected = GaussianMixture(2, random_state=0).fit(repeated)
    sources = (X, None, counts), (tmp_path / "rows.npy",), (da.from_array(repeated, chunks=(16, 6)),)
    assert expected.prior_strength_ > 0
    for model in stream, *(GaussianMixture(2, random_state=0).fit(*source) for source in sources):
        assert model.prior_strength_ == pytest.approx(expected.prior_strength_, rel=0.02)
        np.testing.assert_allclose(model.covariances_, expected.covariances_, atol=0.01)


def test_fixed_parameters_stay_under_a_prior():
    X, truth = (
        groups(0, 9 * np.eye(2, 6), [12, 12])[0] * [1, 1, 1, 1, 1, 0],
        Mixture([0.5, 0.5], 9 * np.eye(2, 6), [np.eye(6)] * 2),
    )
    model = GaussianMixture(**start_at(truth, "full"), fixed={"means": [0], "covariances": [1]}).fit(X)
    assert model.prior_strength_ > 0 and never_falls(model.lower_bounds_)
    assert (model.means_[0] == truth.means[0]).all() and np.allclose(model.covariances_[1], np.eye(6))


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
@pytest.mark.parametrize("decimals", [2, 0])
def test_the_criteria_match_the_table_and_the_likelihood_is_plain(criterion, decimals):
    X = WINE[:, :5].round(decimals)
    model = GaussianMixture(range(1, 6), criterion=criterion, random_state=0).fit(X)
    assert getattr(model, criterion)(X) == pytest.approx(model.selection_[criterion].min())
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X))


@pytest.mark.parametrize("off", [{"prior": None}, {"prior_strength": 0}, {"reg_covar": 0}])
def test_the_way_back_to_maximum_likelihood(off):
    X = np.random.default_rng(0).normal(size=(20, 4))
    model = GaussianMixture(**off).fit(X)
    assert model.prior_strength_ == 0 < GaussianMixture().fit(X).prior_strength_
    np.testing.assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "none"}, "prior must be 'auto' or None"),
        ({"prior_strength": -1}, "prior_strength must be 'auto' or a number"),
        ({"prior": None, "prior_strength": 3}, "prior=None turns it off"),
        ({"reg_covar": 1e-6, "prior_strength": 3}, "reg_covar turns it off"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(WINE)


def test_the_command_line_says_when_it_steadied(cli):
    np.save("wine.npy", WINE)
    command = "fit", "wine.npy", "-k", 3, "--covariance", "full"
    assert "covariances were drawn toward their average" in cli(*command)[1]
    assert json.loads(cli(*command, "--prior", "none", "--json")[1])["fit"]["prior_strength"] == 0
    assert "--prior must be one of 'auto', 'none'" in cli(*command, "--prior", "off")[2]


def test_a_trial_that_fails_does_not_end_the_search():
    X = np.append(groups(0, [0, 8], [60, 60])[0], [4.0, 4.0])
    with warnings.catch_warnings(action="ignore", category=DegenerateFitWarning):
        assert GaussianMixture(range(1, 9), reg_covar=0, random_state=0).fit(X).n_components_ == 2
    with pytest.raises(ValueError, match="ill-defined empirical covariance"):
        GaussianMixture(2, reg_covar=0).fit(np.ones((9, 2)))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("apart", [5, 12])
def test_a_mean_that_was_never_observed_is_named_and_gets_no_standard_error(kind, apart):
    X, labels = groups(0, [[0, 0], [apart, apart]], [200, 200])
    X[labels == 1, 1] = np.nan
    with pytest.warns(
        DegenerateFitWarning, match="Hardly any row of component 1 has column 1, so its mean there is not"
    ):
        model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    errors = model.bootstrap(X, 19).standard_errors
    assert np.isnan(errors["means"]).tolist() == [[False, False], [False, True]]
    assert np.isnan(errors["covariances"]).any() == (kind in ("full", "diag"))
    assert "not determined" in model.summary().partition("Uncertainty")[2]


def test_columns_that_are_never_seen_together_are_named():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[:200, 0] = X[200:, 2] = np.nan
    with pytest.warns(DegenerateFitWarning, match="has both column 0 and column 2"):
        GaussianMixture().fit(X)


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
