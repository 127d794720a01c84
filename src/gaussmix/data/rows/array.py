"""Rows held in an array, a memory map, or a table's columns. They are converted a block at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import LocalRows, Summary
from gaussmix.data.rows.block import Block, unmasked
from gaussmix.data.rows.threads import for_each, thread_count

_BLOCK_NANOSECONDS, _MOST_NANOSECONDS = 1.5e6, 2e7
_MOST_VALUES = 2**19  # per block, which bounds each thread's copy


def block_length(n_rows: int, n_columns: int, cost: float) -> int:
    """Rows per block: enough work to hide Python's overhead, and little enough to share out and interrupt."""
    cost += n_columns
    work = n_rows * cost
    wanted = min(work / _BLOCK_NANOSECONDS, n_rows / 1024, 64)
    # A power of two shares out evenly on most machines.
    count = 2 ** round(math.log2(max(wanted, 2 if work > _BLOCK_NANOSECONDS / 3 else 1)))
    longest = min(_MOST_NANOSECONDS / cost, _MOST_VALUES / n_columns, 2**17)
    return 256 * max(1, min(math.ceil(n_rows / count / 256), int(longest / 256)))


class Columns:
    """Separate 1-D arrays that index like the rows of one 2-D array."""

    def __init__(self, columns: Sequence[Array]) -> None:
        self.columns = columns
        self.shape = (len(columns[0]), len(columns))
        self.dtype = np.result_type(*columns)

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.stack([column[rows] for column in self.columns], axis=1, dtype=np.float64)


class ArrayRows(LocalRows):
    in_memory = True

    def __init__(
        self,
        values: Array | Columns,
        weights: Array | None = None,
        names: tuple[str, ...] | None = None,
        n_jobs: int | None = None,
        dtype: type | None = None,
    ) -> None:
        """`dtype` is the precision that results need, if that is less than the values' own."""
        self.values, self.weights, self.names, self.n_jobs = values, weights, names, n_jobs
        self.n_rows, self.n_columns = values.shape
        self.dtype = dtype or (np.float32 if values.dtype == np.float32 else np.float64)
        self.weighted = weights is not None
        self._whole: Block | None = None

    def _block(self, start: int, stop: int) -> Block:
        weights = None if self.weights is None else self.weights[start:stop]
        return Block(self.values[start:stop], weights, start, self.names, self.has_gaps)

    def _only_block(self, cost: float) -> Block | None:
        if self.n_rows > 256 and self.n_rows > block_length(self.n_rows, self.n_columns, cost):
            return None
        if self._whole is None:
            self._whole = self._block(0, self.n_rows)
        return self._whole

    def reduce(self, function: Callable[[Block], Summary], cost: float = 1.0) -> Summary:
        block = self._only_block(cost)
        return super().reduce(function, cost) if block is None else function(block)

    def visit(self, function: Callable[[Block], Any], deliver: Callable[[Any], object], cost: float) -> None:
        if (block := self._only_block(cost)) is not None:
            deliver(function(block))
            return
        length = block_length(self.n_rows, self.n_columns, cost)
        starts = range(0, self.n_rows, length)
        n_threads = min(len(starts), thread_count(self.n_jobs))
        for_each(lambda start: function(self._block(start, start + length)), starts, deliver, n_threads)

    def take(self, indices: Array) -> Array:
        return unmasked(self.values[indices])
