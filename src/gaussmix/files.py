"""Versioned JSON documents, and writes that are all or nothing."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


class ManyModelsError(ValueError):
    """A file of many models was given where one model is needed."""


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path, with the same endings, that takes the place of `path` if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir():
        yield Path(path)  # A device or a pipe cannot be replaced.
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name[-200:]}")
    try:
        temporary.touch(exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.is_file():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()


def to_json(document: dict[str, Any]) -> str:
    """One line for each key. Floats are written so that they read back exactly."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def write_document(path: PathLike, document: dict[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(to_json(document), encoding="utf-8")


@contextmanager
def reading_document(path: PathLike, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """A checked document. Whatever the block finds wrong with it is reported as damage to the file."""
    try:
        document = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(
            f"{path} is not a gaussmix {kind} file, or is damaged: it is not valid JSON ({error})."
        ) from None
    if isinstance(document, dict) and (kind, document.get("format")) == ("mixture", "gaussmix.mixtures"):
        raise ManyModelsError(f"{path} holds many models, but this needs one. 'gaussmix predict' takes the file.")
    if not isinstance(document, dict) or document.get("format") != f"gaussmix.{kind}":
        raise ValueError(f'{path} is not a gaussmix {kind} file: it has no "format": "gaussmix.{kind}".')
    found = document.get("version")
    if type(found) is not int or found < 1:
        raise ValueError(f"{path} is damaged: its format version is {found!r}.")
    if found > version:
        raise ValueError(
            f"{path} has format version {found}, newer than this gaussmix reads ({version}). Upgrade gaussmix."
        )
    try:
        yield document
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it has no {error}.") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
