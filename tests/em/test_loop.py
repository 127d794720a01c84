"""EM's reference values, its agreement with other implementations, and its acceleration."""

import numpy as np
import pytest
import sklearn.mixture
from oracle import TYPES, groups, log_density, never_falls, start_at
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture
from gaussmix.data.inputs import as_rows
from gaussmix.em.loop import run_em
from gaussmix.em.records import Settings, Start, Stop
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters


@pytest.mark.parametrize("kind", TYPES)
def test_one_component_is_the_exact_maximum(kind):
    fit = GaussianMixture(covariance_type=kind).fit([1, 2, 3])
    assert fit.means_.item() == pytest.approx(2, abs=1e-12)
    assert fit.covariances_.item() == pytest.approx(2 / 3, abs=1e-12)
    assert fit.log_likelihood_ == pytest.approx(-3.6486179374517715, abs=1e-9)


@pytest.mark.parametrize("kind", TYPES)
def test_data_without_spread_gets_the_floor(kind):
    with pytest.warns(DegenerateFitWarning, match="single row"):
        single = GaussianMixture(covariance_type=kind).fit([4.2])
    assert (single.means_.item(), single.covariances_.item()) == (4.2, 1e-9)
    equal = GaussianMixture(2, covariance_type=kind).fit(np.full(20, 7.0))
    assert (equal.means_ == 7).all() and np.allclose(equal.covariances_, 1e-9, rtol=1e-9, atol=0)
    assert np.isfinite(equal.log_likelihood_)


def test_an_abandoned_component_keeps_the_least_weight():
    X, start = np.arange(20.0), Mixture([0.5, 0.5], [10, 1e6], [1, 1])
    with pytest.warns(DegenerateFitWarning, match="component 1 has no rows"):
        fit = GaussianMixture(**start_at(start, "spherical"), solver="em").fit(X)
    assert fit.weights_[1] == 1e-12


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("tol", "max_iter"), [(0, 1), (0, 25), (1e-4, 100)])
@pytest.mark.parametrize("start", ["given", "kmeans", "random"])
def test_textbook_steps_match_scikit_learn(kind, tol, max_iter, start):
    X = Mixture.random(4, 3, 2, 0, covariance_type="full").sample(700, 0)[0]
    settings = {"n_components": 4, "covariance_type": kind, "init_params": start, "random_state": 1}
    if start == "given":
        settings = start_at(Mixture.random(4, 3, 1, 5, covariance_type=kind), kind)
    settings.update(tol=tol, max_iter=max_iter, reg_covar=1e-6)
    theirs, ours = sklearn.mixture.GaussianMixture(**settings).fit(X), GaussianMixture(**settings, solver="em").fit(X)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    np.testing.assert_allclose(ours.lower_bounds_, theirs.lower_bounds_, atol=1e-9, rtol=0)
    order = np.arange(4) if start == "given" else np.argsort(theirs.means_[:, 0])
    for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        expected = getattr(theirs, name)
        expected = expected if kind == "tied" and name not in ("weights_", "means_") else expected[order]
        np.testing.assert_allclose(getattr(ours, name), expected, atol=1e-9, rtol=0)


def test_textbook_steps_match_plain_em():
    x = Mixture([0.1, 0.4, 0.2, 0.3], [-4, 0, 4, 5], np.square([1, 1.4, 1.2, 1])).sample(100, 3)[0][:, 0]
    weights, means, deviations = np.full(3, 1 / 3), x[:3], np.full(3, x.std())
    start, trace = start_at(Mixture(weights, means, deviations**2), "spherical"), []
    for _ in range(50):
        joint = norm.logpdf(x[:, None], means, deviations) + np.log(weights)
        trace.append(logsumexp(joint, axis=1).mean())
        shares = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
        weights, means = shares.mean(axis=0), x @ shares / shares.sum(axis=0)
        deviations = np.sqrt(((x[:, None] - means) ** 2 * shares).sum(axis=0) / shares.sum(axis=0))
    with pytest.warns(ConvergenceWarning):
        fit = GaussianMixture(**start, solver="em", tol=0, max_iter=50, prior=None).fit(x)
    np.testing.assert_allclose(fit.lower_bounds_, trace, atol=1e-11)
    np.testing.assert_allclose(
        [fit.weights_, fit.means_[:, 0], fit.covariances_], [weights, means, deviations**2], atol=1e-9
    )


