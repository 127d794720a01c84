"""On rounded data, no fit gains by a spike."""

import numpy as np
import pytest
from oracle import agreement, groups
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from gaussmix import GaussianMixture

pytestmark = pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")


def test_a_small_tight_group_keeps_its_spread():
    x = groups(0, [0, 1e4], [500, 5000], [1e-3, 1e3])[0]
    assert np.sqrt(GaussianMixture(2, random_state=0).fit(x).covariances_[0].item()) == pytest.approx(1e-3, rel=0.1)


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


@pytest.mark.parametrize("unit", [1, 1 / 16])
def test_a_blank_pixel_does_not_veto_its_class(unit):
    X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
    models = [GaussianMixture(covariance_type="diag").fit(X[y == digit] * unit) for digit in range(10)]
    assert models[0].covariances_[0, 0] == pytest.approx(unit**2 / 12)
    assert np.mean(np.argmax([model.score_samples(X_new * unit) for model in models], axis=0) == y_new) > 0.88
