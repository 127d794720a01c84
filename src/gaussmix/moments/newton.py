"""Gauss-Newton on the weighted errors of the moments, damped and bounded."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.model import MomentModel
from gaussmix.moments.weighting import Weighting

# Marquardt's damping, relative to the typical curvature: where it starts, its least, and its rise and fall.
_DAMPING, _LEAST_DAMPING, _RISE, _FALL = 1e-4, 1e-9, 8, 5
_MOST_TRIES = 12  # of one step, by when the damping has risen by 10¹⁰
_THINNEST = 1e-3  # of the least squared scale


@dataclass(frozen=True)
class Descent:
    model: MomentModel
    losses: list[float]  # before each step and at the end
    converged: bool
    chi_square: float = 0.0  # the last loss, without the pull

    @property
    def loss(self) -> float:
        return self.losses[-1]


class Pull(NamedTuple):
    """Holds each component near the anchor's, as firmly as so many rows drawn from it would."""

    anchor: MomentModel
    rows: Array  # (k,)

    @classmethod
    def of(cls, anchor: MomentModel, rows: float) -> Pull:
        """Each has its share of `rows`, and one more, to settle what the test functions cannot see."""
        return cls(anchor, 1 + rows * anchor.weights)


def _bounded(model: MomentModel, start: MomentModel, functions: SphericalTestFunctions) -> MomentModel:
    """The test functions cannot tell a much thinner component from a point, nor a much wider one from junk."""
    least = min(_THINNEST * functions.squares.min(), start.variances.min())
    most = max(4 * functions.squares.max() + np.ptp(functions.centres, axis=0).max() ** 2, start.variances.max())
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
    start: MomentModel,
    most_steps: int,
    tolerance: float,
    pull: Pull | None = None,
) -> Descent:
    """Descend until a step gains less than `tolerance`, times the dispersion where the model does not hold."""

    def measure(model: MomentModel) -> tuple[Array, float]:
        errors = weighting(observed - model.moments(functions))
        return errors, float(errors @ errors + (pull.rows @ model.pull_toward(pull.anchor)[0] if pull else 0))

    model, (errors, loss) = start, measure(start)
    losses, damping, converged = [loss], _DAMPING, False
    while len(losses) <= most_steps and not converged:
        jacobian = weighting(model.jacobian(functions))
        curvature, slope = jacobian @ jacobian.T, jacobian @ errors
        if pull:
            force, firmness = (np.append(pull.rows[:, None] * part, 0) for part in model.pull_toward(pull.anchor)[1:])
            curvature, slope = curvature + np.diag(firmness), slope + force
        if model.background == 0 and slope[-1] <= 0:
            curvature[-1, :-1] = curvature[:-1, -1] = slope[-1] = 0
        # Steps are relative, so one scale of damping suits them all, and keeps light components in place.
        scale = np.append(np.full(len(slope) - 1, np.median(np.diag(curvature))), curvature[-1, -1]) + 1e-100
        enough, converged = tolerance * max(1, losses[-1] / weighting.freedom), True
        for _ in range(_MOST_TRIES):
            step = np.linalg.solve(curvature + np.diag(damping * scale), slope)
            trial = _bounded(model.moved(step / max(1, np.abs(step[:-1]).max())), start, functions)
            trial_errors, loss = measure(trial)
            if loss < losses[-1]:
                converged = losses[-1] - loss < enough
                model, errors, damping = trial, trial_errors, max(damping / _FALL, _LEAST_DAMPING)
                losses.append(loss)
                break
            if step @ slope < enough:
                break
            damping *= _RISE
    return Descent(model, losses, converged, float(errors @ errors))
