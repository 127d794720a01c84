"""One file as a table: its columns, why some are not features, and the SQL that reads it."""

from __future__ import annotations

import itertools
import re
import shutil
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.tables.layout import (
    WHITESPACE,
    WORD,
    TextOptions,
    choose_decimal,
    find_layout,
    is_number,
    number_pattern,
    numeric_columns,
)
from gaussmix.tables.sql import Database, blaming, file_literal, identifier, literal

_PEEK = 1000  # lines
_NUMERIC_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_ROW_NUMBER_NAMES = re.compile(
    r"|unnamed: \d+|__index_level_\d+__|\.\.\.1|#|(.*[_ .])?id|index|row|row ?names?|no\.?", re.IGNORECASE
)
_NOTHING = "chr(1)"  # a delimiter or a null marker that no table holds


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
        self.named, self.headings = headings is not None, headings or [f"x{j + 1}" for j in range(width)]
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
        name, dtype = (
            f"array{id(self)}",
            self.values.dtype if self.values.dtype.isnative and 2 < self.values.itemsize <= 8 else float,
        )
        columns = {f"c{j}": column.astype(dtype, copy=False) for j, column in enumerate(self.values.T)}
        self.database.connection.register(name, columns)
        return name


class ParquetTable(Table):
    def __init__(self, path: Path, label: str, database: Database) -> None:
        super().__init__(path, label, database)
        self._scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        head = database.connection.sql(f"SELECT * FROM {self._scan} LIMIT {_PEEK}")
        self._name_columns(head.columns, 0)
        for j, (name, kind) in enumerate(zip(self.names, map(str, head.types), strict=True)):
            if not _NUMERIC_TYPES.fullmatch(kind):
                self.left_out[name] = "text" if kind == "VARCHAR" else kind.lower()
            elif "INT" in kind and _ROW_NUMBER_NAMES.fullmatch(name):
                self._check_row_numbers(j, [str(value) for (value,) in head.select(identifier(name)).fetchall()])

    def relation(self) -> str:
        return f"{self._scan} AS t({', '.join(f'c{j}' for j in range(len(self.names)))})"


