"""What the commands share: notices, progress, and checks on their arguments."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.sql import Database
from gaussmix.data.tables.writer import is_parquet, table_query, write_query
from gaussmix.files import replacing, to_json
from gaussmix.text.describe import printable

_TEXT_ENDINGS = (".csv", ".tsv", ".txt")
PICTURE_ENDINGS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(text: str) -> None:
    print(text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8"))


def show_json(document: dict[str, Any]) -> None:
    show(to_json(document).rstrip())


def write_rows(database: Database, query: str, output: Path | None, headings: list[str]) -> None:
    with replacing(output) if output else nullcontext() as temporary:
        write_query(database, query, temporary, headings)


def write_table(table: Mapping[str, Sequence[Any]], output: Path | None) -> None:
    database = Database()
    write_rows(database, table_query(database, table, not is_parquet(output)), output, list(table))


def text_options(
    delimiter: str | None,
    decimal: str | None,
    header: bool | None,
    skip: int,
    missing: list[str] | None,
    encoding: str | None,
) -> TextOptions:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"--delimiter must be one character, 'tab' or 'space'; got {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ','; got {decimal!r}.")
    return TextOptions(delimiter, decimal, header, skip, tuple(missing or ()), encoding)


def is_standard_output(path: Path | None) -> bool:
    """Such a name must not be replaced like a file: it may stand for one that is being appended to."""
    return str(path) in ("-", "/dev/stdout", "/dev/fd/1")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | str]) -> None:
    """Before any work, so that a slip costs neither time nor a file."""
    taken = [Path(path).resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken and not path.is_char_device():
            raise ValueError(f"{path} is already an input or an output of this command. Write to another name.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        if not path.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
        taken.append(path.resolve())


def check_ending(path: Path | None, endings: Sequence[str], option: str) -> None:
    if path is not None and path.suffix.lower() not in endings and not (path.exists() and not path.is_file()):
        raise ValueError(f"{option} takes a name that ends in {', '.join(filter(None, endings))}; got {path}.")


def checked_rows_output(path: Path | None, option: str) -> Path | None:
    """None stands for standard output."""
    if path is None or is_standard_output(path):
        return None
    if path.suffix == ".gz":
        check_ending(path.with_suffix(""), _TEXT_ENDINGS, option)
    else:
        check_ending(path, (*_TEXT_ENDINGS, ".parquet", ".pq", ""), option)
    return path
