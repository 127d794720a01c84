"""Many data sets at once, against a loop of single fits."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import punched

from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture, OutlierWarning
from gaussmix.fitting import many, many_em

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")


def data_sets(count, d, k=2, seed=0, separation=6):
    rng = np.random.default_rng(seed)
    truths = (Mixture.random(k, d, separation, rng, covariance_type="full") for _ in range(count))
    return [truth.sample(rng.integers(50, 300), rng)[0] * 10.0 ** rng.integers(-4, 5) for truth in truths]


def assert_same(found, expected):
    assert found.fit_info.keys() == expected.fit_info.keys()
    assert found.fit_info["covariance_type"] == expected.fit_info["covariance_type"]
    np.testing.assert_allclose(found.weights, expected.weights, atol=5e-3)
    np.testing.assert_allclose(found.variances, expected.variances, rtol=2e-2)
    assert (np.abs(found.means - expected.means) < 0.01 * np.sqrt(expected.variances)).all()
    for key in {"log_likelihood", "bic", "icl", "lower_bound", "n_rows", "total_weight"} & found.fit_info.keys():
        assert found.fit_info[key] == pytest.approx(expected.fit_info[key], abs=0.1)


@pytest.mark.parametrize(
    ("d", "model"),
    [
        (1, GaussianMixture(2)),
        (1, GaussianMixture([1, 2, 3], covariance_type="auto")),
        (1, GaussianMixture("auto")),
        (2, GaussianMixture(2, prior=None)),
        (2, GaussianMixture(2, reg_covar=1e-12, tol=1e-9)),
        (3, GaussianMixture(2, covariance_type="VEV")),
        (3, GaussianMixture([1, 2], covariance_type=["diag", "tied", "full"], criterion="icl")),
        (1, BayesianGaussianMixture(4)),
        (
            2,
            BayesianGaussianMixture(
                3, covariance_type="diag", weight_concentration_prior_type="dirichlet_distribution"
            ),
        ),
    ],
    ids=str,
)
def test_a_batch_gives_the_optima_of_a_loop(d, model):
    sets = data_sets(12, d)
    for X, mixture in zip(sets, model.set_params(random_state=0).fit_many(sets), strict=True):
        assert_same(mixture, model.fit(X).mixture_)


def test_plain_sets_make_no_trip_of_their_own(monkeypatch):
    monkeypatch.setattr(many_em, "fit_mixture", lambda *_: pytest.fail("A set was fitted alone."))
    assert len(GaussianMixture(2, random_state=0).fit_many(data_sets(200, 1))) == 200


def test_a_fit_depends_neither_on_the_other_sets_nor_on_threads():
    sets, model = data_sets(20, 2, 4, separation=1), GaussianMixture(4, random_state=0)
    together = model.fit_many(sets)
    assert model.set_params(n_jobs=1).fit_many(sets) == together
    for X, mixture in zip(sets[:5], together, strict=False):
        np.testing.assert_allclose(model.fit_many([X])[0].means, mixture.means, rtol=1e-9)


def test_weights_gaps_rounding_and_names_are_each_sets_own(faithful):
    counted, counts = np.unique(faithful[:, 1], return_counts=True)
    sets = [counted, np.r_[faithful[:, 0], np.nan], punched(faithful, 0.1, 0), faithful.round()]
    sets += [pd.DataFrame(faithful, columns=["a", "b"]), np.float32(faithful)]
    weights, model = [counts, *[None] * 5], GaussianMixture(2, random_state=0)
    for X, own, mixture in zip(sets, weights, model.fit_many(sets, weights), strict=True):
        expected = model.fit(X, sample_weight=own).mixture_
        assert_same(mixture, expected)
        assert mixture.feature_names == expected.feature_names
        assert all(mixture.fit_info[key] == expected.fit_info[key] for key in ("rounded_columns", "n_blank_rows"))


def test_a_set_that_cannot_be_fitted_loses_no_other():
    good = data_sets(2, 1)
    sets = [good[0], [], [1.0], np.full(9, np.nan), [1, 2, np.inf, 4], ["a", "b"], good[1]]
    with pytest.warns(UserWarning, match="Could not fit 5 data sets: data set 1, .* The data is empty") as caught:
        found = GaussianMixture(2, random_state=0).fit_many(sets)
    assert len(caught) == 1 and [mixture is None for mixture in found] == [False, *[True] * 5, False]


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("n_wild", [1, 3])
def test_wild_rows_are_set_aside_as_in_a_single_fit(k, n_wild):
    sets = [X / X.std() for X in data_sets(6, 1, k)]
    sets[4][:n_wild, 0] += 90 + np.arange(n_wild)
    with pytest.warns(OutlierWarning, match="in data set 4\\."):
        found = GaussianMixture(k, random_state=0).fit_many(sets)
    assert found[4].fit_info["outlier_fraction"] * len(sets[4]) == pytest.approx(n_wild, abs=0.1)


def test_arrays_of_sets_and_what_is_not_one(faithful):
    model, cube = GaussianMixture(2, random_state=0), faithful.reshape(2, -1, 2)
    assert model.fit_many(cube) == model.fit_many(list(cube)) and model.fit_many([]) == []
    assert [mixture.n_features for mixture in model.fit_many(faithful.T)] == [1, 1]
    assert not hasattr(model, "means_")
    with pytest.raises(TypeError, match="sequence of data sets"):
        model.fit_many(pd.DataFrame(faithful))
    with pytest.raises(ValueError, match="sample_weights has 1"):
        model.fit_many(cube, [None])
    with pytest.raises(ValueError, match="Unknown covariance type"):
        GaussianMixture(covariance_type="round").fit_many(cube)


def test_the_results_are_whole_mixtures(tmp_path):
    (X,) = data_sets(1, 2)
    (mixture,) = GaussianMixture([1, 2, 3], random_state=0).fit_many([X])
    mixture.save(tmp_path / "model.json")
    assert Mixture.load(tmp_path / "model.json") == mixture == pickle.loads(pickle.dumps(mixture))
    assert mixture.logpdf(X).sum() == pytest.approx(mixture.fit_info["log_likelihood"])
    assert not mixture.means.flags.writeable and "Runners-up among 3" in mixture._repr_html_()


def test_working_memory_does_not_grow_with_the_sets(monkeypatch):
    monkeypatch.setattr(many, "_MOST_SETS", 64)
    X, model, peaks = np.random.default_rng(0).normal(size=(1280, 1000)), GaussianMixture(n_jobs=1), []
    for count in 128, 128, 1280:
        tracemalloc.start()
        model.fit_many(X[:count])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.6 * peaks[1]
