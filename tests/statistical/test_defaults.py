"""The default fit is the right one, on each kind of data that trips mixture libraries."""

import warnings

import numpy as np
import pytest
from helpers import fit, kinds, seeds
from hypothesis import given
from hypothesis import strategies as st
from oracle import TYPES, agreement, groups, never_falls, start_at
from sklearn.datasets import make_blobs, make_swiss_roll

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture, metrics


def best_k(X, most, criterion, kind="full"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DegenerateFitWarning)
        return 1 + np.argmin([getattr(fit(X, k, kind=kind), criterion)(X) for k in range(1, most + 1)])


@kinds
@given(
    seed=st.integers(0, 999), powers=st.lists(st.integers(-9, 9), min_size=3, max_size=3), shift=st.floats(-1e6, 1e6)
)
def test_the_fit_follows_shifts_and_units(kind, seed, powers, shift):
    X = Mixture.random(3, 3, 4, seed, covariance_type=kind).sample(300, seed)[0]
    units = 10.0 ** np.array(powers[:1] * 3 if kind == "spherical" else powers)
    plain, moved = fit(X, 3, kind=kind), fit((X + shift) * units, 3, kind=kind)
    np.testing.assert_allclose(moved.means_ / units - shift, plain.means_, atol=5e-3)
    np.testing.assert_allclose(moved.mixture_.variances / units**2, plain.mixture_.variances, rtol=5e-3)
    assert moved.log_likelihood_ + 300 * np.log(units).sum() == pytest.approx(plain.log_likelihood_, abs=1e-3)


@kinds
@given(seed=st.integers(0, 999))
def test_integer_weights_are_repeated_rows(kind, seed):
    X = Mixture.random(3, 2, 4, seed, covariance_type=kind).sample(300, seed)[0]
    counts = np.random.default_rng(seed).integers(0, 4, len(X))
    weighted, repeated = fit(X, 3, kind=kind, weights=counts), fit(np.repeat(X, counts, axis=0), 3, kind=kind)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-3)
    assert weighted.bic(X, counts) == pytest.approx(repeated.bic(np.repeat(X, counts, axis=0)), abs=2e-3)


@kinds
@given(seed=st.integers(0, 999), d=st.integers(1, 4))
def test_groups_1e8_apart_keep_their_spread(kind, seed, d):
    X, labels = groups(seed, [np.zeros(d), np.full(d, 1e8)], [300, 200])
    model = fit(X, 2, seed, kind)
    assert agreement(labels, model.predict(X)) == 1
    np.testing.assert_allclose(np.sqrt(model.mixture_.variances), 1, atol=0.2)


@kinds
@pytest.mark.parametrize(("d", "k"), [(1, 5), (2, 30), (5, 12), (20, 8), (50, 3)])
def test_the_fit_is_as_good_as_starting_at_the_truth(kind, d, k):
    truth = Mixture.random(k, d, 4, d + k, covariance_type=kind)
    X = truth.sample(300 * k + 30 * d, 0)[0]
    model = fit(X, k, kind=kind)
    assert model.log_likelihood_ > GaussianMixture(**start_at(truth, kind)).fit(X).log_likelihood_ - 1
    assert metrics.centroid_index(truth.means, model.means_) == 0
    assert model.converged_ and never_falls(model.lower_bounds_)


@pytest.mark.parametrize(
    ("kind", "d", "k", "n"), [("full", 35, 4, 1400), ("full", 40, 6, 2500), ("tied", 30, 20, 2000)]
)
def test_rows_do_not_stick_to_their_first_component_in_many_columns(kind, d, k, n):
    truth = Mixture.random(k, d, 3.8, 1, covariance_type=kind)
    X = truth.sample(n, 1)[0]
    assert fit(X, k, kind=kind).log_likelihood_ > GaussianMixture(**start_at(truth, kind)).fit(X).log_likelihood_ - 1


