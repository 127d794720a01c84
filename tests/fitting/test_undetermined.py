"""Parameters that the observed values do not determine."""

import numpy as np
import pytest
from oracle import TYPES, groups

from gaussmix import DegenerateFitWarning, GaussianMixture


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("apart", [5, 12])
def test_a_mean_that_was_never_observed_is_named_and_gets_no_standard_error(kind, apart):
    X, labels = groups(0, [[0, 0], [apart, apart]], [200, 200])
    X[labels == 1, 1] = np.nan
    with pytest.warns(
        DegenerateFitWarning, match="Hardly any row of component 1 has column 1, so its mean there is not"
    ):
        model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    errors = model.bootstrap(X, 19).standard_errors
    assert np.isnan(errors["means"]).tolist() == [[False, False], [False, True]]
    assert np.isnan(errors["covariances"]).any() == (kind in ("full", "diag"))
    assert "not determined" in model.summary().partition("Uncertainty")[2]


def test_columns_that_are_never_seen_together_are_named():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[:200, 0] = X[200:, 2] = np.nan
    with pytest.warns(DegenerateFitWarning, match="has both column 0 and column 2"):
        GaussianMixture().fit(X)
