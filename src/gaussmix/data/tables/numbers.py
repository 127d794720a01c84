"""Recognising numbers in text, with either decimal mark."""

import re


def number_pattern(decimal: str, either_mark: bool = True) -> str:
    """A number with this decimal mark, perhaps with its thousands grouped, and with `either_mark` by the other one."""
    mark, grouping = re.escape(decimal), f"[{('.' if decimal == ',' else ',') * either_mark}' ]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+|\d+)"
    return rf"[-+]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


POINT_NUMBER, COMMA_NUMBER = re.compile(number_pattern(".")), re.compile(number_pattern(","))
_NUMBER = re.compile(f"{POINT_NUMBER.pattern}|{COMMA_NUMBER.pattern}|[-+]?(?i:inf(inity)?)")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def choose_decimal(columns: list[list[str]], delimiter: str, label: str) -> str:
    """The decimal mark of these columns of numeric cells."""
    cells = [cell for column in columns for cell in column]
    only_point = sum(not COMMA_NUMBER.fullmatch(cell) and bool(POINT_NUMBER.fullmatch(cell)) for cell in cells)
    only_comma = sum(not POINT_NUMBER.fullmatch(cell) and bool(COMMA_NUMBER.fullmatch(cell)) for cell in cells)
    if only_point or only_comma:
        return "," if only_comma > only_point else "."
    doubtful = next((cell for cell in cells if "," in cell or ("." in cell and delimiter == ";")), None)
    for column in columns:  # What writes seven as 7.000 does not write 950 without a point.
        if any("." not in cell for cell in column):
            doubtful = doubtful or next((cell for cell in column if "." in cell and cell.endswith("0")), None)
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
