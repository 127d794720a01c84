"""Writing rows as CSV or Parquet."""

import csv
import io
import itertools
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.tables.formats import Table
from gaussmix.data.tables.sql import Database, blaming, identifier, literal
from gaussmix.data.tables.text import TextTable

# A spreadsheet runs text that matches the first, unless it is a number by the second. DuckDB reads both too.
_FORMULA = r"(?s)\s*(=.|[-+].*[\w(]|@.*[(|!])"
_SIGNED_NUMBER = r"(?i)\s*[-+]([$€£]?[\d.,' ]+(e[-+]?\d+)?%?|inf|infinity)\s*"
_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT"}


def as_text(name: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running it."""
    return "'" + name if re.match(_FORMULA, name) and not re.fullmatch(_SIGNED_NUMBER, name) else name


def _is_formula(cell: str) -> str:
    starts, is_number = literal("^" + _FORMULA), literal(_SIGNED_NUMBER)
    return f"regexp_matches({cell}, {starts}) AND NOT regexp_full_match({cell}, {is_number})"


def formula_columns(table: Table, features: list[int]) -> list[int]:
    """The other columns that have a cell which a spreadsheet would run."""
    connection, relation = table.database.connection, table.relation()
    kinds = connection.sql(f"SELECT * FROM {relation}").types
    texts = [j for j in range(len(table.names)) if j not in features and str(kinds[j]) == "VARCHAR"]
    checks = ", ".join(f"bool_or({_is_formula(f'c{j}')})" for j in texts)
    return (
        list(itertools.compress(texts, connection.execute(f"SELECT {checks} FROM {relation}").fetchall()[0]))
        if texts
        else []
    )


def is_parquet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".parquet", ".pq")


def unused_name(name: str, taken: list[str]) -> str:
    while name.lower() in map(str.lower, taken):  # DuckDB ignores case.
        name += "_new"
    return name


def array_query(database: Database, columns: Mapping[str, Array]) -> str:
    """SQL for some arrays, with NaN as NULL. They replace the last ones."""
    database.connection.register("arrays", {f"a{j}": np.asarray(column) for j, column in enumerate(columns.values())})
    return f"SELECT {', '.join(f'a{j} AS {identifier(heading)}' for j, heading in enumerate(columns))} FROM arrays"


def table_query(database: Database, table: Mapping[str, Sequence[Any]], for_spreadsheets: bool) -> str:
    """SQL for columns of Python values, with None and NaN as NULL."""
    arrays, cells = {}, []
    for j, (heading, column) in enumerate(table.items()):
        first = next((cell for cell in column if cell is not None), "")
        if isinstance(first, str):
            arrays[f"a{j}"] = np.array(
                [as_text(cell or "") if for_spreadsheets else cell or "" for cell in column], object
            )
            cells.append(f"nullif(a{j}::VARCHAR, '') AS {identifier(heading)}")
        else:
            arrays[f"a{j}"] = np.array(column, float)
            cells.append(f"a{j}::{_SQL_TYPES.get(type(first), 'DOUBLE')} AS {identifier(heading)}")
    database.connection.register("arrays", arrays)
    return f"SELECT {', '.join(cells)} FROM arrays"


def joined_query(table: Table, features: list[int], added: str, typed: bool, formulas: list[int]) -> str:
    """SQL for a table's rows as they were written, followed by the columns of `added`."""
    cells = []
    for j, name in enumerate(table.names):
        cell = f"c{j}"
        if isinstance(table, TextTable):
            # A decimal comma cannot stay in a file that commas delimit.
            convert = j in features and (typed or table.decimal == ",")
            cell = f"nullif({table.number(j)}, 'nan'::DOUBLE)" if convert else f"nullif({cell}, '')"
        if j in formulas:
            cell = f"CASE WHEN {_is_formula(f'c{j}')} THEN chr(39) || c{j} ELSE {cell} END"
        cells.append(f"{cell} AS {identifier(name)}")
    return (
        f"SELECT {', '.join(cells)}, added.* FROM (SELECT * FROM {table.relation()}) POSITIONAL JOIN ({added}) AS added"
    )


def write_query(database: Database, query: str, path: Path | None, headings: list[str]) -> None:
    """To `path` in the format that its ending names, or as CSV to standard output.

    SQL cannot hold empty or repeated names, so a CSV file's `headings` are given apart.
    """
    endings = [suffix.lower() for suffix in path.suffixes] if path else []
    delimiter = "\t" if ".tsv" in endings[-2:] else ","
    header = io.StringIO()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(map(as_text, headings))
    top = f"HEADER false, PREFIX {literal(header.getvalue())}, SUFFIX {literal(chr(10))}"
    settings = "FORMAT parquet" if is_parquet(path) else f"FORMAT csv, DELIMITER '{delimiter}', {top}"
    target = path or database.new_file(".csv")
    with blaming("the output", "write"):
        database.connection.execute(f"COPY ({query}) TO {literal(str(target))} ({settings}, USE_TMP_FILE false)")
    if path is None:
        with target.open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)
