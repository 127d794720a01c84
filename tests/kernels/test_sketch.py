"""The sketch pass against its formula."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gaussmix import Sketch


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
