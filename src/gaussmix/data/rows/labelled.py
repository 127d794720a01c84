"""Rows whose classes are known, in whole or in part."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows


class LabelledRows(ArrayRows):
    """A row of class j can come only from the j-th run of `sizes[j]` components. One of class −1 can come from any.

    `parts` has each class's rows, and the unlabelled ones, with the first and the end of the components open to them.
    """

    def __init__(self, rows: ArrayRows, classes: Array, sizes: Array) -> None:
        super().__init__(rows.values, rows.weights, rows.names, rows.n_jobs)
        ends = np.cumsum(sizes).tolist()
        self.parts = [
            (only(rows, classes == j), end - size, end) for j, (size, end) in enumerate(zip(sizes, ends, strict=True))
        ]
        if (classes < 0).any():
            self.parts.append((only(rows, classes < 0), 0, ends[-1]))


def only(rows: ArrayRows, is_kept: Array) -> ArrayRows:
    weights = None if rows.weights is None else rows.weights[is_kept]
    return ArrayRows(rows.take(np.flatnonzero(is_kept)), weights, rows.names, rows.n_jobs)
