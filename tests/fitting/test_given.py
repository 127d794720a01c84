"""Fits from a start that the user gave."""

import numpy as np
from helpers import fit, seeds
from oracle import agreement, groups, start_at

from gaussmix import GaussianMixture, Mixture


@seeds
def test_a_random_start_does_not_stall(seed):
    X, labels = groups(seed, [[0, 0], [8, 0]], [500, 500])
    assert agreement(labels, fit(X, 2, seed, init_params="random").predict(X)) > 0.98


def test_given_means_keep_their_order():
    means = np.array([[30.0], [0], [5]])
    X, _ = groups(0, means, [400, 100, 400], [5, 0.1, 1])
    np.testing.assert_allclose(fit(X, 3, means_init=means).means_, means, atol=1)


def test_an_empty_component_is_reseeded():
    X, _ = groups(0, [0, 10], [200, 200])
    model = GaussianMixture(**start_at(Mixture([0.5, 0.5], [5, 1e5], [1, 1]), "spherical")).fit(X)
    np.testing.assert_allclose(np.sort(model.means_[:, 0]), [0, 10], atol=0.3)
