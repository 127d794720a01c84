"""Factorising against NumPy's Cholesky. LAPACK takes over from the kernel at 128 columns."""

import numpy as np
import oracle
import pytest
from helpers import as_matrices, layouts, random_gaussians

from gaussmix.kernels.linalg import factorise, precision_diagonals, try_factorising, whiteners
from gaussmix.parameters.layout import Factors, Layout, Parameters, spans_of

columns = pytest.mark.parametrize("d", [1, 2, 7, 127, 128])
SPANS = spans_of([2, 1, 3])


def batch(d, full):
    return Parameters.of(*random_gaussians(6, d, 0)).in_layout(Layout.of(d, full))


def factorised(params, floor, tied=(False, False, False), spans=SPANS):
    factors, singular = Factors.zeros(len(params), params.layout), np.ones(3, bool)
    factorise(params, spans, np.array(tied), np.tile(floor, (3, 1)), factors, singular)
    return factors, singular.tolist()


def assert_factors(factors, params, covariances):
    log_peaks, inverses = oracle.factors(params.weights, covariances)
    np.testing.assert_allclose(as_matrices(params), covariances, rtol=1e-11)
    np.testing.assert_allclose(factors.log_peaks, log_peaks, rtol=1e-11)
    np.testing.assert_array_equal(factors.means, params.means)
    inverses = inverses if factors.layout.full else np.einsum("kii->ki", inverses)
    np.testing.assert_allclose(factors.whiteners, inverses, rtol=0, atol=1e-10)


@columns
@layouts
def test_the_models_in_the_spans_are_factorised(d, full):
    params = batch(d, full)
    covariances = as_matrices(params).copy()
    factors, singular = factorised(params, np.zeros(d), spans=SPANS[[2, 0]])
    chosen = [0, 1, 3, 4, 5]
    assert_factors(factors[chosen], params[chosen], covariances[chosen])
    assert singular == [False, True, False] and not factors.array[2].any()


@columns
@layouts
@pytest.mark.parametrize("tied", [False, True])
def test_a_variance_given_the_columns_before_it_is_raised_to_the_floor(d, full, tied):
    params = batch(d, full)
    floor = np.where(np.arange(d) == d // 2, 50.0, 1e-3)
    expected = np.array([oracle.floored(matrix, floor) for matrix in as_matrices(params)[3:]])
    factors, singular = factorised(params, floor, (False, False, tied))
    assert_factors(factors[3:], params[3:], expected[[0, 0, 0]] if tied else expected)
    np.testing.assert_allclose(factors.inverse_deviations[:, d // 2], 50**-0.5)
    assert not any(singular)


@columns
def test_a_tied_model_takes_its_first_covariance(d):
    params = batch(d, True)
    expected = as_matrices(params)[[0, 1, 2, 3, 3, 3]]
    assert_factors(factorised(params, np.zeros(d), (False, False, True))[0], params, expected)


@columns
@layouts
@pytest.mark.parametrize("variance", [0, -1, np.nan, np.inf])
def test_a_singular_model_is_flagged_and_spoils_no_other(d, full, variance):
    params = batch(d, full)
    params.variances[1, -1] = variance
    assert try_factorising(params[:2].copy()) is None
    expected = as_matrices(params[2:]).copy()
    factors, singular = factorised(params, np.zeros(d))
    assert singular == [True, False, False] and np.isfinite(factors.array).all()
    assert_factors(factors[2:], params[2:], expected)


@pytest.mark.parametrize("d", [2, 128])
def test_with_a_floor_a_repeated_column_keeps_a_share_of_its_variance(d):
    covariance = np.eye(d)
    covariance[:2, :2] = 4
    inverses, log_determinants = whiteners(covariance[None], np.full(d, 1e-300))
    assert inverses[0, 1, 1] ** -2 == pytest.approx(4e-11, rel=1e-9, abs=0)
    assert log_determinants[0] == pytest.approx(np.log(4 * 4e-11))


@layouts
def test_whiteners_give_determinants_and_precisions(full):
    params = batch(4, full)
    inverses, log_determinants = whiteners(params.covariances, np.zeros(4))
    np.testing.assert_allclose(log_determinants, np.linalg.slogdet(as_matrices(params))[1])
    np.testing.assert_allclose(precision_diagonals(inverses), np.einsum("kii->ki", np.linalg.inv(as_matrices(params))))
