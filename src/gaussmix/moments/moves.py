"""Where to descend from next: a model with one component added, split or dropped."""

from dataclasses import replace

import numpy as np

from gaussmix.model.blobs import Blobs, flat_moments
from gaussmix.model.spheres import Spheres
from gaussmix.moments.weighting import Weighting
from gaussmix.rows.block import Array


def added(blobs: Blobs, spheres: Spheres, observed: Array, weighting: Weighting) -> Blobs:
    """One more component, at the centre where the most is unexplained, shaped like its nearest neighbour."""
    excess = observed - blobs.moments(spheres)
    at = int((excess / weighting.deviations).argmax())
    distances = ((blobs.means - spheres.centres[at]) ** 2).sum(axis=1) / blobs.variances.mean(axis=1)
    grown = blobs.take([*range(len(blobs)), int(distances.argmin())])
    grown.means[-1], grown.weights[-1] = spheres.centres[at], 1.0
    grown.variances[-1] *= min(1, 2 * spheres.squares[at] / grown.variances[-1].mean())
    grown.weights[-1] = np.clip(excess[at] / grown.take([-1]).shares(spheres)[0, at], 1e-4, 0.5)
    return grown


def splits(blobs: Blobs, spheres: Spheres, observed: Array, weighting: Weighting) -> list[Blobs]:
    """Components cut along the direction in which the errors most ask for two, most promising first."""
    errors, found = weighting(observed - blobs.moments(spheres)), []
    pressure = (errors if weighting.lower is None else errors @ weighting.lower) / weighting.deviations
    for c, share in enumerate(blobs.shares(spheres)):
        deviations = np.sqrt(blobs.variances[c])
        pull = deviations * blobs.offsets(spheres, c) / (blobs.variances[c] + spheres.squares[:, None])
        felt = pressure * share
        if blobs.axes is not None:  # A free covariance has used up the second-order signal, so look farther out.
            felt *= (pull**2).sum(axis=1)
        values, vectors = np.linalg.eigh((pull.T * felt) @ pull)
        shift = 0.7 * vectors[:, -1] * deviations
        taken = 1 / len(shift) if blobs.kind == "spherical" else vectors[:, -1] ** 2
        grown = blobs.take([*range(len(blobs)), c])
        grown.means[[c, -1]] += np.outer([1, -1], shift if blobs.axes is None else blobs.axes[c] @ shift)
        grown.weights[[c, -1]] /= 2
        grown.variances[[c, -1]] *= 1 - 0.7**2 * taken
        found.append((np.abs(values).max() / blobs.weights[c] ** 0.5, c, grown))
    return [grown for _, _, grown in sorted(found, reverse=True)]


def drops(blobs: Blobs, spheres: Spheres, weighting: Weighting) -> list[Blobs]:
    """Without one component, starting with the one that the others and the background can best stand in for."""
    lines = weighting(np.vstack([blobs.shares(spheres), flat_moments(spheres) * (blobs.background is not None)]))
    lengths = np.linalg.norm(lines, axis=1) + 1e-100
    inverse = np.linalg.inv(lines @ lines.T / np.outer(lengths, lengths) + 1e-9 * np.eye(len(lines)))
    found = []
    for c in np.argsort((lengths**2 / np.diag(inverse))[:-1]).tolist():
        kept = np.delete(np.arange(len(blobs)), c)
        rest = blobs.take(kept)
        taken_over = -inverse[kept, c] / inverse[c, c] * lengths[c] / lengths[kept]
        found.append(replace(rest, weights=rest.weights * np.clip(1 + taken_over, 0.5, 100)))
    return found
