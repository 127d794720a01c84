"""From whatever a user passes as X to a source of rows."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.known import Known, with_extras
from gaussmix.data.rows.array import ArrayRows, Columns
from gaussmix.data.rows.base import LocalRows, Rows
from gaussmix.data.rows.block import unmasked
from gaussmix.data.rows.extras import as_columns
from gaussmix.data.rows.threads import check_n_jobs
from gaussmix.notices import FileNotice

_DLPACK_CUDA = 2
ModelColumns = tuple[Sequence[str] | None, int]  # their names and their number


def _table_columns(table: Any) -> tuple[Columns, tuple[str, ...] | None]:
    import narwhals as nw

    if not len(table.columns):
        raise ValueError("The table has no columns.")
    columns = []
    for series in table.iter_columns():
        column = series.to_numpy()
        if column.dtype.kind in "fiub":
            columns.append(column)
        elif series.dtype.is_numeric() or series.dtype == nw.Boolean or series.null_count() == len(series):
            columns.append(series.cast(nw.Float64).to_numpy())
        elif column.dtype == object and all(
            isinstance(cell, Real | Decimal) for cell in series.drop_nulls().to_numpy()
        ):
            columns.append(np.where(series.is_null().to_numpy(), np.nan, column).astype(np.float64))
        else:
            raise ValueError(
                f"Column {series.name!r} holds {series.dtype} values, not numbers. Leave it out or convert it."
            )
    named = all(isinstance(name, str) for name in table.columns)
    return Columns(columns), tuple(table.columns) if named else None


def _matrix(X: Any) -> Array:
    if hasattr(X, "tocsr"):
        raise TypeError("Sparse data is not supported, because a Gaussian is dense. Convert it with X.toarray().")
    values = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
    if values.dtype.kind in "mMV":
        raise ValueError(f"The data holds {values.dtype} values, not numbers. Convert it to a numeric array.")
    if values.dtype.kind not in "fiub":
        values = values.astype(np.float64)
    if values.ndim > 2:
        raise ValueError(f"Expected rows and columns, but the data has shape {values.shape}. Reshape it to 2-D.")
    return values if values.ndim == 2 else values.reshape(-1, 1)


def _values_and_names(X: Any) -> tuple[Array | Columns, tuple[str, ...] | None]:
    if not isinstance(X, np.ndarray | list | tuple | float | int):
        import narwhals as nw

        table = nw.from_native(X, pass_through=True, allow_series=True)
        if isinstance(table, nw.Series):
            columns, _ = _table_columns(table.alias("values").to_frame())
            return columns, (table.name,) if isinstance(table.name, str) and table.name else None
        if isinstance(table, nw.LazyFrame):
            table = table.collect()
        if isinstance(table, nw.DataFrame):
            return _table_columns(table)
    return _matrix(X), None


def _is_path(X: Any) -> bool:
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, str | os.PathLike)


def _file_rows(
    X: Any,
    sample_weight: Any,
    n_jobs: int | None,
    like: ModelColumns | None,
    extra: tuple[str, Mapping[str, str]] | None = None,
) -> Rows:
    from gaussmix.data.tables.reader import Files

    files = Files(X if isinstance(X, list | tuple) else [X], n_jobs=n_jobs)
    by_name = isinstance(sample_weight, str)
    if like is None:
        files.choose(exclude=list(extra[1].values()) if extra else (), weights=sample_weight if by_name else None)
    else:
        files.match(*like)
    if extra:
        files.add_extras(*extra)
    rows = files.rows(
        sample_weight if by_name or sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    )
    if files.notes:
        warnings.warn(" ".join([*files.notes, f"Using {files.describe()}."]), FileNotice, stacklevel=5)
    return rows


def _gpu_rows() -> Any:
    try:
        from gaussmix.data.rows import device
    except ImportError as error:
        raise ValueError(
            f"The GPU path needs PyTorch and Triton ({error}). In the gaussmix checkout, run: pip install '.[gpu]'"
        ) from None
    return device


def on_device(rows: Rows, device: str | None) -> Rows:
    """Host rows, with their passes on the named device."""
    if device is None or str(device) == "cpu" or rows.on_device:
        return rows
    if not re.fullmatch(r"cuda(:\d+)?", str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or such as 'cuda:1'; got {device!r}.")
    if not isinstance(rows, LocalRows):
        raise ValueError("The GPU path does not cover Dask collections. Use the CPU, or pass files or an array.")
    return _gpu_rows().MovedRows(rows, _gpu_rows().find_device(str(device)))


def as_rows(
    X: Any,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    like: ModelColumns | None = None,
    device: str | None = None,
) -> Rows:
    """From files, the columns taken are those `like` a model's, or else the numeric ones."""
    check_n_jobs(n_jobs)
    if hasattr(type(X), "__dlpack_device__") and X.__dlpack_device__()[0] == _DLPACK_CUDA:
        if str(device) == "cpu":
            raise ValueError("The data is on the GPU, and device='cpu' does not move it. Pass a copy on the host.")
        return _gpu_rows().TensorRows(X, sample_weight)
    return on_device(_host_rows(X, sample_weight, n_jobs, like), device)


