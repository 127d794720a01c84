"""Starts from partitions of the rows."""

import itertools
from collections.abc import Iterator

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.em.pilot import Pilot
from gaussmix.kernels.partition import kmeans
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Statistics
from gaussmix.search.effort import EFFORT


def shrunk(statistics: Statistics, pseudo_share: float, targets: Array) -> Statistics:
    """With these covariances mixed in, as if by this share of the rows, so that small groups are no spikes."""
    result = statistics.copy()
    covariances = result.covariances
    covariances += along(pseudo_share / (result.weights + pseudo_share), covariances) * (targets - covariances)
    return result


def pooled(statistics: Statistics) -> Array:
    return np.einsum("k,k...->...", statistics.weights / statistics.weights.sum(), statistics.covariances)


def from_labels(pilot: Pilot, labels: Array, k: int, full: bool) -> Statistics:
    """Starting statistics from a partition. An empty part shares the largest one's rows."""
    statistics = pilot.statistics(labels, k, full)
    for empty in np.flatnonzero(statistics.weights == 0):
        largest = statistics.weights.argmax()
        statistics.weights[largest] /= 2
        statistics[empty] = statistics[largest]
    return shrunk(statistics, 0.5 / max(pilot.n, pilot.mass), pooled(statistics))


def partitions(pilot: Pilot, family: Family, k: int, rng: np.random.Generator) -> Iterator[Statistics]:
    """Endless k-means partitions, in each of several units in turn. None of the units suits all data."""
    if (distinct := pilot.label_distinct(k)) is not None:
        yield from itertools.repeat(from_labels(pilot, distinct, k, family.full))
    for turn in itertools.count():
        if family.is_spherical:  # Only spheres depend on the columns' own units.
            metric = np.ones(pilot.d)
        elif family.full and turn % 3 == 2:
            metric = pilot.whitener
        else:
            metric = 1 / (pilot.deviations if turn % 2 == 0 else np.where(pilot.constant, 1, pilot.scale))
        if turn < 3 or k > EFFORT.few:
            labels = kmeans(pilot.filled, pilot.weights, k, metric[None], rng)
        else:  # Plain seeds are worse on average but vary more, which is what later turns are for.
            labels = kmeans(pilot.filled, pilot.weights, k, metric[None], rng, trials=1, most_steps=1)
        yield from_labels(pilot, labels, k, family.full)
