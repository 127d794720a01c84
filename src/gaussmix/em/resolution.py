"""How finely each column was recorded. A value in steps of h says nothing finer than a variance of h²/12."""

from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.steps import find_steps, steps_near

_FEW = 10  # values, which chance does not put much closer together than their cluster's density says


class Column(NamedTuple):
    n_distinct: int
    least_gap: float  # between distinct values
    median_gap: float
    scale: float  # the standard deviation of its tightest large cluster
    least_span: float  # of a few distinct values


def describe_column(ordered: Array) -> Column:
    """`ordered` is sorted, with any NaN last."""
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]]])
    if len(distinct) < 2:
        return Column(1, 0.0, 0.0, 0.0, 0.0)
    # The shortest stretch that holds a fifth of the distinct values is half a standard deviation of a Gaussian.
    reach = max(len(distinct) // 5, min(len(distinct) // 2, 8))
    scale = (distinct[reach:] - distinct[:-reach]).min() * len(distinct) / (2.5 * reach)
    gaps = distinct[1:] - distinct[:-1]
    gaps.partition(middle := (len(gaps) - 1) // 2)
    return Column(
        len(distinct),
        gaps[: middle + 1].min(),
        gaps[middle],
        scale,
        (distinct[_FEW:] - distinct[:-_FEW]).min(initial=scale),
    )


class Resolution:
    """`ordered` is (d, n), with each column sorted, and `counts` holds the frequencies in the same order."""

    def __init__(self, ordered: Array, counts: Array, least_gaps: Array, median_gaps: Array) -> None:
        self._grid, self._sizes = find_steps(ordered, counts, median_gaps)
        # A constant column shows no step of its own, and was most likely recorded as the others were.
        varying = np.sort(least_gaps[self._sizes > 1])
        self._constant_step = varying[(len(varying) - 1) // 2] if len(varying) else 0.0

    def least_variances(self, means: Array, variances: Array) -> Array:
        """The variance of the rounding where each component sits. All three are (k, d)."""
        steps = np.full(means.shape, self._constant_step)
        steps_near(self._grid, self._sizes, np.array(means), np.sqrt(variances), steps)
        return steps**2 / 12