def test_acceleration_needs_a_fifth_of_the_passes():
    ratios = []
    for seed, (d, kind) in enumerate([(1, "full"), (2, "full"), (2, "diag"), (3, "full"), (1, "diag")]):
        X, _ = groups(seed, np.outer([0, 1.5], np.eye(d)[0]), [3500, 1500])
        settings = {"covariance_type": kind, "init_params": "kmeans", "random_state": 0, "max_iter": 10**5}
        plain, quick = (GaussianMixture(2, solver=solver, **settings).fit(X) for solver in ("em", "auto"))
        assert never_falls(quick.lower_bounds_) and quick.converged_
        assert quick.log_likelihood_ > plain.log_likelihood_ - 0.1
        goal = (min(plain.log_likelihood_, quick.log_likelihood_) - 0.01) / len(X)
        ratios.append(np.searchsorted(plain.lower_bounds_, goal) / np.searchsorted(quick.lower_bounds_, goal))
    assert min(ratios) >= 5


def test_running_out_of_iterations_is_reported():
    X, _ = groups(0, [0, 1.5], [3500, 1500])
    with pytest.warns(ConvergenceWarning):
        fit = GaussianMixture(2, max_iter=3, random_state=0).fit(X)
    assert not fit.converged_ and fit.n_iter_ <= 3


def test_a_step_that_falls_is_recorded(faithful):
    """A ridge is no part of any objective, so with one the likelihood can fall."""
    start = start_at(GaussianMixture(2, random_state=0).fit(faithful).mixture_, "full")
    model = GaussianMixture(**start, reg_covar=0.5, solver="em").fit(faithful)
    assert model.converged_ and np.diff(model.lower_bounds_)[:3].max() < 0


OVERLAPPING = groups(0, [0, 2.5], [300, 200])[0]
LONE_ROW = np.append(OVERLAPPING, 12)[:, None]


def start_from(means, variances=(1, 1), max_steps=1000, **options):
    params = Parameters.of(np.array([0.5, 0.5]), np.reshape(means, (2, 1)), np.reshape(variances, (2, 1)))
    return Start(Family("V", 1), max_steps, params=params, **options)


STOPS = {
    Stop.CONVERGED: (OVERLAPPING, start_from([-1, 1]), {}),
    Stop.OUT_OF_STEPS: (OVERLAPPING, start_from([-1, 1], max_steps=3), {}),
    Stop.OUT_OF_REACH: (OVERLAPPING, start_from([-1, 1], target=0.0), {}),
    Stop.SLOW: (OVERLAPPING, start_from([-1, 1], least_gain=1.0), {}),
    Stop.SINGULAR: (LONE_ROW, start_from([1, 12], [2, 4]), {"tops_up": True}),
    Stop.FAILED: (LONE_ROW, start_from([1, 12], [2, 4]), {}),
}


@pytest.mark.parametrize("reason", Stop, ids=lambda reason: reason.name)
@pytest.mark.parametrize("accelerate", [False, True])
def test_each_reason_to_stop(reason, accelerate):
    X, start, options = STOPS[reason]
    (fit,) = run_em(as_rows(X), [start], Settings(np.zeros(2), accelerate=accelerate, **options))
    assert fit.stop is reason and fit.failed == (reason is Stop.FAILED)
    assert fit.converged == (reason in (Stop.CONVERGED, Stop.SLOW))
    assert (fit.n_steps == start.max_steps) == (reason is Stop.OUT_OF_STEPS) and never_falls(fit.trace)
    last_sound = Mixture(fit.params.weights, fit.params.means, fit.params.covariances)
    assert fit.log_likelihood == pytest.approx(log_density(last_sound, X).sum())
    assert fit.log_evidence == (-np.inf if fit.failed else fit.log_likelihood)


def test_a_singular_start_fails_even_with_top_ups():
    (fit,) = run_em(as_rows(OVERLAPPING), [start_from([-1, 1], [1, 0])], Settings(np.zeros(2), tops_up=True))
    assert (fit.stop, fit.n_steps) == (Stop.FAILED, 0)


def test_starts_in_one_batch_stop_as_they_would_alone():
    reasons = [Stop.OUT_OF_STEPS, Stop.FAILED, Stop.CONVERGED, Stop.OUT_OF_REACH]
    starts = [start_from([-1, 1], [1, 0]) if reason is Stop.FAILED else STOPS[reason][1] for reason in reasons]
    rows, settings = as_rows(OVERLAPPING), Settings(np.zeros(2))
    fits = run_em(rows, starts, settings)
    assert [fit.stop for fit in fits] == reasons
    for fit, start in zip(fits, starts, strict=True):
        np.testing.assert_allclose(fit.trace, run_em(rows, [start], settings)[0].trace, rtol=1e-10)
