"""The model that the moment solvers move: Gaussians whose weights need not sum to 1, over a flat background."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gaussmix.kernels.packed import pack, unpack
from gaussmix.model.spheres import Spheres
from gaussmix.rows.block import Array


def flat_moments(spheres: Spheres) -> Array:
    """The test functions' expectations under a flat density, scaled so that the largest is 1."""
    return (spheres.squares / spheres.squares.max()) ** (spheres.centres.shape[1] / 2)


@dataclass(frozen=True)
class Blobs:
    """In the test functions' units. `variances` (k, d) lie along `axes` (k, d, d), or along the columns."""

    kind: str  # spherical, diag or full
    weights: Array
    means: Array
    variances: Array
    axes: Array | None
    background: float | None = None  # None holds it at 0
    whole: bool = False  # whether the weights are held to a sum of 1

    @classmethod
    def from_packed(cls, kind: str, params: Array, spheres: Spheres) -> Blobs:
        units = spheres.units
        weights, means, covariances = unpack(params, len(units))
        axes = None
        if covariances.ndim == 3:
            variances, axes = np.linalg.eigh(covariances / np.outer(units, units))
        else:
            variances = covariances / units**2
        return cls(kind, weights.copy(), (means - spheres.origin) / units, variances, axes)

    def to_packed(self, spheres: Spheres) -> Array:
        units = spheres.units
        covariances = self.variances * units**2
        if self.axes is not None:
            covariances = (self.axes * self.variances[:, None]) @ self.axes.mT * np.outer(units, units)
            covariances = (covariances + covariances.mT) / 2
        return pack(self.weights / self.weights.sum(), self.means * units + spheres.origin, covariances)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Array | list[int]) -> Blobs:
        axes = None if self.axes is None else self.axes[chosen]
        return replace(
            self, weights=self.weights[chosen], means=self.means[chosen], variances=self.variances[chosen], axes=axes
        )

    @property
    def each(self) -> int:
        """Parameters for each component."""
        d = self.means.shape[1]
        return 1 + d + (1 if self.kind == "spherical" else d if self.axes is None else d * (d + 1) // 2)

    def offsets(self, spheres: Spheres, c: int) -> Array:
        return spheres.offsets(self.means[c], None if self.axes is None else self.axes[c])

    def shares(self, spheres: Spheres) -> Array:
        """Each component's part in each moment, as (k, J)."""
        logs = [spheres.log_expectations(self.offsets(spheres, c), self.variances[c]) for c in range(len(self))]
        return self.weights[:, None] * np.exp(np.maximum(logs, -300))

    def moments(self, spheres: Spheres) -> Array:
        return self.shares(spheres).sum(axis=0) + (self.background or 0.0) * flat_moments(spheres)

    def jacobian(self, spheres: Spheres) -> Array:
        """The moments' derivatives, as (parameters, J), for the step that `moved` takes."""
        lines, shares = [], self.shares(spheres)
        taken = shares.sum(axis=0) * self.whole
        for c, share in enumerate(shares):
            variances = self.variances[c, :, None]
            inverse = 1 / (variances + spheres.squares)
            pull = np.sqrt(variances) * self.offsets(spheres, c).T * inverse
            stretch = 0.5 * (pull**2 - variances * inverse)
            if self.kind == "spherical":
                stretch = stretch.sum(axis=0, keepdims=True)
            lines += [share[None] - self.weights[c] * taken, pull * share, stretch * share]
            if self.axes is not None:
                a, b = np.tril_indices(len(pull), -1)
                lines.append(pull[a] * pull[b] * share)
        return np.concatenate([*lines, flat_moments(spheres)[None] * (self.background is not None)])

    def pull_toward(self, anchor: Blobs) -> tuple[Array, Array, Array]:
        """Each component's deviance per row drawn from the anchor's, and its slope and curvature in a step."""
        (k, d), deviations = self.means.shape, np.sqrt(self.variances)
        gaps, ones = anchor.means - self.means, np.ones((k, 1))
        if self.axes is None or anchor.axes is None:
            gaps = gaps / deviations
            spreads, crossed = anchor.variances / self.variances + gaps**2, np.empty((k, 0))
        else:
            gaps = (gaps[:, None] @ self.axes)[:, 0] / deviations
            roots = self.axes.mT @ anchor.axes * np.sqrt(anchor.variances)[:, None] / deviations[:, :, None]
            second = roots @ roots.mT + gaps[:, :, None] * gaps[:, None]
            spreads, crossed = np.diagonal(second, axis1=1, axis2=2), second[:, *np.tril_indices(d, -1)]
        divergences = (spreads - 1 + np.log(self.variances / anchor.variances)).sum(axis=1)
        stretch, firmness = (spreads - 1) / 2, np.full((k, d), 0.5)
        if self.kind == "spherical":
            stretch, firmness = stretch.sum(axis=1, keepdims=True), d / 2 * ones
        curvature = np.hstack([0 * ones, np.ones((k, d)), firmness, np.ones(crossed.shape)])
        return divergences, np.hstack([0 * ones, gaps, stretch, crossed]), curvature

    def moved(self, step: Array) -> Blobs:
        """A step holds log weights, means in standard deviations, log covariances, and last the background."""
        d, parts = self.means.shape[1], step[:-1].reshape(len(self), -1)
        deviations, axes = np.sqrt(self.variances), self.axes
        shift, stretch = parts[:, 1 : 1 + d] * deviations, parts[:, 1 + d :]
        if axes is None:
            variances = self.variances * np.exp(stretch)
        else:
            shift = (axes @ shift[:, :, None])[:, :, 0]
            logs = stretch[:, :d, None] * np.eye(d)
            logs[:, *np.tril_indices(d, -1)] = stretch[:, d:]
            values, vectors = np.linalg.eigh(logs)  # Reads the lower triangle.
            axes, roots, _ = np.linalg.svd((axes * deviations[:, None]) @ (vectors * np.exp(values / 2)[:, None]))
            variances = roots**2
        weights = self.weights * np.exp(parts[:, 0])
        background = None if self.background is None else max(self.background + step[-1], 0.0)
        weights = weights / weights.sum() if self.whole else weights
        return Blobs(self.kind, weights, self.means + shift, variances, axes, background, self.whole)
