"""The slow, obvious versions of what the kernels compute, and data to try them on."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

TYPES = ("spherical", "diag", "tied", "full")


def matrices(mixture):
    spread = mixture.covariances
    return spread if spread.ndim == 3 else np.array([np.diag(row) for row in mixture.variances])


def log_joint(mixture, X):
    """log(weight × density) of each row's observed columns, as (n, k)."""
    result = np.tile(np.log(mixture.weights), (len(X), 1))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (np.isnan(X) != seen).all(axis=1)
        for c, (mean, covariance) in enumerate(zip(mixture.means, matrices(mixture), strict=True)):
            if seen.any():
                result[rows, c] += multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(
                    X[rows][:, seen]
                )
    return result


def log_density(mixture, X):
    return logsumexp(log_joint(mixture, X), axis=1)


def em_step(mixture, X, weights):
    """One E-step, and each component's weight, mean and full covariance after it. Gaps take their conditionals."""
    shares = (
        np.exp(log_joint(mixture, X) - log_density(mixture, X)[:, None]) * (weights * ~np.isnan(X).all(axis=1))[:, None]
    )
    means, covariances = [], []
    for share, mean, covariance in zip(shares.T, mixture.means, matrices(mixture), strict=True):
        filled, extra = X.copy(), np.zeros_like(covariance)
        for i in np.flatnonzero(np.isnan(X).any(axis=1)):
            gap = np.isnan(X[i])
            slope = covariance[np.ix_(gap, ~gap)] @ np.linalg.inv(covariance[np.ix_(~gap, ~gap)])
            filled[i, gap] = mean[gap] + slope @ (X[i, ~gap] - mean[~gap])
            extra[np.ix_(gap, gap)] += share[i] * (covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(~gap, gap)])
        means.append(share @ filled / share.sum())
        covariances.append((((filled - means[-1]).T * share) @ (filled - means[-1]) + extra) / share.sum())
    return shares.sum(axis=0) / shares.sum(), np.array(means), np.array(covariances)


def start_at(mixture, kind):
    """The estimator's arguments for starting from a mixture of that covariance type."""
    spread = mixture.covariances[0] if kind == "tied" else mixture.covariances
    precisions = np.linalg.inv(spread) if kind in ("tied", "full") else 1 / spread
    return {
        "n_components": mixture.n_components,
        "covariance_type": kind,
        "weights_init": mixture.weights,
        "means_init": mixture.means,
        "precisions_init": precisions,
    }


def groups(seed, means, sizes, deviations=1.0):
    """Shuffled round groups, and their labels."""
    rng, means = np.random.default_rng(seed), np.reshape(means, (len(sizes), -1))
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    noise = rng.standard_normal((len(labels), means.shape[1]))
    return means[labels] + noise * np.broadcast_to(deviations, len(sizes))[labels, None], labels


def agreement(a, b):
    table = np.zeros((a.max() + 1, b.max() + 1))
    np.add.at(table, (a, b), 1)
    return table[linear_sum_assignment(-table)].sum() / len(a)


def never_falls(trace):
    return np.diff(trace).min(initial=0) >= -1e-9
