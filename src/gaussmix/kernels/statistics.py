"""From a pass's sums to sufficient statistics."""

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper
from gaussmix.kernels.linalg import add_scaled, copy

WEIGHT_FLOOR = 1e-12


@helper
def to_statistics(sums: Array, params: Array, d: int, noise_mass: float) -> float:
    """Turn one model's packed sums about the means of `params` into statistics, in place.

    Returns the total weight, which includes the noise's.
    """
    mass = noise_mass
    for c in range(len(sums)):
        mass += sums[c, 0]
    for c in range(len(sums)):
        row, count = sums[c], sums[c, 0]
        if count < 1e-200:
            copy(row, params[c])
        else:
            for i in range(len(row)):
                row[i] /= count
            shift, spread = row[1 : 1 + d], row[1 + d :]
            for a in range(d):
                if len(spread) == d:
                    spread[a] = max(spread[a] - shift[a] * shift[a], 0.0)
                else:
                    for b in range(a + 1):
                        spread[b * d + a] = spread[a * d + b] = spread[a * d + b] - shift[a] * shift[b]
            add_scaled(shift, 1.0, params[c, 1:], d)
        row[0] = max(count / mass, WEIGHT_FLOOR)
    return mass
