"""Files as a source of rows: choosing columns, and reading in memory or a block at a time."""

from __future__ import annotations

import difflib
import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from gaussmix.rows.array import ArrayRows, block_length
from gaussmix.rows.base import LocalRows
from gaussmix.rows.block import Array, Block, cut_blocks
from gaussmix.rows.threads import for_each, thread_count
from gaussmix.tables.formats import NpyTable, Table, TextTable, open_table
from gaussmix.tables.layout import TextOptions
from gaussmix.tables.sql import Database, blaming, file_literal, literal

IN_MEMORY_BYTES = 2**29  # Numbers that take more than this are streamed.
_PIECE_VALUES = 2**21


def expand(patterns: Sequence[Any]) -> list[str]:
    names = []
    for pattern in map(os.fspath, patterns):
        path = Path(pattern).expanduser()
        if path.is_dir():
            found = sorted(str(file) for file in path.rglob("[!._]*.parquet") if file.is_file())
        else:
            found = [str(path)] if pattern == "-" or path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not found:
            what = "No Parquet files in folder" if path.is_dir() else "No such file"
            raise FileNotFoundError(f"{what}: {pattern}")
        names += found
    return names


@dataclass(frozen=True)
class _Piece:
    """Consecutive rows of one file."""

    n_rows: int
    read: Callable[[], Sequence[Array]]  # gives the columns
    table: Table
    columns: list[int]
    first_row: int
    query: str = ""  # for a piece of a Parquet file
    weighted: bool = False  # whether the last column holds weights

    def values(self, out: Array | None = None) -> Array:
        with blaming(self.table.label):
            columns = self.read()
            values = np.empty((self.n_rows, len(columns))) if out is None else out
            for low in range(0, len(values), 4096):  # Transposing in short stretches stays in the cache.
                np.stack([column[low : low + 4096] for column in columns], axis=1, out=values[low : low + 4096])
            if np.isinf(values).any():
                row, column = np.argwhere(np.isinf(values))[0].tolist()
                raise ValueError(self.table.complaint(self.first_row + row, self.columns[column], "a finite number"))
            weights = split_weights(values, self.weighted)[1]
            if weights is not None and (bad := ~(weights >= 0)).any():
                raise ValueError(self.table.complaint(self.first_row + int(bad.argmax()), self.columns[-1], "a weight"))
        return values


def _refuse_totals(piece: _Piece) -> None:
    values = piece.values()
    values = values[~np.isnan(values).all(axis=1)]
    if (
        isinstance(piece.table, TextTable)
        and len(values) > 5
        and np.allclose(values[-1], np.nansum(values[:-1], axis=0), rtol=1e-3, atol=0)
        and (np.abs(values[-1]) > np.nanmax(np.abs(values[:-1]))).any()
    ):
        raise ValueError(f"The last row of {piece.table.label} holds the totals of the others. Delete it.")


def _pieces(table: Table, columns: list[int], in_memory: bool) -> list[_Piece]:
    try:
        return _cut(table, columns, in_memory)
    except duckdb.InvalidInputException:
        if not table.loosen():
            raise
        return _cut(table, columns, in_memory)


