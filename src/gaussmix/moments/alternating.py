"""The published solver: minimise ½‖Z − z‖² + ½‖z − M(θ)‖² over z and θ in turn."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from gaussmix.model.blobs import Blobs
from gaussmix.model.spheres import Spheres
from gaussmix.moments.newton import Descent
from gaussmix.rows.block import Array


class Objective:
    """θ has a row for each component: η for the softmax, the mean's shift from `start`, and log σ relative to it."""

    def __init__(self, spheres: Spheres, start: Blobs) -> None:
        self.spheres = spheres
        self.start = replace(start, background=None, whole=True)
        self.d = start.means.shape[1]

    def blobs(self, theta: Array) -> Blobs:
        start, parts = self.start, theta.reshape(len(self.start), -1)
        return replace(
            start,
            weights=softmax(np.log(start.weights) + parts[:, 0]),
            means=start.means + parts[:, 1 : 1 + self.d] * np.sqrt(start.variances),
            variances=start.variances * np.exp(2 * parts[:, 1 + self.d :]),
        )

    def __call__(self, theta: Array, target: Array, scale: float) -> tuple[float, Array]:
        """½‖target − M(θ)‖² / scale, and its gradient."""
        blobs = self.blobs(theta)
        errors = blobs.moments(self.spheres) - target
        gradient = (blobs.jacobian(self.spheres)[:-1] @ errors / scale).reshape(len(blobs), -1)
        gradient[:, 1 : 1 + self.d] *= np.sqrt(self.start.variances / blobs.variances)
        gradient[:, 1 + self.d :] *= 2
        return 0.5 * float(errors @ errors) / scale, gradient.ravel()


def alternate(spheres: Spheres, observed: Array, start: Blobs, most_steps: int, tolerance: float) -> Descent:
    """Stops when a round lowers the loss by less than `tolerance` times itself."""
    objective, theta = Objective(spheres, start), np.zeros(len(start) * start.each)
    expected = objective.blobs(theta).moments(spheres)
    losses = [0.25 * float(((observed - expected) ** 2).sum())]
    for _ in range(most_steps):
        # Moments are tiny numbers, which L-BFGS-B's absolute tolerances would take for a minimum already found.
        arguments = (observed + expected) / 2, losses[-1] + 1e-300
        bounds = [(value - 3, value + 3) for value in theta]
        theta = minimize(objective, theta, arguments, "L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 40}).x
        expected = objective.blobs(theta).moments(spheres)
        losses.append(0.25 * float(((observed - expected) ** 2).sum()))
        if losses[-2] - losses[-1] <= tolerance * losses[-1] or losses[-1] < 1e-24 * observed @ observed:
            return Descent(objective.blobs(theta), losses, True)
    return Descent(objective.blobs(theta), losses, False)
