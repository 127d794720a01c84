"""BayesianGaussianMixture: scikit-learn's steps on request, a true bound, and pruning by default."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from helpers import WINE, kinds, punched, seeds
from oracle import agreement, never_falls, variational_bound

from gaussmix import BayesianGaussianMixture, Mixture, plot

THEIR_DEFAULTS = {"tol": 1e-3, "reg_covar": 1e-6, "max_iter": 100, "init_params": "kmeans"}
priors = pytest.mark.parametrize("prior_type", ["dirichlet_process", "dirichlet_distribution"])
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fit(X, k=10, kind="full", weights=None, **settings):
    settings = {"random_state": 0, **settings}
    return BayesianGaussianMixture(k, covariance_type=kind, **settings).fit(X, sample_weight=weights)


@unconverged
@kinds
@priors
@pytest.mark.parametrize(("d", "start"), [(1, "kmeans"), (4, "kmeans"), (3, "random")])
def test_with_scikit_learns_values_it_takes_their_steps(kind, prior_type, d, start, iris):
    X = iris[:, :d] + np.random.default_rng(0).normal(0, 0.01, (150, d))
    settings = {**THEIR_DEFAULTS, "init_params": start, "weight_concentration_prior_type": prior_type}
    theirs = sklearn.mixture.BayesianGaussianMixture(n_components=6, covariance_type=kind, random_state=0, **settings)
    theirs.fit(X)
    ours = fit(X, 6, kind, solver="em", **settings)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for name in (name for name in vars(theirs) if name.endswith("_") and name != "converged_"):
        expected = getattr(theirs, name)
        expected = np.squeeze(expected) if name.startswith("lower_bound") else expected  # Theirs is (1,) if tied.
        assert np.shape(getattr(ours, name)) == np.shape(expected), name
        np.testing.assert_allclose(getattr(ours, name), expected, rtol=1e-8, atol=1e-8, err_msg=name)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=0, atol=1e-8)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=0, atol=1e-8)


@unconverged
@kinds
@priors
def test_the_bound_is_the_plain_one_less_a_constant_and_never_falls(kind, prior_type):
    X = Mixture.random(3, 2, 3, 0, covariance_type=kind).sample(200, 0)[0]
    settings = {"weight_concentration_prior_type": prior_type, "weight_concentration_prior": 0.02}
    model = fit(X, 5, kind, init_params="random", solver="em", max_iter=1, tol=0, warm_start=True, **settings)
    constants = []
    for _ in range(6):
        shares = model.predict_proba(X)
        constants.append(model.fit(X).lower_bound_ - variational_bound(model, X, shares))
    np.testing.assert_allclose(constants, constants[0], rtol=0, atol=1e-6)
    searched = fit(X, 5, kind, **settings)
    assert never_falls(searched.lower_bounds_) and searched.lower_bound_ > model.lower_bound_
    true_bound = variational_bound(searched, X, searched.predict_proba(X))
    assert searched.lower_bound_ - true_bound == pytest.approx(constants[0], abs=1e-3)


@seeds
@pytest.mark.parametrize(
    ("kind", "d", "n"), [("full", 1, 500), ("full", 5, 50_000), ("diag", 30, 2000), ("tied", 3, 2000)]
)
def test_from_fifteen_components_it_keeps_the_true_ones(kind, d, n, seed):
    X, labels = Mixture.random(3, d, 6, seed, covariance_type=kind).sample(n, seed)
    model = fit(X, 15, kind)
    assert model.converged_ and model.n_components_ == model.mixture_.n_components == 3
    assert model.means_.shape == (15, d) and agreement(labels, model.predict(X)) > 0.98
    np.testing.assert_array_equal(model.mixture_.means, model.means_[:3])


@unconverged
@kinds
@priors
def test_on_real_tables_its_bound_is_at_least_scikit_learns(kind, prior_type, iris, faithful):
    for X in iris, faithful, WINE[:, :6], WINE[:, 12:]:
        settings = {"n_components": 8, "covariance_type": kind, "weight_concentration_prior_type": prior_type}
        theirs = sklearn.mixture.BayesianGaussianMixture(**settings, random_state=0).fit(X)
        assert BayesianGaussianMixture(**settings, random_state=0).fit(X).lower_bound_ > theirs.lower_bound_ - 0.01


def test_it_follows_units_and_counts_weights_as_rows(faithful):
    model, weights = fit(faithful), np.random.default_rng(0).integers(1, 4, 272)
    np.testing.assert_allclose(fit(faithful * [1e-7, 1e5]).means_ / [1e-7, 1e5], model.means_, rtol=1e-4)
    weighted, repeated = fit(faithful, weights=weights), fit(np.repeat(faithful, weights, axis=0))
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_, abs=0.01)


@kinds
def test_gaps_and_constant_and_repeated_columns(kind):
    X, labels = Mixture.random(3, 4, 7, 0, covariance_type=kind).sample(1500, 0)
    model = fit(punched(X, 0.15, 0), kind=kind)
    assert model.n_components_ == 3 and never_falls(model.lower_bounds_)
    assert agreement(labels, model.predict(X)) > 0.98
    awkward = fit(np.c_[X, X[:, 0], np.full(1500, 7.0)], kind=kind)
    assert awkward.converged_ and np.isfinite(awkward.lower_bound_)


def test_files_and_dask_give_the_fit_of_the_array(tmp_path):
    X = Mixture.random(3, 2, 6, 0).sample(30_000, 0)[0]
    pd.DataFrame(X, columns=["a", "b"]).to_parquet(tmp_path / "rows.parquet")
    expected = fit(X).lower_bound_
    for source in tmp_path / "rows.parquet", pytest.importorskip("dask.array").from_array(X, chunks=(7000, 2)):
        assert fit(source).lower_bound_ == pytest.approx(expected, abs=0.1)


def test_samples_copies_and_pictures_use_the_components_in_use(faithful):
    model = fit(faithful, 8, init_params="kmeans", solver="em")
    X, labels = model.sample(500)
    assert model.n_components_ == 2 and (model.predict(X) == labels).mean() > 0.98
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.score_samples(X), model.score_samples(X))
    assert "In use: 2 of 8" in model.summary()
    assert plot.convergence(model).get_ylabel() == "bound on the log-evidence"
    model.means_ += 1
    np.testing.assert_allclose(model.score_samples(X + 1), other.score_samples(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": "auto"}, "n_components must be an integer"),
        ({"kind": "VEV"}, "covariance_type must be one of"),
        ({"weight_concentration_prior": 0}, "above 0"),
        ({"mean_prior": [1, 2, 3]}, "shape"),
        ({"covariance_prior": [[1, 2], [2, 1]]}, "positive-definite"),
    ],
)
def test_bad_settings_are_named(faithful, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(faithful, **settings)


def test_the_command_line(cli, faithful_csv):
    status, out, _ = cli("fit", faithful_csv, "--method", "bayes", "-o", "m.json", "--report", "fit.html")
    assert status == 0 and "variational Bayes" in out and "In use: 2 of 20" in out
    assert cli("show", "m.json")[1] == out and cli("predict", "m.json", faithful_csv)[0] == 0
    assert "--bootstrap cannot be used" in cli("fit", faithful_csv, "--method", "bayes", "--bootstrap", 9)[2]


@unconverged
@pytest.mark.parametrize("concentration", [10, 100, 1e4])
def test_a_prior_that_favours_every_component_is_searched_as_well(iris, concentration):
    settings = {
        "weight_concentration_prior": concentration,
        "weight_concentration_prior_type": "dirichlet_distribution",
    }
    theirs = sklearn.mixture.BayesianGaussianMixture(n_components=6, random_state=0, **settings).fit(iris)
    assert fit(iris, 6, **settings).lower_bound_ > theirs.lower_bound_ - 0.01
