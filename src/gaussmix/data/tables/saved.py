"""From a file as it was saved to UTF-8 text with one kind of line ending, which is what DuckDB reads exactly."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

_CHUNK = 2**20  # bytes
_EXCEL_WRITES = ["utf_16", "utf_16_le", "utf_16_be", "cp1252"]  # besides UTF-8
# Each one's first bytes, or else its ending
_OTHER_FORMATS: dict[str, tuple[bytes | str, ...]] = {
    "a Feather or Arrow": (b"ARROW1", b"FEA1"),
    "an SPSS": (b"$FL2", b"$FL3"),
    "a Stata": (b"<stata_dta>", ".dta"),
    "a SAS": (".sas7bdat", ".xpt"),
    "an R data": (".rds", ".rda", ".rdata"),
    "an HDF5 or MATLAB": (b"\x89HDF", b"MATLAB "),
    "an SQLite": (b"SQLite format",),
    "a pickle": (".pkl", ".pickle"),
    "a zip, bzip2, xz or zstd": (".zip", ".npz", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"),
}


def refuse_other_formats(magic: bytes, path: Path, label: str) -> None:
    for name, marks in _OTHER_FORMATS.items():
        if any(path.suffix.lower() == mark if isinstance(mark, str) else magic.startswith(mark) for mark in marks):
            raise ValueError(f"{label} is {name} file, which gaussmix cannot read. Save its table as CSV or Parquet.")


def copy_first_sheet(path: Path, label: str, target: Path, decimal: str) -> list[str]:
    """Write a workbook's first sheet as text with tabs, and return what to tell the user."""
    import python_calamine

    try:
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
            rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise ValueError(f"Cannot read {label} as a spreadsheet ({error}). Save its table as CSV or Parquet.") from None
    with target.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, delimiter="\t", lineterminator="\n")
        for row in rows:
            writer.writerow(
                repr(v).removesuffix(".0").replace(".", decimal) if isinstance(v, float) else v for v in row
            )
    return [f"Read {book.sheet_names[0]!r}, the first sheet of {label}."] if len(book.sheet_names) > 1 else []


def _whole_lines(file: IO[Any]) -> Iterator[Any]:
    while chunk := file.read(_CHUNK):
        yield chunk + file.readline()


def _is_utf8(chunk: bytes) -> bool:
    return len(chunk.decode(errors="ignore").encode()) == len(chunk)


class SavedText:
    """One look through a text file. `path` is the file itself if it is fit to read, and otherwise a copy that is."""

    def __init__(
        self, path: Path, label: str, encoding: str | None, zipped: bool, spare: Path, notes: list[str]
    ) -> None:
        self.path, self.notes, self.has_odd_quotes = path, list(notes), False
        opener: Any = gzip.open if zipped else open
        try:
            with opener(path, "rb") as file:
                sample, is_regular = self._scan(file)
            if encoding is None and sample:
                from charset_normalizer import from_bytes

                encoding = getattr(from_bytes(sample, cp_isolation=_EXCEL_WRITES, threshold=1).best(), "encoding", None)
                if encoding == "cp1252":
                    self.notes.append(f"Read {label} as cp1252. Pass --encoding if names look wrong.")
            if zipped or not is_regular or sample or codecs.lookup(encoding or "utf-8").name != "utf-8":
                self.path = spare
                with opener(path, "rt", encoding=encoding or "utf-8", newline="\n") as file, spare.open("w+b") as out:
                    out.writelines(re.sub(r"\r+\n?", _line_ends, text).encode() for text in _whole_lines(file))
                    out.seek(0)
                    self._scan(out)
        except UnicodeError:
            raise ValueError(f"{label} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding.") from None
        except LookupError:
            raise ValueError(
                f"--encoding takes the name of a Python codec, such as cp1250; got {encoding!r}."
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"Cannot read {label}: {error}") from None

    def _scan(self, file: IO[bytes]) -> tuple[bytes, bool]:
        """The first stretch that is not UTF-8 text, and whether the lines all end in LF or all in CRLF."""
        sample, endings, self.has_odd_quotes = b"", set(), False
        for chunk in _whole_lines(file):
            codes = np.frombuffer(chunk, np.uint8)
            if not sample and (b"\0" in chunk or not (chunk.isascii() or _is_utf8(chunk))):
                sample = chunk[: len(chunk) // 2 * 2] if b"\0" in chunk else chunk
            if b"\r" not in chunk:
                endings.add("LF")
            else:
                is_paired = np.array_equal(np.append(False, codes == 13), np.append(codes == 10, False))
                endings.add("CRLF" if is_paired else "mixed")
            if b'"' in chunk and not self.has_odd_quotes:
                ends = np.append(np.flatnonzero(codes == 10), len(codes))
                self.has_odd_quotes = bool((np.searchsorted(np.flatnonzero(codes == 34), ends) % 2).any())
        return sample, endings in ({"LF"}, {"CRLF"})


def _line_ends(match: re.Match[str]) -> str:
    """CRs before an LF belong to it, as when Python's csv module writes on Windows. Any other ends a line."""
    return "\n" if match[0].endswith("\n") else "\n" * len(match[0])
