"""The 14 covariance families, and choosing among models."""

import csv
from pathlib import Path

import numpy as np
import pytest
from oracle import groups, matrices, never_falls
from scipy.linalg import expm
from scipy.optimize import minimize
from sklearn.datasets import load_wine

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture
from gaussmix.em.mstep.choice import maximised
from gaussmix.em.records import Settings
from gaussmix.parameters.families import CODES, Family
from gaussmix.parameters.layout import Layout, Statistics

codes = pytest.mark.parametrize("code", CODES)


@codes
@pytest.mark.parametrize("solver", ["auto", "em"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_constraint_holds_and_the_trace_never_falls(code, solver, missing, iris):
    X = np.where(np.random.default_rng(0).random(iris.shape) < missing, np.nan, iris)
    fit = GaussianMixture(3, covariance_type=code, solver=solver, init_params="kmeans", random_state=0).fit(X)
    assert never_falls(fit.lower_bounds_) and fit.converged_
    assert fit.covariances_.shape == {"II": (3,), "EI": (3, 4), "VI": (3, 4)}.get(
        code[1:], (4, 4) if code == "EEE" else (3, 4, 4)
    )
    covariances = matrices(fit.mixture_)
    volumes = np.linalg.det(covariances) ** 0.25
    shapes = np.linalg.eigvalsh(covariances) / volumes[:, None]
    commute = np.allclose(covariances[0] @ covariances, covariances @ covariances[0], atol=1e-12, rtol=0)
    assert np.allclose(volumes, volumes[0], rtol=1e-10, atol=0) == (code[0] == "E")
    assert np.allclose(shapes, shapes[0], rtol=1e-10, atol=0) == (code[1] != "V")
    assert np.allclose(shapes, 1) == (code[1] == "I")
    assert commute == (code[2] != "V")


@codes
@pytest.mark.parametrize("seed", range(2))
def test_the_m_step_is_optimal(code, seed):
    k, d, rng = 3, 3, np.random.default_rng(seed)
    family, weights, roots = Family(code, d), rng.dirichlet([5] * k), rng.normal(size=(k, d, 6)) * [[2], [1], [0.5]]
    scatters = roots @ roots.mT / 6

    def loss(covariances):
        return weights @ (
            np.linalg.slogdet(covariances)[1] + np.einsum("kii->k", np.linalg.solve(covariances, scatters))
        )

    def built(theta):
        parts = np.split(theta.reshape(k, -1), [1, 1 + d], axis=1)
        volume, shape, turn = (
            {"I": 0 * part, "E": part[[0] * k], "V": part}[letter] for part, letter in zip(parts, code, strict=True)
        )
        skew = np.zeros((k, d, d))
        skew[:, *np.tril_indices(d, -1)] = turn
        axes = expm(skew - skew.mT)
        return (axes * np.exp(volume + shape - shape.mean(axis=1, keepdims=True))[:, None]) @ axes.mT

    statistics = Statistics.of(weights, np.zeros((k, d)), scatters).in_layout(family.layout)
    params = maximised(family, statistics, Settings(np.zeros(d + 1)))
    ours = loss(params.in_layout(Layout.of(d, True)).covariances)
    generic = min(minimize(lambda theta: loss(built(theta)), 0.3 * rng.normal(size=k * 7)).fun for _ in range(2))
    assert ours == pytest.approx(generic, abs=1e-6)


@pytest.mark.parametrize("name", ["faithful", "wine"])
def test_the_grid_is_at_least_as_good_as_mclust(name, faithful):
    """The figures are R mclust 6.1.3's, with its defaults."""
    X = faithful if name == "faithful" else load_wine().data
    with (Path(__file__).parent / "data/mclust.csv").open() as file:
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


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
@pytest.mark.filterwarnings("ignore::gaussmix.RangeEdgeWarning")  # AIC takes all the components that it is offered.
def test_the_criterion_chooses_and_matches_its_method(criterion, faithful):
    fit = GaussianMixture(range(1, 8), covariance_type=["tied", "VVI"], criterion=criterion, random_state=0).fit(
        faithful
    )
    sound = ~fit.selection_["degenerate"]
    assert getattr(fit, criterion)(faithful) == pytest.approx(fit.selection_[criterion][sound].min())
    assert fit.icl(faithful) == pytest.approx(
        fit.bic(faithful) - 2 * np.log(fit.predict_proba(faithful).max(axis=1)).sum()
    )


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


def test_one_column_has_two_families():
    fit = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(
        groups(0, [0, 9], [200, 200], [1, 2.5])[0]
    )
    assert set(fit.selection_["covariance_type"]) == {"E", "V"}
    assert (fit.covariance_type_, fit.n_components_) == ("V", 2)


def test_a_degenerate_model_is_never_chosen_but_is_pointed_out():
    X = np.append(groups(0, [0, 8], [300, 200])[0], 9999)
    with pytest.warns(DegenerateFitWarning, match="passed over.*9999"):
        fit = GaussianMixture(range(1, 4), prior=None, random_state=0).fit(X)
    assert not fit.selection_["degenerate"][fit.n_components_ - 1]


def test_the_summary_names_the_model_its_rivals_and_the_columns(faithful):
    import pandas as pd

    frame = pd.DataFrame(faithful, columns=["eruptions", "waiting"])
    text = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(frame).summary()
    for phrase in (
        "3 components",
        "equal volume, shape and orientation",
        "Runners-up",
        "VVE",
        "+5.",
        "eruptions",
        "54.49 ± 5.80",
    ):
        assert phrase in text
