"""How close a fitted mixture is to the true one. Each function takes Mixtures or fitted estimators."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from gaussmix.arrays import Array
from gaussmix.checks import frozen, make_rng
from gaussmix.distribution.matching import Components, Matching
from gaussmix.distribution.mixture import Mixture, as_mixture

__all__ = ["centroid_index", "jensen_shannon", "parameter_distance", "recovery_rate"]


def _pair(true: Any, fitted: Any) -> tuple[Mixture, Mixture]:
    a, b = as_mixture(true), as_mixture(fitted)
    if a.n_features != b.n_features:
        raise ValueError(f"The mixtures have different numbers of columns: {a.n_features} and {b.n_features}.")
    return a, b


def _roots(mixture: Mixture, matrices: bool) -> Array:
    """The symmetric square roots of the covariances, flat. For a sphere that is σ, d times."""
    if not matrices:
        return np.sqrt(mixture.variances)
    values, vectors = np.linalg.eigh(mixture._matrices())
    return ((vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.mT).reshape(len(values), -1)


def _match(true: Mixture, fitted: Mixture) -> Matching:
    matrices = 3 in (true.covariances.ndim, fitted.covariances.ndim)
    a, b = (Components(mixture.weights, mixture.means, _roots(mixture, matrices)) for mixture in (true, fitted))
    return Matching(a, b)


def parameter_distance(true: Any, fitted: Any) -> float:
    """Σ w·(‖Δm‖² + d·Δσ² + Δw²) over the true components, matched by the Hungarian method.

    Beyond spheres, d·Δσ² is ‖Σ^½ − Σ′^½‖². A true component left unmatched is compared with the nearest fitted
    one, as if that had no weight.
    """
    true, fitted = _pair(true, fitted)
    matching = _match(true, fitted)
    weights = true.weights
    costs = (matching.shifts + matching.spreads).min(axis=1) + weights**2
    costs[matching.pairs[0]] = matching.costs[matching.pairs]
    return float(weights @ costs)


def recovery_rate(true: Any, fitted: Any) -> float:
    """The share of true components whose match has its centre within 0.2σ√d, σ within 20% and weight within 0.1.

    Beyond spheres, σ√d is the root of the covariance's trace, and Σ^½ must be within 20% in Frobenius norm.
    """
    true, fitted = _pair(true, fitted)
    matching = _match(true, fitted)
    pairs = matching.pairs
    limits = 0.2**2 * true.variances.sum(axis=1)[pairs[0]]
    found = (
        (matching.shifts[pairs] <= limits) & (matching.spreads[pairs] <= limits) & (matching.weights[pairs] <= 0.1**2)
    )
    return float(found.sum() / true.n_components)


def jensen_shannon(p: Any, q: Any, random_state: Any = None, n_samples: int = 50_000) -> float:
    """The Jensen-Shannon divergence in nats, from 0 to ln 2, by Monte Carlo with `n_samples` from each."""
    (p, q), rng, total = _pair(p, q), make_rng(random_state), 0.0
    for own, other in (p, q), (q, p):
        X = own.sample(n_samples, rng)[0]
        total += np.mean(np.log(2) - np.logaddexp(0, other.logpdf(X) - own.logpdf(X))) / 2
    return max(float(total), 0.0)


def centroid_index(true_means: Any, fitted_means: Any) -> int:
    """How many clusters are misplaced: map each centre to the other side's nearest, and count those never hit."""
    a, b = (
        as_mixture(means).means
        if isinstance(means, Mixture) or hasattr(means, "means_")
        else np.asarray(means, dtype=float)
        for means in (true_means, fitted_means)
    )
    a, b = (frozen("means", means).reshape(len(means), -1) for means in (a, b))
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"The means have different numbers of columns: {a.shape[1]} and {b.shape[1]}.")
    distances = cdist(a, b)
    return max(len(b) - len(set(distances.argmin(axis=1))), len(a) - len(set(distances.argmin(axis=0))))
