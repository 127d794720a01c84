"""Wild rows, junk, and groups that are not Gaussian."""

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, fit, kinds, punched, seeds
from oracle import groups
from sklearn import datasets

from gaussmix import GaussianMixture, Mixture, OutlierWarning, metrics


def named(model, X):
    return np.flatnonzero(model.outlier_probability(X) > 0.5).tolist()


def mistyped(faithful, value=790):
    X = faithful.copy()
    X[5, 1] = value
    return X


@pytest.mark.parametrize("k", [1, 2, "auto"])
@pytest.mark.parametrize("value", [179, 790, -999, 1e30])
def test_one_typing_mistake_is_named_and_changes_nothing(faithful, k, value):
    X = mistyped(faithful, value)
    with pytest.warns(OutlierWarning, match=r"1 wild row.*row 5 \(2.883, "):
        model = fit(X, k)
    assert named(model, X) == [5] and model.outlier_fraction_ == pytest.approx(1 / 272, rel=0.01)
    np.testing.assert_allclose(model.means_, fit(np.delete(X, 5, axis=0), k).means_, rtol=1e-3)
    assert model.log_likelihood_ == pytest.approx(272 * model.score(X)) and "Outliers: 0.4%" in model.summary()


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_wild_rows_do_not_hide_each_other(faithful, missing, k):
    X = faithful.copy()
    X[[5, 50, 90, 100], 1] *= 10
    X[7, 0] = 1e5
    X[101:] = punched(X[101:], missing, 0)
    with pytest.warns(OutlierWarning, match="5 wild rows"):
        assert named(fit(X, k), X) == [5, 7, 50, 90, 100]


@pytest.mark.parametrize("source", ["array", "file", "dask"])
def test_a_wild_row_is_found_outside_the_sample_and_a_rare_group_is_kept(source, tmp_path):
    X, _ = groups(0, [[0, 0], [8, 8], [-25, 25]], [40_000, 40_000, 12])
    data = X = np.insert(X, 70_001, [3, 900], axis=0)
    if source == "file":
        pd.DataFrame(X, columns=["a", "b"]).to_parquet(data := tmp_path / "rows.parquet")
    elif source == "dask":
        data = pytest.importorskip("dask.array").from_array(X, chunks=(30_000, 2))
    with pytest.warns(OutlierWarning, match=r"1 wild row.*row 70001 "):
        model = fit(data, 3)
    assert model.weights_[0] * len(X) == pytest.approx(12.1, abs=0.01)  # with the prior's tenth of a row


@pytest.mark.parametrize("settings", [{"noise": False}, {"prior": None}, {"reg_covar": 1e-6}])
def test_every_row_counts_on_request(faithful, settings):
    X = mistyped(faithful)
    model = fit(X, 1, **settings)
    assert model.outlier_fraction_ == 0 and not model.outlier_probability(X).any()
    np.testing.assert_allclose(model.means_[0], X.mean(axis=0))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
@pytest.mark.parametrize("kind", ["diag", "full"])
def test_real_tables_lose_no_rows(name, kind):
    X = getattr(datasets, f"load_{name}")().data
    assert [fit(X, k, kind=kind).outlier_fraction_ for k in (1, 2, 3)] == [0, 0, 0]


@seeds
@pytest.mark.parametrize("k", [1, 2, 3])
def test_heavy_tails_point_masses_and_rare_groups_lose_no_rows(seed, k):
    rng = np.random.default_rng(seed)
    bulk = rng.normal(size=(1000, 2))
    rare, mass = rng.normal(30, 1, (6, 2)), np.full((6, 2), 30.0)
    for X in rng.standard_t(3, (1000, 2)), rng.lognormal(size=(1000, 2)), np.r_[bulk, rare], np.r_[bulk, mass]:
        assert fit(X, k).outlier_fraction_ == 0


@kinds
@pytest.mark.parametrize(("d", "share"), [(1, 0.2), (2, 0.4), (8, 0.05), (20, 0.4)])
def test_a_flat_background_finds_the_groups_and_the_share_of_junk(kind, d, share):
    truth, rng = Mixture.random(3, d, 7, 0, covariance_type=kind), np.random.default_rng(0)
    clean = truth.sample(round(5000 * (1 - share)), 0)[0]
    X = np.r_[clean, rng.uniform(clean.min(axis=0) - 8, clean.max(axis=0) + 8, (5000 - len(clean), d))]
    model = fit(X, "auto", kind=kind, noise=True)
    assert model.n_components_ == 3 and model.outlier_fraction_ == pytest.approx(share, abs=0.02)
    if d > 2:  # In fewer columns, junk that lies under the groups costs precision.
        assert metrics.parameter_distance(truth, model) < 1.15 * metrics.parameter_distance(
            truth, fit(clean, 3, kind=kind)
        )


