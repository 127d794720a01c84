"""Packed arrays and their named views."""

import numpy as np
import pytest
from helpers import layouts, random_gaussians

from gaussmix.parameters.layout import Factors, Layout, Parameters, Statistics, Sums, spans_of

VIEWS = {
    Parameters: ("weights", "means", "covariances", "variances"),
    Statistics: ("weights", "means", "covariances", "variances"),
    Sums: ("counts", "firsts", "seconds", "squares"),
    Factors: ("log_peaks", "means", "whiteners", "inverse_deviations"),
}


@layouts
@pytest.mark.parametrize("kind", VIEWS)
def test_named_views_write_through_to_their_columns(kind, full):
    packed = kind.zeros(3, Layout.of(2, full))
    views = [getattr(packed[1:], name) for name in VIEWS[kind]]
    assert [view.shape for view in views] == [(2,), (2, 2), (2, 2, 2) if full else (2, 2), (2, 2)]
    for view, value in zip(views, [1, [2, 3], [[0, 5], [6, 0]] if full else 9, [4, 7]], strict=True):
        view[:] = value
    row = [1, 2, 3, 4, 5, 6, 7] if full else [1, 2, 3, 4, 7]
    assert packed.array.tolist() == [[0] * len(row), row, row]


def test_one_column_has_one_layout():
    assert Layout.of(1, True) == Layout.of(1, False) == Layout(1, False, 3)
    assert Parameters.of(*random_gaussians(2, 1, 0)).covariances.shape == (2, 1)


def test_in_layout_drops_correlations_and_keeps_the_rest():
    weights, means, covariances = random_gaussians(2, 3, 0)
    full = Statistics.of(weights, means, covariances)
    diagonal = full.in_layout(Layout.of(3, False))
    again = diagonal.in_layout(full.layout)
    for result, expected in (diagonal, np.einsum("kii->ki", covariances)), (again, covariances * np.eye(3)):
        assert type(result) is Statistics and np.array_equal(result.covariances, expected)
        assert np.array_equal(result.weights, weights) and np.array_equal(result.means, means)
    assert full.in_layout(full.layout) is full and np.array_equal(full.covariances, covariances)


def test_picking_copying_and_joining_keep_the_type_and_share_no_memory():
    params = Parameters.of(*random_gaussians(3, 2, 0))
    made = params[[2, 0]], params.copy(), Parameters.joined([params[2:], params])
    for result, order in zip(made, ([2, 0], [0, 1, 2], [2, 0, 1, 2]), strict=True):
        assert type(result) is Parameters and result.layout == params.layout and len(result) == len(order)
        assert np.array_equal(result.array, params.array[order]) and not np.shares_memory(result.array, params.array)
    params[:2] = made[0]
    assert np.array_equal(params.array, made[1].array[[2, 0, 2]])


def test_spans_lie_end_to_end():
    assert spans_of([2, 1, 3]).tolist() == [[0, 0, 2], [1, 2, 3], [2, 3, 6]]
