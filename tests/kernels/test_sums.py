"""The EM pass against the oracle, at awkward sizes."""

import numpy as np
import pytest
from helpers import punched, shapes
from hypothesis import given
from hypothesis import strategies as st
from oracle import TYPES, em_step, matrices, start_at

from gaussmix import GaussianMixture, Mixture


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
