"""The step in which a column was recorded."""

import numpy as np
import pytest

from gaussmix.data.inputs import as_rows
from gaussmix.em.pilot import Pilot

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")


def column(kind):
    rng = np.random.default_rng(0)
    normal, some = rng.normal(20, 2, 2000), np.arange(2000) % 10 == 0
    return {
        "tenths": normal.round(1),
        "arithmetic's noise": np.where(np.arange(2000) % 2, normal.round() / 10, normal.round() * 0.1),
        "differences": (100 + np.arange(2000) / 10 + normal.round() / 10).round(1) - (100 + np.arange(2000) / 10),
        "half in float32": np.where(np.arange(2000) % 2, normal.round() / 10, np.float32(normal.round() / 10)),
        "an imputed mean": np.where(some, 20.004, normal.round()),
        "a few finer": np.where(some, normal.round(1), normal.round()),
        "log counts": np.log1p(np.where(some, rng.poisson(100, 2000), rng.poisson(0.5, 2000))),
        "zeros among whole numbers": np.where(np.arange(2000) % 3, normal.round(), 0),
        "a rare flag": 1.0 * (np.arange(2000) < 3),
    }[kind]


def step_at(x, value):
    resolution = Pilot.draw(as_rows(x), len(x), None).scales.resolution
    return np.sqrt(12 * resolution.least_variances(np.array([[value]], float), np.zeros((1, 1)))).item()


@pytest.mark.parametrize(
    ("kind", "value", "step"),
    [
        ("tenths", 20, 0.1),
        ("arithmetic's noise", 1.9, 0.1),
        ("differences", 1.9, 0.1),
        ("half in float32", 1.9, 0.1),
        ("an imputed mean", 20, 1),
        ("an imputed mean", 21, 1),
        ("a few finer", 20, 1),
        ("log counts", 0, np.log(2)),
        ("log counts", np.log(101), np.log(102 / 101)),
        ("zeros among whole numbers", 0, 1),
        ("a rare flag", 0, 1),
    ],
)
def test_the_step_is_the_one_at_the_value(kind, value, step):
    assert step_at(column(kind), value) == pytest.approx(step, rel=0.02)


@pytest.mark.parametrize(("masses", "between"), [([0, 100], 30), ([0, 100], 1000), ([0, 50, 100], 300)])
def test_a_few_point_masses_with_values_between_are_no_grid(masses, between):
    x = np.append(np.repeat(masses, 400), np.random.default_rng(0).uniform(20, 80, between))
    assert step_at(x, 0) < 3
