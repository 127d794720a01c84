"""The information criteria."""

import pytest

from gaussmix.parameters.criteria import criteria
from gaussmix.parameters.families import Family


@pytest.mark.parametrize(
    ("likelihood", "n", "k", "d", "bic"), [(-100, 100, 2, 1, 223.02585092994047), (-50, 200, 3, 2, 174.1764431316725)]
)
def test_reference_bic(likelihood, n, k, d, bic):
    assert criteria(likelihood, 0, Family("diag", d).n_parameters(k), n)["bic"] == pytest.approx(bic, abs=1e-6)
