"""Features work together: seeded draws of awkward rows, weights, gaps, noise, families and estimators."""

import warnings

import numpy as np
import pytest
from helpers import punched
from oracle import TYPES

from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture
from gaussmix.parameters.families import CODES


def awkward_rows(rng):
    n, d = rng.choice([3, 12, 40, 300, 9000], p=[0.1, 0.2, 0.3, 0.3, 0.1]), rng.choice([1, 2, 3, 9])
    X = Mixture.random(3, d, 5, rng).sample(n, rng)[0]
    X = [X, X.round(), np.exp(X / 3), (X > 0) * 1.0, X * 10.0 ** rng.integers(-6, 7, d) + 1e3][rng.integers(5)]
    if rng.random() < 0.2:
        X[:, -1] = X[:, 0] if rng.random() < 0.5 else 7
    if rng.random() < 0.5:
        X[rng.integers(n, size=rng.integers(1, 4)), rng.integers(d)] = rng.choice([-999, 1e6, 1e15])
    if rng.random() < 0.3:
        X[3:] = punched(X[3:], 0.25, rng)
    weights = [None, None, rng.integers(0, 4, n) + (np.arange(n) < 3), rng.random(n) + 0.7][rng.integers(4)]
    return X.astype(np.float32) if rng.random() < 0.15 else X, weights


def estimator(rng, X):
    k, start, seed = int(rng.integers(1, 4)), rng.choice(["auto", "auto", "auto", "kmeans"]), int(rng.integers(99))
    if (which := rng.random()) < 0.35:
        kind = str(rng.choice(TYPES))
        return BayesianGaussianMixture(
            min(3 * k, 3 if len(X) < 20 else 9), covariance_type=kind, init_params=start, random_state=seed
        )
    if which < 0.45:
        return GaussianMixture(prior=Mixture.random(4, X.shape[1], 3, seed, covariance_type=str(rng.choice(TYPES))))
    noise, k = ["auto", True][rng.integers(2)], k if rng.random() < 0.8 else "auto"
    return GaussianMixture(k, covariance_type=rng.choice(CODES), noise=noise, init_params=start, random_state=seed)


@pytest.mark.parametrize("seed", [*range(120), 748])
def test_any_combination_gives_a_sound_model(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, weights = awkward_rows(rng)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = estimator(rng, X).fit(X, sample_weight=weights)
    assert model.weights_.sum() == pytest.approx(1, abs=1e-5) and 0 <= model.outlier_fraction_ <= 1
    assert np.isfinite(model.score_samples(X)).all() and np.isfinite(model.outlier_probability(X)).all()
    if hasattr(model, "log_likelihood_") and X.dtype == np.float64:
        total = model.score(X, sample_weight=weights) * model.mixture_.fit_info["total_weight"]
        assert model.log_likelihood_ == pytest.approx(total, rel=1e-5, abs=1e-3)
    model.mixture_.save(tmp_path / "model.json")
    assert Mixture.load(tmp_path / "model.json") == model.mixture_ and "component" in model.summary()
