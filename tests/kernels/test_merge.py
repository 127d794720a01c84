"""Merging components against the statistics of their rows together."""

import numpy as np
import oracle
import pytest
from helpers import layouts

from gaussmix import Mixture
from gaussmix.kernels.merge import merge_costs, merged
from gaussmix.parameters.layout import Layout, Statistics

PAIRS = np.array([[0, 1], [3, 0], [1, 2], [2, 3]])


@layouts
@pytest.mark.parametrize("d", [1, 2, 6])
@pytest.mark.parametrize("separation", [0.3, 3, 30])
def test_unions_and_their_costs(full, d, separation):
    X, labels = Mixture.random(4, d, separation, 0, covariance_type="full").sample(200, 0)
    weights, layout = np.random.default_rng(0).uniform(0.5, 2, 200), Layout.of(d, full)
    parts = oracle.group_statistics(X, weights, labels, 4)
    statistics = Statistics.of(*parts).in_layout(layout)
    unions, costs = (function(statistics, PAIRS, np.zeros(d)) for function in (merged, merge_costs))
    for pair, union, cost in zip(PAIRS, unions.array, costs, strict=True):
        expected = Statistics.of(*oracle.group_statistics(X, weights, ~np.isin(labels, pair), 1)).in_layout(layout)
        np.testing.assert_allclose(union, expected.array[0], rtol=1e-11)
        assert cost == pytest.approx(oracle.merge_cost(*(part[pair] for part in parts), not full), rel=1e-9)


def test_the_cost_of_merging_far_groups_is_the_likelihood_lost():
    X, labels = oracle.groups(0, [[0, 0], [30, 10]], [60, 140])
    both, one = (oracle.group_statistics(X, np.ones(200), labels % k, k) for k in (2, 1))
    lost = np.mean(oracle.log_density(Mixture(*both), X) - oracle.log_density(Mixture(*one), X))
    assert merge_costs(Statistics.of(*both), PAIRS[:1], np.zeros(2))[0] == pytest.approx(lost, rel=1e-9)