def test_a_flat_background_fades_on_clean_data(faithful):
    model = fit(groups(0, [[0, 0], [6, 6]], [1000, 1000])[0], noise=True)
    assert model.converged_ and model.outlier_fraction_ < 0.005


def test_the_bootstrap_and_a_stream_set_the_same_row_aside(faithful):
    X = mistyped(faithful)
    with pytest.warns(OutlierWarning):
        model = fit(X)
    assert model.bootstrap(X, 49).standard_errors["means"].max() < 1
    model.partial_fit(X[:20])
    assert named(model, X) == [5] and model.means_[0, 1] == pytest.approx(54.5, abs=0.5)


@pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")
@pytest.mark.parametrize("shape", ["t", "skew"])
def test_groups_that_are_not_gaussian_are_counted_by_their_peaks(shape):
    counts = []
    for rng in map(np.random.default_rng, range(6)):
        spread = rng.standard_t(4, (3000, 2)) if shape == "t" else rng.gamma(3, 0.7, (3000, 2))
        X = spread + np.repeat([[0, 0], [12, 0], [5, 12]], 1000, axis=0)
        model = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(X)
        counts.append(len(model.mixture_.modes()[0]))
        assert model.n_components_ > 3 and f"form {counts[-1]} groups" in model.summary()
    assert counts.count(3) >= 5  # Now and then a fit has a peak that the truth lacks.


def test_a_saved_model_predicts_outliers(cli, faithful):
    pd.DataFrame(X := mistyped(faithful), columns=["a", "b"]).to_csv("rows.csv", index=False)
    assert "row 5 (2.883, 790)" in cli("fit", "rows.csv", "-k", 2, "--covariance", "full", "-o", "m.json")[2]
    with pytest.warns(OutlierWarning):
        model = fit(X)
    for path in "m.json", FIXTURES / "mixture-v2.json":
        cli("predict", path, "rows.csv", "-o", "out.csv")
        table = pd.read_csv("out.csv")
        np.testing.assert_allclose(table.outlier_probability, model.outlier_probability(X), atol=1e-6)
        np.testing.assert_allclose(table.log_density[:5], model.score_samples(X)[:5], rtol=1e-4)
    assert "Outliers" not in cli("fit", "rows.csv", "-k", 1, "--no-noise")[1]
    assert "Outliers" in cli("fit", "rows.csv", "--noise", "--plot", "fit.png")[1]


def test_predict_names_groups_only_where_components_share_a_peak(cli):
    pd.DataFrame({"x": [0, 3, 9]}).to_csv("rows.csv", index=False)
    Mixture([0.4, 0.2, 0.4], [0, 1, 9], [1, 4, 1], ["x"]).save("m.json")
    assert [line.split(",")[-1] for line in cli("predict", "m.json", "rows.csv")[1].split()] == ["group", "0", "0", "1"]


@pytest.mark.parametrize("start", ["k-means++", "random_from_data"])
def test_noise_does_not_take_the_rows_from_a_narrow_start(faithful, start):
    X = mistyped(faithful)
    for seed in range(8):
        with pytest.warns(OutlierWarning):
            assert named(fit(X, seed=seed, init_params=start), X) == [5]
        assert fit(faithful, seed=seed, init_params=start, noise=True).outlier_fraction_ < 0.3


def test_a_tenfold_gap_counts_in_any_tail():
    X = np.random.default_rng(0).standard_cauchy(500)
    X[3] = 30 * np.abs(X).max()
    with pytest.warns(OutlierWarning):
        assert named(fit(X, 1), X) == [3]


def test_copies_of_one_mistake_do_not_hide_each_other():
    X = np.random.default_rng(0).normal(size=82)
    X[[3, 8, 13]] = -999
    with pytest.warns(OutlierWarning):
        assert named(fit(X, 1), X) == [3, 8, 13]
