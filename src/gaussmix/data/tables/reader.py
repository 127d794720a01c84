"""Opening files, and choosing the columns to take from them."""

from __future__ import annotations

import difflib
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import LocalRows
from gaussmix.data.tables.formats import NpyTable, ParquetTable, Table
from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.pieces import Piece, cut_into_pieces, refuse_totals
from gaussmix.data.tables.rows import FileRows
from gaussmix.data.tables.saved import SavedText, copy_first_sheet, refuse_other_formats
from gaussmix.data.tables.sql import Database, blaming
from gaussmix.data.tables.text import TextTable
from gaussmix.words import some

IN_MEMORY_BYTES = 2**29  # Numbers that take more than this are streamed.
_MOST_DESCRIBED = 50  # columns


def in_natural_order(names: Iterable[object]) -> list[str]:
    """part.10 follows part.9."""
    return sorted(map(str, names), key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _is_hidden(name: str) -> bool:
    """Spark and Dask keep unfinished work under such names."""
    return name.startswith((".", "_")) and "=" not in name


def expand(patterns: Sequence[Any]) -> list[str]:
    names = []
    for pattern in map(os.fspath, patterns):
        path = Path(os.path.expanduser(pattern))  # noqa: PTH111 - It leaves ~name.csv alone, where pathlib raises.
        if path.is_dir():
            files = (file for file in path.rglob("*.parquet") if file.is_file())
            found = in_natural_order(file for file in files if not any(map(_is_hidden, file.relative_to(path).parts)))
        else:
            is_plain = pattern == "-" or path.exists()
            found = [str(path)] if is_plain else in_natural_order(glob.glob(str(path), recursive=True))  # noqa: PTH207
        if not found:
            what = "No Parquet files in folder" if path.is_dir() else "No such file"
            raise FileNotFoundError(f"{what}: {pattern}")
        names += found
    return names


def _position(table: Table, name: str) -> int:
    if name not in table.names:
        close = difflib.get_close_matches(name, table.names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has: {some(table.names)}."
        raise ValueError(f"{table.label} has no column {name!r}. {hint}")
    return table.names.index(name)


def unlogged(name: str) -> str:
    return found[1] if (found := re.fullmatch(r"log\((.+)\)", name, re.DOTALL)) else name


class Files:
    """Some files, and the columns to take from each."""

    def __init__(self, patterns: Sequence[Any], options: TextOptions | None = None, n_jobs: int | None = None) -> None:
        names, self.n_jobs = expand(patterns), n_jobs
        self.is_large = sum(Path(name).stat().st_size if Path(name).is_file() else 0 for name in names) > 2**22
        self.database = Database(n_jobs, self.is_large)
        options = options or TextOptions()
        self.tables = [open_table(name, self.database, options) for name in names]
        self.notes = [note for table in self.tables[:3] for note in table.notes]
        self.features: list[list[int]] = []  # for each table
        self.names: tuple[str, ...] | None = None
        self.logs: list[tuple[int, ...]] = [()] * len(self.tables)  # for each table, the features that are logged
        self._zeros: tuple[int, ...] = ()  # see `Piece`
        self._open_ended: tuple[int, ...] = ()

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
            raise ValueError(f"No column of numbers is left to fit in {first.label}. It has: {some(first.names)}.")
        for table in self.tables[1:] if not columns else ():
            if extra := [name for name in table.names if name not in first.names and name not in table.left_out]:
                raise ValueError(
                    f"{table.label} does not match {first.label}: it also has {some(extra)}. Pass --columns to choose."
                )
        self.features = [[_position(table, name) for name in chosen] for table in self.tables]
        self.names = tuple(chosen) if first.named or len(chosen) < len(first.names) - len(first.left_out) else None
        if not columns and (unused := [f"{name} ({why})" for name, why in first.left_out.items() if name not in aside]):
            self.notes.append(f"Left out {some(unused)}.")
        if not columns and (odd := [f"{name} ({first.doubts[name]}?)" for name in chosen if name in first.doubts]):
            self.notes.append(f"Fitted as measurements: {', '.join(odd)}. Leave out any that is not (--exclude).")
        return self

    def take_logs(self, columns: Sequence[str]) -> None:
        """Of some of the chosen columns, whose names become log(name)."""
        names = [self.tables[0].names[j] for j in self.features[0]]
        for name in columns:
            if self.tables[0].names[_position(self.tables[0], name)] not in names:
                raise ValueError(f"--log names {name!r}, which is not among the fitted columns: {some(names)}.")
        self.logs = [tuple(sorted(set(map(names.index, columns))))] * len(self.tables)
        self.names = tuple(f"log({name})" if name in columns else name for name in names)

    def add_extras(self, kind: str, partners: Mapping[str, str]) -> None:
        """Follow the features with a column for each: its "errors" or its "upper" bound, as `partners` names it.

        A feature that has no partner is exact.
        """
        for i, table in enumerate(self.tables):
            names = [table.names[j] for j in self.features[i]]
            for name in partners:
                if table.names[_position(table, name)] not in names:
                    raise ValueError(f"{name!r} has {kind}, but is not among the fitted columns: {some(names)}.")
                if kind == "errors" and names.index(name) in self.logs[i]:
                    raise ValueError(
                        f"The errors of {name!r} are not those of its log. Put the log and its errors in the file."
                    )
            self.features[i] = self.features[i] + [_position(table, partners.get(name, name)) for name in names]
            self.logs[i] += tuple(len(names) + j for j in self.logs[i])
        has_partner = np.array([name in partners for name in names])
        self._zeros = tuple((len(names) + np.flatnonzero(~has_partner)).tolist()) if kind == "errors" else ()
        self._open_ended = tuple(np.flatnonzero(np.tile(has_partner, 2)).tolist()) if kind == "upper" else ()
        self.names = self.names and self.names * 2

    def labels(self, name: str, only: int | None = None) -> Array:
        """A column as text, with "" for an empty cell. 1.0 is 1, and True is true, whatever program saved them."""
        parts = []
        for table in self.tables if only is None else [self.tables[only]]:
            text = f"coalesce(trim(c{_position(table, name)}::VARCHAR), '')"
            whole = rf"regexp_replace({text}, '^(-?\d+)[.,]0$', '\1')"
            label = f"CASE WHEN lower({text}) IN ('true', 'false') THEN lower({text}) ELSE {whole} END"
            query = f"SELECT {label} AS label FROM {table.relation()}"
            with blaming(table.label):
                parts.append(self.database.connection.execute(query).fetchnumpy()["label"].astype(str))
        return np.concatenate(parts)

    def match(self, names: Sequence[str] | None, n_columns: int) -> Files:
        """Take a model's columns: by name, or by position where the model or the file has no names.

        Where a file lacks log(a), the log of its column a is taken.
        """
        self.features, self.logs, self.names = [], [], None if names is None else tuple(names)
        for table in self.tables:
            names = self.names and [name if name in table.names else unlogged(name) for name in self.names]
            self.logs.append(tuple(j for j, name in enumerate(self.names or ()) if names and name != names[j]))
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
        names = (self.tables[0].names[j] for j in self.features[0])
        return some([f"log({name})" if j in self.logs[0] else name for j, name in enumerate(names)], _MOST_DESCRIBED)

    def pieces(self, weights: str | None, only: int | None = None) -> list[Piece]:
        # Text that would not fit is parsed once, into a temporary Parquet file.
        n_rows = sum(table.estimated_rows for table in self.tables if isinstance(table, TextTable))
        pieces, in_memory = [], 8 * n_rows * len(self.features[0]) < IN_MEMORY_BYTES
        for i, table in enumerate(self.tables):
            if only in (None, i):
                with blaming(table.label):
                    columns = self.features[i] + ([] if weights is None else [_position(table, weights)])
                    table.open_ended = {columns[j] for j in self._open_ended}
                    own = cut_into_pieces(table, columns, in_memory)
                changes: dict[str, Any] = {"weighted": weights is not None, "logs": self.logs[i], "zeros": self._zeros}
                pieces += [replace(piece, **changes) for piece in own]
        if only is None and not self.is_large:
            for piece in pieces:
                refuse_totals(replace(piece, logs=(), zeros=()))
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


def open_table(name: str, database: Database, options: TextOptions) -> Table:
    """A file, a pipe, or "-" for standard input, whatever its ending says."""
    path, label = Path(name), "standard input" if name == "-" else name
    if name == "-" or path.is_fifo() or path.is_char_device():
        with sys.stdin.buffer if name == "-" else path.open("rb") as source:
            path = database.new_file("")
            with path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
    with path.open("rb") as file:
        magic = file.read(16)
    refuse_other_formats(magic, path, label)
    with blaming(label):
        if magic.startswith(b"\x93NUMPY"):
            return NpyTable(path, label, database, options.missing_numbers)
        if magic.startswith(b"PAR1") or path.suffix == ".parquet":
            return ParquetTable(path, label, database, options.missing_numbers)
        notes = []
        if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            book, path = path, database.new_file(".csv")
            notes = copy_first_sheet(book, label, path, options.decimal or ".")
            options = replace(options, delimiter="\t", encoding=None)
        text = SavedText(path, label, options.encoding, magic.startswith(b"\x1f\x8b"), database.new_file(".csv"), notes)
        return TextTable(text, label, database, options)
