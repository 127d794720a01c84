"""partial_fit follows a stream of batches."""

import numpy as np
import pytest
from oracle import groups

from gaussmix import GaussianMixture, Mixture, metrics


@pytest.mark.parametrize(("kind", "size"), [("full", 1000), ("VEV", 5000), ("diag", 70_000)])
def test_one_shuffled_pass_nears_the_batch_fit(kind, size):
    X = Mixture.random(6, 4, 2.5, 1, covariance_type="full").sample(200_000, 0)[0]
    model = GaussianMixture(6, covariance_type=kind, random_state=0)
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    assert model.score(X) > GaussianMixture(6, covariance_type=kind, random_state=0).fit(X).score(X) - 0.005


def test_a_sorted_stream_is_followed():
    truth = Mixture.random(4, 2, 8, 0)
    X, labels = truth.sample(100_000, 0)
    model = GaussianMixture(4, random_state=0)
    for batch in np.split(X[np.argsort(labels)], 20):
        model.partial_fit(batch)
    assert metrics.parameter_distance(truth, model) < 0.002


def test_partial_fit_goes_on_from_fit_and_survives_odd_batches():
    X, _ = groups(0, [[0, 0], [8, 0]], [600, 400])
    model = GaussianMixture(2, random_state=0).fit(X[:700])
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit([[np.inf, 0]])
    for batch in [[np.nan, np.nan]], [[0.1, np.nan]], X[700:701], X[701:]:
        model.partial_fit(batch)
    np.testing.assert_allclose(model.means_, GaussianMixture(2).fit(X).means_, atol=0.08)
