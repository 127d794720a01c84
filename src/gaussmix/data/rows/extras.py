"""Rows that carry more than their values, such as each value's measurement error or upper bound.

The extras are further columns of any other source, so files, Dask and sampling keep them with their rows.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.base import Rows, Sample, Summary
from gaussmix.data.rows.block import Block

Shapes = Mapping[str, tuple[int, ...]]


def _split(wide: Array, d: int, shapes: Shapes) -> tuple[Array, dict[str, Array]]:
    extras, start = {}, d
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        extras[name] = read_only(wide[:, start:stop]).reshape(len(wide), *shape)
        start = stop
    return read_only(wide[:, :d]), extras


def _call_on_split(
    function: Callable[[Block], Any], d: int, shapes: Shapes, names: Any, has_gaps: bool | None, wide: Block
) -> Any:
    values, extras = _split(wide.as_type(float), d, shapes)
    return function(Block(values, wide.weights, wide.start, names, has_gaps, extras))


class RowsWithExtras(Rows):
    """`shapes` names the extras in the order of the source's last columns, each with its shape for one row."""

    def __init__(self, source: Rows, shapes: Shapes) -> None:
        self.source, self.on_device = source, source.on_device
        self.extra_shapes = shapes
        self.n_rows = source.n_rows
        n_extras = sum(map(math.prod, shapes.values()))
        if n_extras >= source.n_columns:
            raise ValueError(
                f"The {' and '.join(shapes)} take {n_extras} columns after the values, but the data has only "
                f"{source.n_columns}."
            )
        self.n_columns = source.n_columns - n_extras
        self.names = source.names and source.names[: self.n_columns]
        self.n_jobs, self.weighted, self.in_memory = source.n_jobs, source.weighted, source.in_memory

    def _on_wide_blocks(self, function: Callable[[Block], Any]) -> Callable[[Block], Any]:
        return functools.partial(_call_on_split, function, self.n_columns, self.extra_shapes, self.names, self.has_gaps)

    def reduce(self, function: Callable[[Block], Summary], cost: float = 1.0) -> Summary:
        return self.source.reduce(self._on_wide_blocks(function), cost)

    def map(self, function: Callable[[Block], Array], cost: float, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.source.map(self._on_wide_blocks(function), cost, shape, dtype)

    def take(self, indices: Array) -> Array:
        return self.source.take(indices)

    def _as_sample(self, taken: Array, weights: Array, is_complete: bool) -> Sample:
        values, extras = _split(taken, self.n_columns, self.extra_shapes)
        return Sample(values, read_only(weights), is_complete, extras)
