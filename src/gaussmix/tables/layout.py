"""Where a text file's table starts, and which of its columns are numbers.

DuckDB's sniffer splits "1,5;2,3" at the commas and turns a column into text for one stray word, so the first
lines are read each plausible way and the reading with the most numbers is kept.
"""

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "?", ".", "-")
WHITESPACE = " "
WORD = r'"[^"]*"|\S+'


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, perhaps with its thousands grouped."""
    mark, grouping = re.escape(decimal), "[,' ]" if decimal == "." else "[.' ]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+|\d+)"
    return rf"[-+]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


_POINT, _COMMA = re.compile(number_pattern(".")), re.compile(number_pattern(","))
_NUMBER = re.compile(f"{_POINT.pattern}|{_COMMA.pattern}|[-+]?(?i:inf(inity)?)")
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
    encoding: str = "utf-8"

    @property
    def missing_words(self) -> tuple[str, ...]:
        return (*MISSING, *(word.strip().lower() for word in self.missing))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    first_record: int  # how many records come before the data
    body: list[list[str]]  # the first rows, trimmed, all of one width
    notes: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _records(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == WHITESPACE:
        return [[word.strip('"') for word in re.findall(WORD, line.removeprefix("#"))] for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        return [[cell.strip() for cell in record] for record in reader]
    except csv.Error:  # An unclosed quote; DuckDB will say where.
        return [[cell.strip() for cell in line.split(delimiter)] for line in lines]


def _digits_read(records: list[list[str]]) -> int:
    return sum(
        sum(map(str.isdigit, cell)) for record in records for cell in record if is_number(cell.translate(_PLAIN))
    )


def _usual_width(records: list[list[str]]) -> int:
    numeric = [record for record in records if any(is_number(cell.translate(_PLAIN)) for cell in record)]
    return Counter(map(len, reversed(numeric or [record for record in records if record]))).most_common(1)[0][0]


def _choose_delimiter(lines: list[str], options: TextOptions, label: str) -> str:
    lines = [line for line in lines if line.strip()][:100]
    readings = {mark: _records(lines, mark) for mark in ",\t;|" if any(mark in line for line in lines)}
    best = max(readings, key=lambda mark: _digits_read(readings[mark]), default=",")
    records = readings.get(best) or _records(lines, best)
    width = _usual_width(records)
    crowded = any(" " in cell and all(map(is_number, cell.split())) for record in records[-3:] for cell in record)
    words = _records(lines, WHITESPACE)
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
        if all(map(_COMMA.fullmatch, whole)) and all(len(record) == 1 for record in above[-1:]):
            if options.decimal == "," or not all("," in line for line in whole):
                return ";"
            if above:
                raise ValueError(
                    f"{label} has one name above lines like {whole[0]!r}. Pass --decimal , if that is one number, "
                    "or --delimiter , if it is two."
                )
    return best


def choose_decimal(cells: list[str], delimiter: str, label: str) -> str:
    """The decimal mark of these numeric cells."""
    only_point = sum(not _COMMA.fullmatch(cell) and bool(_POINT.fullmatch(cell)) for cell in cells)
    only_comma = sum(not _POINT.fullmatch(cell) and bool(_COMMA.fullmatch(cell)) for cell in cells)
    if only_point or only_comma:
        return "," if only_comma > only_point else "."
    doubtful = next((cell for cell in cells if "," in cell or ("." in cell and delimiter == ";")), None)
    if doubtful is not None:
        raise ValueError(
            f"{label} has numbers like {doubtful!r}, which can be read two ways. Pass --decimal . or --decimal , to "
            "say which mark is the decimal one."
        )
    return "."


def numeric_columns(rows: list[list[str]], missing: tuple[str, ...]) -> list[bool]:
    """Whether at least half of what each column holds is numbers."""
    cells = ([cell for cell in column if cell.lower() not in missing] for column in zip(*rows, strict=True))
    return [bool(column) and 2 * sum(map(is_number, column)) >= len(column) for column in cells]


def _looks_like_labels(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row of numbers may be a header: 0, 1, 2 or 2019, 2020 above rows that are nothing like it."""
    if not all(map(str.isdecimal, first)) or len(rest) < 5:
        return False
    if len(first) == 1:
        return first == ["0"] and not any(row[0].isdecimal() for row in rest)
    if any(int(b) - int(a) != 1 for a, b in itertools.pairwise(first)):
        return False
    return not any(row[0] == first[0] and row[-1].isdecimal() for row in rest)


def find_layout(lines: list[str], options: TextOptions, label: str) -> Layout:
    lines = [""] * options.skip + lines[options.skip :]
    if not any(line.strip() for line in lines):
        raise ValueError(f"{label} is empty.")
    delimiter, missing = options.delimiter or _choose_delimiter(lines, options, label), options.missing_words
    records = _records(lines, delimiter)
    width = _usual_width(records)
    padded = [[cell.translate(_PLAIN) for cell in record[:width]] + [""] * (width - len(record)) for record in records]
    filled = [i for i, record in enumerate(records) if any(record)]
    wide = [i for i in filled if len(records[i]) >= width]
    numeric = numeric_columns([padded[i] for i in wide[len(wide) // 3 :][:200]], missing)
    if not any(numeric):
        raise ValueError(
            f"{label} has no column of numbers. Its first line is {next(filter(str.strip, lines))[:80]!r}."
        )

    def measured(i: int) -> list[str]:
        return list(itertools.compress(padded[i], numeric))

    def is_data(i: int) -> bool:
        numbers = sum(map(is_number, measured(i)))
        return numbers > 0 and numbers >= sum(
            not is_number(cell) and cell.lower() not in missing for cell in measured(i)
        )

    def is_names(i: int) -> bool:
        words = [cell for cell in records[i] if cell.lower() not in missing]
        row_names = len(records[i]) == width - 1 > 1  # R gives its row names no heading.
        return (len(records[i]) >= width or row_names) and len(words) >= min(max(2, width // 2), width) - (
            records[i][0] == ""
        )

    first = next((i for i in wide if is_data(i)), wide[-1])
    above = [i for i in filled if i < first and is_names(i)]
    if options.header and not above:
        above, first = [first], first + 1
    elif options.header is None and not above:
        cells = [cell for cell in measured(first) if cell]
        rest = [measured(i)[-len(cells) :] for i in filled if i > first]
        if _looks_like_labels(cells, rest) or not all(is_number(cell) or cell.lower() in missing for cell in cells):
            raise ValueError(
                f"Line {first + 1} of {label}, {lines[first][:60]!r}, may be column names or data. Pass --header or "
                "--no-header."
            )
    header, notes, start = None, [], first
    if above and options.header is not False:
        at = above[-1]
        start = at + 1
        if width > 1 and at - 1 in above and _is_units(records[at]):
            notes.append(f"Skipped line {at + 1} of {label}, {lines[at][:60]!r}, as a row of units.")
            at -= 1
        header = ([""] * (width - len(records[at])) + records[at])[:width]
        header[0] = header[0].removeprefix("# ")
        titles = [i for i in filled if i < at]
    else:
        titles = [i for i in filled if i < first]
    if titles:
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        notes.append(f"Skipped {lines[titles[0]][:60]!r}{more} above the table in {label}.")
    return Layout(delimiter, header, start, [padded[i] for i in filled if i >= start], notes)


def _is_units(row: list[str]) -> bool:
    """Names differ from each other. Units repeat, or are bracketed, or are well-known abbreviations."""
    return len(set(row)) < len(row) or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in row) > len(row)
