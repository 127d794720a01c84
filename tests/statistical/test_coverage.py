"""The bootstrap's intervals and standard errors are the right size."""

import numpy as np
import pytest
from oracle import TYPES, start_at

from gaussmix import GaussianMixture, Mixture, MomentMixture


def coverage(truth, make, n, runs):
    hits = {"weights": [], "means": [], "covariances": []}
    for seed in range(runs):
        X = truth.sample(n, seed)[0]
        for part, (low, high) in make(seed).fit(X).bootstrap(X, 99).intervals().items():
            hits[part].append((low <= getattr(truth, part)) & (getattr(truth, part) <= high))
    return [np.mean(hit) for hit in hits.values()]


def test_intervals_cover_the_truth():
    truth = Mixture([0.3, 0.3, 0.4], [[0, 0], [4, 1], [8, 0]], [[1, 2], [1, 0.5], [1, 1]])
    rates = coverage(truth, lambda seed: GaussianMixture(**start_at(truth, "diag"), random_state=seed), 1000, 200)
    assert min(rates) >= 0.92 and max(rates) <= 0.98


def test_moment_intervals_cover_the_truth():
    truth = Mixture([0.3, 0.3, 0.4], [[0, 0], [4, 1], [8, 0]], [[1, 2], [1, 0.5], [1, 1]])
    rates = coverage(truth, lambda seed: MomentMixture(3, covariance_type="diag", random_state=seed), 6000, 80)
    assert min(rates) >= 0.92 and max(rates) <= 0.98


@pytest.mark.parametrize("kind", TYPES)
def test_standard_errors_of_far_groups_are_the_textbook_ones(kind):
    truth = Mixture.random(2, 2, 20, 0, covariance_type=kind)
    X = truth.sample(2000, 0)[0]
    for estimator in [GaussianMixture] + [MomentMixture] * (kind != "tied"):
        model = estimator(2, covariance_type=kind, random_state=0).fit(X)
        errors = model.bootstrap(X, 200).standard_errors
        np.testing.assert_allclose(errors["means"], np.sqrt(truth.variances / truth.weights[:, None] / 2000), rtol=0.25)
        np.testing.assert_allclose(errors["weights"], np.sqrt(truth.weights.prod() / 2000), rtol=0.2)
        assert errors["covariances"].shape == model.covariances_.shape and "standard error" in model.summary()