def _cut(table: Table, columns: list[int], in_memory: bool) -> list[_Piece]:
    connection, length = table.database.connection, max(_PIECE_VALUES // len(columns), 256)

    def held(arrays: Sequence[Array]) -> list[_Piece]:
        def rows_from(low: int) -> _Piece:
            parts = [array[low : low + length] for array in arrays]
            return _Piece(len(parts[0]), lambda: parts, table, columns, low)

        return list(map(rows_from, range(0, len(arrays[0]), length)))

    if isinstance(table, NpyTable):
        return held([table.values[:, j] for j in columns])
    query, path = table.numbers(columns), table.path
    if isinstance(table, TextTable):
        if in_memory:
            return held(list(connection.execute(query).fetchnumpy().values()))
        path = table.database.new_file(".parquet")
        settings = (
            f"FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1, ROW_GROUP_SIZE {min(length, 2**17)}"
        )
        connection.execute(f"COPY ({query}) TO {literal(str(path))} ({settings})")
        query = f"SELECT * FROM read_parquet({file_literal(path)})"
    groups = f"SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata({file_literal(path)}) ORDER BY 1"
    bounds, end = [0], 0
    for _, size in connection.execute(groups).fetchall():  # Whole row groups, unless one is very large.
        bounds += range(end + 4 * length, end + size, 4 * length)
        end += size
        if end - bounds[-1] >= length // 2:
            bounds.append(end)

    def piece(low: int, high: int) -> _Piece:
        ranged = f"{query} WHERE file_row_number >= {low} AND file_row_number < {high}"
        return _Piece(
            high - low,
            lambda: list(connection.cursor().execute(ranged).fetchnumpy().values()),
            table,
            columns,
            low,
            ranged,
        )

    spans = zip(bounds, [*bounds[1:], end], strict=True)
    return [piece(low, high) for low, high in spans if high > low]


def split_weights(values: Array, weighted: bool) -> tuple[Array, Array | None]:
    if not weighted:
        return values, None
    values, weights = values[:, :-1], values[:, -1].copy()
    absent = np.flatnonzero(np.isnan(weights))
    weights[absent[np.isnan(values[absent]).all(axis=1)]] = 0  # An empty row needs no weight.
    return values, weights


class FileRows(LocalRows):
    """Rows that are read again for each pass, a piece at a time. The weights may be a last column."""

    def __init__(
        self,
        pieces: list[_Piece],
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


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _position(table: Table, name: str) -> int:
    if name not in table.names:
        close = difflib.get_close_matches(name, table.names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has: {_listed(table.names)}."
        raise ValueError(f"{table.label} has no column {name!r}. {hint}")
    return table.names.index(name)


class Files:
    """Some files, and the columns to take from each."""

    def __init__(self, patterns: Sequence[Any], options: TextOptions | None = None, n_jobs: int | None = None) -> None:
        names, self.n_jobs = expand(patterns), n_jobs
        self.is_large = sum(Path(name).stat().st_size if Path(name).is_file() else 0 for name in names) > 2**22
        self.database = Database(n_jobs, self.is_large)
        self.tables = [open_table(name, self.database, options or TextOptions()) for name in names]
        self.notes = [note for table in self.tables[:3] for note in table.notes]
        self.features: list[list[int]] = []  # for each table
        self.names: tuple[str, ...] | None = None

    def choose(self, columns: Sequence[str] = (), exclude: Sequence[str] = (), weights: str | None = None) -> Files:
        """Take the named columns, or else the numeric ones of the first file."""
        first, aside = self.tables[0], [*exclude, *filter(None, [weights])]
        for name in *columns, *aside:
            _position(first, name)
        chosen = [
            name
            for name in dict.fromkeys(columns or first.names)
            if name not in aside and (columns or name not in first.left_out)
        ]
        if not chosen:
            raise ValueError(f"No column of numbers is left to fit in {first.label}. It has: {_listed(first.names)}.")
        for table in self.tables[1:] if not columns else ():
            if extra := [name for name in table.names if name not in first.names and name not in table.left_out]:
                raise ValueError(
                    f"{table.label} does not match {first.label}: it also has {_listed(extra)}. Pass --columns to "
                    "choose."
                )
        self.features = [[_position(table, name) for name in chosen] for table in self.tables]
        self.names = tuple(chosen) if first.named or len(chosen) < len(first.names) - len(first.left_out) else None
        if not columns and (unused := [f"{name} ({why})" for name, why in first.left_out.items() if name not in aside]):
            self.notes.append(f"Left out {_listed(unused)}.")
        return self

    def match(self, names: Sequence[str] | None, n_columns: int) -> Files:
        """Take a model's columns: by name, or by position where the model or the file has no names."""
        self.features, self.names = [], None if names is None else tuple(names)
        for table in self.tables:
            numeric = [j for j, name in enumerate(table.names) if name not in table.left_out]
            if names is not None and (table.named or set(names) <= set(table.names)):
                numeric = [_position(table, name) for name in names]
            elif len(numeric) != n_columns:
                raise ValueError(
                    f"The model has {n_columns} columns, but {table.label} has {len(numeric)} columns of numbers, and "
                    "no names to match."
                )
            self.features.append(numeric)
        return self

    def describe(self) -> str:
        return _listed([self.tables[0].names[j] for j in self.features[0]])

    def pieces(self, weights: str | None, only: int | None = None) -> list[_Piece]:
        # Text that would not fit is parsed once, into a temporary Parquet file.
        n_rows = sum(table.estimated_rows for table in self.tables if isinstance(table, TextTable))
        pieces, in_memory = [], 8 * n_rows * len(self.features[0]) < IN_MEMORY_BYTES
        for i, table in enumerate(self.tables):
            if only in (None, i):
                with blaming(table.label):
                    pieces += _pieces(
                        table, self.features[i] + ([] if weights is None else [_position(table, weights)]), in_memory
                    )
        pieces = [replace(piece, weighted=weights is not None) for piece in pieces]
        if only is None and not self.is_large:
            for piece in pieces:
                _refuse_totals(piece)
        if not any(piece.n_rows for piece in pieces):
            raise ValueError(f"{self.tables[only or 0].label} has no rows.")
        return pieces

    def rows(self, weights: str | Array | None = None, only: int | None = None) -> LocalRows:
        """The chosen columns of every file, or of just one. `weights` is a column's name or an array."""
        pieces = self.pieces(weights if isinstance(weights, str) else None, only)
        n_rows = sum(piece.n_rows for piece in pieces)
        given = None if isinstance(weights, str) else weights
        if given is not None and given.shape != (n_rows,):
            raise ValueError(f"sample_weight has shape {given.shape}, but the data has {n_rows} rows.")
        rows = FileRows(pieces, self.names, isinstance(weights, str), given, self.n_jobs)
        return rows.loaded() if 8 * n_rows * rows.n_columns <= IN_MEMORY_BYTES else rows