def known_rows(
    X: Any,
    sample_weight: Any,
    known: Known,
    n_jobs: int | None,
    device: str | None,
    like: ModelColumns | None = None,
) -> Rows:
    """As `as_rows`, with what else is known. Rows `like` a model's are to be scored, and may be outside its window."""
    known.check()
    kind, extra = ("upper", known.upper) if known.errors is None else ("errors", known.errors)
    if (extra is None and known.window is None) or (isinstance(X, Rows) and not X.is_plain):
        return as_rows(X, sample_weight, n_jobs, like, device)
    if isinstance(extra, Mapping) and _is_path(X):
        rows = _file_rows(X, sample_weight, n_jobs, like, (kind, extra))
        d = rows.n_columns // 2
    else:
        rows = as_rows(X, sample_weight, n_jobs, like)
        if isinstance(extra, Mapping) and isinstance(rows, ArrayRows) and rows.names:
            rows, extra = _parted(rows, kind, extra)
        d = rows.n_columns
    if rows.on_device or str(device or "cpu") != "cpu":
        raise ValueError("errors, upper and window are not supported on the GPU. Use the CPU.")
    if like is not None and d != like[1]:
        return rows  # The caller names the mismatch.
    wide = rows if extra is None or d < rows.n_columns else _beside(rows, kind, extra)
    names = rows.names and rows.names[:d]
    return with_extras(wide, d, names, None if extra is None else kind, known.window, checks_window=like is None)


def _parted(rows: ArrayRows, kind: str, partners: Mapping[str, str]) -> tuple[Rows, Array]:
    """A table's features, and the columns that `partners` names for them. A feature with none is exact."""
    names, values = list(rows.names or ()), rows.take(np.arange(rows.n_rows))
    if unknown := [name for name in (*partners, *partners.values()) if name not in names]:
        raise ValueError(f"{kind} names {unknown[0]!r}, but the table has no such column.")
    kept = [name for name in names if name in partners or name not in partners.values()]
    extra = values[:, [names.index(partners.get(name, name)) for name in kept]]
    if kind == "errors":
        extra[:, [name not in partners for name in kept]] = 0.0
    return ArrayRows(values[:, [names.index(name) for name in kept]], rows.weights, tuple(kept), rows.n_jobs), extra


def _in_order(extra: Any, names: Sequence[str] | None) -> Array:
    """As an array. Where it is labelled with the features' own names, those say which is which."""
    if np.ndim(extra) == 2 and not isinstance(extra, np.ndarray):
        table, labels = _values_and_names(extra)
        values = table[:].astype(table.dtype)
    else:
        values, labels = np.asanyarray(extra), tuple(extra.keys()) if hasattr(extra, "keys") else None
    is_labelled = labels is not None and names is not None and len(labels) == len(names) and set(labels) == set(names)
    return values[..., [(labels or ()).index(name) for name in names or ()]] if is_labelled else values


