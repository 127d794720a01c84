"""What gaussmix fit is asked for, and the checks on it that need no data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_choice, is_auto
from gaussmix.data.tables.layout import TextOptions
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import CRITERIA, Options

METHODS = ("em", "bayes", "moments")
_MOST_BAYESIAN_COMPONENTS = 20  # without -k; the summary says so if all are used


@dataclass(frozen=True)
class Source:
    data: list[str]
    reading: TextOptions
    columns: str
    exclude: str
    weights: str | None
    logs: str
    errors: str
    upper: str
    window: str
    by: str | None
    each_column: bool
    scheduler: str | None
    device: str
    jobs: int | None

    @property
    def partners(self) -> tuple[str | None, dict[str, str]]:
        """The kind, "errors" or "upper", if there is one; and the column that has them for each feature."""
        kind = "errors" if self.errors else "upper" if self.upper else None
        return kind, _pairs(self.errors or self.upper, f"--{kind}", "x=x_err" if self.errors else "low=high")

    def box(self, names: Sequence[str], logs: Sequence[int]) -> Array | None:
        """The window, for features with these names in the file."""
        box = np.full((2, len(names)), [[-np.inf], [np.inf]])
        for name, ends in _pairs(self.window, "--window", "x=20:25").items():
            if name not in names:
                raise ValueError(f"--window names {name!r}, which is not among the fitted columns.")
            try:
                low, high = ends.split(":")
                box[:, names.index(name)] = float(low.strip() or "-inf"), float(high.strip() or "inf")
            except ValueError:
                raise ValueError(f"--window takes ranges such as x=20:25 or x=20:; got {ends!r}.") from None
        with np.errstate(divide="ignore"):
            box[:, list(logs)] = np.log(np.maximum(box[:, list(logs)], 0))
        return box if self.window else None

    @property
    def is_split(self) -> bool:
        return self.by is not None or self.each_column


@dataclass(frozen=True)
class Request:
    k: str
    covariance: str
    method: str
    criterion: str
    prior: str
    noise: bool | None
    seed: int
    replicates: int | None
    test_replicates: int | None

    @property
    def counts(self) -> Any:
        return _counts(self.k)

    @property
    def families(self) -> Any:
        return _family_names(self.covariance)

    def em_options(self) -> Options:
        noise = "auto" if self.noise is None else self.noise
        return Options(self.counts, self.families, self.criterion, prior=_prior(self.prior), noise=noise)

    def bayes_options(self, n_rows: int) -> Options:
        k = min(_MOST_BAYESIAN_COMPONENTS, n_rows) if self.k == "auto" else max(self.counts)
        return Options(max(k, 1), "full" if self.covariance == "auto" else self.families, prior=None)


@dataclass(frozen=True)
class Outputs:
    model: Path | None
    plot: Path | None
    report: Path | None
    table: Path | None
    as_json: bool


def _counts(text: str) -> Any:
    if text == "auto":
        return text
    matches = [re.fullmatch(r"\s*(\d{1,6})\s*(?:(?:-|:|\.\.)\s*(\d{1,6}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0) for match in matches]
    if not all(ranges) or min(counts[0] for counts in ranges) < 1:
        raise ValueError(
            f"-k takes a number of at least 1, a range such as 1-9, a list such as 2,4, or auto; got {text!r}."
        )
    return [k for counts in ranges for k in counts]


def _pairs(text: str, option: str, example: str) -> dict[str, str]:
    pairs = [[side.strip() for side in part.split("=")] for part in text.split(",") if part.strip()]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError(f"{option} takes pairs such as {example}, with commas between them; got {text!r}.")
    return dict(map(tuple, pairs))  # type: ignore[arg-type]


def _family_names(text: str) -> Any:
    names = [name.strip().upper() if len(name.strip()) <= 3 else name.strip().lower() for name in text.split(",")]
    return names if len(names) > 1 else names[0]


def _prior(text: str) -> Any:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    if not Path(text).is_file():
        raise ValueError(f"--prior takes auto, none or a model file to adapt from; there is no file {text!r}.")
    return Mixture.load(text)


def check_combination(source: Source, request: Request, outputs: Outputs) -> None:
    method = request.method
    check_choice("--method", method, METHODS)
    check_choice("--criterion", request.criterion, CRITERIA if method == "em" else ("bic",))
    _counts(request.k)
    split = "--by" if source.by is not None else "--each-column"
    known = {"--errors": source.errors, "--upper": source.upper, "--window": source.window}
    clashes: dict[str, dict[str, Any]] = {
        f"--method {method}": {
            "--prior": method != "em" and not is_auto(_prior(request.prior)),
            "--noise": method == "bayes" and request.noise is True,
            "--no-noise": method == "moments" and request.noise is False,
            "--bootstrap": method == "bayes" and request.replicates,
            "--test": method != "em" and request.test_replicates,
            "--table": method != "em" and outputs.table and not source.is_split,
            split: method == "moments" and source.is_split,
            **(known if method != "em" else {}),
        },
        "--errors": {"--upper": source.upper, "--window": source.window} if source.errors else {},
        "--device": known if source.device != "cpu" else {},
        split: {
            **known,
            "--bootstrap": request.replicates,
            "--test": request.test_replicates,
            "--plot": outputs.plot,
            "--report": outputs.report,
            "--scheduler": source.scheduler,
            "--device": source.device != "cpu",
        }
        if source.is_split
        else {},
    }
    for other, options in clashes.items():
        if refused := [option for option, is_given in options.items() if is_given]:
            raise ValueError(f"{refused[0]} cannot be used with {other}.")
