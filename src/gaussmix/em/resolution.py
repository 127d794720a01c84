"""How finely each column was recorded. A value in steps of h says nothing finer than a variance of h²/12."""

from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.steps import find_steps, measure_columns, steps_near


class Columns(NamedTuple):
    """Each is (d,), and 0 for a constant column but for its count."""

    n_distinct: Array
    least_gaps: Array  # between distinct values
    median_gaps: Array
    scales: Array  # the standard deviation of the column's tightest large cluster
    least_spans: Array  # of a few distinct values


def describe_columns(ordered: Array) -> Columns:
    """`ordered` is (d, n), with each column sorted and any NaN last."""
    gaps, found = np.full(ordered.shape, np.inf), np.zeros((3, len(ordered)))
    measure_columns(ordered, np.empty(ordered.shape[1]), gaps, found)
    gaps.sort(axis=1)
    counts = found[0].astype(np.intp)
    medians = gaps[np.arange(len(gaps)), np.maximum(counts - 2, 0) // 2]
    return Columns(
        counts, np.where(counts > 1, gaps[:, 0], 0.0), np.where(counts > 1, medians, 0.0), found[1], found[2]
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
