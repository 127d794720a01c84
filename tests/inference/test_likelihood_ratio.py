import numpy as np
import pytest
from helpers import punched

from gaussmix import GaussianMixture, Mixture


def run(X, k, count=99, weights=None, **settings):
    return GaussianMixture(k, random_state=0, **settings).likelihood_ratio_tests(X, count, weights)


def test_the_statistic_is_twice_the_gain(iris):
    found = run(iris, [1, 2, 3], 19, prior=None)
    likelihoods = [GaussianMixture(k, prior=None, random_state=0).fit(iris).log_likelihood_ for k in (1, 2, 3)]
    np.testing.assert_allclose(found["statistic"], 2 * np.diff(likelihoods), atol=0.01)
    assert found["n_components"].tolist() == [1, 2] and found["p_value"].tolist() == [0.05, 0.05]


def test_a_true_k_has_uniform_p_values():
    draws = (Mixture([1], [0], [1]).sample(80, seed)[0] for seed in range(100))
    p = np.array(
        [GaussianMixture(random_state=i).likelihood_ratio_tests(X, 39)["p_value"][0] for i, X in enumerate(draws)]
    )
    assert 0.01 <= (p <= 0.05).mean() <= 0.11 and 0.15 <= (p <= 0.25).mean() <= 0.35


@pytest.mark.parametrize("spoil", ["nothing", "gaps", "a wild row"])
def test_auto_stops_at_the_true_k(spoil):
    X = Mixture([0.5, 0.5], [[0, 0], [5, 5]], [1, 1]).sample(150, 0)[0]
    X = punched(X, 0.1, 0) if spoil == "gaps" else np.r_[X, [[0, 900]]] if spoil == "a wild row" else X
    found = run(X, "auto", 39, covariance_type=["EII", "VVV"])
    assert found["n_components"].tolist() == [1, 2] and found["p_value"][0] == 0.025


def test_weights_are_counts_and_threads_change_nothing(faithful):
    values, counts = np.unique(faithful[:, 1], return_counts=True)
    weighted, repeated = run(values, 2, 39, counts), run(values.repeat(counts), 2, 39, n_jobs=1)
    assert weighted["statistic"] == pytest.approx(repeated["statistic"], abs=0.05)
    assert run(values.repeat(counts), 2, 39)["p_value"] == repeated["p_value"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"noise": True}, "noise=True"),
        ({"means_init": [[0], [1]]}, "starting values"),
        ({"count": 0}, "n_replicates"),
        ({"weights": np.full(50, 1.5)}, "whole numbers"),
        ({"weights": np.full(50, 1e4)}, "at most 100,000"),
    ],
)
def test_what_cannot_be_tested_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        run(np.random.default_rng(0).normal(size=50), 2, **settings)
