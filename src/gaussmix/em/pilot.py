"""The rows that a search works on, and what they say about each column's scale and resolution."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import LARGEST, Rows, Sample
from gaussmix.data.rows.block import Block, column_label
from gaussmix.em.resolution import Resolution, describe_columns
from gaussmix.kernels.linalg import whiteners
from gaussmix.kernels.partition import group_statistics
from gaussmix.parameters.layout import Layout, Statistics

GLANCE = 4000  # rows: enough for the columns' scales and steps, when there is no start to find
NO_SPREAD_FLOOR = 1e-9
_FLOOR_SHARE = 1e-7  # of a column's local variance


class Pilot:
    """An in-memory sample of the rows, or all of them when they are few."""

    def __init__(self, source: Rows, sample: Sample) -> None:
        self.values = values = sample.values
        self.weights = weights = sample.weights
        self.complete = sample.is_complete
        self.n, self.d = values.shape
        self.mass = float(weights.sum())
        self.rows = ArrayRows(values, None if (weights == 1).all() else weights, source.names, source.n_jobs)
        self._ordered = ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
        self.has_gaps = bool(np.isnan(ordered[:, -1]).any())
        self.least_observed = float((~np.isnan(ordered)).mean(axis=1).min()) if self.has_gaps else 1.0  # a share
        self.block = Block(values, has_gaps=self.has_gaps)
        if (huge := np.fmax(-ordered[:, 0], np.fmax.reduce(ordered, axis=1)) > LARGEST).any():
            raise ValueError(
                f"Values in {column_label(source.names, int(huge.argmax()))} are too large to square. Rescale them."
            )
        self.n_distinct, self.step, self._median_gaps, self.scale, spans = describe_columns(ordered)
        self.constant = self.scale == 0
        if (tiny := ~self.constant & (self.scale < 1 / LARGEST)).any():
            raise ValueError(
                f"Values in {column_label(source.names, int(tiny.argmax()))} are too close together to square. "
                "Rescale them."
            )
        floor = np.where(self.constant, NO_SPREAD_FLOOR, np.minimum(_FLOOR_SHARE * self.scale**2, spans**2))
        # Nor can a variance be known more finely than float64 holds the values.
        floor = np.maximum(floor, np.where(self.constant, 1e-15 * np.nan_to_num(ordered[:, 0]), 0.0) ** 2)
        self.floor = np.append(floor, floor[~self.constant].min() if not self.constant.all() else floor.max())
        # A component can collapse onto one value of such a column even if its covariance is shared.
        self.is_coarse = bool((self.step > 0.2 * self.scale).any())

    @classmethod
    def draw(cls, rows: Rows, size: int, rng: np.random.Generator) -> Pilot:
        return cls(rows, rows.sample(size, rng))

    def only(self, is_kept: Array) -> Pilot:
        """Some of the rows. It is still `complete` if it was, since it stands for the same ones."""
        return Pilot(
            self.rows, Sample(read_only(self.values[is_kept]), read_only(self.weights[is_kept]), self.complete)
        )

    @cached_property
    def filled(self) -> Array:
        """The values with each gap at its column's mean: good enough to partition, not to fit."""
        if not self.has_gaps:
            return self.values
        seen = ~np.isnan(self.values)
        means = np.nansum(self.values, axis=0) / np.maximum(seen.sum(axis=0), 1)
        return read_only(np.where(seen, self.values, means))

    def statistics(self, labels: Array, k: int, full: bool, values: Array | None = None) -> Statistics:
        return group_statistics(
            self.filled if values is None else values, self.weights, labels, k, Layout.of(self.d, full)
        )

    @cached_property
    def resolution(self) -> Resolution:
        counts = np.ones(self._ordered.shape)
        if self.rows.weighted:  # Weights that average below 1 are not frequencies.
            counts[:] = self.weights[np.argsort(self.values.T, axis=1)] / min(self.mass / self.n, 1)
        return Resolution(self._ordered, counts, self.step, self._median_gaps)

    @cached_property
    def whitener(self) -> Array:
        """The inverse Cholesky factor of the rows' covariance, flat."""
        covariance = self.statistics(np.zeros(self.n, np.intp), 1, True).covariances
        return whiteners(covariance, self.floor[:-1])[0].ravel()

    @cached_property
    def deviations(self) -> Array:
        variances = self.statistics(np.zeros(self.n, np.intp), 1, False).variances[0]
        return np.sqrt(np.maximum(variances, self.floor[:-1]))

    def label_distinct(self, most: int) -> Array | None:
        """A label for each distinct row, if there are at most that many."""
        if self.n_distinct.max() > most:
            return None
        labels = np.unique(self.filled, axis=0, return_inverse=True)[1].ravel()
        return labels if labels.max() < most else None
