"""The steps in which columns were recorded, against a plain walk along their values."""

import numpy as np
import oracle
from helpers import punched, seeds

from gaussmix.kernels.steps import find_steps, steps_near

USUAL = 0.37


def table(seed):
    """Sorted columns with gaps, as (d, n), and their frequencies. The last column is constant."""
    rng = np.random.default_rng(seed)
    normal, some = rng.normal(20, 2, 300), rng.random(300) < 0.2
    columns = [
        normal,
        normal.round(),
        np.where(some, (4 * normal).round() / 4, normal.round()),
        np.where(some, 20.004, normal.round()),
        np.where(some, 0, normal),
        np.where(some, normal, 40 * rng.integers(2, size=300)),
        np.log1p(rng.poisson(np.where(some, 100, 0.5))),
        some,
        np.full(300, 7),
    ]
    ordered = np.sort(punched(np.array(columns, float), 0.05, seed))
    return ordered, rng.choice([1.0, 1, 1, 2], ordered.shape)


@seeds
def test_each_values_step(seed):
    ordered, weights = table(seed)
    grid, sizes = find_steps(ordered, weights, np.full(len(ordered), USUAL))
    for j in range(len(ordered) - 1):
        values, counts, steps = oracle.recorded_steps(ordered[j], weights[j], USUAL)
        expected = values, np.cumsum(counts), np.cumsum(counts * np.log(steps))
        np.testing.assert_allclose(grid[j, :, : sizes[j]], expected, rtol=1e-12, atol=1e-12)
    assert sizes[-1] == 1


@seeds
def test_each_components_step(seed):
    ordered, weights = table(seed)
    rng, d = np.random.default_rng(seed), len(ordered)
    means = rng.uniform(np.nanmin(ordered, axis=1) - 1, np.nanmax(ordered, axis=1) + 1, (30, d))
    deviations, found = rng.choice([0, 0.1, 2, 100], (30, d)), np.full((30, d), -1.0)
    steps_near(*find_steps(ordered, weights, np.full(d, USUAL)), np.zeros(30, np.intp), means, deviations, found)
    for j in range(d - 1):
        column = oracle.recorded_steps(ordered[j], weights[j], USUAL)
        expected = [oracle.step_near(*column, *place) for place in zip(means[:, j], deviations[:, j], strict=True)]
        np.testing.assert_allclose(found[:, j], expected, rtol=1e-9)
    assert (found[:, -1] == -1).all()


def test_values_that_only_arithmetic_or_float32_parts_are_one():
    ordered = np.sort([[0.1, float(np.float32(0.1)), 0.2, 0.2, 0.3, 0.1 + 0.2]])
    grid, sizes = find_steps(ordered, np.ones((1, 6)), np.array([USUAL]))
    np.testing.assert_allclose(grid[0, :2, : sizes[0]], [[0.1, 0.2, 0.3], [2, 4, 6]])
