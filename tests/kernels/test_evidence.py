"""The prior's strength against the marginal likelihood by the chain rule."""

import numpy as np
import pytest
from scipy.stats import multivariate_t

from gaussmix.kernels.evidence import best_strengths


def predictive_evidence(rows, strength):
    """By the chain rule: zero-mean rows, one at a time, under an inverse Wishart whose mean is the identity."""
    d, total = rows.shape[1], 0.0
    for i, row in enumerate(rows):
        dof, scale = strength + 2 + i, strength * np.eye(d) + rows[:i].T @ rows[:i]
        total += multivariate_t(np.zeros(d), scale / dof, df=dof).logpdf(row)
    return total


@pytest.mark.parametrize("block", [1, 3])
def test_the_strength_maximises_the_marginal_likelihood(block):
    rng = np.random.default_rng(0)
    parts = [rng.normal(size=(n, 3)) * rng.uniform(0.4, 1.6, 3) for n in (2, 9, 30)]
    pieces = parts if block == 3 else [part[:, [j]] for part in parts for j in range(3)]
    eigenvalues = np.array([np.linalg.eigvalsh(x.T @ x) if block == 3 else (x**2).sum(axis=0) for x in parts])
    dofs, found = np.array([2.0, 9, 30]), np.empty((1, 2))
    best_strengths(eigenvalues, dofs, np.array([[0, 0, 3]]), block, np.array([[0.0, 1e4]]), found)
    (strength, evidence), constant = found[0], dofs.sum() * 3 / 2 * np.log(np.pi)
    below, at, above = (sum(predictive_evidence(x, strength * step) for x in pieces) for step in (0.95, 1, 1.05))
    assert evidence - constant == pytest.approx(at, abs=1e-9)
    assert below < at > above
