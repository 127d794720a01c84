"""The scoring pass against the oracle, at awkward sizes."""

import numpy as np
import pytest
from helpers import factors_of, kinds, punched, shapes
from hypothesis import given
from hypothesis import strategies as st
from oracle import TYPES, imputed, log_density, log_joint

from gaussmix import Mixture
from gaussmix.arrays import read_only
from gaussmix.kernels.gaps import gap_terms, score_with_gaps
from gaussmix.kernels.scores import score


@pytest.mark.parametrize("kind", TYPES)
@given(n=st.sampled_from([1, 15, 16, 17, 31, 32, 33, 256, 257, 600]), missing=st.sampled_from([0, 0.3]), **shapes)
def test_scores_match_the_oracle(kind, n, missing, seed, d, k, separation):
    mixture = Mixture.random(k, d, separation, seed, covariance_type=kind)
    X = punched(mixture.sample(n, seed)[0], missing, seed)
    expected = log_density(mixture, X)
    np.testing.assert_allclose(mixture.logpdf(X), expected, rtol=1e-12, atol=1e-12)
    shares = np.exp(log_joint(mixture, X) - expected[:, None])
    np.testing.assert_allclose(mixture.responsibilities(X), shares, rtol=1e-9, atol=1e-300)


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


def assert_lines(lines, shares, mixture, X, tolerance):
    densities = log_density(mixture, X)
    expected = np.exp(log_joint(mixture, X) - densities[:, None])
    np.testing.assert_allclose(lines[0], densities, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(lines[1], expected.argmax(axis=1))
    np.testing.assert_allclose(lines[2], expected.max(axis=1), rtol=0, atol=tolerance)
    np.testing.assert_allclose(shares, expected, rtol=0, atol=tolerance)


@kinds
@pytest.mark.parametrize(("n", "d", "k"), [(1, 2, 1), (33, 3, 5), (300, 11, 18), (70, 67, 3)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_the_three_lines_in_each_precision(kind, n, d, k, dtype, tolerance):
    mixture = Mixture.random(k, d, 1, 0, covariance_type=kind)
    X, factors, shares = (
        read_only(mixture.sample(n, 0)[0], dtype),
        factors_of([mixture], dtype),
        np.empty((n, k), dtype),
    )
    for wanted in shares, None:
        lines = score(X, factors, kind == "tied", wanted)
        assert lines.dtype == dtype
        assert_lines(lines, shares, mixture, X.astype(float), tolerance)


@kinds
@pytest.mark.parametrize(("d", "k"), [(2, 1), (4, 9), (6, 8)])
def test_rows_with_gaps_are_scored_and_filled(kind, d, k):
    mixture = Mixture.random(k, d, 1, 0, covariance_type=kind)
    X = punched(mixture.sample(40, 0)[0], 0.3, 0)
    X[3] = np.nan
    factors, shares, filled = factors_of([mixture]), np.empty((40, k)), X.copy()
    arguments = read_only(X), factors, gap_terms(factors), kind == "tied"
    for outputs in (shares, None), (None, filled):
        assert_lines(score_with_gaps(*arguments, *outputs), shares, mixture, X, 1e-11)
    np.testing.assert_allclose(filled, imputed(mixture, X), rtol=0, atol=1e-11)
