"""Rows in a Dask array or frame, on the user's own scheduler. Only summaries and samples travel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from gaussmix.arrays import Array
from gaussmix.data.rows.array import block_length
from gaussmix.data.rows.base import Rows, Summary, add
from gaussmix.data.rows.block import Block, cut_blocks, unmasked
from gaussmix.data.rows.extras import as_columns

_FAN_IN = 8
_WEIGHT_COLUMN = "__sample_weight__"
_NO_FIXED_ORDER = (
    "These rows come from a shuffle, set_index or merge, so their order changes each time they are computed, and "
    "separate weights cannot follow it. Pass a frame and name its column of weights, or persist the frame first."
)


class _Job:
    """A block function with its settings, as one opaque value, so that it is sent to each worker once."""

    def __init__(self, function: Callable[[Block], Any], *settings: Any) -> None:
        self.function, self.settings = function, settings


def _reduce_partition(job: _Job, values: Array, weights: Array | None, start: int) -> Summary | None:
    # Serial: the scheduler decides how many tasks run at once.
    return _add_all(*map(job.function, cut_blocks(values, weights, start, *job.settings)))


def _add_all(*summaries: Summary | None) -> Summary | None:
    return functools.reduce(add, (summary for summary in summaries if summary is not None), None)


def _map_partition(values: Array, job: _Job, shape: tuple[int, ...], result_type: Any, block_id: Any = None) -> Array:
    try:
        results = [job.function(block) for block in cut_blocks(values, None, 0, *job.settings)]
    except ValueError as error:  # A lazy frame does not know where its partitions start.
        raise ValueError(f"Counting rows from the start of partition {block_id[0]}: {error}") from None
    return np.concatenate([np.empty((0, *shape)), *results]).astype(result_type)


def _take(values: Array, indices: Array) -> Array:
    return unmasked(values[indices])


def _map_frame(frame: Any, job: _Job, shape: tuple[int, ...], result_type: Any, partition_info: Any) -> Any:
    import pandas as pd

    values = frame.to_numpy(np.float64, na_value=np.nan).reshape(len(frame), -1 if len(frame) else 1)
    result = _map_partition(values, job, shape, result_type, [partition_info["number"]])
    return (pd.DataFrame if shape else pd.Series)(result, index=frame.index)


def _sorted_rows(values: Array) -> Array:
    return values[np.lexsort(values.T)]


def _as_array(collection: Any) -> Any:
    if isinstance(collection, da.Array):
        return collection
    if not hasattr(collection, "to_dask_array"):
        return (collection.to_dataarray().T if hasattr(collection, "data_vars") else collection).data  # xarray
    for name, dtype in collection.dtypes.items() if collection.ndim == 2 else [(collection.name, collection.dtype)]:
        held = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
        if held.kind not in "fiub" and held != np.dtype(object):
            raise ValueError(f"Column {name!r} holds {dtype} values, not numbers. Leave it out or convert it.")
    return collection.astype(np.float64).to_dask_array()


def _is_shuffled(array: Any) -> bool:
    """Whether it comes from a shuffle, as `set_index` and `merge` do. Each run of one puts the rows in a new order."""
    steps = " ".join({key_split(key) for key in array.__dask_graph__()})
    return "barrier" in steps and "rechunk" not in steps  # Rechunking has a barrier too, but keeps the order.


def _with_lengths(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


class DaskRows(Rows):
    def __init__(self, X: Any, weights: Any = None, names: tuple[str, ...] | None = None) -> None:
        self.names = names
        if isinstance(weights, str):
            if weights not in getattr(X, "columns", ()):
                raise ValueError(f"sample_weight is {weights!r}, but the Dask collection has no such column.")
            X, weights = X.drop(columns=weights), X[weights]
        if all(isinstance(name, str) for name in getattr(X, "columns", [0])):
            self.names = tuple(X.columns)
        array = _as_array(X)
        if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
            raise ValueError(
                f"Expected rows of numbers, but the Dask array has {array.ndim} axes of {array.dtype} values."
            )
        array = array[:, None] if array.ndim == 1 else array
        self.array = array.rechunk({1: -1}) if array.numblocks[1] > 1 else array
        self.n_columns, self.weights, self.weighted = array.shape[1], weights, weights is not None
        self.dtype = np.float32 if array.dtype == np.float32 else np.float64
        self._shuffled = X if hasattr(X, "map_partitions") and _is_shuffled(self.array) else None

    def _in_fixed_order(self) -> tuple[Any, Any]:
        """A shuffled frame's values and weights, from one run of the shuffle, and in the same order in every pass."""
        frame: Any = self._shuffled
        if self.weights is None:
            return self.array.map_blocks(_sorted_rows, dtype=np.float64), None
        if not (hasattr(self.weights, "map_partitions") and _is_shuffled(_as_array(self.weights))):
            raise ValueError(_NO_FIXED_ORDER)
        frame = frame if frame.ndim == 2 else frame.to_frame()
        both = _as_array(frame.assign(**{_WEIGHT_COLUMN: self.weights})).map_blocks(_sorted_rows, dtype=np.float64)
        both = _with_lengths(both)
        return both[:, :-1], both[:, -1]

    @functools.cached_property
    def _partitions(self) -> list[tuple[Any, Any, int, int]]:
        """Each one's values, weights, first row and length. A frame is read once to find the lengths."""
        array, given = (self.array, self.weights) if self._shuffled is None else self._in_fixed_order()
        array = _with_lengths(array)
        lengths = array.chunks[0]
        if not sum(lengths):
            raise ValueError("The data is empty: the Dask collection has 0 rows.")
        starts = np.cumsum([0, *lengths]).tolist()
        weights: Any = [None] * len(lengths)
        if given is not None:
            given = _with_lengths(_as_array(given)) if dask.is_dask_collection(given) else np.asarray(given)
            if self._shuffled is None and any(map(_is_shuffled, filter(dask.is_dask_collection, [array, given]))):
                raise ValueError(_NO_FIXED_ORDER)
            if given.shape != (starts[-1],):
                raise ValueError(f"sample_weight has shape {given.shape}, but the data has {starts[-1]} rows.")
            weights = da.asarray(given).rechunk((lengths,)).to_delayed()
        parts = zip(array.to_delayed().ravel(), weights, starts, lengths, strict=False)
        return [part for part in parts if part[3]]

    @functools.cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return sum(part[3] for part in self._partitions)

    def beside(self, extra: Any, kind: str) -> DaskRows:
        """With the columns of `extra` after its own."""
        other = _as_array(extra) if dask.is_dask_collection(extra) else da.asarray(np.asarray(extra, float))
        if _is_shuffled(self.array) or _is_shuffled(other):
            raise ValueError(
                f"These rows come from a shuffle, so {kind} cannot follow their order. Persist them first."
            )
        own = _with_lengths(self.array)
        columns = as_columns(kind, _with_lengths(other), *own.shape).rechunk((own.chunks[0], -1))
        return DaskRows(da.concatenate([own, columns], axis=1).astype(float), self.weights)

    def _job(self, function: Callable[[Block], Any], cost: float) -> _Job:
        return _Job(function, self.names, self.has_gaps, block_length(2**30, self.n_columns, cost))

    def reduce(self, function: Callable[[Block], Summary], cost: float = 1.0) -> Summary:
        job = dask.delayed(self._job(function, cost), pure=False, traverse=False)
        level = [dask.delayed(_reduce_partition, pure=False)(job, *part[:3]) for part in self._partitions]
        while len(level) > 1:
            level = [dask.delayed(_add_all, pure=False)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return tuple(np.array(part) if isinstance(part, np.ndarray) else part for part in level[0].compute())

    def map(self, function: Callable[[Block], Array], cost: float, shape: tuple[int, ...], dtype: Any) -> Any:
        """A lazy Dask array. A shuffled frame gets a series or a frame, whose index says which row is which."""
        if self._shuffled is not None:
            settings = {"job": self._job(function, cost), "shape": shape, "result_type": dtype}
            meta = _map_frame(self._shuffled._meta, **settings, partition_info={"number": 0})
            return self._shuffled.map_partitions(functools.partial(_map_frame, **settings), meta=meta)
        return self.array.map_blocks(
            functools.partial(_map_partition, job=self._job(function, cost), shape=shape, result_type=dtype),
            chunks=(self.array.chunks[0], *((size,) for size in shape)),
            drop_axis=() if shape else 1,
            new_axis=list(range(2, 1 + len(shape))) or None,
            meta=np.empty((0, *shape), dtype),
        )

    def take(self, indices: Array) -> Array:
        picks = []
        for values, _, start, length in self._partitions:
            low, high = np.searchsorted(indices, [start, start + length])
            if high > low:
                picks.append(dask.delayed(_take, pure=False)(values, indices[low:high] - start))
        return np.concatenate(dask.compute(*picks))
