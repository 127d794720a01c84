"""Which rows the bootstrap takes, and how it counts them."""

import numpy as np
import pytest

from gaussmix import GaussianMixture


def test_frequencies_count_as_rows_in_the_bootstrap(faithful):
    values, counts = np.unique(faithful[:, 1], return_counts=True)
    model = GaussianMixture(2, random_state=0).fit(faithful[:, 1])
    binned, plain = model.bootstrap(values, 500, counts), model.bootstrap(faithful[:, 1], 500)
    np.testing.assert_allclose(binned.standard_errors["means"], plain.standard_errors["means"], rtol=0.15)


def test_the_bootstrap_refuses_other_rows(faithful):
    model = GaussianMixture(2, random_state=0).fit(faithful)
    for X, weights in (faithful + 1, None), (faithful, np.full(272, 2)):
        with pytest.raises(ValueError, match="not the rows that were fitted"):
            model.bootstrap(X, sample_weight=weights)


def test_counts_and_the_rows_that_they_stand_for_give_the_same_intervals():
    values, counts = np.arange(8.0), np.array([30, 90, 160, 220, 220, 160, 90, 30])
    ends = [
        GaussianMixture(random_state=0).fit(x, sample_weight=w).bootstrap(x, 3999, w).intervals()["covariances"]
        for x, w in [(values, counts), (np.repeat(values, counts), None)]
    ]
    np.testing.assert_allclose(*ends, atol=0.02)
