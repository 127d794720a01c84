"""Distances between mixtures."""

import numpy as np
import pytest
from oracle import matrices

from gaussmix import Mixture, metrics


def test_metrics_by_hand():
    true = Mixture([0.25, 0.75], [[0, 0], [10, 0]], [1, 4])
    fitted = Mixture([0.7, 0.3], [[10, 0.5], [0.3, 0]], [2.2**2, 1])
    expected = 0.25 * (0.09 + 0.05**2) + 0.75 * (0.25 + 2 * 0.2**2 + 0.05**2)
    assert metrics.parameter_distance(true, fitted) == pytest.approx(expected)
    assert metrics.parameter_distance(true, Mixture(fitted.weights, fitted.means, matrices(fitted))) == pytest.approx(
        expected
    )
    assert metrics.recovery_rate(true, fitted) == 0.5  # 0.3 is beyond 0.2·1·√2.
    one = Mixture([1], [[10, 0]], [4])
    assert metrics.parameter_distance(true, one) == pytest.approx(0.75 * 0.25**2 + 0.25 * (100 + 2 + 0.25**2))
    assert metrics.centroid_index([0, 10, 20], [0, 1, 15.5]) == 1
    assert metrics.jensen_shannon(true, true, 0) == pytest.approx(0, abs=1e-12)
    assert metrics.jensen_shannon(Mixture([1], [0], [1]), Mixture([0.5, 0.5], [0, 99], [1, 1]), 0) == pytest.approx(
        0.75 * np.log(4 / 3), abs=0.005
    )
