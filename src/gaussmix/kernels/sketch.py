"""The sketch pass: the sum over rows of each Gaussian test function."""

import numpy as np

from gaussmix.kernels.densities import diagonal_distance
from gaussmix.kernels.elementary import exp
from gaussmix.kernels.jit import Array, kernel
from gaussmix.kernels.simd import WIDE, greater_bits, load, total, zeros
from gaussmix.kernels.tiles import NO_WEIGHTS, TILE, load_tile, workspace

_CUTOFF = -600.0  # Far enough above underflow that no product is subnormal, which is slow.


@kernel
def _kernel_sums(
    block: Array, weights: Array, centres: Array, rates: Array, tile: Array, notes: Array, ending: Array, sums: Array
) -> None:
    for first in range(0, len(block), TILE):
        count = load_tile(block, weights, first, TILE, ending, tile, notes)[1]
        for j in range(len(centres)):
            mass = zeros(tile)
            for i in range(0, count, WIDE):
                exponent = diagonal_distance(tile, i, centres[j], rates[j]) * -0.5
                if greater_bits(exponent, _CUTOFF):
                    mass += exp(exponent, _CUTOFF) * load(notes, 0, i)
            sums[j] += total(mass)


def kernel_sums(block: Array, weights: Array | None, centres: Array, rates: Array) -> Array:
    """`rates`, shaped like `centres`, holds the reciprocals of the scales."""
    sums, scratch = np.zeros(len(centres)), workspace(block, 0)
    weights = NO_WEIGHTS if weights is None else weights
    _kernel_sums(block, weights, centres, rates, scratch.tile, scratch.notes, scratch.ending, sums)
    return sums
