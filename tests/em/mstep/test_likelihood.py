"""The M-steps of the 14 covariance families."""

import numpy as np
import pytest
from helpers import codes
from oracle import matrices, misfit, never_falls
from scipy.linalg import expm
from scipy.optimize import minimize

from gaussmix import GaussianMixture
from gaussmix.em.mstep.choice import maximised
from gaussmix.em.records import Settings
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Layout, Statistics


@codes
@pytest.mark.parametrize("solver", ["auto", "em"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_constraint_holds_and_the_trace_never_falls(code, solver, missing, iris):
    X = np.where(np.random.default_rng(0).random(iris.shape) < missing, np.nan, iris)
    fit = GaussianMixture(3, covariance_type=code, solver=solver, init_params="kmeans", random_state=0).fit(X)
    assert never_falls(fit.lower_bounds_) and fit.converged_
    assert fit.covariances_.shape == {"II": (3,), "EI": (3, 4), "VI": (3, 4)}.get(
        code[1:], (4, 4) if code == "EEE" else (3, 4, 4)
    )
    covariances = matrices(fit.mixture_)
    volumes = np.linalg.det(covariances) ** 0.25
    shapes = np.linalg.eigvalsh(covariances) / volumes[:, None]
    commute = np.allclose(covariances[0] @ covariances, covariances @ covariances[0], atol=1e-12, rtol=0)
    assert np.allclose(volumes, volumes[0], rtol=1e-10, atol=0) == (code[0] == "E")
    assert np.allclose(shapes, shapes[0], rtol=1e-10, atol=0) == (code[1] != "V")
    assert np.allclose(shapes, 1) == (code[1] == "I")
    assert commute == (code[2] != "V")


@codes
@pytest.mark.parametrize("seed", range(2))
def test_the_m_step_is_optimal(code, seed):
    k, d, rng = 3, 3, np.random.default_rng(seed)
    family, weights, roots = Family(code, d), rng.dirichlet([5] * k), rng.normal(size=(k, d, 6)) * [[2], [1], [0.5]]
    scatters = roots @ roots.mT / 6

    def built(theta):
        parts = np.split(theta.reshape(k, -1), [1, 1 + d], axis=1)
        volume, shape, turn = (
            {"I": 0 * part, "E": part[[0] * k], "V": part}[letter] for part, letter in zip(parts, code, strict=True)
        )
        skew = np.zeros((k, d, d))
        skew[:, *np.tril_indices(d, -1)] = turn
        axes = expm(skew - skew.mT)
        return (axes * np.exp(volume + shape - shape.mean(axis=1, keepdims=True))[:, None]) @ axes.mT

    statistics = Statistics.of(weights, np.zeros((k, d)), scatters).in_layout(family.layout)
    params = maximised(family, statistics, Settings(np.zeros(d + 1)))
    ours = misfit(weights, scatters, params.in_layout(Layout.of(d, True)).covariances)
    generic = min(
        minimize(lambda theta: misfit(weights, scatters, built(theta)), 0.3 * rng.normal(size=k * 7)).fun
        for _ in range(2)
    )
    assert ours == pytest.approx(generic, abs=1e-6)
