"""k-means against a plain one with the same random numbers, and the statistics of groups against NumPy's."""

import numpy as np
import oracle
import pytest
from helpers import layouts

from gaussmix.arrays import read_only
from gaussmix.kernels.partition import group_statistics, kmeans
from gaussmix.parameters.layout import Layout, Statistics


def rows(n, d):
    rng = np.random.default_rng(n)
    return read_only(rng.normal(size=(n, d))), read_only(rng.uniform(0.2, 3, n)), rng


@pytest.mark.parametrize(("n", "d", "k"), [(5, 1, 1), (33, 1, 3), (64, 2, 4), (301, 7, 9)])
@pytest.mark.parametrize("most_steps", [0, 1, 10])
def test_kmeans_with_scaled_columns(n, d, k, most_steps):
    X, weights, rng = rows(n, d)
    scales = rng.uniform(0.3, 3, (1, d))
    labels = kmeans(X, weights, k, scales, np.random.default_rng(1), trials=3, most_steps=most_steps)
    expected = oracle.kmeans(X * scales, weights, np.random.default_rng(1).random((k, 3)), most_steps)
    np.testing.assert_array_equal(labels, expected)


def test_each_group_is_cut_in_its_own_metric():
    X, weights, rng = rows(200, 3)
    groups, whiteners = rng.choice([0, 1, 3], 200, p=[0.7, 0.2, 0.1]), np.tril(rng.normal(size=(4, 3, 3)))
    labels = kmeans(X, weights, 2, whiteners.reshape(4, 9), np.random.default_rng(1), groups, 4, trials=2)
    uniforms = np.random.default_rng(1).random((4, 2, 2))
    for group in 0, 1, 3:
        own = groups == group
        expected = oracle.kmeans(X[own] @ whiteners[group].T, weights[own], uniforms[group], 10)
        np.testing.assert_array_equal(labels[own], 2 * group + expected)


def test_more_centres_than_distinct_rows_keep_equal_rows_together():
    X = read_only(np.tile([[0.0], [5]], (20, 1)))
    labels = kmeans(X, read_only(np.ones(40)), 4, np.ones((1, 1)), np.random.default_rng(0))
    assert labels[0] != labels[1] and labels.max() < 4 and (labels.reshape(20, 2) == labels[:2]).all()


@layouts
@pytest.mark.parametrize("d", [1, 2, 9])
def test_group_statistics_with_an_empty_group(full, d):
    X, weights, rng = rows(100, d)
    labels, layout = rng.integers(3, size=100), Layout.of(d, full)
    found = group_statistics(X, weights, labels, 4, layout)
    expected = Statistics.of(*oracle.group_statistics(X, weights, labels, 3)).in_layout(layout)
    np.testing.assert_allclose(found.array[:3], expected.array, rtol=0, atol=1e-13)
    assert not found.array[3].any()


@layouts
def test_equal_rows_have_no_spread_at_any_offset(full):
    X, weights = read_only(np.full((50, 2), 1e12 + 0.1)), rows(50, 2)[1]
    found = group_statistics(X, weights, np.zeros(50, np.intp), 1, Layout.of(2, full))
    assert (found.means == X[0]).all() and not found.covariances.any()


def test_the_power_method_cuts_across_the_one_direction_that_parts_two_groups():
    X, labels = oracle.groups(0, [np.zeros(60), np.full(60, 0.8)], [150, 150])
    found = kmeans(read_only(X), read_only(np.ones(300)), 2, np.ones((1, 60)), np.random.default_rng(0), power_steps=6)
    assert oracle.agreement(labels, found) > 0.97
