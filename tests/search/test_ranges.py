"""Which models the automatic choice tries, and what it says of the others."""

import itertools

import numpy as np
import pytest
from oracle import groups

from gaussmix import GaussianMixture, RangeEdgeWarning


def test_a_lattice_is_counted_although_a_few_components_see_only_a_square():
    X, _ = groups(0, 6.0 * np.array(list(itertools.product(range(6), repeat=2))), [60] * 36)
    assert GaussianMixture("auto", covariance_type="spherical", random_state=0).fit(X).n_components_ == 36


def test_a_shape_is_not_tiled_without_end():
    X = np.random.default_rng(0).random((30_000, 2))
    with pytest.warns(RangeEdgeWarning, match="would sharpen the density"):
        assert GaussianMixture("auto", random_state=0).fit(X).n_components_ < 20


def test_families_with_matrices_are_left_out_of_a_wide_table():
    X, _ = groups(0, [np.zeros(80), np.full(80, 3.0)], [20, 20])
    model = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(X)
    assert model.n_components_ == 2 and "VVV" not in model.selection_["covariance_type"]
    assert "VVV, which need more rows than columns" in model.summary()


def test_hopeless_families_are_dropped_and_named():
    rng = np.random.default_rng(0)
    X = groups(0, [np.zeros(12), np.full(12, 4.0)], [1500, 1500])[0] @ rng.normal(size=(12, 12))
    model = GaussianMixture("auto", covariance_type="auto", random_state=0).fit(X)
    assert (model.covariance_type_, model.n_components_) == ("EEE", 2)
    assert "EII" in model.mixture_.fit_info["dropped_families"] and "Stopped trying EII" in model.summary()


def test_a_request_that_would_take_hours_is_refused_with_the_cure():
    with pytest.raises(MemoryError, match="diagonal covariance"):
        GaussianMixture(3).fit(np.zeros((500, 5000)))
