"""Pseudo-rows, top-ups and their penalties against the formulas."""

import numpy as np
import oracle
import pytest
from helpers import as_matrices, factors_of, layouts, random_gaussians

from gaussmix import Mixture
from gaussmix.kernels.penalty import add_pseudo_rows, penalise
from gaussmix.parameters.layout import Layout, Statistics, spans_of

columns = pytest.mark.parametrize("d", [1, 2, 6])
SIZES = [2, 3, 2, 4]
SPANS = spans_of(SIZES)[1:]
SHARES = np.array([[0.5, 0.5], [0.2, 0.01], [0, 0], [0.03, 0.002]])  # The third model has top-ups but no prior.


def batch(d, full):
    """The models, their targets, and the kernels' arguments from `top_ups` to `targets`."""
    layout = Layout.of(d, full)
    models = [Statistics.of(*random_gaussians(k, d, m)).in_layout(layout) for m, k in enumerate(SIZES)]
    targets = Statistics.of(*random_gaussians(4, d, 9)).in_layout(layout)
    top_ups = np.random.default_rng(0).uniform(-0.5, 1, (sum(SIZES), d)).clip(0)
    return models, as_matrices(targets), (top_ups, SHARES, targets.covariances.reshape(4, -1).copy())


@columns
@layouts
def test_pseudo_rows_are_added_after_the_top_ups(d, full):
    models, targets, tuning = batch(d, full)
    statistics = Statistics.joined(models)
    out, mixing = Statistics.zeros(len(statistics), statistics.layout), np.zeros(len(statistics))
    add_pseudo_rows(statistics.array, SPANS, *tuning, out.array, mixing)
    for m, low, high in SPANS:
        expected = oracle.with_pseudo_rows(
            models[m].weights, as_matrices(models[m]), tuning[0][low:high], *SHARES[m], targets[m]
        )
        for ours, theirs in zip((out.weights, as_matrices(out), mixing), expected, strict=True):
            np.testing.assert_allclose(ours[low:high], theirs, rtol=1e-12)
    assert np.array_equal(out.means[2:], statistics.means[2:]) and not out.array[:2].any()


def test_a_component_with_no_rows_gets_no_weight_from_the_prior():
    models, _, tuning = batch(2, True)
    models[1].weights[:] = 0.5, 0.5, 1e-12
    statistics, mixing = Statistics.joined(models), np.zeros(sum(SIZES))
    add_pseudo_rows(statistics.array, SPANS, *tuning, np.empty_like(statistics.array), mixing)
    np.testing.assert_allclose(mixing[2:5], [0.5, 0.5, 1e-12], rtol=1e-9)


@columns
@layouts
def test_top_ups_lower_the_peaks_and_the_prior_is_a_penalty(d, full):
    models, targets, tuning = batch(d, full)
    before = factors_of(Mixture(model.weights, model.means, model.covariances) for model in models)
    after, penalties = before.copy(), np.full(4, np.nan)
    penalise(Statistics.joined(models).array, after.array, SPANS, *tuning, penalties)
    for m, low, high in SPANS:
        costs, penalty = oracle.penalties(
            models[m].weights, as_matrices(models[m]), tuning[0][low:high], *SHARES[m], targets[m]
        )
        np.testing.assert_allclose(after.log_peaks[low:high], before.log_peaks[low:high] - costs, rtol=1e-12)
        assert penalties[m] == pytest.approx(penalty, rel=1e-11)
    assert np.array_equal(after.whiteners, before.whiteners) and np.array_equal(after.array[:2], before.array[:2])
    assert np.isnan(penalties[0])
