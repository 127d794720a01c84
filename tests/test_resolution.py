"""No variance is finer than the rounding where its component sits, and no fit gains by a spike."""

import numpy as np
import pytest
from oracle import agreement, groups
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from gaussmix import GaussianMixture
from gaussmix.data.inputs import as_rows
from gaussmix.em.pilot import Pilot
from gaussmix.parameters.families import CODES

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
    resolution = Pilot.draw(as_rows(x), len(x), None).resolution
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


def test_a_small_tight_group_keeps_its_spread():
    x = groups(0, [0, 1e4], [500, 5000], [1e-3, 1e3])[0]
    assert np.sqrt(GaussianMixture(2, random_state=0).fit(x).covariances_[0].item()) == pytest.approx(1e-3, rel=0.1)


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


@pytest.mark.parametrize("n", [300, 30_000])
def test_an_answer_scale_is_one_group_however_many_answer(n):
    x = np.random.default_rng(0).normal(4, 1.1, n).round()
    assert GaussianMixture("auto", covariance_type="auto", random_state=0).fit(x).n_components_ == 1


@pytest.mark.parametrize("share", [0.5, 0.2, 0.07, 0.03])
def test_a_flag_does_not_split_groups_however_many_rows(share):
    X = np.column_stack([groups(0, [0, 6], [10_000, 10_000])[0], np.random.default_rng(1).random(20_000) < share])
    assert GaussianMixture(range(1, 6), random_state=0).fit(X).n_components_ == 2


def test_means_of_items_with_a_few_skipped_get_no_spike():
    rng = np.random.default_rng(0)
    items = (rng.normal(2.8, 0.8, (3000, 2, 1)) + rng.normal(0, 0.35, (3000, 2, 5))).round().clip(1, 4)
    items[:, :, 0][rng.random((3000, 2)) < 0.05] = np.nan
    model = GaussianMixture(6, random_state=0).fit(np.nanmean(items, axis=2))
    assert np.sqrt(model.mixture_.variances.min()) > 0.25 * 0.2
    assert "finer than the data's rounding" in model.summary()


@pytest.mark.parametrize("seed", range(3))
def test_small_log_counts_are_one_group(seed):
    rng = np.random.default_rng(seed)
    signal = rng.random(3000) < 0.2
    x = np.log1p(rng.poisson(np.where(signal, rng.lognormal(5, 0.5, 3000), 0.4)))
    assert agreement(signal.astype(int), GaussianMixture(2, random_state=seed).fit_predict(x)) > 0.99


def test_a_total_is_known_no_better_than_its_rounded_parts():
    X, labels = groups(0, [[0, 0], [60, 0]], [300, 300], 6)
    X = np.column_stack([X.round(), X.round().sum(axis=1)])
    model = GaussianMixture(2, random_state=0).fit(X)
    assert agreement(labels, model.predict(X)) == 1
    np.testing.assert_allclose([1, 1, -1] @ model.covariances_ @ [1, 1, -1], 3 / 12, rtol=0.01)


@pytest.mark.parametrize("unit", [1, 1 / 16])
def test_a_blank_pixel_does_not_veto_its_class(unit):
    X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
    models = [GaussianMixture(covariance_type="diag").fit(X[y == digit] * unit) for digit in range(10)]
    assert models[0].covariances_[0, 0] == pytest.approx(unit**2 / 12)
    assert np.mean(np.argmax([model.score_samples(X_new * unit) for model in models], axis=0) == y_new) > 0.88


def test_a_point_mass_is_as_narrow_as_its_resolution():
    x = groups(0, [0, 60], [150, 350], [0, 10])[0].round()
    model = GaussianMixture(2, random_state=0).fit(x)
    assert (model.weights_[0], model.covariances_[0].item()) == pytest.approx((0.3, 1 / 12))
