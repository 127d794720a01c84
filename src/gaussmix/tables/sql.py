"""Talking to DuckDB."""

import glob
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from gaussmix.rows.threads import thread_count


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """DuckDB reads a path as a pattern."""
    return literal(glob.escape(str(path.resolve())))


class Database:
    """A private connection, and a folder for temporary files that lasts as long as it does."""

    def __init__(self, n_jobs: int | None = None, large: bool = False) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="gaussmix-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        config: dict[str, Any] = {
            "threads": thread_count(n_jobs) if large else 1,
            "temp_directory": str(self.folder),
            "autoinstall_known_extensions": False,
        }
        self.connection = duckdb.connect(config=config)
        self.connection.execute(
            "SET enable_progress_bar = false; SET enable_external_file_cache = false; "
            f"SET memory_limit = '{400 + 100 * config['threads']}MB'"
        )
        self._n_files = 0

    def new_file(self, suffix: str) -> Path:
        self._n_files += 1
        return self.folder / f"{self._n_files}{suffix}"


@contextmanager
def blaming(label: str, verb: str = "read") -> Iterator[None]:
    """Report DuckDB's errors as one line about the named file."""
    try:
        yield
    except duckdb.Error as error:
        lines = [line.strip() for line in str(error).split("Possible ")[0].split("\nLINE ")[0].splitlines()]
        cause = " ".join(line for line in lines if line and not line.startswith("Original Line"))
        cause = cause.removeprefix("Invalid Input Error: ")[:300]
        if "unicode" in cause or "encod" in cause:
            cause = "its encoding differs. Save it as UTF-8 or, if it is latin-1 or utf-16, say so with --encoding."
        raise ValueError(f"Cannot {verb} {label}: {cause}") from None
