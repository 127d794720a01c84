"""Many components, and more search on request."""

import warnings

import numpy as np
import pytest
import sklearn.mixture
from sklearn.datasets import load_digits, load_sample_image

from gaussmix import GaussianMixture, Mixture, metrics
from gaussmix.search import partitions


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_many_components_fit_unseen_rows_well_and_their_likelihood_is_exact(kind):
    pixels = load_sample_image("china.jpg").reshape(-1, 3)[::22] + np.random.default_rng(0).random((12_422, 3))
    X, X_new = pixels[::2], pixels[1::2]
    model = GaussianMixture(128, covariance_type=kind, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(model.score(X) * len(X), rel=1e-10)
    peer = sklearn.mixture.GaussianMixture(128, covariance_type=kind, max_iter=10, tol=1, random_state=0).fit(X)
    assert model.score(X_new) > peer.score(X_new)


def test_n_init_buys_more_search():
    X = load_digits().data[:600, 18:30]
    once, more = (
        np.mean(
            [GaussianMixture(8, covariance_type="diag", n_init=n, random_state=s).fit(X).score(X) for s in range(8)]
        )
        for n in (1, 8)
    )
    assert more > once


def test_many_components_are_never_started_again_from_a_partition(monkeypatch):
    """Too few rows leave every fit degenerate, for which the search would otherwise try anything."""
    sizes, kmeans = [], partitions.kmeans
    monkeypatch.setattr(partitions, "kmeans", lambda *args, **rest: sizes.append(args[2]) or kmeans(*args, **rest))
    X = np.random.default_rng(0).normal(size=(600, 2))
    with warnings.catch_warnings(action="ignore"):
        GaussianMixture(256, covariance_type="diag", n_init=5, random_state=0).fit(X)
    assert 0 < max(sizes) < 128


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_distinct_gaussian_groups_end_the_search_however_bad_its_other_starts_were(kind, capsys):
    truth = Mixture.random(8, 10, 5, 11, covariance_type=kind)
    X = truth.sample(30_000, 0)[0]
    model = GaussianMixture(8, covariance_type=kind, random_state=0, verbose=1, verbose_interval=1).fit(X)
    assert metrics.recovery_rate(truth, model) == 1
    assert capsys.readouterr().out.count("iteration") < 50  # Each round of moves would add about twenty.


@pytest.mark.parametrize("families", [["EII", "VVV"], "auto"])
def test_all_the_rows_can_choose_a_freer_family_than_a_sample_does(families):
    tilted = [[[1, r], [r, 1]] for r in (0.04, -0.04)]  # too slightly for a sample's BIC
    truth = Mixture([0.5, 0.5], [[0, 0], [9, 0]], tilted)
    model = GaussianMixture("auto", covariance_type=families, random_state=0).fit(truth.sample(200_000, 0)[0])
    np.testing.assert_allclose(model.covariances_, tilted, atol=0.015)
