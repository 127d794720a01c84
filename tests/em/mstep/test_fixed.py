"""Parameters that are held fixed."""

import numpy as np
import pytest
from helpers import fit
from oracle import TYPES, groups, matrices, never_falls, start_at

from gaussmix import GaussianMixture, Mixture


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    "fixed", [{"means": [0]}, {"weights": True}, {"weights": [1], "means": True}, {"covariances": True}]
)
def test_fixed_values_stay_and_are_not_counted(kind, fixed):
    start = Mixture.random(3, 2, 3, 0, covariance_type=kind)
    X = 1.1 * start.sample(600, 0)[0]
    model, free = (GaussianMixture(**start_at(start, kind), fixed=held).fit(X) for held in (fixed, None))
    parts = {
        "weights": (model.weights_, start.weights),
        "means": (model.means_, start.means),
        "covariances": (matrices(model.mixture_), matrices(start)),
    }
    for part, (after, before) in parts.items():
        held = np.arange(3) if fixed.get(part) is True else fixed.get(part, [])
        assert [np.allclose(after[c], before[c], rtol=1e-12, atol=1e-14) for c in range(3)] == [
            c in held for c in range(3)
        ]
    spread = {"spherical": 3, "diag": 6, "tied": 3, "full": 9}[kind]
    taken = {"means": 2, "weights": 2, "weightsmeans": 7, "covariances": spread}["".join(fixed)]
    assert model.aic(X) == pytest.approx(2 * (8 + spread - taken) - 2 * model.log_likelihood_)
    assert never_falls(model.lower_bounds_) and model.log_likelihood_ < free.log_likelihood_


def test_a_fixed_mean_gets_the_spread_about_it():
    x = groups(0, [3], [100])[0]
    assert fit(x, 1, means_init=[[0]], fixed={"means": True}).covariances_.item() == pytest.approx(np.mean(x**2))


def test_one_components_covariance_can_be_fixed():
    x = groups(0, [0, 9], [300, 300], [1, 2])[0]
    model = fit(x, kind="spherical", means_init=[0, 9], precisions_init=[0.8, 1], fixed={"covariances": [0]})
    np.testing.assert_allclose(model.covariances_, [1.25, 4], rtol=0.2)
    assert model.covariances_[0] == 1.25


def test_fixed_parameters_stay_under_a_prior():
    X, truth = (
        groups(0, 9 * np.eye(2, 6), [12, 12])[0] * [1, 1, 1, 1, 1, 0],
        Mixture([0.5, 0.5], 9 * np.eye(2, 6), [np.eye(6)] * 2),
    )
    model = GaussianMixture(**start_at(truth, "full"), fixed={"means": [0], "covariances": [1]}).fit(X)
    assert model.prior_strength_ > 0 and never_falls(model.lower_bounds_)
    assert (model.means_[0] == truth.means[0]).all() and np.allclose(model.covariances_[1], np.eye(6))
