"""The model that the moment solvers move: Gaussians whose weights need not sum to 1, over a flat background."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import Ellipsoids, SphericalTestFunctions
from gaussmix.parameters.layout import Parameters


def flat_moments(functions: SphericalTestFunctions) -> Array:
    """The test functions' expectations under a flat density, scaled so that the largest is 1."""
    return (functions.squares / functions.squares.max()) ** (functions.centres.shape[1] / 2)


def flat_level(functions: SphericalTestFunctions, log_density: float) -> float:
    """The largest test function's expectation under a flat density, which cannot exceed that of the rows it holds."""
    log_volume = np.log(np.sqrt(2 * np.pi * functions.squares.max()) * functions.units).sum()
    return float(np.exp(min(log_density + log_volume, 0)))


@dataclass(frozen=True)
class MomentModel:
    """In the test functions' units. `variances` (k, d) lie along `axes` (k, d, d), or along the columns."""

    kind: str  # spherical, diag or full
    weights: Array
    means: Array
    variances: Array
    axes: Array | None
    background: float | None = None  # None holds it at 0
    whole: bool = False  # whether the weights are held to a sum of 1

    @classmethod
    def from_parameters(cls, kind: str, params: Parameters, functions: SphericalTestFunctions) -> MomentModel:
        return cls(kind, params.weights.copy(), *functions.in_own_axes(params))

    def to_parameters(self, functions: SphericalTestFunctions) -> Parameters:
        units = functions.units
        covariances = self.variances * units**2
        if self.axes is not None:
            covariances = (self.axes * self.variances[:, None]) @ self.axes.mT * np.outer(units, units)
            covariances = (covariances + covariances.mT) / 2
        return Parameters.of(self.weights / self.weights.sum(), self.means * units + functions.origin, covariances)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Array | list[int]) -> MomentModel:
        axes = None if self.axes is None else self.axes[chosen]
        return replace(
            self, weights=self.weights[chosen], means=self.means[chosen], variances=self.variances[chosen], axes=axes
        )

    @property
    def n_parameters_each(self) -> int:
        """Parameters for each component."""
        d = self.means.shape[1]
        return 1 + d + (1 if self.kind == "spherical" else d if self.axes is None else d * (d + 1) // 2)

    def offsets(self, functions: SphericalTestFunctions, c: int) -> Array:
        return functions.offsets(self.means[c], None if self.axes is None else self.axes[c])

    def shares(self, functions: SphericalTestFunctions) -> Array:
        """Each component's part in each moment, as (k, J)."""
        return functions.expectations(self.weights, Ellipsoids(self.means, self.variances, self.axes))

    def moments(self, functions: SphericalTestFunctions) -> Array:
        return self.shares(functions).sum(axis=0) + (self.background or 0.0) * flat_moments(functions)

    def background_line(self, functions: SphericalTestFunctions) -> Array:
        """The moments' derivatives in the background, which are 0 where it is held."""
        return np.zeros(len(functions.centres)) if self.background is None else flat_moments(functions)

    def jacobian(self, functions: SphericalTestFunctions) -> Array:
        """The moments' derivatives, as (parameters, J), for the step that `moved` takes."""
        lines, shares = [], self.shares(functions)
        taken = shares.sum(axis=0) if self.whole else 0.0
        for c, share in enumerate(shares):
            variances = self.variances[c, :, None]
            inverse = 1 / (variances + functions.squares)
            pull = np.sqrt(variances) * self.offsets(functions, c).T * inverse
            stretch = 0.5 * (pull**2 - variances * inverse)
            if self.kind == "spherical":
                stretch = stretch.sum(axis=0, keepdims=True)
            lines += [share[None] - self.weights[c] * taken, pull * share, stretch * share]
            if self.axes is not None:
                a, b = np.tril_indices(len(pull), -1)
                lines.append(pull[a] * pull[b] * share)
        return np.concatenate([*lines, self.background_line(functions)[None]])

    def pull_toward(self, anchor: MomentModel) -> tuple[Array, Array, Array]:
        """Each component's deviance per row drawn from the anchor's, and its slope and curvature in a step."""
        (k, d), excess, deviations = self.means.shape, self.weights / anchor.weights, np.sqrt(self.variances)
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
        divergences += 2 * (excess - 1 - np.log(excess))  # The count of those rows is Poisson.
        stretch, firmness = (spreads - 1) / 2, np.full((k, d), 0.5)
        if self.kind == "spherical":
            stretch, firmness = stretch.sum(axis=1, keepdims=True), d / 2 * ones
        curvature = np.hstack([excess[:, None], np.ones((k, d)), firmness, np.ones(crossed.shape)])
        return divergences, np.hstack([1 - excess[:, None], gaps, stretch, crossed]), curvature

    def moved(self, step: Array) -> MomentModel:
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
        return MomentModel(self.kind, weights, self.means + shift, variances, axes, background, self.whole)
