"""What else a caller knows of the rows: their errors, their bounds, or the window that they were recorded in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import LARGEST, Rows
from gaussmix.data.rows.block import column_label
from gaussmix.data.rows.extras import RowsWithExtras, Shapes, blurs, split

_ASYMMETRY = 1e-6  # of an error covariance, in correlations; also how far below 0 their eigenvalues may round


class Known(NamedTuple):
    """As the arguments of `GaussianMixture.fit`."""

    errors: Any = None
    upper: Any = None
    window: Any = None

    def check(self) -> None:
        if self.errors is not None and (self.upper is not None or self.window is not None):
            raise ValueError(f"errors cannot be used with {'window' if self.upper is None else 'upper'}.")


NOTHING = Known()


def checked_window(window: Any, d: int, names: Sequence[str] | None) -> Array | None:
    """As (2, d), or None if it leaves nothing out."""
    if window is None:
        return None
    try:
        low, high = (np.broadcast_to(np.array(end, float), d) for end in window)
    except (TypeError, ValueError):
        raise ValueError(f"window must be (low, high), each a number or one for each of the {d} columns.") from None
    box = np.array([np.fmax(low, -np.inf), np.fmin(high, np.inf)])  # None is an open end.
    if (is_empty := box[0] >= box[1]).any():
        j = int(is_empty.argmax())
        raise ValueError(f"The window's low end, {box[0, j]:g}, is not below its high end in {column_label(names, j)}.")
    return box if np.isfinite(box).any() else None


class _Checks(NamedTuple):
    """They turn a source's wide rows into values and extras, or name the first row that is wrong."""

    d: int
    names: Sequence[str] | None
    window: Array | None

    def _refuse(self, is_wrong: Array, start: int, problem: str, *shown: Array) -> None:
        if is_wrong.any():
            row, column = np.argwhere(is_wrong)[0]
            found = problem.format(*(f"{part[row, column]:g}" for part in shown))
            raise ValueError(f"Row {start + row} (counting from 0), {column_label(self.names, column)}: {found}")

    def _refuse_outside(self, is_outside: Array, start: int, values: Array) -> None:
        assert self.window is not None
        problem = "{} is outside the window, from {} to {}. Widen it, or leave the row out."
        self._refuse(is_outside, start, problem, values, *(np.broadcast_to(end, values.shape) for end in self.window))

    def plain(self, wide: Array, start: int) -> Array:
        if self.window is not None:
            self._refuse_outside((wide < self.window[0]) | (wide > self.window[1]), start, wide)
        return wide

    def errors(self, wide: Array, start: int) -> Array:
        """An infinite error is a missing value."""
        d, values, errors = self.d, wide[:, : self.d], wide[:, self.d :]
        sizes = errors if errors.shape[1] == d else errors[:, :: d + 1]
        is_seen = ~np.isnan(values)
        self._refuse(is_seen & (sizes < 0), start, "the error is {}, but cannot be negative.", sizes)
        self._refuse(is_seen & np.isnan(sizes), start, "the value has no error. Give 0 if it is exact.")
        is_seen &= sizes < LARGEST
        if errors.shape[1] > d:
            scales = np.sqrt(np.where(is_seen & (sizes > 0), sizes, 1.0))
            is_used = is_seen[:, :, None] & is_seen[:, None]
            scaled = np.where(is_used, errors.reshape(-1, d, d), 0.0) / scales[:, :, None] / scales[:, None]
            is_wrong = ~(np.abs(scaled - scaled.mT) <= _ASYMMETRY).all(axis=(1, 2))
            is_wrong[~is_wrong] = np.linalg.eigvalsh(scaled[~is_wrong])[:, 0] < -_ASYMMETRY
            if is_wrong.any():
                raise ValueError(
                    f"Row {start + is_wrong.argmax()} (counting from 0): its errors are not a covariance matrix, which "
                    "is symmetric and has no negative eigenvalue."
                )
        return np.hstack([np.where(is_seen, values, np.nan), errors])

    def bounds(self, wide: Array, start: int) -> Array:
        """A point of each interval stands for it wherever a value is needed, as in a start."""
        lows, highs = wide[:, : self.d], wide[:, self.d :]
        is_reversed = (lows > highs) | (lows == np.inf) | (highs == -np.inf)
        self._refuse(is_reversed, start, "the interval from {} to {} is empty.", lows, highs)
        is_half = np.isnan(lows) != np.isnan(highs)
        advice = "Give -inf or inf for an open end, and the same number twice for an exact value."
        self._refuse(is_half, start, "one bound is missing. " + advice)
        ends = np.where(np.isinf(lows), highs, lows), np.where(np.isinf(highs), lows, highs)
        points = np.where(np.isinf(ends[0]), np.nan, ends[0]) / 2 + ends[1] / 2
        if self.window is not None:
            low, high = self.window
            is_outside = np.where(lows == highs, (lows < low) | (lows > high), (highs <= low) | (lows >= high))
            self._refuse_outside(is_outside, start, points)
        return np.hstack([points, lows, highs])


def with_extras(
    wide: Rows, d: int, names: tuple[str, ...] | None, kind: str | None, window: Any, checks_window: bool = True
) -> Rows:
    """`wide` has d columns of values, and then those of the `kind`: "errors", "upper" or None."""
    box = checked_window(window, d, names)
    checked = box if checks_window else None
    if checked is not None and wide.dtype is np.float32:  # A value at the edge may have been rounded past it.
        with np.errstate(over="ignore"):
            ends = np.array([checked, checked.astype(np.float32)])
        checked = np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])
    checks = _Checks(d, names, checked)
    if kind == "errors":
        shapes: Shapes = {"errors": (d,) if wide.n_columns == 2 * d else (d, d)}
        prepare = checks.errors
    else:
        shapes, prepare = ({"bounds": (2, d)}, checks.bounds) if kind else ({}, checks.plain)
    if not isinstance(wide, ArrayRows):
        return RowsWithExtras(wide, shapes, box, names, (d, prepare)) if shapes or box is not None else wide
    # Rows in memory are prepared once. Extras that say nothing are dropped, which leaves the ordinary fit.
    values = prepare(wide.take(np.arange(wide.n_rows)), 0)
    if shapes and not blurs(split(values, d, shapes)[1])[~np.isnan(values[:, :d])].any():
        values, shapes = values[:, :d], {}
    rows = ArrayRows(values, wide.weights, None if shapes else names, wide.n_jobs)
    return RowsWithExtras(rows, shapes, box, names) if shapes or box is not None else rows
