"""Rows that carry more than their values, such as each value's measurement error or upper bound.

The extras are further columns of any other source, so files, Dask and sampling keep them with their rows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import LocalRows, Rows, Sample, Summary
from gaussmix.data.rows.block import Block

Shapes = Mapping[str, tuple[int, ...]]
Prepare = Callable[[Array, int], Array]  # takes some of the source's rows, and the number of the first


def as_columns(kind: str, extra: Any, n: int, d: int) -> Any:
    """A user's "errors" or "upper" for (n, d) rows, checked and with one line for each. It may be a Dask array."""
    shape = (n, 1) if extra.shape == (n,) and d == 1 else extra.shape
    if shape != (n, d) and (kind != "errors" or shape != (n, d, d)):
        wanted = f"{(n, d)} for deviations or {(n, d, d)} for covariances" if kind == "errors" else f"{(n, d)}, like X"
        raise ValueError(f"{kind} has shape {shape}, but needs {wanted}.")
    if shape[1:] == (1, 1):  # One column's matrices are variances.
        extra = np.sign(extra) * np.sqrt(abs(extra))
    return extra.reshape(n, -1)


def blurs(extras: Mapping[str, Array]) -> Array:
    """As (n, d): each value's error, or the width of its interval. It is 0 where the value is exact."""
    if "bounds" in extras:
        return extras["bounds"][:, 1] - extras["bounds"][:, 0]
    errors = extras["errors"]
    return errors if errors.ndim == 2 else np.sqrt(np.abs(np.diagonal(errors, axis1=1, axis2=2)))


def split(wide: Array, d: int, shapes: Shapes) -> tuple[Array, dict[str, Array]]:
    extras, start = {}, d
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        extras[name] = read_only(wide[:, start:stop]).reshape(len(wide), *shape)
        start = stop
    return read_only(wide[:, :d]), extras


def _call_on_split(function: Callable[[Block], Any], form: _Form, has_gaps: bool | None, wide: Block) -> Any:
    values, extras = split(form.prepare(wide.as_type(float), wide.start), form.d, form.shapes)
    return function(Block(values, wide.weights, wide.start, form.names, has_gaps, extras))


def _as_it_is(wide: Array, start: int) -> Array:
    return wide


class _Form(NamedTuple):
    d: int
    shapes: Shapes
    names: tuple[str, ...] | None
    prepare: Prepare


class RowsWithExtras(Rows):
    """`shapes` names the extras in the order of the source's last columns, each with its shape for one row.

    A source that is not yet in that form comes with a `preparation`: the number of values, and what puts it so.
    """

    def __init__(
        self,
        source: Rows,
        shapes: Shapes,
        window: Array | None = None,
        names: tuple[str, ...] | None = None,
        preparation: tuple[int, Prepare] | None = None,
    ) -> None:
        self.source, self.on_device, self.extra_shapes, self.window = source, source.on_device, shapes, window
        n_extras = sum(map(math.prod, shapes.values()))
        self.n_columns, prepare = preparation or (source.n_columns - n_extras, _as_it_is)
        if self.n_columns < 1:
            raise ValueError(
                f"The {' and '.join(shapes)} take {n_extras} columns after the values, but the data has only "
                f"{source.n_columns}."
            )
        self.names = names or (source.names and source.names[: self.n_columns])
        self.n_jobs, self.weighted, self.in_memory = source.n_jobs, source.weighted, source.in_memory
        self._form = _Form(self.n_columns, shapes, self.names, prepare)

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self.source.n_rows

    def _on_wide_blocks(self, function: Callable[[Block], Any]) -> Callable[[Block], Any]:
        return functools.partial(_call_on_split, function, self._form, self.has_gaps)

    def reduce(self, function: Callable[[Block], Summary], cost: float = 1.0) -> Summary:
        return self.source.reduce(self._on_wide_blocks(function), cost)

    def map(self, function: Callable[[Block], Array], cost: float, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.source.map(self._on_wide_blocks(function), cost, shape, dtype)

    def visit(self, function: Callable[[Block], Any], deliver: Callable[[Any], object], cost: float) -> None:
        assert isinstance(self.source, LocalRows)
        self.source.visit(self._on_wide_blocks(function), deliver, cost)

    def take(self, indices: Array) -> Array:
        _ = self.survey  # It would name a wrong row by its true number.
        return self._form.prepare(self.source.take(indices), 0)

    def _as_sample(self, taken: Array, weights: Array, is_complete: bool) -> Sample:
        values, extras = split(taken, self.n_columns, self.extra_shapes)
        return Sample(values, read_only(weights), is_complete, extras)


def rows_of(sample: Sample, source: Rows) -> Rows:
    """A sample as a source of rows, with what else was known of them."""
    weights = None if (sample.weights == 1).all() else sample.weights
    if not sample.extras and source.window is None:
        return ArrayRows(sample.values, weights, source.names, source.n_jobs)
    wide = np.hstack([sample.values, *(extra.reshape(len(extra), -1) for extra in sample.extras.values())])
    return RowsWithExtras(
        ArrayRows(wide, weights, None, source.n_jobs), source.extra_shapes, source.window, source.names
    )
