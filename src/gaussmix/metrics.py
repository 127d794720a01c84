"""How close a fitted mixture is to the true one. Each function takes Mixtures or fitted estimators.

Examples
--------
>>> from gaussmix import Mixture, metrics
>>> true, fitted = Mixture([0.5, 0.5], [0, 6], [1, 1]), Mixture([0.5, 0.5], [7, 0], [1, 1])
>>> metrics.parameter_distance(true, fitted), metrics.recovery_rate(true, fitted)
(0.5, 0.5)
>>> metrics.centroid_index(true, fitted)
0
"""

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
    """Σ w·(‖Δm‖² + ‖ΔΣ^½‖² + Δw²) over the true components, matched by the Hungarian method.

    For spheres the middle term is d·Δσ². A true component left unmatched is compared with the nearest fitted one, as if
    that had no weight.

    Parameters
    ----------
    true : Mixture or fitted estimator
        The reference.
    fitted : Mixture or fitted estimator
        The mixture to judge. It may have another number of components.

    Returns
    -------
    float
        The distance, which is 0 for equal mixtures. It depends on the columns' units.
    """
    true, fitted = _pair(true, fitted)
    matching = _match(true, fitted)
    weights = true.weights
    costs = (matching.shifts + matching.spreads).min(axis=1) + weights**2
    costs[matching.pairs[0]] = matching.costs[matching.pairs]
    return float(weights @ costs)


def recovery_rate(true: Any, fitted: Any) -> float:
    """The share of the true components that were found.

    One is found if its match has the centre within 0.2·√(trace Σ), Σ^½ within 20% in Frobenius norm, and the weight
    within 0.1. For spheres that is the centre within 0.2σ√d, and σ within 20%.

    Parameters
    ----------
    true : Mixture or fitted estimator
        The reference.
    fitted : Mixture or fitted estimator
        The mixture to judge. It may have another number of components.

    Returns
    -------
    float
        From 0 to 1. Higher is better.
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
    """The Jensen-Shannon divergence between two mixtures, by Monte Carlo.

    Parameters
    ----------
    p : Mixture or fitted estimator
        One mixture.
    q : Mixture or fitted estimator
        The other, with as many columns.
    random_state : int or Generator or RandomState, default=None
        The source of random numbers. None draws from NumPy's global state.
    n_samples : int, default=50000
        The number of rows to draw from each.

    Returns
    -------
    float
        In nats, from 0 to ln 2.
    """
    (p, q), rng, total = _pair(p, q), make_rng(random_state), 0.0
    for own, other in (p, q), (q, p):
        X = own.sample(n_samples, rng)[0]
        total += np.mean(np.log(2) - np.logaddexp(0, other.logpdf(X) - own.logpdf(X))) / 2
    return max(float(total), 0.0)


def centroid_index(true_means: Any, fitted_means: Any) -> int:
    """The number of misplaced clusters.

    Each centre is mapped to the nearest on the other side, and those that are never hit are counted.

    Parameters
    ----------
    true_means : array_like of shape (k, d), Mixture or fitted estimator
        The reference centres.
    fitted_means : array_like, Mixture or fitted estimator
        The centres to judge. Their number may differ.

    Returns
    -------
    int
        The larger of the two directions' counts. 0 means that every cluster was found.
    """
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
