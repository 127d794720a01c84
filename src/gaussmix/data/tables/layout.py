"""Where a text file's table starts, and which of its columns are numbers.

DuckDB's sniffer splits "1,5;2,3" at the commas and turns a column into text for one stray word, so the first
lines are read each plausible way and the reading with the most numbers is kept.
"""

import contextlib
import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from gaussmix.data.tables.numbers import COMMA_NUMBER, is_number, numeric_columns

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "?", ".", "-")
WHITESPACE = " "
WORD = r'"[^"]*"|\S+'


_SIMPLE = re.compile(r"-?\d+(\.\d*)?")
_CODE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_UNIT = re.compile(r"[(\[].*[)\]]|.*[%°].*|\w{1,4}/\w{1,3}|[kmcµun]?[mgsl]|mins?|minutes|secs?|seconds|h|units?")
_PLAIN = str.maketrans("−\u00a0\u202f", "-  ")


@dataclass(frozen=True)
class TextOptions:
    """What a user can say about a text file. None leaves it to be worked out."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    missing: tuple[str, ...] = ()
    encoding: str | None = None

    @property
    def missing_words(self) -> tuple[str, ...]:
        return (*MISSING, *(word.strip().lower() for word in self.missing))

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        """So that -999 matches -999.0 too, in any format and precision."""
        codes = [float(word.replace(",", ".")) for word in self.missing if _CODE.fullmatch(word.strip())]
        return (*codes, *(float(np.float32(code)) for code in codes if abs(code) < 3e38))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    first_record: int  # how many records come before the data
    body: list[list[str]]  # the first rows, trimmed, all of one width
    numeric: list[bool]  # for each column
    notes: list[str]


def _records(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == WHITESPACE:
        return [[word.strip('"') for word in re.findall(WORD, line.removeprefix("#"))] for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    with contextlib.suppress(csv.Error):
        records = [[cell.strip() for cell in record] for record in reader]
        if not records or sum(cell.count("\n") for cell in records[-1]) < max(len(lines) // 2, 2):
            return records
    # An unclosed quote has swallowed the lines. Reading the rows will say where.
    return [[cell.strip(' \t"') for cell in line.split(delimiter)] for line in lines]


def _digits_read(records: list[list[str]]) -> int:
    return sum(
        sum(map(str.isdigit, cell)) for record in records for cell in record if is_number(cell.translate(_PLAIN))
    )


def _usual_width(records: list[list[str]]) -> int:
    numeric = [record for record in records if any(is_number(cell.translate(_PLAIN)) for cell in record)]
    return Counter(map(len, reversed(numeric or [record for record in records if record]))).most_common(1)[0][0]


def _has_names(records: list[list[str]]) -> bool:
    """Whether, read this way, a row of words is as wide as the rows of numbers."""
    width = _usual_width(records)
    return (
        width > 1
        and _digits_read(records) > 0
        and any(len(record) == width and not _digits_read([record]) for record in records[:10])
    )


def _choose_delimiter(lines: list[str], options: TextOptions, label: str) -> str:
    lines = [line for line in lines if line.strip()][:100]
    readings = {mark: _records(lines, mark) for mark in ",\t;|" if any(mark in line for line in lines)}
    best = max(readings, key=lambda mark: (_has_names(readings[mark]), _digits_read(readings[mark])), default=",")
    records = readings.get(best) or _records(lines, best)
    width = _usual_width(records)
    crowded = any(" " in cell and all(map(is_number, cell.split())) for record in records[-3:] for cell in record)
    crowded, words = crowded and not _has_names(records), _records(lines, WHITESPACE)
    if (
        (width == 1 or crowded or not _digits_read(records))
        and _usual_width(words) > 1
        and _digits_read(words) >= _digits_read(records)
    ):
        return WHITESPACE
    body = list(itertools.dropwhile(lambda line: not is_number(line.strip()), lines))
    if best == "," and options.decimal != "." and any("," in line for line in body):
        whole = [line.strip() for line in body if line.strip().lower() not in options.missing_words]
        above = records[: len(lines) - len(body)]
        if all(map(COMMA_NUMBER.fullmatch, whole)) and all(len(record) == 1 for record in above[-1:]):
            if options.decimal == "," or not all("," in line for line in whole):
                return ";"
            raise ValueError(
                f"{label} has lines like {whole[0]!r}, and no header with two names. Pass --decimal , if that is one "
                "number, or --delimiter , if it is two."
            )
    return best


def _looks_like_labels(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row of numbers may be a header: 0, 1, 2 or 450, 550 above rows that are nothing like it."""
    if not all(map(str.isdecimal, first)) or len(rest) < 5:
        return False
    if len(first) == 1:
        return first == ["0"] and not any(row[0].isdecimal() for row in rest)
    steps = {int(b) - int(a) for a, b in itertools.pairwise(first)}
    if steps == {1} and not any(row[0] == first[0] and row[-1].isdecimal() for row in rest):
        return True
    columns = (
        [float(cell) for cell in column if _SIMPLE.fullmatch(cell)] or [0.0] for column in zip(*rest, strict=True)
    )
    return min(steps) > 0 and all(
        abs(int(label) - max(seen)) > 3 * (max(seen) - min(seen)) for label, seen in zip(first, columns, strict=True)
    )


def _is_units(cells: list[str]) -> bool:
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


