"""The rows that a search works on, and what they say about each column's scale and resolution."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows, Sample
from gaussmix.data.rows.block import column_label
from gaussmix.data.rows.extras import blurs, rows_of
from gaussmix.em.scales import Scales
from gaussmix.kernels.linalg import whiteners
from gaussmix.kernels.partition import group_statistics
from gaussmix.parameters.layout import Layout, Statistics

GLANCE = 4000  # rows: enough for the columns' scales and steps, when there is no start to find


class Pilot:
    """An in-memory sample of the rows, or all of them when they are few."""

    def __init__(self, source: Rows, sample: Sample) -> None:
        self.values = values = sample.values
        self.weights = weights = sample.weights
        self._extras = sample.extras
        self.complete = sample.is_complete
        self.n, self.d = values.shape
        self.mass = float(weights.sum())
        self.rows = rows_of(sample, source)
        frequencies = sample.frequencies[None] if self.rows.weighted else None
        is_exact = (blurs(sample.extras) == 0).T[None] if {"errors", "bounds"} & sample.extras.keys() else None
        self.scales = scales = Scales(values.T[None], frequencies, is_exact)
        for is_unfit, fault in (scales.is_huge, "too large"), (scales.is_tiny, "too close together"):
            if is_unfit.any():
                column = column_label(source.names, int(is_unfit.argmax()))
                raise ValueError(f"Values in {column} are {fault} to square. Rescale them.")
        self.has_gaps = bool(scales.has_gaps.any())
        self.scale, self.constant, self.floor = scales.scale[0], scales.constant[0], scales.floor[0]
        # A component can collapse onto one value of such a column even if its covariance is shared.
        self.is_coarse = bool((scales.step[0] > 0.2 * self.scale).any())

    @classmethod
    def draw(cls, rows: Rows, size: int, rng: np.random.Generator) -> Pilot:
        return cls(rows, rows.sample(size, rng))

    def only(self, is_kept: Array) -> Pilot:
        """Some of the rows. It is still `complete` if it was, since it stands for the same ones."""
        extras = {name: extra[is_kept] for name, extra in self._extras.items()}
        return Pilot(
            self.rows, Sample(read_only(self.values[is_kept]), read_only(self.weights[is_kept]), self.complete, extras)
        )

    @cached_property
    def plain_rows(self) -> Rows:
        """Without whatever else is known of them."""
        return self.rows if self.rows.is_plain else ArrayRows(self.values, self.weights, n_jobs=self.rows.n_jobs)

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
        if self.scales.n_distinct.max() > most:
            return None
        labels = np.unique(self.filled, axis=0, return_inverse=True)[1].ravel()
        return labels if labels.max() < most else None
