"""Files as a Dask array. Workers read Parquet themselves; text, and columns that need more, are read here and sent."""

from typing import Any

import dask
import dask.array as da
import duckdb
import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.dask import DaskRows
from gaussmix.data.tables.formats import ParquetTable
from gaussmix.data.tables.pieces import mark_missing, split_weights
from gaussmix.data.tables.reader import Files
from gaussmix.data.tables.sql import blaming


def _read(query: str, label: str, missing: tuple[float, ...]) -> Array:
    with blaming(label), duckdb.connect(config={"threads": 1}) as connection:
        return mark_missing(np.stack(list(connection.execute(query).fetchnumpy().values()), axis=1), missing)


def cluster_rows(files: Files, weights: str | None, client: Any) -> DaskRows:
    parts = []
    for piece in files.pieces(weights):
        if isinstance(piece.table, ParquetTable) and not (piece.logs or piece.zeros or piece.table.open_ended):
            values = dask.delayed(_read)(piece.query, piece.table.label, piece.table.missing_numbers)
        else:
            values = dask.delayed(client.scatter(piece.values(), hash=False))
        parts.append(da.from_delayed(values, (piece.n_rows, len(piece.columns)), float))
    array = da.concatenate(parts)
    if weights is None:
        return DaskRows(array, names=files.names)
    return DaskRows(array[:, :-1], array.map_blocks(_weights, drop_axis=1, dtype=float), files.names)


def _weights(values: Array) -> Any:
    return split_weights(values, True)[1]