def hard_layouts(seed):
    X, labels = groups(seed, [[0, 0], [8, 0]], [250, 250])
    yield X * [1, 1e4], labels
    yield (X * [1, 20]) @ [[0.7, 0.7], [-0.7, 0.7]], labels
    yield np.column_stack([X, np.full(500, 7.0)]), labels
    yield 2e5 * np.column_stack([X, X.sum(axis=1)]), labels
    yield (20 * X + 101_300).astype(np.float32), labels


@seeds
def test_units_shapes_and_redundant_columns_do_not_mislead(seed):
    for X, labels in hard_layouts(seed):
        assert agreement(labels, fit(X, 2, seed).predict(X)) > 0.98


@seeds
@pytest.mark.parametrize(("n", "rare"), [(4000, 20), (400_000, 40)])
def test_a_rare_group_is_found(seed, n, rare):
    means = 9 * np.eye(3, 5)
    X, _ = groups(seed, means, [n // 2, n // 2, rare])
    model = fit(X, 3, seed)
    nearest = np.linalg.norm(model.means_ - means[2], axis=1).argmin()
    assert model.weights_[nearest] * len(X) == pytest.approx(rare, abs=2)


@seeds
@pytest.mark.parametrize("criterion", ["bic", "icl"])
def test_spikes_do_not_sway_a_loop_over_k(seed, criterion):
    rng = np.random.default_rng(seed)
    assert best_k(rng.normal(4, 1.1, 2000).round(), 5, criterion) == 1
    assert best_k(np.column_stack([groups(seed, [0, 6], [900, 900])[0], rng.integers(0, 2, 1800)]), 4, criterion) == 2
    assert best_k(rng.standard_normal((30, 4)), 4, criterion) == 1


@pytest.mark.parametrize(("n", "d", "true_k", "k"), [(300, 2, 1, 4), (2000, 4, 2, 6)])
def test_spare_components_do_not_end_as_spikes(n, d, true_k, k):
    for seed in range(60):
        X = Mixture.random(true_k, d, 8, seed).sample(n, seed)[0]
        model = fit(X, k, seed)
        assert model.converged_ and not model.mixture_.fit_info["degenerate"]


def test_spikes_do_not_sway_aic():
    assert best_k(np.random.default_rng(0).normal(4, 1.1, 400).round(), 5, "aic") == 1


@seeds
@pytest.mark.parametrize("decimals", [0, 12])
def test_a_real_point_mass_is_found(seed, decimals):
    X, _ = groups(seed, [0, 60, 120], [150, 200, 150], [0, 10, 10])
    model = fit(X.round(decimals), 3, seed)
    np.testing.assert_allclose(model.weights_, [0.3, 0.4, 0.3], atol=0.02)
    assert best_k(X.round(decimals), 5, "bic") == 3


def test_a_commonly_rounded_value_is_no_point_mass(iris):
    # 29 flowers have a petal width of exactly 0.2.
    assert fit(iris, 4).mixture_.variances.min() > 1e-3


@seeds
@pytest.mark.parametrize("sizes", [(20, 20, 20), (20, 60), (15, 100)])
def test_far_groups_with_fewer_rows_than_columns_are_found(seed, sizes):
    X, labels = groups(seed, 80 * np.eye(len(sizes), 24), sizes, 5)
    assert agreement(labels, fit(X, len(sizes), seed).predict(X)) == 1


def test_binned_counts_converge_along_a_flat_ridge():
    from scipy.optimize import minimize

    x = np.linspace(0.58, 0.69, 29)
    counts = np.round(4 * Mixture([0.43, 0.57], [0.633, 0.657], [0.018**2, 0.012**2]).pdf(x))

    def loss(p):
        return -counts @ Mixture([p[0], 1 - p[0]], p[1:3] / 100, (p[3:] / 100) ** 2).logpdf(x)

    best = minimize(
        loss,
        [0.43, 63.3, 65.7, 1.8, 1.2],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-9, "maxiter": 5000},
    )
    assert fit(x, 2, weights=counts).weights_[0] == pytest.approx(best.x[0], abs=0.005)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 40),
    d=st.integers(1, 5),
    decimals=st.integers(-1, 2),
    missing=st.sampled_from([0, 0, 0.2]),
)
def test_every_family_survives_tiny_rounded_data(seed, n, d, decimals, missing):
    rng = np.random.default_rng(seed)
    X = (rng.standard_t(2, (n, d)) * 3).round(decimals) * 10.0 ** rng.integers(-4, 5, d)
    X[1:][rng.random((n - 1, d)) < missing] = np.nan
    model = GaussianMixture(range(1, 4), covariance_type="auto", random_state=seed).fit(X)
    assert np.isfinite(model.selection_["log_likelihood"]).all()
    assert np.isfinite(model.score_samples(X)).all()


