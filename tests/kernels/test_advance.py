"""The step between passes: statistics, acceleration and stopping, on maps whose course is known."""

import numpy as np
import oracle
import pytest
from helpers import layouts, random_gaussians

from gaussmix import Mixture
from gaussmix.kernels import controls as column
from gaussmix.kernels.acceleration import BEST, IMAGE, N_PLANES, POINT
from gaussmix.kernels.advance import advance
from gaussmix.parameters.layout import Layout, Parameters, Statistics, Sums, spans_of

MASS = 100.0


def gaussians(full, seed=0, k=2):
    return Statistics.of(*random_gaussians(k, 3, seed)).in_layout(Layout.of(3, full))


class Loop:
    """The kernel's arrays, with an M-step that changes nothing. `control` is the first model's."""

    def __init__(self, start, sizes=(2,), tolerance=0.0, on_change=False, accelerate=False):
        self.layout, self.spans = start.layout, spans_of(sizes)
        self.rules = on_change, accelerate
        self.state = np.zeros((N_PLANES + 16, *start.array.shape))
        self.state[POINT] = start.array
        self.controls = np.zeros((len(sizes), column.N_CONTROLS))
        self.controls[:, [column.OBJECTIVE, column.TARGET]] = -np.inf
        self.controls[:, [column.MAX_STEPS, column.STEP_LENGTH]] = 1000, 1
        self.controls[:, column.TOLERANCE] = tolerance
        self.control = self.controls[0]

    @property
    def point(self):
        return Statistics(self.state[POINT].copy(), self.layout)

    def digest(self, sums, objectives, error=0.0):
        objectives, state, d = np.array(objectives, float, ndmin=1), self.state, self.layout.d
        by_model = np.column_stack([objectives + 1, objectives + 2, np.zeros(len(objectives))])
        found = sums.array, sums.array.reshape(-1), by_model, objectives, self.point.array
        memory = state, state.reshape(len(state), -1), np.zeros((len(objectives), d)), np.empty((2, self.layout.width))
        self.spans = self.spans[: advance(*found, self.spans, self.controls, *memory, error, *self.rules)]

    def step(self, image, objectives, error=0.0):
        """Digest the pass whose statistics are `image`."""
        sums, shifts = Sums.zeros(len(image), self.layout), image.means - self.point.means
        sums.counts[:], sums.firsts[:] = 1, shifts
        sums.seconds[:] = image.covariances + (shifts[:, :, None] * shifts[:, None] if self.layout.full else shifts**2)
        sums.array *= MASS * image.weights[:, None]
        self.digest(sums, objectives, error)

    def toward(self, goal, rates):
        """The point's image under a linear map that leaves this share of each number's distance from the goal."""
        return Statistics(goal.array + rates * (self.point.array - goal.array), self.layout)


def near(goal, share=0.05):
    return Statistics(goal.array + share * (gaussians(goal.layout.full, 1).array - goal.array), goal.layout)


