"""The rows that a search works on, and what they say about each column's scale and resolution."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gaussmix.em.columns import find_point_masses, resolution
from gaussmix.kernels.linalg import factorise
from gaussmix.kernels.packed import diagonals, width
from gaussmix.kernels.partition import group_moments
from gaussmix.rows.array import ArrayRows
from gaussmix.rows.base import LARGEST, Rows
from gaussmix.rows.block import Array, Block, column_label, read_only

NO_SPREAD_FLOOR = 1e-9
_FLOOR_SHARE = 1e-7  # of a column's local variance


class Pilot:
    """An in-memory sample of the rows, or all of them when they are few."""

    def __init__(self, source: Rows, values: Array, weights: Array, complete: bool) -> None:
        self.values, self.weights, self.complete = values, weights, complete
        self.n, self.d = values.shape
        self.mass = float(weights.sum())
        self.rows = ArrayRows(values, None if (weights == 1).all() else weights, source.names, source.n_jobs)
        ordered = np.sort(values.T, axis=1)
        self.has_gaps = bool(np.isnan(ordered[:, -1]).any())
        self.block = Block(values, has_gaps=self.has_gaps)
        if (huge := np.fmax(-ordered[:, 0], np.fmax.reduce(ordered, axis=1)) > LARGEST).any():
            raise ValueError(
                f"Values in {column_label(source.names, int(huge.argmax()))} are too large to square. Rescale them."
            )
        self.n_distinct, self.step, self.scale = np.array([resolution(column) for column in ordered]).T
        self.constant = self.scale == 0
        if (tiny := ~self.constant & (self.scale < 1 / LARGEST)).any():
            raise ValueError(
                f"Values in {column_label(source.names, int(tiny.argmax()))} are too close together to square. "
                "Rescale them."
            )
        floor = np.where(self.constant, NO_SPREAD_FLOOR, _FLOOR_SHARE * self.scale**2)
        # Nor can a variance be known more finely than float64 holds the values.
        floor = np.maximum(floor, (1e-15 * np.nan_to_num(np.abs(ordered[:, 0])) * self.constant) ** 2)
        self.floor = np.append(floor, floor[~self.constant].min() if not self.constant.all() else floor.max())
        # A component can collapse onto one value of such a column even if its covariance is shared.
        self.is_coarse = bool((self.step > 0.2 * self.scale).any())
        self._point_masses: dict[int, tuple[Array, Array]] = {}
        self._overall: dict[bool, tuple[Array, Array]] = {}

    @classmethod
    def draw(cls, rows: Rows, size: int, rng: np.random.Generator) -> Pilot:
        return cls(rows, *rows.sample(size, rng))

    def extended(self, extra: Array) -> Pilot:
        values = read_only(np.concatenate([self.values, extra]))
        return Pilot(self.rows, values, read_only(np.append(self.weights, np.ones(len(extra)))), False)

    @cached_property
    def filled(self) -> Array:
        """The values with each gap at its column's mean: good enough to partition, not to fit."""
        if not self.has_gaps:
            return self.values
        seen = ~np.isnan(self.values)
        means = np.nansum(self.values, axis=0) / np.maximum(seen.sum(axis=0), 1)
        return read_only(np.where(seen, self.values, means))

    def moments(self, labels: Array, k: int, full: bool, values: Array | None = None) -> Array:
        return group_moments(self.filled if values is None else values, self.weights, labels, k, width(self.d, full))

    def overall(self, full: bool) -> tuple[Array, Array]:
        """The packed parameters and factors of one Gaussian over all the rows."""
        if full not in self._overall:
            params = self.moments(np.zeros(self.n, np.intp), 1, full)
            self._overall[full] = params, self.factors(params)
        return self._overall[full]

    def factors(self, packed: Array) -> Array:
        """Density factors of any packed components, which are raised to the floor in place."""
        factors = np.zeros(packed.shape)
        factorise(packed, np.array([[0, 0, len(packed)]]), np.array([False]), self.floor[:-1], factors)
        return factors

    @cached_property
    def deviations(self) -> Array:
        return np.sqrt(diagonals(self.overall(False)[0], self.d)[0])

    def label_distinct(self, most: int) -> Array | None:
        """A label for each distinct row, if there are at most that many."""
        if self.n_distinct.max() > most:
            return None
        labels = np.unique(self.filled, axis=0, return_inverse=True)[1].ravel()
        return labels if labels.max() < most else None

    def is_point_mass(self, column: int, value: float) -> bool:
        """Whether a value is far commoner than the column's rounding can explain."""
        if column not in self._point_masses:
            seen = ~np.isnan(self.values[:, column])
            distinct, index = np.unique(self.values[seen, column], return_inverse=True)
            counts = np.bincount(index, self.weights[seen]) / min(self.mass / self.n, 1)
            self._point_masses[column] = distinct, find_point_masses(distinct, counts)
        distinct, is_mass = self._point_masses[column]
        return bool(is_mass[np.abs(distinct - value).argmin()])