@pytest.mark.parametrize("kind", ["full", "diag", "tied", "auto"])
def test_a_binary_column_counts_only_if_it_follows_the_groups(kind):
    X, labels = groups(0, [[0, 0], [6, 6]], [200, 200])
    for flag in labels, np.random.default_rng(1).random(400) < 0.3:
        rows = np.column_stack([X, flag])
        assert agreement(labels, fit(rows, range(1, 6), kind=kind).predict(rows)) == 1


def test_heaps_on_round_numbers_are_no_point_masses():
    x = np.random.default_rng(0).normal(20, 1.5, 600)
    assert best_k(np.where(np.arange(600) % 5, x.round(), x.round(1)), 5, "bic") == 1


def test_a_handful_of_rows_is_not_given_a_component_each():
    assert fit(np.random.default_rng(0).normal(size=(10, 2)), "auto", kind="auto").n_components_ <= 3


def test_data_that_is_not_gaussian_gets_a_wider_search():
    X = make_swiss_roll(150_000, noise=0.5, random_state=0)[0]
    best = fit(X, 5, n_init=20).log_likelihood_
    assert np.mean([best - fit(X, 5, seed).log_likelihood_ for seed in range(8)]) < 0.02 * len(X)


@pytest.mark.parametrize(("d", "k", "kind"), [(2, 10, "diag"), (2, 14, "spherical"), (3, 20, "spherical")])
def test_overlapping_groups_are_settled_on_a_larger_sample(d, k, kind):
    X, _, centres = make_blobs(100_000, d, centers=k, random_state=k, return_centers=True)
    best = fit(X, k, kind=kind, means_init=centres).log_likelihood_
    assert fit(X, k, kind=kind).log_likelihood_ > best - 1


@pytest.mark.parametrize("seed", range(5))
def test_no_group_of_a_large_lattice_is_misplaced(seed):
    rng, centres = np.random.default_rng(49), 4.0 * np.array(list(np.ndindex(7, 7)))
    X = centres[rng.integers(49, size=100_000)] + rng.standard_normal((100_000, 2))
    assert metrics.centroid_index(centres, fit(X, 49, seed, "diag")) == 0


def test_old_faithful(faithful):
    fit = GaussianMixture(2, random_state=0).fit(faithful)
    assert fit.log_likelihood_ == pytest.approx(-1130.264, abs=5e-4)
    assert fit.log_likelihood_ == pytest.approx(fit.score(faithful) * 272, abs=1e-9)
    assert fit.converged_


@pytest.mark.parametrize("kind", TYPES)
def test_the_search_finds_the_groups_through_gaps(kind):
    truth = Mixture.random(6, 5, 5, 0, covariance_type=kind)
    X = truth.sample(3000, 0)[0]
    X[np.random.default_rng(0).random(X.shape) < 0.25] = np.nan
    assert fit(X, 6, kind=kind).log_likelihood_ > GaussianMixture(**start_at(truth, kind)).fit(X).log_likelihood_ - 1
