"""The kernel method of moments."""

import copy

import numpy as np
import pytest
from oracle import agreement, groups, start_at
from scipy.optimize import approx_fprime
from sklearn.datasets import load_wine

from gaussmix import CoverageWarning, GaussianMixture, Mixture, MomentMixture, Sketch, metrics
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.alternating import Objective, alternate
from gaussmix.moments.model import MomentModel
from gaussmix.moments.newton import gauss_newton
from gaussmix.moments.weighting import Weighting, moment_covariance

kinds = pytest.mark.parametrize("kind", ["spherical", "diag", "full"])


def setting(kind, count=12):
    mixture, rng = Mixture.random(2, 2, 2, 0, covariance_type=kind), np.random.default_rng(0)
    centers, scales = mixture.sample(count, 1)[0], np.sort(rng.choice([0.7, 1.0, 2.0], count))
    functions = SphericalTestFunctions.of(centers, scales)
    return mixture, centers, scales, functions, MomentModel.from_parameters(kind, mixture._density.params, functions)


def with_junk(X, share, seed):
    middle, width = (X.max(axis=0) + X.min(axis=0)) / 2, np.ptp(X, axis=0)
    count = round(share * len(X))
    return np.concatenate(
        [X[count:], middle + width * np.random.default_rng(seed).uniform(-1.5, 1.5, (count, X.shape[1]))]
    )


@kinds
def test_closed_forms_match_numerical_integration(kind):
    mixture, centers, scales, functions, model = setting(kind)
    grid = np.stack(np.meshgrid(*[np.arange(-14, 14, 0.1)] * 2), axis=-1).reshape(-1, 2)
    masses = mixture.pdf(grid) * 0.01
    values = np.exp(-((grid[:, None] - centers) ** 2).sum(axis=2) / (2 * scales**2))
    np.testing.assert_allclose(mixture.kernel_moments(centers, scales), masses @ values, rtol=1e-9)
    np.testing.assert_allclose(
        moment_covariance(functions, model), np.cov(values.T, aweights=masses, ddof=0), atol=1e-10
    )
    stretched = np.exp(-(((grid[:, None] - centers) / [1, 2]) ** 2).sum(axis=2) / (2 * scales**2))
    np.testing.assert_allclose(mixture.kernel_moments(centers, np.outer(scales, [1, 2])), masses @ stretched, rtol=1e-9)


@kinds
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
    newton = gauss_newton(functions, observed, Weighting(np.ones(60)), start, 200, 1e-14)
    np.testing.assert_allclose(
        published.model.to_parameters(functions).array, newton.model.to_parameters(functions).array, atol=1e-4
    )
    assert published.loss == pytest.approx(newton.loss / 4, rel=1e-6) and (np.diff(published.losses) <= 0).all()


@pytest.mark.parametrize("d", [1, 2, 10])
@pytest.mark.parametrize(("junk", "limit"), [(0, 1.25), (0.2, 1.6)])
def test_the_default_rivals_maximum_likelihood(d, junk, limit):
    ratios = []
    for seed in range(20):
        truth = Mixture.random(3 + seed % 4, d, 3.5, seed)
        X = truth.sample(5000, seed)[0]
        best = metrics.parameter_distance(truth, GaussianMixture(**start_at(truth, "spherical")).fit(X))
        fit = MomentMixture(truth.n_components, random_state=seed).fit(with_junk(X, junk, seed))
        ratios.append(metrics.parameter_distance(truth, fit) / best)
        assert fit.outlier_fraction_ == pytest.approx(junk, abs=0.02) and fit.converged_
    assert np.median(ratios) <= limit and max(ratios) <= 5


@pytest.mark.parametrize(
    ("d", "k", "asked"), [(1, 3, "auto"), (2, 7, "auto"), (30, 4, "auto"), (2, 4, range(2, 8)), (10, 5, [2, 5, 9])]
)
def test_the_number_of_components_is_chosen(d, k, asked):
    X = with_junk(Mixture.random(k, d, 3.5, 1).sample(5000, 1)[0], 0.05, 1)
    assert MomentMixture(asked, random_state=0).fit(X).n_components_ == k


