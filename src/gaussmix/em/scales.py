"""What rows say about each column's scale and resolution, for one data set or many at once."""

from functools import cached_property

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import LARGEST
from gaussmix.em.resolution import Resolution, describe_columns

NO_SPREAD_FLOOR = 1e-9
_FLOOR_SHARE = 1e-7  # of a column's local variance


class Scales:
    """`columns` is (sets, d, n), with NaN for a gap or past a set's end, and `frequencies` is (sets, n) or None.

    `is_exact` is shaped like `columns`, and is False where a value has an error or stands for an interval; or None.
    The attributes are (sets, d), unless they say otherwise.
    """

    def __init__(self, columns: Array, frequencies: Array | None, is_exact: Array | None = None) -> None:
        self._columns, self._frequencies, self._is_exact = columns, frequencies, is_exact
        ordered = np.sort(np.ascontiguousarray(columns), axis=2)
        self._ordered, shape = ordered.reshape(-1, columns.shape[2]), columns.shape[:2]
        self.is_huge = np.fmax(-ordered[:, :, 0], np.fmax.reduce(ordered, axis=2)) > LARGEST
        self.has_gaps = np.isnan(ordered[:, :, -1])
        self._described = described = describe_columns(self._ordered)
        self.n_distinct, self.step, _, self.scale, spans = (part.reshape(shape) for part in described)
        self.constant = self.scale == 0
        self.is_tiny = ~self.constant & (self.scale < 1 / LARGEST)
        # Nor can a variance be known more finely than float64 holds the values.
        with np.errstate(over="ignore"):
            of_constants = np.fmax(NO_SPREAD_FLOOR, (1e-15 * ordered[:, :, 0]) ** 2)
            floor = np.where(self.constant, of_constants, np.minimum(_FLOOR_SHARE * self.scale**2, spans**2))
        of_spheres = np.where(self.constant, floor.max(axis=1, keepdims=True), floor).min(axis=1, keepdims=True)
        self.floor = np.concatenate([floor, of_spheres], axis=1)  # (sets, d + 1); see `Settings`

    @cached_property
    def least_observed(self) -> Array:
        """As (sets,), the share of the rows that the emptiest column has."""
        if not (self.has_gaps.any() and self.has_gaps.shape[1] > 1):
            return np.ones(len(self.has_gaps))
        is_seen = ~np.isnan(self._columns)
        return is_seen.sum(axis=2).min(axis=1) / np.maximum(is_seen.any(axis=1).sum(axis=1), 1)

    @cached_property
    def resolution(self) -> Resolution:
        if self._is_exact is not None:  # The others say their own resolution.
            return Scales(np.where(self._is_exact, self._columns, np.nan), self._frequencies).resolution
        if self._frequencies is None:
            counts = np.ones(self._ordered.shape)
        else:
            counts = np.take_along_axis(self._frequencies[:, None], np.argsort(self._columns, axis=2), axis=2)
        return Resolution(self._ordered, counts.reshape(self._ordered.shape), self.step, self._described.median_gaps)
