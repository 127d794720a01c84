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
    """`ordered` is (sets × d, n), with each column sorted, and `counts` holds the frequencies in the same order.

    `least_gaps` is (sets, d), and `median_gaps` is flat.
    """

    def __init__(self, ordered: Array, counts: Array, least_gaps: Array, median_gaps: Array) -> None:
        self._grid, self._sizes = find_steps(ordered, counts, median_gaps)
        # A constant column shows no step of its own, and was most likely recorded as the others were.
        is_varying = self._sizes.reshape(least_gaps.shape) > 1
        steps, n_varying = np.sort(np.where(is_varying, least_gaps, np.inf)), is_varying.sum(axis=1)
        typical = np.where(n_varying > 0, steps[np.arange(len(steps)), (n_varying - 1) // 2], 0.0)
        self._constant_steps = np.where(self._sizes.reshape(least_gaps.shape) == 1, typical[:, None], 0.0)

    def least_variances(self, means: Array, variances: Array, sets: Array | None = None) -> Array:
        """The variance of the rounding where each component sits. All three are (k, d), and `sets` is (k,)."""
        sets = np.zeros(len(means), np.intp) if sets is None else sets
        steps = self._constant_steps.take(sets, axis=0)
        steps_near(self._grid, self._sizes, sets, np.array(means), np.sqrt(variances), steps)
        return steps**2 / 12