@layouts
def test_sums_become_the_statistics_of_an_em_step(full):
    start = gaussians(full, k=3)
    mixture = Mixture(start.weights, start.means, start.covariances)
    X, weights = mixture.sample(200, 0)[0] + 0.3, np.random.default_rng(0).random(200)
    counts, firsts, seconds, _ = oracle.sums(mixture, X, weights)
    packed = Statistics.of(counts, firsts, np.tril(seconds)).in_layout(start.layout)
    loop = Loop(start, [3])
    loop.digest(Sums(packed.array, start.layout), -7)
    expected = Statistics.of(*oracle.em_step(mixture, X, weights)).in_layout(start.layout)
    np.testing.assert_allclose(loop.state[[POINT, IMAGE]], [expected.array] * 2, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(loop.state[BEST], start.array)
    assert loop.control[[column.OBJECTIVE, column.LIKELIHOOD, column.LABEL_ENTROPY]].tolist() == [-7, -6, -5]


@layouts
def test_a_component_with_no_rows_stays_where_it_was(full):
    start, image = gaussians(full), gaussians(full, 1)
    image.weights[:] = 1, 0
    loop = Loop(start)
    loop.step(image, 0)
    start.weights[1] = 1e-12
    np.testing.assert_allclose(loop.point.array, [image.array[0], start.array[1]], rtol=1e-12)


def three_rates(goal):
    rates = Parameters.zeros(len(goal), goal.layout)
    rates.weights[:], rates.means[:], rates.covariances[:] = 0.6, 0.9, 0.8
    return rates.array


@layouts
def test_extrapolation_is_andersons_and_solves_a_linear_map(full):
    goal = gaussians(full)
    loop, points, images = Loop(near(goal), accelerate=True), [], []
    for step in range(5):
        points.append(loop.point)
        images.append(loop.toward(goal, three_rates(goal)))
        loop.step(images[-1], step)
        expected = images[-1].array.ravel()
        if step >= 2:  # The first point need not be statistics, so it gives no secant.
            flat = (np.array([part.array.ravel() for part in parts[1:]]) for parts in (points, images))
            expected = oracle.anderson(*flat, oracle.fisher_scales(images[2], points[2]))
        assert loop.control[column.IS_EXTRAPOLATED] == (step >= 2)
        np.testing.assert_allclose(loop.point.array.ravel(), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(loop.point.array, goal.array, rtol=0, atol=1e-9)


def after_three_steps(start, goal, rate):
    loop = Loop(start, accelerate=True)
    for step in range(3):
        loop.step(image := loop.toward(goal, rate), step)
    return loop, image.array


def test_a_quick_map_is_not_extrapolated():
    loop, image = after_three_steps(near(gaussians(True)), gaussians(True), 0.2)
    np.testing.assert_allclose(loop.point.array, image, rtol=0, atol=1e-12)


def test_extrapolation_goes_away_from_a_saddle():
    saddle = gaussians(True)
    loop, image = after_three_steps(near(saddle), saddle, 1.1)
    np.testing.assert_allclose(loop.point.array, 2 * image - saddle.array, rtol=0, atol=1e-9)


@pytest.mark.parametrize("spoiled", ["weight", "variance", "correlation"])
def test_an_extrapolation_that_leaves_the_mixtures_is_shortened(spoiled):
    start = Statistics.of(np.array([0.5, 0.5]), np.eye(2, 3), np.array([np.eye(3)] * 2))
    goal = start.copy()
    if spoiled == "weight":
        goal.weights[:] = 0.01, 0.99
    elif spoiled == "variance":
        goal.variances[1, 2] = 0.01
    else:
        goal.covariances[1, [0, 1], [1, 0]] = 1.2
    loop, image = after_three_steps(start, goal, 0.95)
    np.testing.assert_allclose(loop.point.array, image + 0.3 * (goal.array - image), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("objective", "error", "kept"), [(1.9, 0, False), (np.nan, 0, False), (1.9, 0.2, True)])
def test_an_extrapolation_that_loses_more_than_rounding_gives_way_to_the_plain_step(objective, error, kept):
    goal = gaussians(True)
    loop, image = after_three_steps(near(goal), goal, 0.9)
    best, trial = loop.state[BEST].copy(), loop.point.array
    loop.step(goal, objective, float(error))
    assert (loop.control[column.IS_ACCEPTED], loop.control[column.STOP]) == (kept, column.RUNNING)
    assert loop.control[column.OBJECTIVE] == (objective if kept else 2)
    np.testing.assert_array_equal(loop.state[BEST], trial if kept else best)
    np.testing.assert_allclose(loop.point.array, goal.array if kept else image, rtol=0, atol=1e-9)


@layouts
@pytest.mark.parametrize("rate", [0.5, 0.9])
@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"tolerance": 1e-4}, column.CONVERGED),
        ({"tolerance": 1e-6, "on_change": True}, column.CONVERGED),
        ({"least_gain": 1e-3}, column.SLOW),
        ({"target": 0.01}, column.OUT_OF_REACH),
        ({"max_steps": 7}, column.OUT_OF_STEPS),
    ],
)
def test_a_geometric_climb_stops_where_the_plain_rule_does(full, rate, rule, reason):
    goal = gaussians(full)
    path = [Statistics(goal.array + rate**t * (near(goal, 0.01).array - goal.array), goal.layout) for t in range(200)]
    objectives = -(rate ** (2 * np.arange(199)))
    loop = Loop(path[0], tolerance=rule.get("tolerance", 0.0), on_change=rule.get("on_change", False))
    loop.control[[column.TARGET, column.MAX_STEPS]] = rule.get("target", -np.inf), rule.get("max_steps", 1000)
    loop.control[column.LEAST_GAIN] = rule.get("least_gain", 0)
    for image, objective in zip(path[1:], objectives, strict=True):
        if len(loop.spans):
            loop.step(image, objective)
    expected = oracle.stopping_step(path, objectives, MASS, rate, **rule)
    assert (loop.control[column.STEPS], loop.control[column.STOP]) == (expected, reason)


@pytest.mark.parametrize(("apart", "stops"), [(0.05, False), (1, True)])
def test_components_that_nearly_coincide_have_not_converged_while_they_gain(apart, stops):
    start = Statistics.of(np.array([0.5, 0.5]), np.array([[0], [apart]]), np.ones((2, 1)))
    loop = Loop(start, tolerance=1e-3)
    for objective in 0, 1e-9:
        loop.step(start, objective)
    assert loop.control[column.STOP] == (column.CONVERGED if stops else column.RUNNING)


def test_the_models_that_go_on_move_to_the_front():
    start, image = (Statistics.joined([gaussians(True, seed, k) for k in (2, 1, 3, 2)]) for seed in (0, 1))
    loop = Loop(start, [2, 1, 3, 2])
    loop.controls[2, column.MAX_STEPS] = 0
    loop.step(image, [-np.inf, -1, -1, -1])
    assert loop.spans.tolist() == [[1, 2, 3], [3, 6, 8]]
    assert loop.controls[:, column.STOP].tolist() == [
        column.SINGULAR,
        column.RUNNING,
        column.OUT_OF_STEPS,
        column.RUNNING,
    ]
    np.testing.assert_allclose(loop.state[IMAGE, 2:], image.array[2:], rtol=0, atol=1e-12)
