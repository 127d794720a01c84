"""gaussmix fit --by and --each-column: many models, their tidy table and their file."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.data.tables.reader import in_natural_order
from gaussmix.distribution.mixture import Mixture
from gaussmix.files import PathLike, reading_document
from gaussmix.fitting.many import Outcome
from gaussmix.text.describe import column_names

KIND, FORMAT_VERSION = "mixtures", 1
_OF_THE_FIT = ("n_rows", "covariance_type", "log_likelihood", "bic", "lower_bound", "outlier_fraction")


class Key(NamedTuple):
    """Which data set. A part that the sets were not split by is None."""

    group: str | None
    column: str | None

    def __str__(self) -> str:
        return "/".join(repr(part) for part in self if part is not None)


def rows_by_group(labels: Array) -> dict[str, Array]:
    """The numbers of each group's rows. An empty label is no group."""
    names, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members = dict(zip(names.tolist(), np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1]), strict=True))
    return {name: members[name] for name in in_natural_order(members) if name}


def split(rows: Rows, names: Sequence[str], labels: Array | None, each_column: bool) -> dict[Key, Rows]:
    if not isinstance(rows, ArrayRows):
        raise ValueError("--by and --each-column need data that fits in memory. Split the file, and fit each part.")
    groups: dict[Any, Any] = {None: slice(None)} if labels is None else rows_by_group(labels)
    if not groups:
        raise ValueError("The column of --by is empty.")
    sets: dict[Key, Rows] = {}
    for group, members in groups.items():
        values, weights = rows.values[members], None if rows.weights is None else rows.weights[members]
        for j, name in enumerate(names) if each_column else ():
            sets[Key(group, name)] = ArrayRows(values[:, j : j + 1], weights, (name,), rows.n_jobs)
        if not each_column:
            sets[Key(group, None)] = ArrayRows(values, weights, tuple(names), rows.n_jobs)
    return sets


class Models(NamedTuple):
    by: str | None  # the column of the groups
    outcomes: dict[Key, Outcome]

    @property
    def fitted(self) -> dict[Key, Mixture]:
        return {key: outcome for key, outcome in self.outcomes.items() if isinstance(outcome, Mixture)}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*(own.feature_names or () for own in self.fitted.values()))))

    def document(self) -> dict[str, Any]:
        entries = [
            key._asdict() | ({"mixture": own._document()} if isinstance(own, Mixture) else {"error": str(own)})
            for key, own in self.outcomes.items()
        ]
        return {"format": f"gaussmix.{KIND}", "version": FORMAT_VERSION, "by": self.by, "models": entries}

    @classmethod
    def load(cls, path: PathLike) -> Models:
        with reading_document(path, KIND, FORMAT_VERSION) as document:
            outcomes: dict[Key, Outcome] = {
                Key(entry["group"], entry["column"]): (
                    Mixture._from_document(entry["mixture"]) if "mixture" in entry else ValueError(entry["error"])
                )
                for entry in document["models"]
            }
            return cls(document["by"], outcomes)

    def _records(self, key: Key, outcome: Outcome) -> list[dict[str, Any]]:
        which = {name: part for name, part in key._asdict().items() if part is not None}
        if not isinstance(outcome, Mixture):
            return [{**which, "note": f"Not fitted. {outcome}"}]
        of_fit = {name: outcome._fit[name] for name in _OF_THE_FIT if name in outcome._fit}
        endings = [""] if key.column is not None else [f"_{name}" for name in column_names(outcome)]
        parts = outcome.weights.tolist(), outcome.means.tolist(), np.sqrt(outcome.variances).tolist()
        return [
            {
                **which,
                "n_components": outcome.n_components,
                "component": c,
                "weight": weight,
                **{f"mean{ending}": mean for ending, mean in zip(endings, means, strict=True)},
                **{f"sd{ending}": deviation for ending, deviation in zip(endings, deviations, strict=True)},
                **of_fit,
                "note": " ".join(outcome._fit.get("warnings", ())) or None,
            }
            for c, (weight, means, deviations) in enumerate(zip(*parts, strict=True))
        ]

    def table(self) -> dict[str, list[Any]]:
        """A row for each component of each model, and one for each set that has no model."""
        records = [record for key, outcome in self.outcomes.items() for record in self._records(key, outcome)]
        names = [name for name in dict.fromkeys(itertools.chain(*records)) if name != "note"] + ["note"]
        heading = self.by if self.by is not None and self.by.lower() not in map(str.lower, names) else "group"
        return {heading if name == "group" else name: [record.get(name) for record in records] for name in names}