def _beside(rows: Rows, kind: str, extra: Any) -> Rows:
    """The rows, followed by the columns of `extra`."""
    if isinstance(extra, Mapping | str):
        raise ValueError(
            f"{kind} can name columns only of files and tables, as {{'x': 'x_{kind}'}}. Pass the numbers themselves."
        )
    given, n, d = (
        extra if hasattr(extra, "__dask_graph__") else _in_order(extra, rows.names),
        rows.n_rows,
        rows.n_columns,
    )
    if kind == "errors" and isinstance(given, np.ndarray) and given.shape in ((), (d,)) and (n, d) != (given.size, 1):
        given = np.broadcast_to(given, (n, d))  # the same for every row
    if hasattr(rows, "beside"):
        return rows.beside(given, kind)
    if not isinstance(rows, ArrayRows):
        raise ValueError(
            f"These files do not fit in memory, so {kind} must name their columns, as {{'x': 'x_{kind}'}}."
        )
    own, values = rows.take(np.arange(n)), as_columns(kind, unmasked(np.asanyarray(given)), n, d)
    # Bounds that differ only by rounding to float32 are equal.
    if kind == "upper" and np.float32 in (rows.dtype, given.dtype):
        with np.errstate(over="ignore"):
            values = np.where(own.astype(np.float32) == values.astype(np.float32), own, values)
    return ArrayRows(np.hstack([own, values]), rows.weights, None, rows.n_jobs, rows.dtype)


def _host_rows(X: Any, sample_weight: Any, n_jobs: int | None, like: ModelColumns | None) -> Rows:
    if isinstance(X, Rows):
        return X
    if X is None:
        raise ValueError("Expected data, but got None.")
    if _is_path(X):
        return _file_rows(X, sample_weight, n_jobs, like)
    if hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None:  # An xarray has the method either way.
        from gaussmix.data.rows.dask import DaskRows

        return DaskRows(X, sample_weight)
    if isinstance(sample_weight, str):
        raise ValueError("sample_weight can name a column only of files or a Dask frame. Pass the weights themselves.")
    values, names = _values_and_names(X)
    if 0 in values.shape:
        what = "sample(s)" if values.shape[0] == 0 else "feature(s)"
        raise ValueError(f"The data is empty: 0 {what} (shape={values.shape}) while a minimum of 1 is required.")
    weights = None
    if sample_weight is not None:
        weights = np.asarray(sample_weight, dtype=np.float64)
        if weights.ndim == 0:
            weights = np.broadcast_to(weights, values.shape[:1])
        if weights.shape != values.shape[:1]:
            raise ValueError(f"sample_weight has shape {weights.shape}, but the data has {values.shape[0]} rows.")
    return ArrayRows(values, weights, names, n_jobs)


def check_columns(rows: Rows, n_columns: int, names: Sequence[str] | None, owner: str) -> None:
    """Refuse data whose columns are not the ones that `owner` was built on."""
    if names is not None and rows.names is not None and tuple(names) != rows.names:
        missing = [name for name in names if name not in rows.names]
        unseen = [name for name in rows.names if name not in names]
        # The wording is scikit-learn's, which users' code and its estimator checks match.
        message = "The feature names should match those that were passed during fit.\n"
        for title, listed in ("unseen at fit time", unseen), ("seen at fit time, yet now missing", missing):
            if listed:
                shown = [*sorted(listed)[:5], "..."] if len(listed) > 5 else sorted(listed)
                message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
        if not missing and not unseen:
            message += f"Feature names must be in the same order as they were in fit.\nSelect X[{list(names)}]."
        raise ValueError(message)
    if rows.n_columns != n_columns:
        hint = " Reshape your data with X.reshape(1, -1) if it is one row." if rows.n_columns == 1 else ""
        raise ValueError(
            f"X has {rows.n_columns} features, but {owner} is expecting {n_columns} features as input.{hint}"
        )
