"""The sketch pass against its formula."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaussmix import Sketch
from gaussmix.arrays import read_only
from gaussmix.kernels.sketch import kernel_sums
from gaussmix.parameters.layout import Factors, Layout


@given(n=st.sampled_from([1, 17, 700]), d=st.integers(1, 9), seed=st.integers(0, 99))
def test_sketch_sums_match_the_formula(n, d, seed):
    rng = np.random.default_rng(seed)
    X, centers, scales, weights = (
        rng.normal(size=(n, d)),
        rng.normal(size=(7, d)),
        rng.uniform(0.3, 3, 7),
        rng.random(n),
    )
    values = np.exp(-((X[:, None] - centers) ** 2).sum(axis=2) / (2 * scales**2))
    np.testing.assert_allclose(
        Sketch(centers, scales).update(X, weights).moments, weights @ values / weights.sum(), rtol=1e-12
    )


@pytest.mark.parametrize(("n", "d"), [(1, 1), (257, 3), (600, 18)])
def test_each_column_has_its_own_scale_and_a_far_function_gets_nothing(n, d):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(n, d)), rng.random(n)
    centers, scales = rng.normal(size=(5, d)), rng.uniform(0.5, 3, (5, d))
    centers[2] = 1e3
    functions = Factors(np.column_stack([np.zeros(5), centers, 1 / scales]), Layout.of(d, False))
    found = kernel_sums(read_only(X), read_only(weights), functions)
    np.testing.assert_allclose(found, oracle.kernel_sums(X, weights, centers, scales), rtol=1e-12)
    assert found[2] == 0
