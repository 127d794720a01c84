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

from gaussmix.data.rows.threads import thread_count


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
        self.connection.execute("SET enable_external_file_cache = false")
        # In a notebook without ipywidgets the bar is already off, and setting it is an error.
        if self.connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
            self.connection.execute("SET enable_progress_bar = false")
        self._n_files, self._readers, self._room = 0, thread_count(n_jobs), -1
        self.make_room(0)

    def make_room(self, n_bytes: int) -> None:
        """DuckDB fills whatever memory it may, so allow it little more than each thread must hold at once."""
        if n_bytes > self._room:
            self._room = n_bytes
            self.connection.execute(f"SET memory_limit = '{400 + self._readers * (100 + n_bytes // 10**6)}MB'")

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
            cause = "it is not UTF-8 throughout. Name its encoding with --encoding."
        raise ValueError(f"Cannot {verb} {label}: {cause}") from None
