"""Components packed into one array, with a row each: a number, a vector of d, and d or d × d more numbers.

Kernels take the bare `array`. All other code goes through the named views, which write through to it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gaussmix.arrays import Array


@dataclass(frozen=True)
class Layout:
    """Whether a component in d columns has a full matrix or only its diagonal. Make one with `Layout.of`."""

    d: int
    full: bool
    width: int  # numbers in a component's row

    @staticmethod
    @functools.cache
    def of(d: int, full: bool) -> Layout:
        """With one column the two layouts coincide, and count as diagonal."""
        return Layout(d, full and d > 1, 1 + d + (d * d if full else d))


class Packed:
    """k components in one layout. Indexing picks components, and keeps the type."""

    __slots__ = ("array", "layout")

    def __init__(self, array: Array, layout: Layout) -> None:
        self.array = array
        self.layout = layout

    @classmethod
    def zeros(cls, k: int, layout: Layout) -> Self:
        return cls(np.zeros((k, layout.width)), layout)

    @classmethod
    def joined(cls, parts: Sequence[Packed]) -> Self:
        """A copy of several sets of components, one after another."""
        return cls(np.concatenate([part.array for part in parts]), parts[0].layout)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, components: slice | Sequence[int] | Array) -> Self:
        return type(self)(self.array[components], self.layout)

    def __setitem__(self, components: Any, other: Packed) -> None:
        self.array[components] = other.array

    def copy(self) -> Self:
        return type(self)(self.array.copy(), self.layout)

    def _scalars(self) -> Array:
        return self.array[:, 0]

    def _vectors(self) -> Array:
        return self.array[:, 1 : 1 + self.layout.d]

    def _matrices(self) -> Array:
        d = self.layout.d
        flat = self.array[:, 1 + d :]
        return flat.reshape(-1, d, d) if self.layout.full else flat

    def _diagonals(self) -> Array:
        d = self.layout.d
        return self.array[:, 1 + d :: d + 1 if self.layout.full else 1]


class Gaussians(Packed):
    """Weights, means and covariances."""

    __slots__ = ()

    weights = property(Packed._scalars, doc="(k,)")
    means = property(Packed._vectors, doc="(k, d)")
    covariances = property(Packed._matrices, doc="(k, d, d) in the full layout, and (k, d) in the diagonal one")
    variances = property(Packed._diagonals, doc="(k, d)")

    @classmethod
    def of(cls, weights: Array, means: Array, covariances: Array) -> Self:
        """`covariances` is (k, d) or (k, d, d), which decides the layout."""
        k, d = means.shape
        array = np.concatenate([weights[:, None], means, covariances.reshape(k, -1)], axis=1, dtype=float)
        return cls(array, Layout.of(d, covariances.ndim == 3))

    def in_layout(self, layout: Layout) -> Self:
        """The same components. Going to the diagonal layout drops their correlations."""
        if layout.full == self.layout.full:
            return self
        result = self.zeros(len(self), layout)
        result.weights[:] = self.weights
        result.means[:] = self.means
        result.variances[:] = self.variances
        return result


class Parameters(Gaussians):
    """A model's own weights, means and covariances, which obey its family's constraint."""

    __slots__ = ()


class Statistics(Gaussians):
    """Sufficient statistics: each component's share of the rows, and their mean and sample covariance."""

    __slots__ = ()


class Sums(Packed):
    """What a pass adds up. With r a row's weight times its responsibility, and y the row less the component's mean:"""

    __slots__ = ()

    counts = property(Packed._scalars, doc="Σ r, as (k,)")
    firsts = property(Packed._vectors, doc="Σ r y, as (k, d)")
    seconds = property(Packed._matrices, doc="Σ r y yᵀ in the lower triangle of (k, d, d), or Σ r y² as (k, d)")
    squares = property(Packed._diagonals, doc="Σ r y², as (k, d)")


class Factors(Packed):
    """What scores a row x: its weighted log-density is log_peak − ½ ‖whitener (x − mean)‖²."""

    __slots__ = ()

    log_peaks = property(Packed._scalars, doc="The log of the weight times the density at the mean, as (k,)")
    means = property(Packed._vectors, doc="(k, d)")
    whiteners = property(Packed._matrices, doc="Inverse Cholesky factors, as (k, d, d) or (k, d)")
    inverse_deviations = property(Packed._diagonals, doc="One over each column's deviation given those before it")

    @property
    def log_weights(self) -> Array:
        """What the log peaks have beyond the densities' own."""
        return self.log_peaks - np.log(self.inverse_deviations).sum(axis=1) + self.layout.d / 2 * np.log(2 * np.pi)


def spans_of(sizes: Sequence[int] | Array) -> Array:
    """For models with these numbers of components, side by side: each one's index, first component and end."""
    spans = np.zeros((len(sizes), 3), np.intp)
    spans[:, 0], spans[:, 2] = np.arange(len(sizes)), np.add.accumulate(sizes)
    spans[1:, 1] = spans[:-1, 2]
    return spans


def pass_cost(n_components: int, layout: Layout) -> float:
    """Rough nanoseconds for each row of a pass over this many components."""
    return n_components * (3 + layout.width / 12)
