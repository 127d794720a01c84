"""The columns that gaussmix predict adds to a table."""

import functools
from contextlib import ExitStack
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.cli.console import notice
from gaussmix.cli.many import Models, rows_by_group
from gaussmix.data.known import with_extras
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.data.tables.reader import Files
from gaussmix.distribution.mixture import Mixture
from gaussmix.estep.base import EStep
from gaussmix.words import some

_WHOLE_NUMBERS = ("component", "group")


class Predictor:
    """For one model. Some columns are there only if it has something to put in them."""

    def __init__(self, mixture: Mixture, with_probabilities: bool, kind: str | None = None) -> None:
        """`kind` is that of the columns that follow the features: "errors" or "upper"."""
        self.kind = kind
        self.density, (peaks, self._groups) = mixture._with_noise, mixture.modes()
        self._probabilities = [f"probability_{c}" for c in range(mixture.n_components * with_probabilities)]
        self.names = ["component", "probability", "log_density"]
        self.names += ["group"] if len(peaks) < mixture.n_components else []
        self.names += [] if self.density.noise is None else ["outlier_probability"]
        self.names += self._probabilities
        self.whole_numbers = set(_WHOLE_NUMBERS)
        self._window = mixture._fit.get("window")

    def lines(self, e_step: EStep, block: Block) -> dict[str, Array]:
        scores, noise = e_step.score(block, bool(self._probabilities)), self.density.noise
        found = {
            "component": scores.labels,
            "probability": scores.probabilities,
            "log_density": scores.log_densities if noise is None else e_step.logpdf_beside(noise, block),
            "group": self._groups[scores.labels.astype(np.intp)],
            "outlier_probability": 0.0 if noise is None else e_step.noise_probabilities(noise, block),
        }
        if scores.responsibilities is not None:
            found.update(zip(self._probabilities, scores.responsibilities.T, strict=True))
        is_seen = counted_weights(block) > 0
        return {name: np.where(is_seen, line, np.nan) for name, line in found.items()}

    def columns(self, files: Files, i: int) -> list[Array]:
        """For file i. They are on disk, so that memory stays bounded however many rows there are."""

        def append(lines: dict[str, Array]) -> None:
            for file, name in zip(opened, self.names, strict=True):
                file.write(lines[name].tobytes())

        # Written plainly and mapped afterwards: on a full disk, writing through a map would kill the process.
        wide, d = files.rows(only=i), self.density.params.layout.d
        rows: Any = wide
        if self.kind or self._window:
            rows = with_extras(wide, d, files.names and files.names[:d], self.kind, self._window, checks_window=False)
        paths = [files.database.new_file(".bin") for _ in self.names]
        try:
            with ExitStack() as stack:
                opened = [stack.enter_context(path.open("wb")) for path in paths]
                rows.visit(functools.partial(self.lines, self.density.e_step(rows)), append, self.density.cost)
        except OSError as error:
            raise ValueError(
                f"Cannot keep the predictions in {files.database.folder.parent}: {error.strerror}. Set TMPDIR "
                "elsewhere."
            ) from None
        return [np.memmap(path, np.float64, "r") for path in paths]


class ManyPredictor:
    """Each row is scored by its group's model. With a model for each column, the names start with the column's."""

    def __init__(self, models: Models, with_probabilities: bool) -> None:
        self._models = models
        self._predictors = {key: Predictor(mixture, with_probabilities) for key, mixture in models.fitted.items()}
        self._prefixes = {key: "" if key.column is None else f"{key.column}_" for key in self._predictors}
        self._places = {name: j for j, name in enumerate(models.columns)}
        keys = sorted(self._predictors, key=lambda key: self._places.get(key.column or "", 0))
        names = (self._prefixes[key] + name for key in keys for name in self._predictors[key].names)
        self.names = list(dict.fromkeys(names))
        self.whole_numbers = {prefix + name for prefix in self._prefixes.values() for name in _WHOLE_NUMBERS}

    def columns(self, files: Files, i: int) -> list[Array]:
        rows, by = files.rows(only=i), self._models.by
        if not isinstance(rows, ArrayRows):
            raise ValueError("A file of many models needs data that fits in memory. Split the file.")
        groups: dict = {None: slice(None)} if by is None else rows_by_group(files.labels(by, only=i))
        known = {key.group for key in self._predictors}
        if unknown := [repr(name) for name in groups if name not in known]:
            if len(unknown) == len(groups) and len(files.tables) == 1:
                raise ValueError(f"No {by} in {files.tables[i].label} has a model: it has {some(unknown)}.")
            notice(f"There is no model for the {by} {some(unknown)}.")
        found = {name: np.full(rows.n_rows, np.nan) for name in self.names}
        for key, predictor in self._predictors.items():
            if key.group in groups:
                members = groups[key.group]
                values = (
                    rows.values[members] if key.column is None else rows.values[members][:, [self._places[key.column]]]
                )
                for name, line in predictor.lines(predictor.density.e_step(ArrayRows(values)), Block(values)).items():
                    if (name := self._prefixes[key] + name) in found:
                        found[name][members] = line
        return list(found.values())
