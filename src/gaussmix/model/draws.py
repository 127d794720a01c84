"""Random rows from a mixture, and random mixtures."""

import numpy as np

from gaussmix.rows.block import Array


def draw_rows(weights: Array, means: Array, roots: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """`roots` are standard deviations (k, d), or upper Cholesky factors (k, d, d)."""
    k, d = means.shape
    small = np.min_scalar_type(k)  # Small labels shuffle within the cache, and sort by radix.
    labels = np.repeat(np.arange(k, dtype=small), rng.multinomial(n, weights / weights.sum()))
    rng.shuffle(labels)
    X, length = np.empty((n, d)), max(256 * k, 2**17 // d)
    for start in range(0, n, length):
        chosen, part = labels[start : start + length], X[start : start + length]
        rng.standard_normal(out=part)
        if roots.ndim == 3:  # One product for each component, and then back into the labels' order.
            order, grouped = np.argsort(chosen, kind="stable"), np.empty_like(part)
            ends = np.cumsum(np.bincount(chosen, minlength=k)).tolist()
            for root, low, high in zip(roots, [0, *ends], ends, strict=False):
                np.matmul(part[low:high], root, out=grouped[low:high])
            place = np.empty_like(order)
            place[order] = np.arange(len(order))
            np.take(grouped, place, axis=0, out=part, mode="clip")
        else:
            part *= roots.take(chosen, axis=0)
        part += means.take(chosen, axis=0)
    return X, labels.astype(np.intp)


def draw_parameters(
    k: int, d: int, separation: float, kind: str, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Means are drawn in a box that grows until they all fit."""
    means, placed, reach = np.empty((k, d)), 0, separation * k ** (1 / d) / np.sqrt(d) * 1.5 ** (d > 2)
    while placed < k:
        means[placed] = rng.uniform(-reach, reach, d)
        if np.linalg.norm(means[:placed] - means[placed], axis=1).min(initial=np.inf) >= separation:
            placed += 1
        else:
            reach *= 1.005
    weights = rng.uniform(1, 4, k)
    covariances = rng.uniform(0.6, 1.2, k if kind == "spherical" else (k, d)) ** 2
    if kind in ("tied", "full"):
        axes = np.linalg.qr(rng.standard_normal((k, d, d)))[0]
        covariances = (axes * covariances[:, None]) @ axes.mT
        covariances = ((covariances + covariances.mT) / 2)[np.arange(k) * (kind == "full")]
    return weights / weights.sum(), means[np.argsort(means[:, 0])], covariances
