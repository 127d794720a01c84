"""Gauss-Newton on the weighted errors of the moments, damped and bounded."""

from dataclasses import dataclass, replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.model import MomentModel
from gaussmix.moments.weighting import Weighting


@dataclass(frozen=True)
class Descent:
    model: MomentModel
    losses: list[float]  # χ², before each step and at the end
    converged: bool

    @property
    def loss(self) -> float:
        return self.losses[-1]


def _bounded(model: MomentModel, functions: SphericalTestFunctions) -> MomentModel:
    """The test functions cannot tell a much thinner component from a point, nor a much wider one from junk."""
    least = 1e-3 * functions.squares.min()
    most = 4 * functions.squares.max() + np.ptp(functions.centres, axis=0).max() ** 2
    variances = model.variances
    if model.kind == "spherical":  # In the data's units, which may differ by column.
        variances = variances * np.maximum(least / variances.max(axis=1, keepdims=True), 1)
        variances = variances * np.minimum(most / variances.min(axis=1, keepdims=True), 1)
    else:
        variances = np.clip(variances, least, most)
    return replace(model, weights=np.clip(model.weights, 1e-9, 2), variances=variances)


def gauss_newton(
    functions: SphericalTestFunctions,
    observed: Array,
    weighting: Weighting,
    model: MomentModel,
    most_steps: int,
    tolerance: float,
    anchor_rows: Array | None = None,
) -> Descent:
    """Descend until a step gains less than `tolerance`.

    `anchor_rows` holds each component near its start, as firmly as that many rows from it would.
    """
    model = anchor = _bounded(model, functions)

    def measure(model: MomentModel) -> tuple[Array, float]:
        errors = weighting(observed - model.moments(functions))
        return errors, float(
            errors @ errors + (0 if anchor_rows is None else anchor_rows @ model.pull_toward(anchor)[0])
        )

    errors, loss = measure(model)
    losses, damping = [loss], 1e-4
    for _ in range(most_steps):
        jacobian = weighting(model.jacobian(functions))
        curvature, slope = jacobian @ jacobian.T, jacobian @ errors
        if anchor_rows is not None:
            pull, firmness = (np.append(anchor_rows[:, None] * part, 0) for part in model.pull_toward(anchor)[1:])
            curvature, slope = curvature + np.diag(firmness), slope + pull
        if model.background == 0 and slope[-1] <= 0:
            curvature[-1, :-1] = curvature[:-1, -1] = slope[-1] = 0
        # Steps are relative, so one scale of damping suits them all, and keeps light components in place.
        scale = np.append(np.full(len(slope) - 1, np.median(np.diag(curvature))), curvature[-1, -1]) + 1e-100
        for _ in range(12):
            step = np.linalg.solve(curvature + np.diag(damping * scale), slope)
            trial = _bounded(model.moved(step / max(1, np.abs(step[:-1]).max())), functions)
            trial_errors, loss = measure(trial)
            if loss < losses[-1]:
                break
            if step @ slope < 1e-3 * tolerance:
                return Descent(model, losses, True)
            damping *= 8
        else:
            return Descent(model, losses, True)
        model, errors, damping = trial, trial_errors, max(damping / 5, 1e-9)
        losses.append(loss)
        if losses[-2] - loss < tolerance * max(1, 10 * loss / weighting.freedom - 20):
            return Descent(model, losses, True)
    return Descent(model, losses, False)
