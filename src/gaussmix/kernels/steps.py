"""The step in which a column was recorded, at each of its values.

Steps vary along a column: logs of counts close up, and means of questionnaire items lie on a coarse grid with a few
rows between its points. So a value's grid is the chain of values around it that are about as common as each other.
"""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel

_LAST_DIGITS = 1e-14  # of a value: what any arithmetic on it gets wrong
_CANCELLED = 1e-10  # of a value, and of its column's range: what a difference of larger numbers gets wrong
_ALIKE = 4  # Neighbours on a grid are seldom further apart in frequency than this factor.
_GRADUAL = 2  # Nor does a step change faster: log(1 + count) goes from 0.69 to 0.41.
_REACH = 3  # steps along the grid, each way. As many in a row are a grid whatever lies between its points.
_STRAYS = 2  # other values within a step of a shorter chain. With more, its ends are point masses in a continuum.
_FEW = 10  # values, which chance does not put much closer together than their cluster's density says


@helper
def _shortest(values: Array, reach: int) -> float:
    least = math.inf
    for i in range(reach, len(values)):
        least = min(least, values[i] - values[i - reach])
    return least


@kernel
def measure_columns(ordered: Array, distinct: Array, gaps: Array, found: Array) -> None:
    """For sorted columns (d, n), `found` (3, d) gets each one's count of distinct values, scale and least span.

    The start of each line of `gaps` (d, n) gets the gaps between those values. `distinct` is (n,) of scratch.
    """
    for j in range(len(ordered)):
        size, distinct[0] = 1, ordered[j, 0]
        for i in range(1, ordered.shape[1]):
            if ordered[j, i] > ordered[j, i - 1]:
                gaps[j, size - 1], distinct[size] = ordered[j, i] - ordered[j, i - 1], ordered[j, i]
                size += 1
        found[0, j] = size
        if size > 1:
            # The shortest stretch that holds a fifth of the distinct values is half a Gaussian's standard deviation.
            reach = max(size // 5, min(size // 2, 8))
            found[1, j] = _shortest(distinct[:size], reach) * size / (2.5 * reach)
            found[2, j] = min(_shortest(distinct[:size], _FEW), found[1, j])


@helper
def _are_same(a: float, b: float, extent: float) -> bool:
    """Whether a ≤ b are one recorded value, which arithmetic or float32 has parted."""
    noise = max(_LAST_DIGITS * abs(b), _CANCELLED * min(abs(b), extent))
    return b - a <= noise or np.float32(a) == b or np.float32(b) == a


@helper
def _tally(ordered: Array, weights: Array, values: Array, counts: Array) -> int:
    """List a sorted column's distinct values and their frequencies, and return their number. NaN sorts last."""
    size, n = 0, len(ordered)
    while n > 0 and math.isnan(ordered[n - 1]):
        n -= 1
    for i in range(n):
        if size == 0 or not _are_same(values[size - 1], ordered[i], ordered[n - 1] - ordered[0]):
            values[size], counts[size] = ordered[i], 0.0
            size += 1
        counts[size - 1] += weights[i]
    return size


@helper
def _next_alike(counts: Array, start: int, direction: int) -> int:
    """The nearest value that is about as common as `start`, or -1 if as many rows as it has come first."""
    between, i = 0.0, start + direction
    while 0 <= i < len(counts) and between < counts[start]:
        if counts[i] * _ALIKE >= counts[start]:
            return i
        between += counts[i]
        i += direction
    return -1


@helper
def _grid_step(values: Array, counts: Array, i: int, gaps: Array) -> float:
    """The step of the grid that value i is on, or 0 if there is none. `gaps` is room for the chain's, kept sorted."""
    length, own, most_between = 0, 0.0, 0
    for direction in range(-1, 2, 2):
        here = i
        for link in range(_REACH):
            other = _next_alike(counts, here, direction)
            if other < 0:
                break
            gap, place = abs(values[other] - values[here]), length
            while place > 0 and gaps[place - 1] > gap:
                gaps[place] = gaps[place - 1]
                place -= 1
            gaps[place], length = gap, length + 1
            own, most_between = max(own, gap) if link == 0 else own, max(most_between, abs(other - here) - 1)
            here = other
    if length == 0 or (length < _REACH and most_between > _STRAYS):
        return 0.0
    # The median overrules a gap that is out of line: an empty stretch, or an imputed mean beside a point of the grid.
    median = gaps[length // 2 if length > 2 else 0]
    return own if median < own <= _GRADUAL * median else median


@helper
def _step(values: Array, counts: Array, i: int, finest: float, usual: float, gaps: Array) -> float:
    """The step at value i of a column's distinct `values`. `finest` is its least gap, and `usual` the median."""
    if counts[i] <= 1.5:  # A value that does not repeat shows no rounding.
        return finest
    step = _grid_step(values, counts, i, gaps)
    if step > 0:
        return step
    # A point mass is known as finely as the values around it are.
    is_lower_nearer = i + 1 == len(values) or (i > 0 and values[i] - values[i - 1] < values[i + 1] - values[i])
    nearest = i - 1 if is_lower_nearer else i + 1
    return max(_grid_step(values, counts, nearest, gaps) if counts[nearest] > 1.5 else 0.0, usual)


def find_steps(ordered: Array, weights: Array, usual: Array) -> tuple[Array, Array]:
    """`ordered` and `weights` are (d, n), with each column sorted, and `usual` has each one's median gap.

    Returns a grid (d, 3, n), and how many entries each column has in it. Its lines are the distinct values, the
    running total of their frequencies, and the running total of frequency times log step.
    """
    grid, sizes = np.zeros((len(ordered), 3, ordered.shape[1])), np.empty(len(ordered), np.intp)
    _find_steps(ordered, weights, usual, grid, sizes, np.empty(2 * _REACH))
    return grid, sizes


@kernel
def _find_steps(ordered: Array, weights: Array, usual: Array, grid: Array, sizes: Array, gaps: Array) -> None:
    """See `find_steps`.

    ordered, weights: (d, n), each column's sorted values and their frequencies
    usual: (d,), each column's median gap
    grid, sizes: (d, 3, n) and (d,); the result
    gaps: (2 × _REACH,) of scratch
    """
    for j in range(len(ordered)):
        size = sizes[j] = _tally(ordered[j], weights[j], grid[j, 0], grid[j, 1])
        values, counts, logs = grid[j, 0, :size], grid[j, 1, :size], grid[j, 2, :size]
        finest = math.inf
        for i in range(1, size):
            finest = min(finest, values[i] - values[i - 1])
        if size > 1:
            for i in range(size):
                logs[i] = counts[i] * math.log(_step(values, counts, i, finest, usual[j], gaps))
        for i in range(1, size):
            counts[i] += counts[i - 1]
            logs[i] += logs[i - 1]


@helper
def _count_below(values: Array, limit: float) -> int:
    """A binary search whose only branch is its loop, since a processor cannot predict the comparisons."""
    low, length = 0, len(values)
    while length > 1:
        half = length // 2
        low, length = low + half * int(values[low + half - 1] < limit), length - half
    return low + int(values[low] < limit)


@kernel
def steps_near(grid: Array, sizes: Array, sets: Array, means: Array, deviations: Array, steps: Array) -> None:
    """Each component's step in each column: the geometric mean over the rows near its mean.

    Those are the rows within one standard deviation, or else on the nearest value.

    grid, sizes: (sets × d, 3, n) and (sets × d,), from `find_steps`
    sets: (k,), each component's data set
    means, deviations: (k, d)
    steps: (k, d); the result. A constant column's entries are left as they are.
    """
    for j in range(means.shape[1]):
        for c in range(len(means)):
            line = sets[c] * means.shape[1] + j
            if sizes[line] <= 1:
                continue
            values, counts, logs = grid[line, 0, : sizes[line]], grid[line, 1], grid[line, 2]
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
