"""Many small data sets in one array, so that a batch of models can each be fitted to its own."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Survey


class SetRows(ArrayRows):
    """The sets' rows follow each other. They are complete, and any weights are positive.

    The survey's `mass` and `n_used` have an entry for each set.
    """

    has_gaps = False

    def __init__(self, values: Array, weights: Array | None, lengths: Array) -> None:
        super().__init__(read_only(values), None if weights is None else read_only(weights))
        self.array, self.lengths, self.n_sets = read_only(values), lengths, len(lengths)
        ends = lengths.cumsum()
        self.ranges = np.stack([ends - lengths, ends], axis=1)

    @classmethod
    def joined(cls, sets: Sequence[Array], weights: Sequence[Array | None]) -> SetRows:
        lengths = np.array([len(values) for values in sets])
        if all(own is None for own in weights):
            return cls(np.concatenate(sets, dtype=float), None, lengths)
        filled = [np.ones(n) if own is None else own for own, n in zip(weights, lengths, strict=True)]
        return cls(np.concatenate(sets, dtype=float), np.concatenate(filled), lengths)

    @functools.cached_property
    def owners(self) -> Array:
        """Each row's set."""
        return np.repeat(np.arange(self.n_sets), self.lengths)

    @functools.cached_property
    def frequencies(self) -> Array:
        return read_only(np.ones(self.n_rows)) if self.weights is None else self.weights

    @functools.cached_property
    def survey(self) -> Survey:
        masses = self.lengths.astype(float) if self.weights is None else self.total(self.weights)
        return Survey(masses, self.lengths, 0, 0, np.full(self.n_columns, self.n_rows), [])

    def total(self, values: Array) -> Array:
        """For each set, the sum over its rows."""
        return np.add.reduceat(values, self.ranges[:, 0])

    def only(self, sets: Array) -> SetRows:
        """Some of the sets, by their rising numbers."""
        if len(sets) == self.n_sets:
            return self
        is_kept = np.zeros(self.n_sets, bool)
        is_kept[sets] = True
        is_kept = is_kept.repeat(self.lengths)
        return SetRows(self.array[is_kept], None if self.weights is None else self.weights[is_kept], self.lengths[sets])

    def padded(self, column: Array) -> Array:
        """A value for each row as (sets, longest), with NaN past each set's end."""
        result = np.full((self.n_sets, self.lengths.max()), np.nan)
        result[np.arange(result.shape[1]) < self.lengths[:, None]] = column
        return result
