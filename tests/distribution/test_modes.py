"""The peaks of a density, and the groups that components form."""

import numpy as np
import pytest
import scipy.optimize
from helpers import kinds
from oracle import log_density

from gaussmix import Mixture


@kinds
def test_each_peak_is_where_a_general_optimiser_ends(kind):
    mixture = Mixture.random(5, 3, 4, 0, covariance_type=kind)
    peaks, groups = mixture.modes()
    assert groups.tolist() == [0, 1, 2, 3, 4]
    for mean, peak in zip(mixture.means, peaks, strict=True):
        found = scipy.optimize.minimize(lambda x: -log_density(mixture, x[None])[0], mean)
        np.testing.assert_allclose(peak, found.x, atol=1e-4)


@pytest.mark.parametrize(("apart", "count"), [(0, 1), (1.9, 1), (2.2, 1), (3, 2), (1e6, 2)])
def test_two_peaks_need_a_real_dip(apart, count):
    peaks, groups = Mixture([0.5, 0.5], [0, apart], [1, 1]).modes()
    assert peaks.shape == (count, 1) and groups.tolist() == [0, count - 1]


def test_a_core_and_its_halo_are_one_group_in_any_units():
    means, variances = np.array([[0, 0], [9, 9], [0.5, 0], [9, 8]]), np.array([[1, 1], [1, 1], [6, 6], [5, 5]])
    for units in np.array([[1, 1], [1e-6, 1e6]]):
        assert Mixture([0.3, 0.3, 0.2, 0.2], means * units, variances * units**2).modes()[1].tolist() == [0, 1, 0, 1]


def test_one_component_is_its_own_peak():
    peaks, groups = Mixture([1], [[2, 3]], [1]).modes()
    assert peaks.tolist() == [[2, 3]] and groups.tolist() == [0]
