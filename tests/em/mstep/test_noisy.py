"""EM beside a flat background, against the plain formulas."""

import numpy as np
import oracle
import pytest
from helpers import codes, fit, kinds, punched

from gaussmix import Mixture
from gaussmix.data.inputs import as_rows
from gaussmix.em.loop import run_em
from gaussmix.em.records import Settings, Start
from gaussmix.parameters.families import Family
from gaussmix.parameters.noise import Noise


def with_junk(mixture, n=400, seed=0):
    X = mixture.sample(n, seed)[0]
    X[: n // 5] = np.random.default_rng(seed).uniform(-12, 12, (n // 5, mixture.n_features))
    return X


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_step_is_a_plain_step_on_the_rows_that_are_not_noise(kind, missing):
    mixture, log_widths = Mixture.random(3, 4, 3, 0, covariance_type=kind), np.log([20.0, 24, 28, 32])
    X, weights = punched(with_junk(mixture), missing, 0), np.random.default_rng(0).random(400) + 1
    X[:, 0] = np.nan_to_num(X[:, 0])
    likelihood, share, kept = oracle.noisy_em_step(mixture, 0.3, log_widths, X, weights)
    start, settings = Start(Family(kind, 4), 1, params=mixture._density.params), Settings(np.zeros(5))
    (found,) = run_em(as_rows(X, weights), [start], Settings(np.zeros(5), noise=Noise(0.3, log_widths)))
    (plain,) = run_em(as_rows(X, kept), [start], settings)
    assert found.trace[0] == pytest.approx(likelihood, rel=1e-12)
    np.testing.assert_allclose(found.params.weights, (1 - share) * plain.params.weights, rtol=1e-9)
    np.testing.assert_allclose(found.params.array[:, 1:], plain.params.array[:, 1:], atol=1e-9)


@codes
@pytest.mark.parametrize("prior_strength", ["auto", 5])
def test_the_objective_never_falls_and_the_figures_agree(code, prior_strength):
    X = with_junk(truth := Mixture.random(3, 3, 5, 0))
    model = fit(X, 3, kind=code, noise=True, means_init=truth.means + 1, prior_strength=prior_strength)
    assert oracle.never_falls(model.lower_bounds_) and model.weights_.sum() == pytest.approx(1)
    assert model.outlier_fraction_ == pytest.approx(0.2, abs=0.02)
    assert model.outlier_fraction_ == pytest.approx(model.outlier_probability(X).mean(), abs=1e-3)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())
    assert model.bic(X) == pytest.approx(model.selection_["bic"][0])
    assert model.selection_["n_parameters"][0] == Family(code, 3).n_parameters(3) + 2


@kinds
def test_fixed_weights_are_shares_of_the_rows_that_are_not_noise(kind):
    X = with_junk(truth := Mixture.random(3, 3, 5, 0))
    given = {"means_init": truth.means, "weights_init": [0.5, 0.3, 0.2], "fixed": {"weights": [0]}}
    model = fit(X, 3, kind=kind, noise=True, **given)
    assert model.weights_[0] == pytest.approx(0.5) and model.outlier_fraction_ == pytest.approx(0.2, abs=0.02)
