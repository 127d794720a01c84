"""What the commands share: notices, progress, and checks on their arguments."""

import sys
from collections.abc import Sequence
from pathlib import Path

from gaussmix.data.tables.layout import TextOptions
from gaussmix.distribution.mixture import Mixture
from gaussmix.files import to_json
from gaussmix.text.describe import printable
from gaussmix.text.described import Uncertainty
from gaussmix.text.render import as_text

PICTURE_ENDINGS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_model(mixture: Mixture, as_json: bool, uncertainty: Uncertainty | None = None, warnings: bool = True) -> None:
    text = to_json(mixture._document()).rstrip() if as_json else as_text(mixture, uncertainty, warnings)
    print(text.encode(sys.stdout.encoding or "utf-8", "replace").decode(sys.stdout.encoding or "utf-8"))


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
