"""The right model is chosen, on real and simulated data."""

import csv

import numpy as np
import pytest
from helpers import FIXTURES
from oracle import groups, never_falls
from sklearn.datasets import load_wine

from gaussmix import GaussianMixture, Mixture, RangeEdgeWarning


@pytest.mark.parametrize("sizes", [(100, 100), (150, 50)])
def test_two_groups_are_chosen_and_recovered(sizes):
    X, _ = groups(0, [0, 10], sizes)
    with pytest.warns(RangeEdgeWarning, match="largest"):
        fit = GaussianMixture([1, 2], covariance_type="diag", random_state=0).fit(X)
    np.testing.assert_allclose(fit.means_[:, 0], [0, 10], atol=0.5)
    np.testing.assert_allclose(fit.weights_, np.divide(sizes, 200), atol=1e-6)
    assert never_falls(fit.lower_bounds_)


@pytest.mark.parametrize("name", ["faithful", "wine"])
def test_the_grid_is_at_least_as_good_as_mclust(name, faithful):
    """The figures are R mclust 6.1.3's, with its defaults."""
    X = faithful if name == "faithful" else load_wine().data
    with (FIXTURES / "mclust.csv").open() as file:
        cells = [row for row in csv.DictReader(file) if row["dataset"] == name]
    likelihoods, counts = (np.array([float(row[key]) for row in cells]) for key in ("loglik", "n_params"))
    matched = []
    for seed in range(5):
        fit = GaussianMixture(range(1, 10), covariance_type="auto", prior=None, random_state=seed).fit(X)
        table = fit.selection_
        assert {len(column) for column in table.values()} == {126}
        ours = {key: i for i, key in enumerate(zip(table["covariance_type"], table["n_components"], strict=True))}
        index = [ours[row["model"], int(row["k"])] for row in cells]
        assert (table["n_parameters"][index] == counts).all()
        assert fit.bic(X) < (counts * np.log(len(X)) - 2 * likelihoods).min() + 0.5
        assert fit.weights_.min() * len(X) > X.shape[1] + 1
        matched.append(table["log_likelihood"][index] > likelihoods - 0.5)
    assert np.mean(matched) >= 0.97


def test_auto_widens_the_range():
    X = Mixture.random(24, 2, 6, 0).sample(4000, 0)[0]
    assert GaussianMixture("auto", covariance_type="spherical", random_state=0).fit(X).n_components_ == 24


@pytest.mark.parametrize(("kind", "code"), [("tied", "EEE"), ("diag", "VVI")])
def test_large_data_is_screened_on_a_sample_and_decided_on_all_rows(kind, code):
    X = Mixture.random(11, 4, 6, 1, covariance_type=kind).sample(100_000, 0)[0]
    fit = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(X)
    assert (fit.covariance_type_, fit.n_components_, fit.converged_) == (code, 11, True)
    assert fit.log_likelihood_ == pytest.approx(fit.score(X) * len(X))


def test_a_rare_group_gets_a_component_when_k_is_chosen():
    X, _ = groups(0, 10 * np.eye(3), [150_000, 150_000, 40])
    assert GaussianMixture("auto", random_state=0).fit(X).weights_.min() * len(X) == pytest.approx(40, abs=1)
