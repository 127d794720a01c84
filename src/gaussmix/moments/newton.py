"""Gauss-Newton on the weighted errors of the moments, damped and bounded."""

from dataclasses import dataclass, replace

import numpy as np

from gaussmix.model.blobs import Blobs
from gaussmix.model.spheres import Spheres
from gaussmix.moments.weighting import Weighting
from gaussmix.rows.block import Array


@dataclass(frozen=True)
class Descent:
    blobs: Blobs
    losses: list[float]  # χ², before each step and at the end
    converged: bool

    @property
    def loss(self) -> float:
        return self.losses[-1]


def _bounded(blobs: Blobs, spheres: Spheres) -> Blobs:
    """The test functions cannot tell a much thinner component from a point, nor a much wider one from junk."""
    least = 1e-3 * spheres.squares.min()
    most = 4 * spheres.squares.max() + np.ptp(spheres.centres, axis=0).max() ** 2
    variances = blobs.variances
    if blobs.kind == "spherical":  # In the data's units, which may differ by column.
        variances = variances * np.maximum(least / variances.max(axis=1, keepdims=True), 1)
        variances = variances * np.minimum(most / variances.min(axis=1, keepdims=True), 1)
    else:
        variances = np.clip(variances, least, most)
    return replace(blobs, weights=np.clip(blobs.weights, 1e-9, 2), variances=variances)


def gauss_newton(
    spheres: Spheres,
    observed: Array,
    weighting: Weighting,
    blobs: Blobs,
    most_steps: int,
    tolerance: float,
    anchor_rows: Array | None = None,
) -> Descent:
    """Descend until a step gains less than `tolerance`.

    `anchor_rows` holds each component near its start, as firmly as that many rows from it would.
    """
    blobs = anchor = _bounded(blobs, spheres)

    def measure(blobs: Blobs) -> tuple[Array, float]:
        errors = weighting(observed - blobs.moments(spheres))
        return errors, float(
            errors @ errors + (0 if anchor_rows is None else anchor_rows @ blobs.pull_toward(anchor)[0])
        )

    errors, loss = measure(blobs)
    losses, damping = [loss], 1e-4
    for _ in range(most_steps):
        jacobian = weighting(blobs.jacobian(spheres))
        curvature, slope = jacobian @ jacobian.T, jacobian @ errors
        if anchor_rows is not None:
            pull, firmness = (np.append(anchor_rows[:, None] * part, 0) for part in blobs.pull_toward(anchor)[1:])
            curvature, slope = curvature + np.diag(firmness), slope + pull
        if blobs.background == 0 and slope[-1] <= 0:
            curvature[-1, :-1] = curvature[:-1, -1] = slope[-1] = 0
        # Steps are relative, so one scale of damping suits them all, and keeps light components in place.
        scale = np.append(np.full(len(slope) - 1, np.median(np.diag(curvature))), curvature[-1, -1]) + 1e-100
        for _ in range(12):
            step = np.linalg.solve(curvature + np.diag(damping * scale), slope)
            trial = _bounded(blobs.moved(step / max(1, np.abs(step[:-1]).max())), spheres)
            trial_errors, loss = measure(trial)
            if loss < losses[-1]:
                break
            if step @ slope < 1e-3 * tolerance:
                return Descent(blobs, losses, True)
            damping *= 8
        else:
            return Descent(blobs, losses, True)
        blobs, errors, damping = trial, trial_errors, max(damping / 5, 1e-9)
        losses.append(loss)
        if losses[-2] - loss < tolerance * max(1, 10 * loss / weighting.freedom - 20):
            return Descent(blobs, losses, True)
    return Descent(blobs, losses, False)
