"""The published solver: minimise ½‖Z − z‖² + ½‖z − M(θ)‖² over z and θ in turn."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.model import MomentModel
from gaussmix.moments.newton import Descent


class Objective:
    """θ has a row for each component: η for the softmax, the mean's shift from `start`, and log σ relative to it."""

    def __init__(self, functions: SphericalTestFunctions, start: MomentModel) -> None:
        self.functions = functions
        self.start = replace(start, background=None, whole=True)
        self.d = start.means.shape[1]

    def model(self, theta: Array) -> MomentModel:
        start, parts = self.start, theta.reshape(len(self.start), -1)
        return replace(
            start,
            weights=softmax(np.log(start.weights) + parts[:, 0]),
            means=start.means + parts[:, 1 : 1 + self.d] * np.sqrt(start.variances),
            variances=start.variances * np.exp(2 * parts[:, 1 + self.d :]),
        )

    def __call__(self, theta: Array, target: Array, scale: float) -> tuple[float, Array]:
        """½‖target − M(θ)‖² / scale, and its gradient."""
        model = self.model(theta)
        errors = model.moments(self.functions) - target
        gradient = (model.jacobian(self.functions)[:-1] @ errors / scale).reshape(len(model), -1)
        gradient[:, 1 : 1 + self.d] *= np.sqrt(self.start.variances / model.variances)
        gradient[:, 1 + self.d :] *= 2
        return 0.5 * float(errors @ errors) / scale, gradient.ravel()


def alternate(
    functions: SphericalTestFunctions, observed: Array, start: MomentModel, most_steps: int, tolerance: float
) -> Descent:
    """Stops when a round lowers the loss by less than `tolerance` times itself."""
    objective, theta = Objective(functions, start), np.zeros(len(start) * start.n_parameters_each)
    expected = objective.model(theta).moments(functions)
    losses = [0.25 * float(((observed - expected) ** 2).sum())]
    for _ in range(most_steps):
        # Moments are tiny numbers, which L-BFGS-B's absolute tolerances would take for a minimum already found.
        arguments = (observed + expected) / 2, losses[-1] + 1e-300
        bounds = [(value - 3, value + 3) for value in theta]
        theta = minimize(objective, theta, arguments, "L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 40}).x
        expected = objective.model(theta).moments(functions)
        losses.append(0.25 * float(((observed - expected) ** 2).sum()))
        if losses[-2] - losses[-1] <= tolerance * losses[-1] or losses[-1] < 1e-24 * observed @ observed:
            return Descent(objective.model(theta), losses, True)
    return Descent(objective.model(theta), losses, False)