@kinds
def test_the_answer_follows_a_shift_and_a_change_of_scale(kind):
    X = Mixture.random(3, 2, 4, 0, covariance_type=kind).sample(2000, 0)[0]
    plain, moved = (MomentMixture(3, covariance_type=kind, random_state=0).fit(rows) for rows in (X, 1e-6 * (X + 1e5)))
    np.testing.assert_allclose(moved.means_ * 1e6 - 1e5, plain.means_, atol=1e-3)
    np.testing.assert_allclose(moved.covariances_ * 1e12, plain.covariances_, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_full_covariances_agree_with_em_on_real_data(seed, faithful, iris):
    for X, k, least in (faithful, 2, 0.95), (iris, 3, 0.9):
        labels = MomentMixture(k, covariance_type="full", random_state=seed).fit_predict(X)
        assert agreement(labels, GaussianMixture(k, random_state=0).fit_predict(X)) >= least


@pytest.mark.parametrize("strategy", ["per_point", "multiscale"])
@pytest.mark.parametrize("solver", ["alternating", "auto"])
@pytest.mark.parametrize("d", [1, 2, 10])
def test_the_published_strategies_recover_the_mixture(strategy, solver, d):
    truth = Mixture.random(3, d, 4, d)
    fit = MomentMixture(3, test_functions=strategy, solver=solver, random_state=0).fit(truth.sample(2000, 0)[0])
    assert metrics.recovery_rate(truth, fit) == 1 and fit.loss_history_[-1] <= fit.loss_history_[0]
    distinct = np.unique(fit.sketch_.scales)
    if strategy == "per_point":
        assert len(fit.sketch_.centers) == 2000 and len(distinct) == 1
    else:
        np.testing.assert_allclose(distinct / distinct[1], [0.3, 1, 3])


@pytest.mark.parametrize("solver", ["alternating", "auto"])
def test_the_users_own_grid_works(solver):
    truth = Mixture([0.2, 0.5, 0.3], [-5, 0, 6], [1, 0.5, 2])
    fit = MomentMixture(3, test_functions=(np.linspace(-12, 12, 40), 1.0), solver=solver, random_state=0)
    assert metrics.recovery_rate(truth, fit.fit(truth.sample(5000, 0)[0])) == 1


def test_shards_add_up_and_refit_without_the_data(tmp_path):
    truth = Mixture.random(4, 3, 4, 0)
    X = truth.sample(9000, 0)[0]
    empty = Sketch.design(X[:2000], 6, 0)
    whole, merged = (
        copy.copy(empty).update(X),
        sum(copy.copy(empty).update(shard) for shard in np.split(X, [0, 1, 4000])),
    )
    np.testing.assert_allclose(merged.moments, whole.moments, rtol=1e-12)
    assert (empty.n_samples, merged.n_samples) == (0, 9000)
    merged.save(tmp_path / "s.json")
    loaded = Sketch.load(tmp_path / "s.json")
    assert np.array_equal(loaded.moments, merged.moments) and (loaded + merged).n_samples == 18000
    bare = Sketch(empty.centers, empty.scales).update(X)
    for sketch, asked in (loaded, 4), (loaded, "auto"), (bare, 4):
        assert metrics.recovery_rate(truth, fit := MomentMixture(asked, random_state=0).fit_sketch(sketch)) == 1
        assert fit.n_components_ == 4


def test_partial_fit_sketches_every_row():
    truth = Mixture.random(3, 2, 4, 0)
    X, fit = truth.sample(20_000, 0)[0], MomentMixture(3, random_state=0)
    for batch in np.split(X, [300, 1000, 9000, 9001]):
        fit.partial_fit(batch)
    np.testing.assert_allclose(fit.sketch_.moments, Sketch(fit.sketch_.centers, fit.sketch_.scales).update(X).moments)
    assert metrics.parameter_distance(truth, fit) < 0.003


def test_a_stream_that_moves_out_of_cover_is_reported():
    fit = MomentMixture(2, random_state=0).partial_fit(groups(0, [[0, 0], [6, 0]], [2500, 2500])[0])
    with pytest.warns(CoverageWarning, match="may not cover"):
        fit.partial_fit(groups(0, [[0, 60]], [1000])[0])


def test_a_refused_update_changes_nothing():
    sketch = Sketch([[0, 0]], 1).update([[0, 0]])
    with pytest.raises(ValueError, match="missing values"):
        sketch.update([[1, 1], [np.nan, 0]])
    assert sketch.n_samples == 1 and sketch.moments[0] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sketch([0, 1], 1) + Sketch([0, 2], 1), "different test functions"),
        (lambda: Sketch([0, 1], [1, -1]), "positive"),
        (lambda: MomentMixture().fit_sketch(Sketch([0, 1], 1)), "empty"),
        (lambda: MomentMixture(2, test_functions=([0, 1], 1)).fit(np.arange(9)), "too few"),
        (lambda: MomentMixture(test_functions=([1e6] * 5, 1)).fit(np.arange(9)), "No test function is near"),
        (lambda: MomentMixture(test_functions="per_point").fit(np.arange(50_001)), "limited to 50,000 rows"),
        (lambda: MomentMixture(20, covariance_type="full").fit(np.zeros((99, 40))), "limited to"),
        (lambda: MomentMixture(solver="newton").fit(np.arange(9)), "solver must be"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(3, 30, (400, 2)), lambda rng: 20 * rng.standard_cauchy((400, 2))]
)
def test_junk_need_not_be_uniform(draw, seed):
    truth = Mixture([0.5, 0.5], [[0, 0], [6, 6]], [1, 1])
    fit = MomentMixture(2, random_state=seed).fit(
        np.concatenate([truth.sample(3600, seed)[0], draw(np.random.default_rng(seed))])
    )
    assert metrics.recovery_rate(truth, fit) == 1 and fit.outlier_fraction_ == pytest.approx(0.1, abs=0.02)


def test_a_wide_group_that_was_asked_for_is_not_junk():
    truth = Mixture([0.4, 0.4, 0.2], [[0, 0], [6, 0], [3, 20]], [1, 1, 49])
    assert metrics.recovery_rate(truth, MomentMixture(3, random_state=0).fit(truth.sample(4000, 0)[0])) == 1


def test_a_family_that_does_not_suit_still_finds_the_groups_and_says_so(faithful):
    with pytest.warns(CoverageWarning, match="do not describe this data"):
        labels = MomentMixture(2, random_state=0).fit_predict(faithful)
    assert agreement(labels, GaussianMixture(2).fit_predict(faithful)) > 0.95


@kinds
def test_the_anchors_slope_matches_finite_differences(kind):
    *_, anchor = setting(kind)
    model = anchor.moved(0.3 * np.random.default_rng(0).normal(size=2 * anchor.n_parameters_each + 1))
    numeric = approx_fprime(
        np.zeros(2 * anchor.n_parameters_each + 1), lambda step: model.moved(step).pull_toward(anchor)[0].sum()
    )
    np.testing.assert_allclose(-2 * model.pull_toward(anchor)[1].ravel(), numeric[:-1], atol=1e-5)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_thin_directions_do_not_collapse_on_few_rows(kind):
    X = load_wine().data
    em, moments = (make(3, covariance_type=kind, random_state=0).fit(X) for make in (GaussianMixture, MomentMixture))
    assert moments.score(X) > em.score(X) - 2
