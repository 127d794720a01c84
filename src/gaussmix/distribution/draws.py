"""Random rows from a mixture, and random mixtures."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.threads import for_each, thread_count


def draw_rows(
    weights: Array, means: Array, roots: Array, n: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Array, Array]:
    """`roots` are standard deviations (k, d), or upper Cholesky factors (k, d, d)."""
    k, d = means.shape
    X, labels, length = np.empty((n, d)), np.empty(n, np.intp), max(256 * k, 2**16 // d)

    def fill(start: int, source: np.random.Generator) -> None:
        _fill(X[start : start + length], labels[start : start + length], weights, means, roots, source)

    if n <= length:
        fill(0, rng)
    else:  # A generator for each part, so that the rows do not depend on the number of threads.
        seeds = np.random.SeedSequence(rng.integers(2**63, size=2)).spawn(-(-n // length))
        parts = ((number * length, np.random.Generator(np.random.SFC64(seed))) for number, seed in enumerate(seeds))
        for_each(lambda part: fill(*part), parts, lambda _: None, thread_count(n_jobs))
    return X, labels


def _fill(X: Array, labels: Array, weights: Array, means: Array, roots: Array, rng: np.random.Generator) -> None:
    k, d = means.shape
    counts = rng.multinomial(len(X), weights / weights.sum())
    labels[:] = np.repeat(np.arange(k), counts)
    rng.standard_normal(out=X)
    if roots.ndim == 3 and d > 1:  # One product for each component, before the rows are shuffled.
        order, grouped, ends = rng.permutation(len(X)), np.empty_like(X), np.cumsum(counts).tolist()
        for root, low, high in zip(roots, [0, *ends], ends, strict=False):
            np.matmul(X[low:high], root, out=grouped[low:high])
        np.take(grouped, order, axis=0, out=X, mode="clip")
        labels[:] = labels.take(order)
    else:
        rng.shuffle(labels)
        X *= roots.reshape(k, d).take(labels, axis=0)
    X += means.take(labels, axis=0)


def draw_parameters(
    k: int, d: int, separation: float, kind: str, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Means are drawn in a box that grows until they all fit."""
    means, placed, reach = np.empty((k, d)), 0, separation * k ** (1 / d) / np.sqrt(d) * (1.5 if d > 2 else 1)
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
        covariances = (covariances + covariances.mT) / 2
        if kind == "tied":
            covariances[1:] = covariances[0]
    return weights / weights.sum(), means[np.argsort(means[:, 0])], covariances
