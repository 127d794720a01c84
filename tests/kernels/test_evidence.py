"""The prior's strength against the marginal likelihood by the chain rule."""

import numpy as np
import pytest
from oracle import predictive_evidence

from gaussmix.kernels.evidence import best_strengths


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


def test_each_model_of_a_batch_keeps_within_its_own_bounds():
    rows = np.random.default_rng(0).normal(size=(12, 2)) * [0.3, 2]
    eigenvalues, found = np.tile(np.linalg.eigvalsh(rows.T @ rows), (3, 1)), np.empty((3, 2))
    bounds, spans = np.array([[0, 1e4], [50, 1e4], [0, 0.01]]), np.array([[0, 0, 1], [1, 1, 2], [2, 2, 3]])
    best_strengths(eigenvalues, np.full(3, 12.0), spans, 2, bounds, found)
    assert 0.01 < found[0, 0] < 50 <= found[1, 0] < 50.5 and found[2, 0] == pytest.approx(0.01)
    expected = [predictive_evidence(rows, strength) for strength in found[:, 0]]
    np.testing.assert_allclose(found[:, 1] - 12 * np.log(np.pi), expected, rtol=0, atol=1e-9)
