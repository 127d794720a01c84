"""One file as a table: its columns, why some are not features, and the SQL that reads it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.tables.sql import Database, file_literal, identifier

PEEK = 1000  # lines
_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_ROW_NUMBER_NAMES = re.compile(
    r"|unnamed: \d+|__index_level_\d+__|\.\.\.1|#|(.*[_ .])?id|index|row|row ?names?|no\.?", re.IGNORECASE
)


class Table(ABC):
    """In SQL its columns are c0, c1, and so on. A number that cannot be read comes out as infinity."""

    named = True

    def __init__(self, path: Path, label: str, database: Database) -> None:
        self.path, self.label, self.database = path, label, database
        self.headings: list[str] = []  # as written
        self.names: list[str] = []  # never empty or repeated
        self.left_out: dict[str, str] = {}  # why a column is not a feature by default
        self.notes: list[str] = []

    def _name_columns(self, headings: list[str] | None, width: int) -> None:
        self.named = headings is not None
        self.headings = headings or [f"x{j + 1}" for j in range(width)]
        for j, heading in enumerate(self.headings):
            name = heading or f"column{j + 1}"
            while name in self.names:
                name += f"_{j + 1}"
            self.names.append(name)

    def _check_row_numbers(self, j: int, values: list[str]) -> None:
        if len(self.names) < 2 or not all(map(str.isdecimal, values)) or len(set(values)) < max(len(values), 3):
            return
        counts_up = values[0] in "01" and int(values[-1]) - int(values[0]) == len(values) - 1 >= 9
        if _ROW_NUMBER_NAMES.fullmatch(self.headings[j]) or (
            j == 0 and counts_up and (not self.named or self.names[0] == "X")
        ):
            self.left_out[self.names[j]] = "row numbers"

    @abstractmethod
    def relation(self) -> str:
        """SQL for the rows as they are written."""

    def number(self, j: int) -> str:
        return f"coalesce(try_cast(c{j} AS DOUBLE), CASE WHEN c{j} IS NULL THEN 'nan' ELSE 'inf' END::DOUBLE)"

    def numbers(self, columns: list[int]) -> str:
        return f"SELECT {', '.join(f'{self.number(j)} AS n{i}' for i, j in enumerate(columns))} FROM {self.relation()}"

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
    def __init__(self, path: Path, label: str, database: Database) -> None:
        super().__init__(path, label, database)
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
    def __init__(self, path: Path, label: str, database: Database) -> None:
        super().__init__(path, label, database)
        self._scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        head = database.connection.sql(f"SELECT * FROM {self._scan} LIMIT {PEEK}")
        self._name_columns(head.columns, 0)
        for j, (name, kind) in enumerate(zip(self.names, map(str, head.types), strict=True)):
            if not _NUMERIC_TYPES.fullmatch(kind):
                self.left_out[name] = "text" if kind == "VARCHAR" else kind.lower()
            elif "INT" in kind and _ROW_NUMBER_NAMES.fullmatch(name):
                self._check_row_numbers(j, [str(value) for (value,) in head.select(identifier(name)).fetchall()])

    def relation(self) -> str:
        return f"{self._scan} AS t({', '.join(f'c{j}' for j in range(len(self.names)))})"
