"""How finely each column was recorded. A value in steps of h says nothing finer than a variance of h²/12."""

import numpy as np

from gaussmix.kernels.steps import find_steps, steps_near
from gaussmix.rows.block import Array

_FEW = 10  # values, which chance does not put much closer together than their cluster's density says


def describe_column(ordered: Array) -> tuple[int, float, float, float, float]:
    """A sorted column's number of distinct values, least and median gap, scale, and the least span of a few values.

    The scale is the standard deviation of its tightest large cluster.
    """
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]]])
    if len(distinct) < 2:
        return 1, 0.0, 0.0, 0.0, 0.0
    # The shortest stretch that holds a fifth of the distinct values is half a standard deviation of a Gaussian.
    reach = max(len(distinct) // 5, min(len(distinct) // 2, 8))
    scale = (distinct[reach:] - distinct[:-reach]).min() * len(distinct) / (2.5 * reach)
    gaps = distinct[1:] - distinct[:-1]
    gaps.partition(middle := (len(gaps) - 1) // 2)
    return (
        len(distinct),
        gaps[: middle + 1].min(),
        gaps[middle],
        scale,
        (distinct[_FEW:] - distinct[:-_FEW]).min(initial=scale),
    )


class Resolution:
    """`ordered` is (d, n), with each column sorted, and `counts` holds the frequencies in the same order."""

    def __init__(self, ordered: Array, counts: Array, least_gaps: Array, median_gaps: Array) -> None:
        self._table, self._sizes = find_steps(ordered, counts, median_gaps)
        # A constant column shows no step of its own, and was most likely recorded as the others were.
        varying = np.sort(least_gaps[self._sizes > 1])
        self._constant_step = varying[(len(varying) - 1) // 2] if len(varying) else 0.0

    def least_variances(self, means: Array, variances: Array) -> Array:
        """The variance of the rounding where each component sits. All three are (k, d)."""
        steps = np.full(means.shape, self._constant_step)
        steps_near(self._table, self._sizes, np.array(means), np.sqrt(variances), steps)
        return steps**2 / 12