class TextTable(Table):
    def __init__(self, path: Path, label: str, database: Database, options: TextOptions, compression: str) -> None:
        super().__init__(path, label, database)
        self.options, self._lenient = options, False
        self._file = (
            f"{file_literal(path)}, compression = '{compression}', encoding = {literal(options.encoding)}, "
            "header = false, auto_detect = false, hive_partitioning = false"
        )
        query = f"SELECT coalesce(line, '') FROM {self._lines(0)} LIMIT {options.skip + _PEEK}"
        self.layout = layout = find_layout(
            [line for (line,) in database.connection.execute(query).fetchall()], options, label
        )
        if not layout.body:
            raise ValueError(f"{label} has a header and no rows.")
        self._name_columns(layout.header, len(layout.body[0]))
        self.notes = layout.notes
        row_bytes = sum(len(cell) + 1 for row in layout.body for cell in row) / len(layout.body)
        self.estimated_rows = path.stat().st_size * (1 if compression == "none" else 5) / row_bytes
        missing, numbers = options.missing_words, []
        for j, (name, numeric) in enumerate(zip(self.names, numeric_columns(layout.body, missing), strict=True)):
            cells = [row[j] for row in layout.body if row[j].lower() not in missing]
            if not cells and (not self.named or not self.headings[j]):
                self.left_out[name] = "empty" if len(layout.body) < _PEEK / 2 else "empty at the top"
            elif cells and not numeric:
                self.left_out[name] = f"text, such as {next(cell for cell in cells if not is_number(cell))[:30]!r}"
            elif all(map(str.isdecimal, cells)) and (
                codes := [cell for cell in cells if len(cell) > 1 and cell[0] == "0"]
            ):
                self.left_out[name] = f"codes, such as {codes[0]!r}"
            else:
                self._check_row_numbers(j, cells)
                numbers += cells[:: max(1, len(self.names) // 20)]
        self.decimal = options.decimal or choose_decimal(numbers, layout.delimiter, label)
        # 1,234 among 1.5 and 2.5 is a stray cell, unless the file clearly groups its thousands.
        self._grouped = bool(
            options.decimal
            or layout.delimiter + self.decimal == ",."
            or any("," in cell and "." in cell for cell in numbers)
        )

    def _lines(self, skip: int) -> str:
        return (
            f"read_csv({self._file}, skip = {skip}, columns = {{'line': 'VARCHAR'}}, delim = {_NOTHING}, "
            "quote = '', escape = '', strict_mode = false)"
        )

    def relation(self) -> str:
        """A cell that a short row lacks is NULL. One more column catches what a long row has too much."""
        layout, width = self.layout, len(self.names)
        cells = ", ".join(f"c{j}" for j in range(width))
        if layout.delimiter == WHITESPACE:
            cells = ", ".join(f"""trim(words[{j + 1}], '"') AS c{j}""" for j in range(width + 1))
            words = f"SELECT regexp_extract_all(line, {literal(WORD)}) AS words FROM {self._lines(layout.first_record)}"
            return f"(SELECT {cells} FROM ({words}) WHERE len(words) > 0)"
        spare = [f"c{width + j}" for j in range(8 * self._lenient)]
        columns = ", ".join(f"'c{j}': 'VARCHAR'" for j in range(width + len(spare)))
        leniency = ", null_padding = true, strict_mode = false, parallel = false" * self._lenient
        return (
            f"(SELECT {cells}, concat({', '.join(spare) or 'NULL'}) AS c{width} FROM read_csv({self._file}, "
            f"skip = {layout.first_record}, columns = {{{columns}}}, delim = {literal(layout.delimiter)}, "
            f"""quote = '"', escape = '"', nullstr = {_NOTHING}{leniency}))"""
        )

    def loosen(self) -> bool:
        """Allow rows of any length and mixed line endings, after a strict reading failed."""
        if self._lenient:
            return False
        # A lenient reading would take everything after an unclosed quote for one cell, and drop it.
        lines = f"SELECT row_number() OVER () AS place, line FROM {self._lines(0)}"
        odd = """(length(line) - length(replace(line, '"', ''))) % 2 = 1"""
        opens = f"""starts_with(line, '"') OR contains(line, {literal(self.layout.delimiter + '"')})"""
        query = f"SELECT arg_max(place, place), arg_max({opens}, place), count(*) FROM ({lines}) WHERE {odd}"
        place, is_open, count = self.database.connection.execute(query).fetchall()[0]
        if count % 2 and is_open:
            raise ValueError(f"{self.label}, line {place}: a quote opens and never closes. Close it or delete it.")
        self._lenient = True
        return True

    def number(self, j: int) -> str:
        plain = f"trim(translate(c{j}, '−\u00a0\u202f\t', '-   '))"
        grouping, mark = ("[,'' ]", ".") if self.decimal == "." else ("[.'' ]", ",")
        careful = (
            f"CASE WHEN c{j} IS NULL OR lower({plain}) IN ({', '.join(map(literal, self.options.missing_words))}) "
            "THEN 'nan' "
            f"WHEN regexp_full_match({plain}, {literal(number_pattern(mark, self._grouped))}) "
            f"THEN replace(regexp_replace({plain}, '{grouping}', '', 'g'), ',', '.') ELSE 'inf' END::DOUBLE"
        )
        if any(map(is_number, self.options.missing)):
            return careful
        quick = f"c{j}" if mark == "." else f"CASE WHEN NOT contains(c{j}, '.') THEN replace(c{j}, ',', '.') END"
        return f"coalesce(try_cast({quick} AS DOUBLE), {careful})"

    def numbers(self, columns: list[int]) -> str:
        if not self._lenient and self.layout.delimiter != WHITESPACE:
            return super().numbers(columns)  # DuckDB refuses a row of the wrong length itself.
        last = len(self.names) - 1
        needed = max(columns)
        ragged = f"(c{needed} IS NULL AND trim(concat(c0, c{min(1, last)}), ' \t') <> '') OR trim(c{last + 1}) <> ''"
        first = f"CASE WHEN {ragged} THEN 'inf'::DOUBLE ELSE {self.number(columns[0])} END"
        cells = [first, *map(self.number, columns[1:])]
        return f"SELECT {', '.join(f'{cell} AS n{i}' for i, cell in enumerate(cells))} FROM {self.relation()}"

    def _line_number(self, row: int, text: str) -> int:
        """Empty lines are not rows, and a quoted cell may span lines, so count and then look for the text."""
        start = self.layout.first_record
        numbered = f"SELECT row_number() OVER () AS place, line FROM {self._lines(start)}"
        later = f"SELECT * FROM ({numbered}) WHERE line IS NOT NULL OFFSET {row}"
        query = f"SELECT place FROM ({later}) WHERE contains(line, ?) LIMIT 1"
        found = self.database.connection.execute(query, [re.split(r'["\r\n]', text)[0]]).fetchone()
        return start + (found[0] if found else row + 1)

    def complaint(self, row: int, j: int, wanted: str) -> str:
        record, width = self._record(row), len(self.names)
        cells = list(itertools.takewhile(lambda cell: cell is not None, record))
        if len(cells) < width or (record[width] or "").strip():
            count = len(cells) if len(cells) < width else f"more than {width}"
            return (
                f"{self.label}, line {self._line_number(row, cells[0])}: the table has {width} columns, but this line "
                f"has {count}: {self.layout.delimiter.join(cells)[:60]!r}. Fix or delete it."
            )
        return (
            f"{self.label}, line {self._line_number(row, record[j])}, column {self.names[j]!r}: "
            f"{record[j].strip()[:60]!r} "
            f"is not {wanted}. Fix the cell, pass --missing to read that text as missing, or --exclude the "
            "column."
        )


def open_table(name: str, database: Database, options: TextOptions) -> Table:
    """A file, a pipe, or "-" for standard input, whatever its ending says."""
    path, label = Path(name), "standard input" if name == "-" else name
    if name == "-" or path.is_fifo() or path.is_char_device():
        with sys.stdin.buffer if name == "-" else path.open("rb") as source:
            path = database.new_file("")
            with path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
    with path.open("rb") as file:
        magic = file.read(6)
    with blaming(label):
        if magic.startswith(b"\x93NUMPY"):
            return NpyTable(path, label, database)
        if magic.startswith(b"PAR1") or path.suffix == ".parquet":
            return ParquetTable(path, label, database)
        if magic.startswith(b"PK\x03\x04"):
            raise ValueError(f"{label} is a spreadsheet or a zip archive. Save its table as CSV or Parquet.")
        return TextTable(path, label, database, options, "gzip" if magic.startswith(b"\x1f\x8b") else "none")
