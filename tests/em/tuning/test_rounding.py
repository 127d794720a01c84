"""No variance is finer than the rounding where its component sits."""

import numpy as np
import pytest
from oracle import agreement, groups

from gaussmix import GaussianMixture
from gaussmix.parameters.families import CODES

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")


def test_well_resolved_columns_are_left_exact():
    X = np.random.default_rng(0).normal(size=(500, 3)) @ [[1, 1, 0], [0, 1e-3, 0], [0, 0, 1]]
    X[:, 2] = X[:, 2].round()
    model = GaussianMixture().fit(X)
    np.testing.assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), atol=1e-12)
    assert model.bic(X) == pytest.approx(9 * np.log(500) - 2 * model.log_likelihood_, abs=1e-9)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("prior", ["auto", None])
@pytest.mark.filterwarnings("ignore::gaussmix.DegenerateFitWarning")
def test_no_family_has_a_variance_finer_than_the_rounding(code, prior):
    rng = np.random.default_rng(0)
    X, labels = groups(0, [[0, 0], [30, 0], [0, 90]], [150, 150, 150], [1, 4, 16])
    X = np.column_stack([X, 4 + 2 * labels, rng.random(450) < 0.1])
    model = GaussianMixture(4, covariance_type=code, prior=prior, random_state=0).fit(X)
    assert (model.mixture_.variances[:, 2:] >= 0.99 * np.array([4, 1]) / 12).all()


def test_a_total_is_known_no_better_than_its_rounded_parts():
    X, labels = groups(0, [[0, 0], [60, 0]], [300, 300], 6)
    X = np.column_stack([X.round(), X.round().sum(axis=1)])
    model = GaussianMixture(2, random_state=0).fit(X)
    assert agreement(labels, model.predict(X)) == 1
    np.testing.assert_allclose([1, 1, -1] @ model.covariances_ @ [1, 1, -1], 3 / 12, rtol=0.01)


def test_a_point_mass_is_as_narrow_as_its_resolution():
    x = groups(0, [0, 60], [150, 350], [0, 10])[0].round()
    model = GaussianMixture(2, random_state=0).fit(x)
    assert (model.weights_[0], model.covariances_[0].item()) == pytest.approx((0.3, 1 / 12))
