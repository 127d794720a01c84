"""Each row's likeliest component and its distance from it, where every data set has a model of its own."""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.packed import diagonal_step
from gaussmix.parameters.layout import Factors


@kernel
def _place(values: Array, row_ranges: Array, factors: Array, labels: Array, distances: Array) -> None:
    """See `place_rows`.

    values: (n, d)
    row_ranges: (sets, 2), each one's first row and the end of its rows
    factors: packed, with the same number of components for each set
    labels, distances: (n,); the result
    """
    d, k = values.shape[1], len(factors) // len(row_ranges)
    step = diagonal_step(factors.shape[1], d)
    for s in range(len(row_ranges)):
        for i in range(row_ranges[s, 0], row_ranges[s, 1]):
            best, label, nearest = -math.inf, 0, 0.0
            for c in range(k):
                factor, distance = factors[s * k + c], 0.0
                for a in range(d):
                    z = 0.0
                    for b in range(a if step == 1 else 0, a + 1):
                        z += factor[1 + d + a * (step - 1) + b] * (values[i, b] - factor[1 + b])
                    distance += z * z
                term = factor[0] - 0.5 * distance
                label, nearest = (c, distance) if term > best else (label, nearest)
                best = max(best, term)
            labels[i], distances[i] = label, nearest


def place_rows(values: Array, row_ranges: Array, factors: Factors) -> tuple[Array, Array]:
    """Each row's component, counted within its set's model, and its squared distance from that."""
    labels, distances = np.empty(len(values), np.intp), np.empty(len(values))
    _place(values, row_ranges, factors.array, labels, distances)
    return labels, distances
