"""Gaussian test functions, and their closed-form expectations under a Gaussian.

Everything is in `units`, in which each test function is a sphere, and along the Gaussian's own axes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.arrays import Array
from gaussmix.checks import frozen
from gaussmix.parameters.layout import Parameters


def checked_test_functions(centers: ArrayLike, scales: ArrayLike) -> tuple[Array, Array]:
    """Centres as (J, d), and scales as (J,) or, where the columns have units of their own, (J, d)."""
    centres, widths = frozen("centers", centers), frozen("scales", scales)
    if centres.ndim not in (1, 2) or not centres.size:
        raise ValueError(f"The centers must have shape (J, d), or (J,) for one column; got {centres.shape}.")
    centres = centres.reshape(len(centres), -1)
    if widths.ndim == 0:
        widths = frozen("scales", np.full(len(centres), widths))
    if widths.shape not in (centres.shape[:1], centres.shape):
        raise ValueError(
            f"With centers of shape {centres.shape} the scales must have shape {centres.shape[:1]}; got {widths.shape}."
        )
    if widths.min() <= 0:
        raise ValueError("The scales must be positive.")
    if widths.ndim == 2 and not np.allclose(widths / widths[:, :1], widths[0] / widths[0, 0], rtol=1e-9, atol=0):
        raise ValueError("Scales that differ by column must have the same proportions in every row.")
    return centres, widths


class Ellipsoids(NamedTuple):
    """Gaussians in the test functions' units."""

    means: Array  # (k, d)
    variances: Array  # (k, d), along the axes
    axes: Array | None  # (k, d, d), as columns; None for the data's own


@dataclass(frozen=True)
class SphericalTestFunctions:
    """Test functions with centres and squared scales in `units` from `origin`."""

    centres: Array
    squares: Array
    origin: Array
    units: Array

    @classmethod
    def of(cls, centers: Array, scales: Array) -> SphericalTestFunctions:
        by_column = np.broadcast_to(scales.reshape(len(centers), -1), centers.shape)
        origin, units = np.median(centers, axis=0), by_column[by_column[:, 0].argmin()]
        return cls((centers - origin) / units, (by_column[:, 0] / units[0]) ** 2, origin, units)

    def in_own_axes(self, params: Parameters) -> Ellipsoids:
        means, axes = (params.means - self.origin) / self.units, None
        if params.layout.full:
            variances, axes = np.linalg.eigh(params.covariances / np.outer(self.units, self.units))
        else:
            variances = params.covariances / self.units**2
        return Ellipsoids(means, variances, axes)

    def expectations(self, weights: Array, shapes: Ellipsoids) -> Array:
        """Each weighted component's part in each function's expectation, as (k, J)."""
        logs = [
            self.log_expectations(self.offsets(mean, None if shapes.axes is None else shapes.axes[c]), variances)
            for c, (mean, variances) in enumerate(zip(shapes.means, shapes.variances, strict=True))
        ]
        return weights[:, None] * np.exp(np.maximum(logs, -300))

    def offsets(self, mean: Array, axes: Array | None) -> Array:
        return self.centres - mean if axes is None else (self.centres - mean) @ axes

    def log_expectations(self, offsets: Array, variances: Array) -> Array:
        """The log of ψ for every test function."""
        if variances.min() == variances.max():
            distances = np.einsum("jd,jd->j", offsets, offsets) / (variances[0] + self.squares)
            return -0.5 * (distances + len(variances) * np.log1p(variances[0] / self.squares))
        squares = self.squares[:, None]
        return -0.5 * (offsets**2 / (variances + squares) + np.log1p(variances / squares)).sum(axis=1)
