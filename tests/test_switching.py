"""Code that was written for scikit-learn, and the containers that it passes."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
import xarray
from oracle import TYPES, groups, log_joint

from gaussmix import GaussianMixture, Mixture, MomentMixture

X = groups(0, [[0, 0], [8, 8]], [100, 100])[0].round(2)


@pytest.mark.parametrize("make", [GaussianMixture, MomentMixture])
def test_numpys_global_seed_counts(make):
    def draws(seed):
        np.random.seed(seed)  # noqa: NPY002
        return make(2).fit(X).sample(5)[0]

    assert np.array_equal(draws(0), draws(0)) and not np.array_equal(draws(0), draws(1))


@pytest.mark.parametrize(
    "wrap",
    [
        xarray.DataArray,
        lambda X: xarray.DataArray(X).chunk(50),
        lambda X: xarray.Dataset({"a": ("row", X[:, 0]), "b": ("row", X[:, 1])}).chunk(50),
        lambda X: pd.DataFrame(X, dtype=object),
        lambda X: pd.DataFrame(X).map(lambda value: Decimal(str(value))),
        lambda X: pd.DataFrame(X).astype("category"),
        lambda X: dd.from_pandas(pd.DataFrame(X).astype("category"), 2),
    ],
)
def test_numbers_in_any_container(wrap):
    np.testing.assert_allclose(*(GaussianMixture(2, random_state=0).fit(rows).means_ for rows in (X, wrap(X))))


def test_an_object_column_may_have_gaps_but_no_text():
    frame = pd.DataFrame({"a": pd.Series([1, None, Decimal(3), pd.NA], dtype=object)})
    assert GaussianMixture().fit(frame).means_.item() == pytest.approx(2)
    with pytest.raises(ValueError, match="Column 'a' holds"):
        GaussianMixture().fit(frame.fillna("007"))


@pytest.mark.parametrize("weight", [0.3333, 0.33])
def test_weights_from_a_paper_and_a_float_for_a_count(weight):
    model = GaussianMixture(3, covariance_type="spherical")
    model.weights_, model.means_, model.covariances_ = np.full(3, weight), np.array([[0.0], [2], [9]]), np.ones(3)
    assert model.mixture_.weights.sum() == pytest.approx(1, abs=1e-15)
    assert len(model.sample(1e2)[0]) == len(model.mixture_.sample(1e2)[0]) == 100
    with pytest.raises(ValueError, match="n_samples"):
        model.sample(2.5)


@pytest.mark.parametrize("kind", [*TYPES, "VEV", "auto"])
def test_it_is_their_class_with_their_helpers(kind):
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    assert isinstance(model, sklearn.mixture.GaussianMixture)
    np.testing.assert_allclose(model._estimate_weighted_log_prob(X), log_joint(model.mixture_, X))
    np.testing.assert_allclose(model._estimate_log_prob_resp(X)[0], model.score_samples(X))


def test_a_subclass_that_changes_their_loop_is_told():
    class Tempered(GaussianMixture):
        def _m_step(self, X, log_resp):
            super()._m_step(X, log_resp / 2)

    with pytest.raises(TypeError, match="Tempered overrides _m_step"):
        Tempered(2).fit(X)


@pytest.mark.parametrize("kind", TYPES)
def test_a_bayesian_mixture_keeps_its_responsibilities(kind):
    rows = groups(0, [[0, 0], [3, 3]], [12, 40])[0]
    theirs = sklearn.mixture.BayesianGaussianMixture(n_components=3, covariance_type=kind, max_iter=999, random_state=0)
    mixture = Mixture.from_sklearn(theirs.fit(rows))
    np.testing.assert_allclose(mixture.responsibilities(rows), theirs.predict_proba(rows), atol=1e-9)
    assert np.ptp(mixture.logpdf(rows) - theirs.score_samples(rows)) < 1e-9


def test_counts_and_the_rows_that_they_stand_for_give_the_same_intervals():
    values, counts = np.arange(8.0), np.array([30, 90, 160, 220, 220, 160, 90, 30])
    ends = [
        GaussianMixture(random_state=0).fit(x, sample_weight=w).bootstrap(x, 3999, w).intervals()["covariances"]
        for x, w in [(values, counts), (np.repeat(values, counts), None)]
    ]
    np.testing.assert_allclose(*ends, atol=0.02)


def reordered(how):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 4000)
    frame = pd.DataFrame({"x": x, "w": 1.0 + 99 * (x > 8), "key": rng.integers(500, size=4000)})
    lazy, keys = dd.from_pandas(frame, npartitions=8), dd.from_pandas(pd.DataFrame({"key": range(500)}), npartitions=7)
    ways = {"shuffle": lambda: lazy.shuffle("key"), "set_index": lambda: lazy.set_index("key")}
    return frame, ways.get(how, lambda: lazy.merge(keys, on="key"))()[["x", "w"]]


@pytest.mark.parametrize("how", ["shuffle", "set_index", "merge"])
def test_a_reordered_dask_frame_keeps_its_weights_and_predictions_on_their_rows(how):
    frame, lazy = reordered(how)
    for rows, weights in (lazy, "w"), (lazy[["x"]], lazy.w):
        model = GaussianMixture(random_state=0).fit(rows, sample_weight=weights)
        assert model.means_.item() == pytest.approx(np.average(frame.x, weights=frame.w))
    scored = lazy.assign(score=model.score_samples(lazy[["x"]])).compute()
    np.testing.assert_allclose(scored.score, model.score_samples(scored[["x"]]))
    assert len(model.fit_predict(lazy, sample_weight="w").compute()) == 4000
    assert model.predict_proba(lazy[["x"]]).compute().shape == (4000, 1)


def test_separate_weights_for_a_reordered_frame_are_refused():
    frame, lazy = reordered("shuffle")
    rows, unshuffled = lazy[["x"]], dd.from_pandas(frame.w, npartitions=8)
    pairs = [(rows, frame.w.to_numpy()), (rows, unshuffled), (rows.values, lazy.w.values), (rows.values, frame.w)]
    for rows, weights in pairs:
        with pytest.raises(ValueError, match="order changes each time"):
            GaussianMixture().fit(rows, sample_weight=weights)
