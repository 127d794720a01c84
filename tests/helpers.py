"""Paths, marks and shorthands that several test files use. The reference computations are in `oracle`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from oracle import TYPES
from sklearn.datasets import load_wine

from gaussmix import GaussianMixture
from gaussmix.parameters.families import CODES

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
WINE = load_wine().data

seeds = pytest.mark.parametrize("seed", range(3))
kinds = pytest.mark.parametrize("kind", TYPES)
moment_kinds = pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
codes = pytest.mark.parametrize("code", CODES)

# For `given`: random mixtures whose sizes fall on both sides of the kernels' vector widths.
shapes = {
    "seed": st.integers(0, 10**6),
    "d": st.sampled_from([1, 2, 3, 4, 5, 8, 9, 13, 17, 35]),
    "k": st.sampled_from([1, 2, 3, 5, 8, 17]),
    "separation": st.sampled_from([0.5, 4, 30]),
}


def fit(X, k=2, seed=0, kind="full", weights=None, **settings):
    return GaussianMixture(k, covariance_type=kind, random_state=seed, **settings).fit(X, sample_weight=weights)


def punched(X, share, seed):
    """With about this share of its values missing."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)
