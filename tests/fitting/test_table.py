import numpy as np
import pytest
from scipy.special import entr

from gaussmix import GaussianMixture, Mixture
from gaussmix.data.inputs import as_rows
from gaussmix.fitting.skew import skewed_columns


@pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")
@pytest.mark.parametrize("weighted", [False, True])
def test_the_columns_follow_their_definitions(faithful, weighted):
    weights = 1 + np.arange(272) % 3 * weighted
    model = GaussianMixture([1, 2, 3, 4, 5], covariance_type="tied", random_state=0).fit(
        faithful, sample_weight=weights
    )
    table, n, k, r = model.selection_, weights.sum(), model.n_components_, model.predict_proba(faithful)
    deviance, p = -2 * table["log_likelihood"], table["n_parameters"]
    np.testing.assert_allclose(table["caic"], deviance + p * (np.log(n) + 1))
    np.testing.assert_allclose(table["sabic"], deviance + p * np.log((n + 2) / 24))
    assert table["entropy"][k - 1] == pytest.approx(1 - weights @ entr(r).sum(axis=1) / (n * np.log(k)))
    assert table["smallest_class"][k - 1] == pytest.approx(np.bincount(r.argmax(axis=1), weights).min() / n)
    assert table["entropy"][0] == table["smallest_class"][0] == 1


@pytest.mark.parametrize("counts", [2, [1, 2, 3]])
def test_a_sample_stands_for_many_rows(counts):
    X = Mixture([0.8, 0.2], [0, 3], [1, 1]).sample(200_000, 0)[0]
    model = GaussianMixture(counts, random_state=0).fit(X)
    own, r = model.selection_["n_components"] == 2, model.predict_proba(X)
    assert model.selection_["entropy"][own] == pytest.approx(1 - entr(r).sum(axis=1).mean() / np.log(2), abs=0.01)
    assert model.selection_["smallest_class"][own] == pytest.approx(r.argmax(axis=1).mean(), abs=0.01)


def test_only_columns_that_logs_would_mend_are_called_skewed():
    z = np.random.default_rng(0).normal(size=1000)
    far_group = np.where(np.arange(1000) < 900, 5, 200) + z
    columns = [np.exp(1.5 * z), 50 + z, np.exp(0.3 * z), far_group, np.exp(1.5 * z) - 1, np.ones(1000), np.exp(z)]
    assert skewed_columns(as_rows(np.transpose(columns))) == [0, 6]
