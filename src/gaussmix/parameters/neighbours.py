"""Which components lie near which."""

import itertools

import numpy as np

from gaussmix.arrays import Array
from gaussmix.parameters.layout import Gaussians


def nearest(points: Array, components: Gaussians, count: int) -> Array:
    """For each point, the `count` components with the nearest means, nearest first, in units of the typical spread."""
    origin = components.weights @ components.means
    units = np.sqrt(components.weights @ components.variances + 1e-16 * components.means.var(axis=0)) + 1e-150
    means, points = (components.means - origin) / units, (points - origin) / units
    distances = points @ (-2 * means.T)
    distances += (means**2).sum(axis=1)  # A point's own length does not change the order.
    if count == 1:
        return distances.argmin(axis=1)[:, None]
    chosen = np.argpartition(distances, count - 1)[:, :count]
    return np.take_along_axis(chosen, np.take_along_axis(distances, chosen, axis=1).argsort(axis=1), axis=1)


def near_pairs(components: Gaussians, count: int) -> Array:
    """As (pairs, 2): each component with each of its `count` nearest, once, and the lower number first."""
    k = len(components)
    if k <= count + 1:
        return np.array(list(itertools.combinations(range(k), 2)), np.intp).reshape(-1, 2)
    own, others = np.arange(k)[:, None], nearest(components.means, components, count + 1)
    codes = np.unique((np.minimum(own, others) * k + np.maximum(own, others))[others != own])
    return np.stack(np.divmod(codes, k), axis=1)
