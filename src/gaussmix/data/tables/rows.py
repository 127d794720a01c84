"""Files as a source of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows, block_length
from gaussmix.data.rows.base import LocalRows
from gaussmix.data.rows.block import Block, cut_blocks
from gaussmix.data.rows.threads import for_each, thread_count
from gaussmix.data.tables.pieces import Piece, split_weights


class FileRows(LocalRows):
    """Rows that are read again for each pass, a piece at a time. The weights may be a last column."""

    def __init__(
        self,
        pieces: list[Piece],
        names: tuple[str, ...] | None,
        weight_column: bool,
        weights: Array | None,
        n_jobs: int | None,
    ) -> None:
        self.pieces, self.names, self.n_jobs = pieces, names, n_jobs
        self.weight_column, self.weights = weight_column, weights
        self.weighted = weight_column or weights is not None
        self.starts = np.cumsum([0, *(piece.n_rows for piece in pieces)]).tolist()
        self.n_rows, self.n_columns = self.starts[-1], len(pieces[0].columns) - weight_column
        self.n_reads, self._n_threads = 0, thread_count(n_jobs) if len(pieces) > 1 else 1

    def _each_piece(self, function: Callable[[int, Array], Any], deliver: Callable[[Any], object]) -> None:
        self.n_reads += 1
        for_each(
            lambda i: function(self.starts[i], self.pieces[i].values()),
            range(len(self.pieces)),
            deliver,
            self._n_threads,
        )

    def visit(self, function: Callable[[Block], Any], deliver: Callable[[Any], object], cost: float) -> None:
        length = block_length(self.n_rows, self.n_columns, cost)

        def blocks(start: int, piece: Array) -> list[Any]:
            values, weights = split_weights(piece, self.weight_column)
            weights = weights if self.weights is None else self.weights[start : start + len(values)]
            return list(map(function, cut_blocks(values, weights, start, self.names, self.has_gaps, length)))

        self._each_piece(blocks, lambda results: list(map(deliver, results)))

    def take(self, indices: Array) -> Array:
        def pick(start: int, values: Array) -> Array:
            low, high = np.searchsorted(indices, [start, start + len(values)])
            return values[indices[low:high] - start, : self.n_columns]

        picked: list[Array] = []
        self._each_piece(pick, picked.append)
        return np.concatenate(picked)

    def loaded(self) -> ArrayRows:
        whole = np.empty((self.n_rows, self.n_columns + self.weight_column))

        def read(i: int) -> None:
            self.pieces[i].values(whole[self.starts[i] : self.starts[i + 1]])

        for_each(read, range(len(self.pieces)), lambda _: None, self._n_threads)
        values, weights = split_weights(whole, self.weight_column)
        return ArrayRows(values, weights if self.weights is None else self.weights, self.names, self.n_jobs)