class _Top:
    """The first records of a file, and which of them are data, names or neither."""

    def __init__(self, lines: list[str], delimiter: str, options: TextOptions, label: str) -> None:
        self.lines = lines
        self.delimiter = delimiter
        self.label = label
        self.missing = options.missing_words
        self.records = records = _records(lines, delimiter)
        self.width = _usual_width(records)
        self.filled = [i for i, record in enumerate(records) if any(record)]
        wide = [i for i in self.filled if len(records[i]) >= self.width]
        self.numeric = numeric_columns([self.cells(i) for i in wide[len(wide) // 3 :][:200]], self.missing)
        if not any(self.numeric):
            cause = "no rows" if len(self.filled) == 1 else "no column of numbers"
            raise ValueError(f"{label} has {cause}. Its first line is {next(filter(str.strip, lines))[:80]!r}.")
        self.wide, self.first = wide, next((i for i in wide if self._is_data(i)), wide[-1])

    def cells(self, i: int) -> list[str]:
        return [cell.translate(_PLAIN) for cell in (self.records[i] + [""] * self.width)[: self.width]]

    def measured(self, i: int) -> list[str]:
        return list(itertools.compress(self.cells(i), self.numeric))

    def _is_data(self, i: int) -> bool:
        cells = [cell for cell in self.measured(i) if cell.lower() not in self.missing]
        return bool(cells) and all(map(is_number, cells))

    def quote(self, i: int) -> str:
        return f"line {i + 1} of {self.label}, {self.lines[i][:60]!r},"

    def _merit_as_names(self, i: int) -> int:
        """2 for different words over every column of numbers, 1 for words with some flaw, and else 0."""
        record = self.records[i]
        short = len(record) == self.width - 1 > 1 or (len(record) == 1 and self.width == 2 and self._ends_empty())
        cells = [cell for cell in (record if short else self.measured(i)) if cell]
        words = [cell for cell in cells if any(map(str.isalpha, cell)) and not is_number(cell)]
        if not (len(record) >= self.width or short) or sum(map(bool, record)) + (record[0] == "") < min(2, len(record)):
            return 0
        if 2 * len(words) <= len(cells) or 2 * len(cells) < sum(self.numeric):
            return 0
        if len(cells) > 1 and all(cell.lower() in self.missing for cell in cells):
            return 0
        flawed = len(set(words)) < len(cells) or any(cell.lower() in self.missing for cell in cells)
        return 1 if flawed or (self.width > 1 and _is_units(cells)) else 2

    def _ends_empty(self) -> bool:
        return not any(self.cells(i)[-1] for i in self.filled if i >= self.first)

    def header_row(self, wanted: bool | None) -> int | None:
        merits = {i: self._merit_as_names(i) for i in self.filled if i < self.first}
        good, poor = ([i for i in merits if merits[i] == merit] for merit in (2, 1))
        found = good[-1] if good else poor[0] if poor else None
        if wanted is False or (wanted and found is not None):
            return found if wanted else None
        doubtful = (
            [i for i in self.wide if i < self.first and sum(map(bool, self.records[i])) > 1] if found is None else []
        )
        rest = [self.measured(i)[self.records[self.first][0] == "" :] for i in self.filled if i > self.first]
        if _looks_like_labels(self.measured(self.first)[self.records[self.first][0] == "" :], rest):
            doubtful.append(self.first)
        if wanted:
            return (doubtful or [self.first])[-1]
        if doubtful:
            cure = (
                "--header or --no-header"
                if found is None
                else f"--header if it is data, or --skip {self.first} --header"
            )
            raise ValueError(f"The text on {self.quote(doubtful[-1])} may be column names or data. Pass {cure}.")
        if (
            found is None
            and merits
            and 1 < len(self.records[last := max(merits)]) != self.width
            and last == self.first - 1
        ):
            raise self._mismatch(last)
        return found

    def _mismatch(self, i: int) -> ValueError:
        return ValueError(
            f"The header on {self.quote(i)} has {len(self.records[i])} names, but the rows have {self.width} cells. "
            f"Quote names or numbers that hold the delimiter, or pass --skip {i + 1} to ignore that line."
        )

    def headings(self, i: int) -> list[str]:
        names = [self.records[i][0].removeprefix("# "), *self.records[i][1:]]
        if len(names) > self.width and self.delimiter == WHITESPACE:
            names = re.split(r"\s{2,}", self.lines[i].strip())
            if len(names) != self.width:
                raise self._mismatch(i)
        if len(names) >= self.width or self._ends_empty():
            return names + [""] * (self.width - len(names))
        # R gives its row names no heading.
        if self.delimiter in " \t" or self.lines[i].startswith('"') or self.cells(self.first)[0] == "1":
            return ["", *names]
        raise self._mismatch(i)


def find_layout(lines: list[str], options: TextOptions, label: str) -> Layout:
    lines = [""] * options.skip + lines[options.skip :]
    if not any(line.strip() for line in lines):
        raise ValueError(f"{label} is empty.")
    top = _Top(lines, options.delimiter or _choose_delimiter(lines, options, label), options, label)
    at, header, notes = top.header_row(options.header), None, []
    if at is None:
        start = top.wide[0] if options.header is False else top.first
        while (
            start - 1 in top.filled
            and all(cell.lower() in top.missing for cell in top.measured(start - 1))
            and start - 1 in top.wide
        ):
            start -= 1
    else:
        header, start = top.headings(at), at + 1
        if start < top.first and _is_units(top.measured(start)):
            notes.append(f"Skipped {top.quote(start)} as a row of units.")
            start += 1
        top.width = len(header)
    if titles := [i for i in top.filled if i < (start if at is None else at)]:
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        notes.append(f"Skipped {lines[titles[0]][:60]!r}{more} above the table in {label}.")
    body = [top.cells(i) for i in top.filled if i >= start]
    return Layout(top.delimiter, header, start, body, numeric_columns(body, top.missing), notes)
