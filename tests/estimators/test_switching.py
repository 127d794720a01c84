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
