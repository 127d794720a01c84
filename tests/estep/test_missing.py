"""Rows with missing values."""

import numpy as np
import pytest
from helpers import fit
from oracle import TYPES

from gaussmix import Mixture


def test_a_monotone_pattern_reaches_its_closed_form():
    X = np.random.default_rng(0).standard_normal((2000, 2)) @ [[1, 0.8], [0, 0.6]]
    seen = X[:, 0] < 0.3
    slope, intercept = np.polyfit(X[seen, 0], X[seen, 1], 1)
    residual, variance = np.var(X[seen, 1] - slope * X[seen, 0]), X[:, 0].var()
    X[~seen, 1] = np.nan
    model = fit(X, 1)
    np.testing.assert_allclose(model.means_[0], [X[:, 0].mean(), intercept + slope * X[:, 0].mean()], atol=2e-4)
    expected = [[variance, slope * variance], [slope * variance, residual + slope**2 * variance]]
    np.testing.assert_allclose(model.covariances_[0], expected, atol=5e-4)


@pytest.mark.parametrize("kind", TYPES)
def test_impute_is_the_conditional_mean(kind):
    mixture = Mixture.random(5, 4, 2, 0, covariance_type=kind)
    filled = mixture.impute([[0.5, np.nan, -1, np.nan], [1, 2, 3, 4], [np.nan] * 4])
    np.testing.assert_allclose(filled[0, [1, 3]], mixture.conditional({0: 0.5, 2: -1}).mean())
    np.testing.assert_allclose(filled[2], mixture.mean(), atol=1e-12)
    assert filled[0, [0, 2]].tolist() == [0.5, -1] and filled[1].tolist() == [1, 2, 3, 4]
