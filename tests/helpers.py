"""Paths, marks and shorthands that several test files use. The reference computations are in `oracle`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from oracle import TYPES, factors, matrices
from sklearn.datasets import load_wine

from gaussmix import GaussianMixture
from gaussmix.parameters.families import CODES
from gaussmix.parameters.layout import Factors, Layout

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
WINE = load_wine().data

seeds = pytest.mark.parametrize("seed", range(3))
kinds = pytest.mark.parametrize("kind", TYPES)
moment_kinds = pytest.mark.parametrize("kind", ["spherical", "diag", "full"])
codes = pytest.mark.parametrize("code", CODES)
layouts = pytest.mark.parametrize("full", [False, True], ids=["diagonal", "full"])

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


def random_gaussians(k, d, seed):
    """Weights, means and covariance matrices. The components' axes are alike but not the same."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0]
    roots = (axes * np.linspace(0.5, 2, d)) @ rng.normal(size=(k, d, 4 * d + 20)) * rng.uniform(0.5, 2, (k, 1, 1))
    return rng.dirichlet([5] * k), rng.normal(size=(k, d)), roots @ roots.mT / roots.shape[2]


def as_matrices(gaussians):
    """The covariances of packed components, as (k, d, d) in either layout."""
    return gaussians.covariances if gaussians.layout.full else gaussians.variances[:, None] * np.eye(gaussians.layout.d)


def factors_of(mixtures, dtype=np.float64):
    """The factors of mixtures of one layout, side by side, by the oracle's algebra."""
    parts = []
    for mixture in mixtures:
        log_peaks, whiteners = factors(mixture.weights, matrices(mixture))
        layout = Layout.of(mixture.n_features, mixture.covariances.ndim == 3)
        whiteners = np.tril(whiteners).reshape(len(log_peaks), -1) if layout.full else np.einsum("kii->ki", whiteners)
        parts.append(Factors(np.column_stack([log_peaks, mixture.means, whiteners]).astype(dtype, order="C"), layout))
    return Factors.joined(parts)
