"""One file as a table: its columns, why some are not features, and the SQL that reads it."""

from __future__ import annotations

import itertools
import json
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from gaussmix.data.tables.sql import Database, file_literal, identifier, literal

PEEK = 1000  # lines
OPEN_END = 1e308  # Infinity itself marks a cell that could not be read.
_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_SAVED_INDEX_NAMES = re.compile(r"unnamed: \d+|__index_level_\d+__|__null_dask_index__|\.\.\.1", re.IGNORECASE)
_ROW_NUMBER_NAMES = re.compile(r"(?i:#|(.*[_ .])?id|index|row|row ?names?)|[Nn]o\.?|.*[a-z]I[Dd]")
_CODE_NAMES = re.compile(r"(?i:(.*[_ .])?(labels?|class|target|species|cluster|group|category|type|code|zip|id))")


class Table(ABC):
    """In SQL its columns are c0, c1, and so on. A number that cannot be read comes out as infinity."""

    named = True

    def __init__(self, path: Path, label: str, database: Database, missing_numbers: tuple[float, ...]) -> None:
        self.missing_numbers = missing_numbers
        self.path, self.label, self.database = path, label, database
        self.headings: list[str] = []  # as written
        self.names: list[str] = []  # never empty or repeated
        self.left_out: dict[str, str] = {}  # why a column is not a feature by default
        self.doubts: dict[str, str] = {}  # what a column of numbers looks like, if not a measurement
        self.notes: list[str] = []
        self.open_ended: set[int] = set()  # columns of bounds, in which a written infinity comes out as ±OPEN_END

    def _name_columns(self, headings: list[str] | None, width: int) -> None:
        self.named = headings is not None
        self.headings = headings or [f"x{j + 1}" for j in range(width)]
        for j, heading in enumerate(self.headings):
            name = heading or f"column{j + 1}"
            while name in self.names:
                name += f"_{j + 1}"
            self.names.append(name)

    def _check_whole_numbers(self, j: int, values: list[str]) -> None:
        """Leave out a column that numbers the rows, and doubt one of codes or years. `values` are its first ones."""
        if len(self.names) < 2 or not values or not all(value.removeprefix("-").isdecimal() for value in values):
            return
        numbers, heading = list(map(int, values)), self.headings[j]
        counts_up = len(numbers) >= 10 and numbers in (list(range(first, first + len(numbers))) for first in (0, 1))
        is_key = len(set(numbers)) >= max(len(numbers), 3) and _ROW_NUMBER_NAMES.fullmatch(heading)
        if counts_up or is_key or _SAVED_INDEX_NAMES.fullmatch(heading) or (j == 0 and not heading):
            self.left_out[self.names[j]] = "row numbers"
        elif _CODE_NAMES.fullmatch(heading) or _ROW_NUMBER_NAMES.fullmatch(heading):
            self.doubts[self.names[j]] = "labels or codes"
        elif 1900 <= min(numbers) <= max(numbers) <= 2100:
            self.doubts[self.names[j]] = "years"

    @abstractmethod
    def relation(self) -> str:
        """SQL for the rows as they are written."""

    def number(self, j: int) -> str:
        return f"coalesce(try_cast(c{j} AS DOUBLE), CASE WHEN c{j} IS NULL THEN 'nan' ELSE 'inf' END::DOUBLE)"

    def _number_or_end(self, j: int) -> str:
        if j not in self.open_ended:
            return self.number(j)
        written = f"try_cast(replace(trim(c{j}::VARCHAR), '−', '-') AS DOUBLE)"
        return f"CASE WHEN isinf({written}) THEN sign({written}) * {OPEN_END} ELSE {self.number(j)} END"

    def numbers(self, columns: list[int]) -> str:
        cells = ", ".join(f"{self._number_or_end(j)} AS n{i}" for i, j in enumerate(columns))
        return f"SELECT {cells} FROM {self.relation()}"

    def read_as_written(self) -> None:  # noqa: B027
        """Take the numbers through `relation`, for a caller that needs both to accept the same rows."""

    def loosen(self) -> bool:
        """Switch to a more forgiving reading, if there is one left to try."""
        return False

    def _record(self, row: int) -> Any:
        return self.database.connection.execute(f"SELECT * FROM {self.relation()} LIMIT 1 OFFSET {row}").fetchone()

    def complaint(self, row: int, j: int, wanted: str) -> str:
        """What is wrong with a cell that came out as infinity."""
        return f"{self.label}, row {row + 1}, column {self.names[j]!r}: {self._record(row)[j]!r} is not {wanted}."


class NpyTable(Table):
    def __init__(self, path: Path, label: str, database: Database, missing_numbers: tuple[float, ...]) -> None:
        super().__init__(path, label, database, missing_numbers)
        try:
            values = np.load(path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise ValueError(f"Cannot read {label}: {error}") from None
        if values.dtype.kind not in "fiub" or values.ndim not in (1, 2) or not values.size:
            raise ValueError(f"{label} holds {values.dtype} values in shape {values.shape}, not rows of numbers.")
        self.values = values.reshape(len(values), -1)
        self._name_columns(None, self.values.shape[1])

    def relation(self) -> str:
        name = f"array{id(self)}"
        dtype = self.values.dtype if self.values.dtype.isnative and 2 < self.values.itemsize <= 8 else float
        columns = {f"c{j}": column.astype(dtype, copy=False) for j, column in enumerate(self.values.T)}
        self.database.connection.register(name, columns)
        return name


class ParquetTable(Table):
    def __init__(self, path: Path, label: str, database: Database, missing_numbers: tuple[float, ...]) -> None:
        super().__init__(path, label, database, missing_numbers)
        self._scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        head = database.connection.sql(f"SELECT * FROM {self._scan} LIMIT {PEEK}")
        self._width = len(head.columns)
        # Partitioned data keeps some columns in its folders' names, as site=A.
        folders = itertools.takewhile(lambda name: "=" in name, reversed(path.absolute().parent.parts))
        pairs = [tuple(map(unquote, name.split("=", 1))) for name in folders][::-1]
        self._partitions = {name: value for name, value in pairs if name not in head.columns}
        self._name_columns([*head.columns, *self._partitions], 0)
        self.left_out = dict.fromkeys(self._partitions, "in folder names")
        kinds = dict(zip(self.names, map(str, head.types), strict=False))
        if whole := [name for name, kind in kinds.items() if kind.endswith(("INT", "INTEGER"))]:
            columns = zip(*head.select(", ".join(map(identifier, whole))).fetchall(), strict=True)
            for name, values in zip(whole, columns, strict=False):
                self._check_whole_numbers(self.names.index(name), [str(value) for value in values if value is not None])
        for name, kind in kinds.items():
            if not _NUMERIC_TYPES.fullmatch(kind):
                self.left_out[name] = "text" if kind == "VARCHAR" else kind.lower()
        written = f"SELECT decode(value) FROM parquet_kv_metadata({file_literal(path)}) WHERE key = 'pandas'"
        for (text,) in database.connection.execute(written).fetchall():
            self.left_out |= {name: "saved index" for name in json.loads(text)["index_columns"] if name in self.names}

    def relation(self) -> str:
        return f"{self._scan} AS t({', '.join(f'c{j}' for j in range(self._width))})" + "".join(
            f", (SELECT nullif({literal(value)}, '__HIVE_DEFAULT_PARTITION__') AS c{j})"
            for j, value in enumerate(self._partitions.values(), self._width)
        )
