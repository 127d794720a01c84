"""The pruned pass, against the dense formulas on each row's shortlist."""

import numpy as np
import oracle
import pytest
from helpers import factors_of
from scipy.special import logsumexp

from gaussmix import Mixture
from gaussmix.arrays import read_only
from gaussmix.kernels.pruned import padded_lines, read_pruned


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("d", [2, 9, 17])
def test_with_every_component_as_a_neighbour_the_shortlist_is_the_best_three(kind, d):
    mixture, rng = Mixture.random(7, d, 1, 0, covariance_type=kind), np.random.default_rng(0)
    X, weights, factors = read_only(mixture.sample(50, 0)[0]), read_only(rng.random(50)), factors_of([mixture])
    neighbours, shortlists = np.tile(np.arange(7, dtype=np.int32), (7, 1)), np.zeros((50, 3), np.int32)
    sums, best = read_pruned(X, weights, factors, padded_lines(factors), neighbours, shortlists)

    logs = oracle.log_joint(mixture, X)
    np.testing.assert_array_equal(shortlists, np.argsort(-logs)[:, :3])
    logs[logs < np.sort(logs)[:, -3, None]] = -np.inf
    np.testing.assert_allclose(best[0], logsumexp(logs, axis=1), atol=1e-6)
    shares, centred = np.exp(logs - best[0][:, None]) * weights[:, None], X[:, None] - mixture.means
    seconds = np.einsum("nk,nki,nkj->kij", shares, centred, centred)
    np.testing.assert_allclose(sums.counts, shares.sum(axis=0), atol=1e-5)
    np.testing.assert_allclose(sums.firsts, np.einsum("nk,nki->ki", shares, centred), atol=1e-4)
    if kind == "full":
        np.testing.assert_allclose(np.tril(sums.seconds), np.tril(seconds), atol=1e-4)
    else:
        np.testing.assert_allclose(sums.seconds, np.einsum("kii->ki", seconds), atol=1e-4)
