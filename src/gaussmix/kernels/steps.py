"""The step in which a column was recorded, at each of its values.

Steps vary along a column: logs of counts close up, and means of questionnaire items lie on a coarse grid with a few
rows between its points. So a value's step is its distance to the nearest value that is about as common.
"""

import math

from gaussmix.kernels.jit import Array, helper, kernel

_SAME = 1e-14  # Values that differ by less than this share differ by the rounding of arithmetic alone.
_ALIKE = 4  # Neighbours on a grid are seldom further apart in frequency than this factor.
_GRADUAL = 2  # Nor does a step change faster: log(1 + count) goes from 0.69 to 0.41.
_STRAYS = 0.1  # Two common values are a grid only if the rows between them are under this share of either.


@helper
def _tally(ordered: Array, weights: Array, values: Array, counts: Array) -> int:
    """List a sorted column's distinct values and their frequencies, and return their number. NaN sorts last."""
    size = 0
    for i in range(len(ordered)):
        if math.isnan(ordered[i]):
            break
        if size == 0 or ordered[i] - values[size - 1] > _SAME * abs(ordered[i]):
            values[size], counts[size] = ordered[i], 0.0
            size += 1
        counts[size - 1] += weights[i]
    return size


@helper
def _next_alike(counts: Array, start: int, direction: int, allowance: float) -> int:
    """The nearest value that is about as common as `start`, or -1 if more than `allowance` of its rows intervene."""
    between, i = 0.0, start + direction
    while 0 <= i < len(counts) and between < allowance * counts[start]:
        if counts[i] * _ALIKE >= counts[start]:
            return i
        between += counts[i]
        i += direction
    return -1


@helper
def _grid_neighbour(values: Array, counts: Array, i: int) -> int:
    """The nearest value on the same grid, or -1. A grid has three points in a row, or next to nothing between two."""
    best = -1
    for direction in range(-1, 2, 2):
        other = _next_alike(counts, i, direction, 1.0)
        is_grid = other >= 0 and (
            _next_alike(counts, i, direction, _STRAYS) >= 0
            or _next_alike(counts, i, -direction, 1.0) >= 0
            or _next_alike(counts, other, direction, 1.0) >= 0
        )
        if is_grid and (best < 0 or values[other] - values[i] < values[i] - values[best]):
            best = other
    return best


@helper
def _spacing(values: Array, counts: Array, i: int, finest: float) -> float:
    """The distance to the grid's next point. A value that does not repeat shows no rounding."""
    other = _grid_neighbour(values, counts, i) if counts[i] > 1.5 else -1
    return finest if other < 0 else abs(values[other] - values[i])


@helper
def _step(values: Array, counts: Array, i: int, finest: float, usual: float) -> float:
    if counts[i] <= 1.5:
        return finest
    other = _grid_neighbour(values, counts, i)
    if other < 0:  # A point mass: it is known as finely as the values around it are.
        is_lower_nearer = i + 1 == len(values) or (i > 0 and values[i] - values[i - 1] < values[i + 1] - values[i])
        return max(_spacing(values, counts, i - 1 if is_lower_nearer else i + 1, finest), usual)
    own, next_one = abs(values[other] - values[i]), _spacing(values, counts, other, finest)
    return own if own <= _GRADUAL * next_one else next_one


@kernel
def find_steps(ordered: Array, weights: Array, usual: Array, table: Array, sizes: Array) -> None:
    """`ordered` and `weights` are (d, n), with each column sorted, and `usual` has each one's median gap.

    Column j gets `sizes[j]` entries in each line of `table[j]`, which is (3, n): its distinct values, the running
    total of their frequencies, and the running total of frequency times log step.
    """
    for j in range(len(ordered)):
        size = sizes[j] = _tally(ordered[j], weights[j], table[j, 0], table[j, 1])
        values, counts, logs = table[j, 0, :size], table[j, 1, :size], table[j, 2, :size]
        finest = math.inf
        for i in range(1, size):
            finest = min(finest, values[i] - values[i - 1])
        for i in range(size if size > 1 else 0):
            logs[i] = counts[i] * math.log(_step(values, counts, i, finest, usual[j]))
        for i in range(1, size):
            counts[i] += counts[i - 1]
            logs[i] += logs[i - 1]


@helper
def _count_below(values: Array, limit: float) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        if values[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def steps_near(table: Array, sizes: Array, means: Array, deviations: Array, steps: Array) -> None:
    """Each component's step in each column, as (k, d): the geometric mean over the rows near its mean.

    Those are the rows within one standard deviation, or else on the nearest value. Constant columns are skipped.
    """
    for j in range(len(sizes)):
        values, counts, logs = table[j, 0, : sizes[j]], table[j, 1], table[j, 2]
        for c in range(len(means) if sizes[j] > 1 else 0):
            mean = means[c, j]
            low = _count_below(values, mean - deviations[c, j])
            high = _count_below(values, mean + deviations[c, j])
            if low == high:
                if low == len(values) or (low > 0 and mean - values[low - 1] < values[low] - mean):
                    low -= 1
                high = low + 1
            count, total = counts[high - 1], logs[high - 1]
            if low > 0:
                count, total = count - counts[low - 1], total - logs[low - 1]
            steps[c, j] = math.exp(total / count) if count > 0 else 0.0
