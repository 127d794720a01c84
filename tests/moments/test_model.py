"""The moment model's closed forms and derivatives, and the two solvers on it."""

import numpy as np
import pytest
from helpers import moment_kinds
from scipy.optimize import approx_fprime

from gaussmix import Mixture, Sketch
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.alternating import Objective, alternate
from gaussmix.moments.model import MomentModel
from gaussmix.moments.newton import gauss_newton
from gaussmix.moments.weighting import Weighting, second_moments


def setting(kind, count=12):
    mixture, rng = Mixture.random(2, 2, 2, 0, covariance_type=kind), np.random.default_rng(0)
    centers, scales = mixture.sample(count, 1)[0], np.sort(rng.choice([0.7, 1.0, 2.0], count))
    functions = SphericalTestFunctions.of(centers, scales)
    return mixture, centers, scales, functions, MomentModel.from_parameters(kind, mixture._density.params, functions)


@moment_kinds
def test_closed_forms_match_numerical_integration(kind):
    mixture, centers, scales, functions, model = setting(kind)
    grid = np.stack(np.meshgrid(*[np.arange(-14, 14, 0.1)] * 2), axis=-1).reshape(-1, 2)
    masses = mixture.pdf(grid) * 0.01
    values = np.exp(-((grid[:, None] - centers) ** 2).sum(axis=2) / (2 * scales**2))
    np.testing.assert_allclose(mixture.kernel_moments(centers, scales), masses @ values, rtol=1e-9)
    np.testing.assert_allclose(
        np.tril(second_moments(functions, model)), np.tril(values.T * masses @ values), atol=1e-10
    )
    stretched = np.exp(-(((grid[:, None] - centers) / [1, 2]) ** 2).sum(axis=2) / (2 * scales**2))
    np.testing.assert_allclose(mixture.kernel_moments(centers, np.outer(scales, [1, 2])), masses @ stretched, rtol=1e-9)


@moment_kinds
@pytest.mark.parametrize("whole", [False, True])
def test_the_jacobian_matches_finite_differences(kind, whole):
    *_, functions, model = setting(kind)
    model = MomentModel(kind, model.weights, model.means, model.variances, model.axes, 0.01, whole)
    jacobian = model.jacobian(functions)
    numeric = approx_fprime(np.zeros(len(jacobian)), lambda step: model.moved(step).moments(functions))
    np.testing.assert_allclose(jacobian, numeric.T, atol=1e-6)


@pytest.mark.parametrize("kind", ["spherical", "diag"])
def test_the_published_gradient_matches_finite_differences(kind):
    *_, functions, model = setting(kind)
    objective, rng = Objective(functions, model), np.random.default_rng(0)
    theta, target = 0.3 * rng.normal(size=2 * model.n_parameters_each), rng.random(12)
    numeric = approx_fprime(theta, lambda point: objective(point, target, 0.5)[0])
    np.testing.assert_allclose(objective(theta, target, 0.5)[1], numeric, atol=1e-5)


def test_both_solvers_reach_one_minimiser_of_one_sketch():
    mixture, centers, scales, functions, model = setting("spherical", 60)
    observed = Sketch(centers, scales).update(mixture.sample(500, 2)[0]).moments
    start = Objective(functions, model).model(0.2 * np.random.default_rng(0).normal(size=8))
    published = alternate(functions, observed, start, 200, 1e-12)
    newton = gauss_newton(functions, observed, Weighting(np.ones(60), 60), start, 200, 1e-14)
    np.testing.assert_allclose(
        published.model.to_parameters(functions).array, newton.model.to_parameters(functions).array, atol=1e-4
    )
    assert published.loss == pytest.approx(newton.loss / 4, rel=1e-6) and (np.diff(published.losses) <= 0).all()


@moment_kinds
def test_the_anchors_slope_matches_finite_differences(kind):
    *_, anchor = setting(kind)
    model = anchor.moved(0.3 * np.random.default_rng(0).normal(size=2 * anchor.n_parameters_each + 1))
    numeric = approx_fprime(
        np.zeros(2 * anchor.n_parameters_each + 1), lambda step: model.moved(step).pull_toward(anchor)[0].sum()
    )
    np.testing.assert_allclose(-2 * model.pull_toward(anchor)[1].ravel(), numeric[:-1], atol=1e-5)
