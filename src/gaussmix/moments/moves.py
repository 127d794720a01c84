"""Where to descend from next: a model with one component added, split or dropped."""

from dataclasses import replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.model import MomentModel
from gaussmix.moments.weighting import Weighting


def added(model: MomentModel, functions: SphericalTestFunctions, observed: Array, weighting: Weighting) -> MomentModel:
    """One more component, at the centre where the most is unexplained, shaped like its nearest neighbour."""
    excess = observed - model.moments(functions)
    at = int((excess / weighting.deviations).argmax())
    distances = ((model.means - functions.centres[at]) ** 2).sum(axis=1) / model.variances.mean(axis=1)
    grown = model.take([*range(len(model)), int(distances.argmin())])
    grown.means[-1], grown.weights[-1] = functions.centres[at], 1.0
    grown.variances[-1] *= min(1, 2 * functions.squares[at] / grown.variances[-1].mean())
    grown.weights[-1] = np.clip(excess[at] / grown.take([-1]).shares(functions)[0, at], 1e-4, 0.5)
    return grown


def splits(
    model: MomentModel, functions: SphericalTestFunctions, observed: Array, weighting: Weighting
) -> list[MomentModel]:
    """Components cut along the direction in which the errors most ask for two, most promising first."""
    errors, found = weighting(observed - model.moments(functions)), []
    pressure = (errors if weighting.lower is None else errors @ weighting.lower) / weighting.deviations
    for c, share in enumerate(model.shares(functions)):
        deviations = np.sqrt(model.variances[c])
        pull = deviations * model.offsets(functions, c) / (model.variances[c] + functions.squares[:, None])
        felt = pressure * share
        if model.axes is not None:  # A free covariance has used up the second-order signal, so look farther out.
            felt *= (pull**2).sum(axis=1)
        values, vectors = np.linalg.eigh((pull.T * felt) @ pull)
        shift = 0.7 * vectors[:, -1] * deviations
        taken = 1 / len(shift) if model.kind == "spherical" else vectors[:, -1] ** 2
        grown = model.take([*range(len(model)), c])
        grown.means[[c, -1]] += np.outer([1, -1], shift if model.axes is None else model.axes[c] @ shift)
        grown.weights[[c, -1]] /= 2
        grown.variances[[c, -1]] *= 1 - 0.7**2 * taken
        found.append((np.abs(values).max() / model.weights[c] ** 0.5, c, grown))
    return [grown for _, _, grown in sorted(found, reverse=True)]


def drops(model: MomentModel, functions: SphericalTestFunctions, weighting: Weighting) -> list[MomentModel]:
    """Without one component, starting with the one that the others and the background can best stand in for."""
    lines = weighting(np.vstack([model.shares(functions), model.background_line(functions)]))
    lengths = np.linalg.norm(lines, axis=1) + 1e-100
    inverse = np.linalg.inv(lines @ lines.T / np.outer(lengths, lengths) + 1e-9 * np.eye(len(lines)))
    found = []
    for c in np.argsort((lengths**2 / np.diag(inverse))[:-1]).tolist():
        kept = np.delete(np.arange(len(model)), c)
        rest = model.take(kept)
        taken_over = -inverse[kept, c] / inverse[c, c] * lengths[c] / lengths[kept]
        found.append(replace(rest, weights=rest.weights * np.clip(1 + taken_over, 0.5, 100)))
    return found
