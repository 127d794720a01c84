"""A block: the consecutive rows that a function is given at one time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gaussmix.arrays import Array, read_only

NO_EXTRAS: Mapping[str, Array] = {}


def column_label(names: Sequence[str] | None, column: int) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"


def unmasked(values: Array) -> Array:
    """In float64, with NaN for what is masked."""
    return np.ma.filled(values.astype(np.float64), np.nan)


class Block:
    """Its rows are converted and checked when first needed, unless a survey has said whether they may have gaps.

    `extras` holds whatever else is known of each row, by name, such as its measurement errors.
    """

    def __init__(
        self,
        values: Array,
        weights: Array | None = None,
        start: int = 0,
        names: Sequence[str] | None = None,
        has_gaps: bool | None = None,
        extras: Mapping[str, Array] = NO_EXTRAS,
    ) -> None:
        if isinstance(values, np.ma.MaskedArray):
            values = unmasked(values)
        self.start, self.n_rows = start, len(values)
        self.extras = extras
        self.weights = None if weights is None else read_only(weights)
        self._source, self._names, self._has_gaps = values, names, has_gaps
        self._converted: Array | None = None
        if has_gaps is None and self.weights is not None:
            self._check_weights(self.weights)

    def _check_weights(self, weights: Array) -> None:
        if not (weights.min(initial=0) >= 0 and weights.max(initial=0) < np.inf):
            row = np.flatnonzero(~(weights >= 0) | np.isinf(weights))[0]
            raise ValueError(
                f"Weights must be finite and not negative, but row {self.start + row} has weight {weights[row]}."
            )

    def as_type(self, dtype: Any) -> Array:
        """The rows, unchecked, in C order and read-only."""
        converted = self._converted
        if converted is None or converted.dtype != dtype:
            converted = self._converted = read_only(self._source, dtype)
        return converted

    @property
    def values(self) -> Array:
        """The rows in float64, with no infinity."""
        _ = self.has_gaps
        return self.as_type(np.float64)

    def take(self, indices: Array) -> Array:
        """Some of the rows, with their extras as further columns."""
        flat_extras = [extra.reshape(self.n_rows, -1)[indices] for extra in self.extras.values()]
        return np.hstack([self.values[indices], *flat_extras]) if flat_extras else self.values[indices]

    def extent(self) -> Array:
        """As (2, d), each column's least and greatest value among the rows that count. NaN is none."""
        counted = self.values if self.weights is None else self.values[self.weights > 0]
        return np.stack([np.fmin.reduce(counted, initial=np.nan), np.fmax.reduce(counted, initial=np.nan)])

    @property
    def has_gaps(self) -> bool:
        if self._has_gaps is None:
            is_finite = np.isfinite(self._source).all()
            if not is_finite and (infinite := np.isinf(self._source)).any():
                row, column = np.argwhere(infinite)[0]
                raise ValueError(
                    f"The data contains infinity, first in row {self.start + row}, "
                    f"{column_label(self._names, column)}. Remove such rows, or mark the values as missing with NaN."
                )
            self._has_gaps = not is_finite
        return self._has_gaps

    @property
    def shows_gaps(self) -> bool:
        """Whether it has gaps, as far as a glance can tell."""
        if self._has_gaps is None:
            return self.n_rows > 256 and bool(np.isnan(self._source[:16]).any())
        return self._has_gaps


def cut_blocks(
    values: Array, weights: Array | None, start: int, names: Sequence[str] | None, has_gaps: bool | None, length: int
) -> Iterator[Block]:
    for low in range(0, len(values), length):
        part = slice(low, low + length)
        yield Block(values[part], None if weights is None else weights[part], start + low, names, has_gaps)


def counted_weights(block: Block) -> Array:
    """Each row's weight, with 0 for a row that has nothing observed."""
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    return np.where(np.isnan(block.values).all(axis=1), 0.0, weights) if block.has_gaps else weights
