"""A delimited text file as a table."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re

from gaussmix.data.tables.formats import PEEK, Table
from gaussmix.data.tables.layout import WHITESPACE, WORD, TextOptions, find_layout
from gaussmix.data.tables.numbers import choose_decimal, is_number, number_pattern
from gaussmix.data.tables.saved import SavedText
from gaussmix.data.tables.sql import Database, file_literal, literal

_NOTHING = "chr(1)"  # a delimiter or a null marker that no table holds


def _has_orderly_quotes(lines: list[str], delimiter: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=delimiter, strict=True))
    except csv.Error:
        return False
    return True


class TextTable(Table):
    def __init__(self, text: SavedText, label: str, database: Database, options: TextOptions) -> None:
        super().__init__(text.path, label, database, options.missing_numbers)
        self.options, self._lenient = options, False
        self._misses_infinity = any("inf" in word.lower() for word in options.missing)
        self._typed = True  # whether DuckDB is to parse the numbers as it reads, which is quickest
        query = f"SELECT coalesce(line, '') FROM {self._lines(0)} LIMIT {options.skip + PEEK}"
        top = [line for (line,) in database.connection.execute(query).fetchall()]
        self.layout = layout = find_layout(top, options, label)
        self._pads_quotes = any(layout.delimiter + ' "' in line for line in top)
        is_orderly = not text.has_odd_quotes and _has_orderly_quotes(top[: layout.first_record], layout.delimiter)
        if not is_orderly and layout.delimiter != WHITESPACE:
            self._requote()
        if not layout.body:
            raise ValueError(f"{label} has a header and no rows.")
        self._name_columns(layout.header, len(layout.body[0]))
        self.notes = text.notes + layout.notes
        row_bytes = sum(len(cell) + 1 for row in layout.body for cell in row) / len(layout.body)
        self.estimated_rows = self.path.stat().st_size / row_bytes
        missing, numbers = options.missing_words, []
        for j, (name, numeric) in enumerate(zip(self.names, layout.numeric, strict=True)):
            cells = [row[j] for row in layout.body if row[j].lower() not in missing]
            if not cells and (not self.named or not self.headings[j]):
                self.left_out[name] = "empty" if len(layout.body) < PEEK / 2 else "empty at the top"
            elif cells and not numeric:
                self.left_out[name] = f"text, such as {next(cell for cell in cells if not is_number(cell))[:30]!r}"
            elif all(map(str.isdecimal, cells)) and (
                codes := [cell for cell in cells if len(cell) > 1 and cell[0] == "0"]
            ):
                self.left_out[name] = f"codes, such as {codes[0]!r}"
            else:
                self._check_whole_numbers(j, cells)
                numbers.append(cells[:: max(1, len(self.names) // 20)])
        self.decimal = options.decimal or choose_decimal(numbers, layout.delimiter, label)
        # 1,234 among 1.5 and 2.5 is a stray cell, unless the file clearly groups its thousands.
        self._grouped = bool(
            options.decimal
            or layout.delimiter + self.decimal == ",."
            or any("," in cell and "." in cell for cells in numbers for cell in cells)
        )

    @property
    def _file(self) -> str:
        settings = "compression = 'none', header = false, auto_detect = false, hive_partitioning = false"
        return f"{file_literal(self.path)}, {settings}"

    def _requote(self) -> None:
        """Go on with a copy whose quotes are all in order. A quoted cell may span lines, but not swallow rows."""
        delimiter, copy, spanned = self.layout.delimiter, self.database.new_file(".csv"), list[str]()
        with self.path.open(encoding="utf-8-sig") as file, copy.open("w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out, delimiter=delimiter, lineterminator="\n")
            kept = (line if i >= self.options.skip else "\n" for i, line in enumerate(file))
            lines = (spanned.append(line) or line for line in kept)  # type: ignore[func-returns-value]
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=self._pads_quotes)
            with contextlib.suppress(csv.Error):  # A cell has grown past any sense, and its lines stay in `spanned`.
                for record in reader:
                    is_above = reader.line_num - len(spanned) < self.layout.first_record
                    if len(spanned) > 1 and is_above + sum(map(self._looks_like_a_row, spanned)) > 1:
                        break
                    writer.writerow(record)
                    spanned.clear()
        if spanned:
            raise ValueError(
                f"{self.label}, line {reader.line_num - len(spanned) + 1}: a quote opens and never closes on that "
                "line, so it would swallow the rows below. Close it or delete it, or if they are one cell, use Parquet."
            )
        self.path = copy

    def _looks_like_a_row(self, line: str) -> bool:
        cells = [cell.strip().strip('"') for cell in line.split(self.layout.delimiter)]
        measured = itertools.compress(cells, self.layout.numeric)
        return len(cells) == len(self.layout.numeric) and all(
            is_number(cell) or cell.lower() in self.options.missing_words for cell in measured
        )

    def _lines(self, skip: int) -> str:
        return (
            f"read_csv({self._file}, skip = {skip}, columns = {{'line': 'VARCHAR'}}, delim = {_NOTHING}, "
            "quote = '', escape = '', strict_mode = false)"
        )

    def _cells(self, types: list[str], settings: str) -> str:
        columns = ", ".join(f"'c{j}': '{kind}'" for j, kind in enumerate(types))
        return (
            f"read_csv({self._file}, skip = {self.layout.first_record}, columns = {{{columns}}}, "
            f"""delim = {literal(self.layout.delimiter)}, quote = '"', escape = '"', {settings})"""
        )

    def relation(self) -> str:
        """A cell that a short row lacks is NULL. One more column catches what a long row has too much."""
        layout, width = self.layout, len(self.names)
        cells = ", ".join(f"c{j}" for j in range(width))
        if layout.delimiter == WHITESPACE:
            cells = ", ".join(f"""trim(words[{j + 1}], '"') AS c{j}""" for j in range(width + 1))
            words = f"SELECT regexp_extract_all(line, {literal(WORD)}) AS words FROM {self._lines(layout.first_record)}"
            return f"(SELECT {cells} FROM ({words}) WHERE len(words) > 0)"
        if width == 1 and not self._lenient:  # An empty line is a missing value.
            source = self._cells(["VARCHAR"], "strict_mode = true")
            return f"(SELECT coalesce(c0, '') AS c0, NULL AS c1 FROM {source})"
        spare = [f"c{width + j}" for j in range(8 * self._lenient)]
        leniency = ", null_padding = true, strict_mode = false, parallel = false" if self._lenient else ""
        source = self._cells(["VARCHAR"] * (width + len(spare)), f"nullstr = {_NOTHING}{leniency}")
        return f"(SELECT {cells}, concat({', '.join(spare) or 'NULL'}) AS c{width} FROM {source})"

    def read_as_written(self) -> None:
        self._typed = False

    def loosen(self) -> bool:
        """After a reading failed: first take the cells as text, then allow any row length."""
        if self._typed:
            self._typed = False
            return True
        if self._lenient:
            return False
        self._requote()  # DuckDB's lenient reading would silently drop the rows between stray quotes.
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
        if self._misses_infinity:
            return careful
        quick = f"c{j}" if mark == "." else f"CASE WHEN NOT contains(c{j}, '.') THEN replace(c{j}, ',', '.') END"
        return f"coalesce(try_cast({quick} AS DOUBLE), {careful})"

    def _is_plain(self, columns: list[int]) -> bool:
        return (
            self.decimal == "."
            and self.layout.delimiter != WHITESPACE
            and len(self.names) > 1
            and not (self._misses_infinity or self.open_ended)
            and all(not row[j] or is_number(row[j]) for row in self.layout.body[:50] for j in columns)
        )

    def numbers(self, columns: list[int]) -> str:
        self._typed = self._typed and self._is_plain(columns)
        if self._typed:
            types = ["DOUBLE" if j in columns else "VARCHAR" for j in range(len(self.names))]
            cells = [f"coalesce(c{j}, 'nan'::DOUBLE) AS n{i}" for i, j in enumerate(columns)]
            return f"SELECT {', '.join(cells)} FROM {self._cells(types, 'strict_mode = true')}"
        if not self._lenient and self.layout.delimiter != WHITESPACE:
            return super().numbers(columns)  # DuckDB refuses a row of the wrong length itself.
        last = len(self.names) - 1
        needed = max(columns)
        ragged = f"(c{needed} IS NULL AND trim(concat(c0, c{min(1, last)}), ' \t') <> '') OR trim(c{last + 1}) <> ''"
        first = f"CASE WHEN {ragged} THEN 'inf'::DOUBLE ELSE {self._number_or_end(columns[0])} END"
        cells = [first, *map(self._number_or_end, columns[1:])]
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
