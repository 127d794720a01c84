"""The passes against the oracle, through the public classes, at awkward sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import TYPES, em_step, log_density, log_joint, matrices, start_at

from gaussmix import GaussianMixture, Mixture, Sketch

shapes = {
    "seed": st.integers(0, 10**6),
    "d": st.sampled_from([1, 2, 3, 4, 5, 8, 9, 13, 17, 35]),
    "k": st.sampled_from([1, 2, 3, 5, 8, 17]),
    "separation": st.sampled_from([0.5, 4, 30]),
}


def punched(X, share, seed):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize("kind", TYPES)
@given(n=st.sampled_from([1, 15, 16, 17, 31, 32, 33, 256, 257, 600]), missing=st.sampled_from([0, 0.3]), **shapes)
def test_scores_match_the_oracle(kind, n, missing, seed, d, k, separation):
    mixture = Mixture.random(k, d, separation, seed, covariance_type=kind)
    X = punched(mixture.sample(n, seed)[0], missing, seed)
    expected = log_density(mixture, X)
    np.testing.assert_allclose(mixture.logpdf(X), expected, rtol=1e-12, atol=1e-12)
    shares = np.exp(log_joint(mixture, X) - expected[:, None])
    np.testing.assert_allclose(mixture.responsibilities(X), shares, rtol=1e-9, atol=1e-300)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TYPES)
@given(missing=st.sampled_from([0, 0, 0.15]), **shapes)
def test_one_step_matches_the_oracle(kind, missing, seed, d, k, separation):
    mixture = Mixture.random(k, d, separation, seed, covariance_type=kind)
    X = punched(mixture.sample(301 if missing else 2003, seed)[0], missing, seed)
    frequencies = np.random.default_rng(seed).uniform(0.5, 2, len(X))
    weights, means, covariances = em_step(mixture, X, frequencies)
    variances = np.einsum("kii->ki", covariances)
    expected = {
        "full": covariances,
        "tied": np.broadcast_to(np.tensordot(weights, covariances, 1), covariances.shape),
        "diag": variances[:, None] * np.eye(d),
        "spherical": variances.mean(axis=1)[:, None, None] * np.eye(d),
    }[kind]
    fit = GaussianMixture(**start_at(mixture, kind), max_iter=1, reg_covar=0.01).fit(X, sample_weight=frequencies)
    np.testing.assert_allclose(fit.weights_, weights, atol=1e-11)
    np.testing.assert_allclose(fit.means_, means, atol=1e-9)
    np.testing.assert_allclose(matrices(fit.mixture_), expected + 0.01 * np.eye(d), atol=1e-9)


@pytest.mark.parametrize("kind", TYPES)
def test_an_offset_costs_no_accuracy(kind):
    near = Mixture.random(3, 4, 3, 0, covariance_type=kind)
    near = Mixture(near.weights, np.round(near.means * 64) / 64, near.covariances)
    X, offset = np.round(near.sample(500, 0)[0] * 64) / 64, 2.0**44
    far = Mixture(near.weights, near.means + offset, near.covariances)
    np.testing.assert_allclose(far.logpdf(X + offset), near.logpdf(X), rtol=1e-13)


@pytest.mark.parametrize("x", [1e4, 1e150, 1e300])
def test_a_far_row_still_gets_probabilities(x):
    mixture = Mixture([0.5, 0.5], [0, 8], [1, 2])
    assert mixture.responsibilities([x]).sum() == pytest.approx(1)
    assert -np.inf < mixture.logpdf(x) < -1e7


@given(n=st.sampled_from([1, 17, 700]), d=st.integers(1, 9), seed=st.integers(0, 99))
def test_sketch_sums_match_the_formula(n, d, seed):
    rng = np.random.default_rng(seed)
    X, centers, scales, weights = (
        rng.normal(size=(n, d)),
        rng.normal(size=(7, d)),
        rng.uniform(0.3, 3, 7),
        rng.random(n),
    )
    values = np.exp(-((X[:, None] - centers) ** 2).sum(axis=2) / (2 * scales**2))
    np.testing.assert_allclose(
        Sketch(centers, scales).update(X, weights).moments, weights @ values / weights.sum(), rtol=1e-12
    )


@pytest.mark.parametrize("kind", ["diag", "spherical"])
@pytest.mark.parametrize("d", [9, 64, 65, 200])
def test_long_diagonal_rows_are_scored_whole(d, kind):
    mixture = Mixture.random(3, d, 2, d, covariance_type=kind)
    X = mixture.sample(70, 0)[0]
    np.testing.assert_allclose(mixture.logpdf(X), log_density(mixture, X), rtol=1e-12)
    assert np.isfinite(mixture.responsibilities(X + 1e200)).all()


def test_one_stretched_column_is_not_taken_for_a_sphere():
    variances = np.ones((3, 12))
    variances[-1, -1] = 4
    mixture = Mixture([0.2, 0.3, 0.5], np.eye(3, 12), variances)
    X = mixture.sample(70, 0)[0]
    np.testing.assert_allclose(mixture.logpdf(X), log_density(mixture, X), rtol=1e-12)
