"""The packed layout that kernels share: one row per component, [weight, mean, covariance].

The covariance is d variances (the diagonal layout) or d × d entries (the full layout); with one column the
two coincide. Parameters, the sums of a pass and density factors all have this shape.
"""

import numpy as np

from gaussmix.kernels.jit import Array, inlined


def width(d: int, full: bool) -> int:
    return 1 + d + (d * d if full else d)


def is_full(packed: Array, d: int) -> bool:
    return packed.shape[1] > 1 + 2 * d


def pack(weights: Array, means: Array, covariances: Array) -> Array:
    """`covariances` is (k, d) or (k, d, d)."""
    return np.concatenate([weights[:, None], means, covariances.reshape(len(means), -1)], axis=1, dtype=float)


def unpack(packed: Array, d: int) -> tuple[Array, Array, Array]:
    """Views of the weights, the means, and the covariances as (k, d) or (k, d, d)."""
    spread = packed[:, 1 + d :]
    return packed[:, 0], packed[:, 1 : 1 + d], spread.reshape(-1, d, d) if spread.shape[1] > d else spread


def diagonals(packed: Array, d: int) -> Array:
    """A (k, d) view of the covariances' diagonals."""
    return packed[:, 1 + d :: d + 1 if is_full(packed, d) else 1]


def with_layout(packed: Array, d: int, full: bool) -> Array:
    """The same components in another layout; going to the diagonal one drops correlations."""
    if packed.shape[1] == width(d, full):
        return packed
    result = np.zeros((len(packed), width(d, full)))
    result[:, : 1 + d] = packed[:, : 1 + d]
    diagonals(result, d)[:] = diagonals(packed, d)
    return result


@inlined
def diagonal_step(row_width: int, d: int) -> int:
    """The distance between a covariance's diagonal entries: 1 in the diagonal layout."""
    return d + 1 if row_width > 1 + 2 * d else 1
