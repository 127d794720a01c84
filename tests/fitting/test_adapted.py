"""Adapting a background mixture."""

import numpy as np
import oracle
import pytest
import sklearn.base
from helpers import codes, fit, punched

from gaussmix import GaussianMixture, Mixture


def problem(kind, n=60):
    background = Mixture.random(5, 3, 3, 0, covariance_type=kind)
    return background, Mixture(background.weights, background.means + 0.7, background.covariances).sample(n, 0)[0]


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_one_step_is_reynoldss(kind):
    background, X = problem(kind)
    model = GaussianMixture(prior=background, max_iter=1).fit(X)
    shares, before = background.responsibilities(X), oracle.matrices(background)
    counts = shares.sum(axis=0)
    means = (shares.T @ X + 16 * background.means) / (counts + 16)[:, None]
    squares = np.einsum("nk,ni,nj->kij", shares, X, X)
    squares += 16 * (before + background.means[:, :, None] * background.means[:, None])
    covariances = squares / (counts + 16)[:, None, None] - means[:, :, None] * means[:, None]
    assert (model.covariance_type_, model.prior_strength_) == (kind, 16)
    np.testing.assert_allclose(model.means_, means)
    np.testing.assert_allclose(model.covariances_, covariances if kind == "full" else np.einsum("kii->ki", covariances))
    np.testing.assert_allclose(model.weights_, (counts + 16 * background.weights) / 76)


@codes
def test_the_objective_never_falls_in_any_family(code):
    truth, X = problem("full")
    background = fit(truth.sample(3000, 1)[0], 5, kind=code).mixture_
    model = GaussianMixture(prior=background, prior_strength=4).fit(punched(X, 0.1, 0))
    assert model.covariance_type_ == code and model.converged_ and oracle.never_falls(model.lower_bounds_)
    assert model.score(X) > background.logpdf(X).mean()


def test_fixed_parts_stay_and_fewer_rows_than_components_are_enough():
    background, X = problem("diag", 3)
    model = sklearn.base.clone(GaussianMixture(prior=background, fixed={"weights": True, "covariances": True})).fit(X)
    np.testing.assert_allclose(model.weights_, background.weights)
    np.testing.assert_array_equal(model.covariances_, background.covariances)
    assert 0 < np.abs(model.means_ - background.means).max() < 0.5 and "Adapted from" in model.summary()
    assert model.log_likelihood_ == pytest.approx(3 * model.score(X))


def test_a_stream_and_the_bootstrap_keep_the_prior():
    background, X = problem("diag", 400)
    whole, stream = GaussianMixture(prior=background).fit(X), GaussianMixture(prior=background)
    for batch in np.split(X, 8):
        stream.partial_fit(batch)
    np.testing.assert_allclose(stream.means_, whole.means_, atol=0.05)
    assert 0 < whole.bootstrap(X, 20).standard_errors["means"].max() < 0.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"n_components": 3}, "has 5 components"), ({"covariance_type": "tied"}, "is 'diag'"), ({"noise": True}, "noise")],
)
def test_settings_that_contradict_the_prior_are_refused(settings, message):
    background, X = problem("diag")
    with pytest.raises(ValueError, match=message):
        GaussianMixture(prior=background, **settings).fit(X)


def test_the_command_line_adapts_a_model_file(cli, faithful_csv):
    Mixture([0.5, 0.5], [[80], [50]], [30, 30], ["waiting"]).save("Background.json")
    assert cli("fit", faithful_csv, "--prior", "Background.json", "-o", "m.json")[0] == 0
    np.testing.assert_allclose(Mixture.load("m.json").means[:, 0], [80, 54], atol=0.6)
    assert "no file" in cli("fit", faithful_csv, "--prior", "other.json")[2]
