"""The sketch pass: the sum over rows of each Gaussian test function."""

import numpy as np

from gaussmix.kernels.jit import Array, kernel
from gaussmix.kernels.simd import WIDE, exp, full, greater_bits, load, total
from gaussmix.kernels.sums import NO_WEIGHTS
from gaussmix.kernels.tiles import TILE, diagonal_distance, load_tile, workspace

_CUTOFF = -600.0  # Far enough above underflow that no product is subnormal, which is slow.


@kernel
def _kernel_sums(
    block: Array, weights: Array, centres: Array, rates: Array, work: Array, chosen: Array, sums: Array
) -> None:
    shares, tile = work[0:1], work[1 : 1 + block.shape[1]]
    for first in range(0, len(block), TILE):
        count = load_tile(block, weights, first, chosen, tile, shares[0])
        for j in range(len(centres)):
            mass = full(0.0)
            for i in range(0, count, WIDE):
                exponent = diagonal_distance(tile, i, centres[j], rates[j]) * -0.5
                if greater_bits(exponent, _CUTOFF):
                    mass += exp(exponent, _CUTOFF) * load(shares, 0, i)
            sums[j] += total(mass)


def kernel_sums(block: Array, weights: Array | None, centres: Array, rates: Array) -> Array:
    """`rates`, shaped like `centres`, holds the reciprocals of the scales."""
    sums = np.zeros(len(centres))
    weights = NO_WEIGHTS if weights is None else weights
    _kernel_sums(block, weights, centres, rates, *workspace(1 + block.shape[1]), sums)
    return sums
