"""The EM pass against the oracle, at awkward sizes."""

import numpy as np
import oracle
import pytest
from helpers import factors_of, kinds, punched, shapes
from hypothesis import given
from hypothesis import strategies as st
from oracle import TYPES, em_step, matrices, start_at

from gaussmix import GaussianMixture, Mixture
from gaussmix.arrays import read_only
from gaussmix.kernels.gaps import accumulate_with_gaps, gap_terms
from gaussmix.kernels.sums import Accumulators, accumulate
from gaussmix.parameters.layout import Layout, Sums, spans_of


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


def batch(kind, d, separation):
    """Three models of different sizes that overlap the same rows, and those rows with weights, some of them 0."""
    truth = Mixture.random(9, d, separation, d, covariance_type=kind)
    models = [
        Mixture(truth.weights[:k] / truth.weights[:k].sum(), truth.means[:k], truth.covariances[:k]) for k in (2, 1, 9)
    ]
    X = truth.sample(531, 0)[0]
    return models, X, np.random.default_rng(0).uniform(-0.2, 2, len(X)).clip(0)


def assert_sums(found, by_model, mixture, X, weights, tolerance):
    counts, firsts, seconds, totals = oracle.sums(mixture, X, weights)
    second = (
        (np.tril(found.seconds), np.tril(seconds))
        if found.layout.full
        else (found.squares, np.einsum("kii->ki", seconds))
    )
    for ours, theirs in (found.counts, counts), (found.firsts, firsts), second:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())
    np.testing.assert_allclose(by_model, [*totals, 0], rtol=tolerance, atol=tolerance * len(X))


@kinds
@pytest.mark.parametrize(("d", "separation"), [(1, 1), (3, 1), (3, 20), (14, 1), (15, 1), (37, 20)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_a_batch_adds_to_the_models_in_its_spans(kind, d, separation, dtype, tolerance):
    models, X, weights = batch(kind, d, separation)
    factors, X, spans = factors_of(models, dtype), read_only(X, dtype), spans_of([2, 1, 9])
    totals, tied = Accumulators.zeros(factors, 3, False), np.full(3, kind == "tied" and d > 1)
    for block in slice(0, 20), slice(20, None):
        accumulate(X[block], read_only(weights[block]), factors, None, spans[[2, 0]], tied, 9, totals)
    found = Sums(totals.sums, factors.layout)
    for m, low, high in spans[[0, 2]]:
        assert_sums(found[low:high], totals.by_model[m], models[m], X.astype(float), weights, tolerance)
    assert not totals.sums[2].any() and not totals.by_model[1].any()


@kinds
@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_batch_with_gaps(kind, d, weighted):
    models, X, weights = batch(kind, d, 1)
    X, weights = punched(X[:70], 0.25, 0), weights[:70] if weighted else np.ones(70)
    X[3] = np.nan
    factors, spans, tied = factors_of(models), spans_of([2, 1, 9]), np.full(3, kind == "tied" and d > 1)
    totals, given = Accumulators.zeros(factors, 3, False), read_only(weights) if weighted else None
    accumulate_with_gaps(read_only(X), given, factors, gap_terms(factors), spans[[2, 0]], tied, 9, totals)
    found = Sums(totals.sums, factors.layout)
    for m, low, high in spans[[0, 2]]:
        assert_sums(found[low:high], totals.by_model[m], models[m], X, weights, 1e-11)
    assert not totals.sums[2].any() and not totals.by_model[1].any()


@pytest.mark.parametrize("d", [6, 19])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_a_pooled_pass_has_diagonal_sums_and_one_scatter_for_each_model(d, dtype, tolerance):
    models, X, weights = batch("tied", d, 2)
    factors, X, spans = factors_of(models, dtype), read_only(X, dtype), spans_of([2, 1, 9])
    totals = Accumulators.zeros(factors, 3, True)
    accumulate(X, read_only(weights), factors, None, spans, np.ones(3, bool), 9, totals)
    found, scatters = Sums(totals.sums, Layout.of(d, False)), Sums(totals.scatters, factors.layout)
    for m, low, high in spans:
        assert_sums(found[low:high], totals.by_model[m], models[m], X.astype(float), weights, tolerance)
        centred = X - models[m].means[0]
        expected = np.tril((centred.T * weights) @ centred)
        np.testing.assert_allclose(np.tril(scatters.seconds[m]), expected, rtol=0, atol=tolerance * expected.max())
