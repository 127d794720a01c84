"""The sketch pass: the sum over rows of each Gaussian test function."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.elementary import exp
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.compiler.simd import WIDE, greater_bits, load, total, zeros
from gaussmix.kernels.densities import diagonal_distance
from gaussmix.kernels.tiles import TILE, load_tile, workspace
from gaussmix.parameters.layout import Factors

_CUTOFF = -600.0  # Far enough above underflow that no product is subnormal, which is slow.


@kernel
def _kernel_sums(
    block: Array, weights: Array, functions: Array, tile: Array, per_row: Array, ending: Array, sums: Array
) -> None:
    """Add Σ weight × exp(−½ ‖(x − centre) / scale‖²) over the rows, for each of J test functions.

    block, weights: (n, d) and (n,)
    functions: (J, 1 + 2d), packed factors; the log peaks are not read
    tile, per_row, ending: those of a `Workspace`
    sums: (J,); added to
    """
    d = block.shape[1]
    for first in range(0, len(block), TILE):
        count = load_tile(block, weights, first, TILE, ending, tile, per_row)[1]
        for j in range(len(functions)):
            mass = zeros(tile)
            for i in range(0, count, WIDE):
                exponent = diagonal_distance(tile, i, functions[j, 1 : 1 + d], functions[j, 1 + d :]) * -0.5
                if greater_bits(exponent, _CUTOFF):
                    mass += exp(exponent, _CUTOFF) * load(per_row, 0, i)
            sums[j] += total(mass)


def kernel_sums(block: Array, weights: Array, functions: Factors) -> Array:
    """The weighted sum over the rows of each test function, given as a diagonal Gaussian with a peak of 1."""
    sums, scratch = np.zeros(len(functions)), workspace(block, 0)
    _kernel_sums(block, weights, functions.array, scratch.tile, scratch.per_row, scratch.ending, sums)
    return sums
