"""The prior on the covariances: its formulas, and where it is used."""

import warnings

import dask.array as da
import numpy as np
import pytest
from helpers import WINE, codes
from oracle import groups, log_density, matrices, never_falls
from sklearn.model_selection import train_test_split

from gaussmix import GaussianMixture, Mixture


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


@codes
@pytest.mark.parametrize("unit", [1e-100, 1e80])
def test_extreme_units_change_nothing(code, unit):
    X = groups(0, [[0, 0], [4, 4]], [30, 30], [1, 1.5])[0]
    plain, moved = (GaussianMixture(2, covariance_type=code, random_state=0).fit(rows) for rows in (X, X * unit))
    np.testing.assert_allclose(moved.mixture_.variances / unit**2, plain.mixture_.variances, rtol=5e-3)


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


@pytest.mark.parametrize("off", [{"prior": None}, {"prior_strength": 0}, {"reg_covar": 0}])
def test_the_way_back_to_maximum_likelihood(off):
    X = np.random.default_rng(0).normal(size=(20, 4))
    model = GaussianMixture(**off).fit(X)
    assert model.prior_strength_ == 0 < GaussianMixture().fit(X).prior_strength_
    np.testing.assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "none"}, "prior must be 'auto', None or a Mixture"),
        ({"prior_strength": -1}, "prior_strength must be 'auto' or a number"),
        ({"prior": None, "prior_strength": 3}, "prior=None turns it off"),
        ({"reg_covar": 1e-6, "prior_strength": 3}, "reg_covar turns it off"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(WINE)
