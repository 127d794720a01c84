"""A table's numbers, in pieces that each fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import duckdb
import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.tables.formats import OPEN_END, NpyTable, Table
from gaussmix.data.tables.sql import blaming, file_literal, literal
from gaussmix.data.tables.text import TextTable

_PIECE_VALUES = 2**21


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of one file."""

    n_rows: int
    read: Callable[[], Sequence[Array]]  # gives the columns
    table: Table
    columns: list[int]
    first_row: int
    query: str = ""  # for a piece of a Parquet file
    weighted: bool = False  # whether the last column holds weights
    logs: tuple[int, ...] = ()  # the places in `columns` of those whose logs are wanted
    zeros: tuple[int, ...] = ()  # of those that only hold a place, as the errors of an exact column

    def values(self, out: Array | None = None) -> Array:
        with blaming(self.table.label):
            columns = self.read()
            values = np.empty((self.n_rows, len(columns))) if out is None else out
            for low in range(0, len(values), 4096):  # Transposing in short stretches stays in the cache.
                np.stack([column[low : low + 4096] for column in columns], axis=1, out=values[low : low + 4096])
            mark_missing(values, self.table.missing_numbers)
            if np.isinf(values).any() and not (isinstance(self.table, NpyTable) and self.table.open_ended):
                row, column = np.argwhere(np.isinf(values))[0].tolist()
                raise ValueError(self.table.complaint(self.first_row + row, self.columns[column], "a finite number"))
            weights = split_weights(values, self.weighted)[1]
            if weights is not None and (bad := ~(weights >= 0)).any():
                raise ValueError(self.table.complaint(self.first_row + int(bad.argmax()), self.columns[-1], "a weight"))
            if self.table.open_ended:
                values[np.abs(values) == OPEN_END] *= np.inf
            for j in self.logs:  # A lower bound of 0 is an open end of the logs.
                if self.columns[j] not in self.table.open_ended and (bad := values[:, j] <= 0).any():
                    row = self.first_row + int(bad.argmax())
                    raise ValueError(self.table.complaint(row, self.columns[j], "above 0, so it has no log"))
                with np.errstate(divide="ignore"):
                    values[:, j] = np.log(np.maximum(values[:, j], 0))
            values[:, self.zeros] = 0.0
        return values


def mark_missing(values: Array, codes: tuple[float, ...]) -> Array:
    if codes:
        values[np.isin(values, codes)] = np.nan
    return values


def refuse_totals(piece: Piece) -> None:
    values = piece.values()
    values = values[~np.isnan(values).all(axis=1)]
    if (
        isinstance(piece.table, TextTable)
        and not piece.table.open_ended
        and len(values) > 5
        and (np.isclose(values[-1], np.nansum(values[:-1], axis=0), rtol=1e-3, atol=0) | np.isnan(values[-1])).all()
        and (np.abs(values[-1]) > np.nanmax(np.abs(values[:-1]))).any()
    ):
        raise ValueError(f"The last row of {piece.table.label} holds the totals of the others. Delete it.")


def cut_into_pieces(table: Table, columns: list[int], in_memory: bool) -> list[Piece]:
    while True:
        try:
            return _cut(table, columns, in_memory)
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            if not table.loosen():
                raise


def _cut(table: Table, columns: list[int], in_memory: bool) -> list[Piece]:
    connection, length = table.database.connection, max(_PIECE_VALUES // len(columns), 256)

    def held(arrays: Sequence[Array]) -> list[Piece]:
        def rows_from(low: int) -> Piece:
            parts = [array[low : low + length] for array in arrays]
            return Piece(len(parts[0]), lambda: parts, table, columns, low)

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
    sizes = "any_value(row_group_num_rows), sum(total_uncompressed_size + total_compressed_size)"
    groups = connection.execute(
        f"SELECT {sizes} FROM parquet_metadata({file_literal(path)}) GROUP BY row_group_id ORDER BY row_group_id"
    ).fetchall()
    table.database.make_room(max((n_bytes for _, n_bytes in groups), default=0))
    bounds, end = [0], 0
    for size, _ in groups:  # Whole row groups, unless one is very large.
        bounds += range(end + 4 * length, end + size, 4 * length)
        end += size
        if end - bounds[-1] >= length // 2:
            bounds.append(end)

    def piece(low: int, high: int) -> Piece:
        ranged = f"{query} WHERE file_row_number >= {low} AND file_row_number < {high}"
        return Piece(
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
