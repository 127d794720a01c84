"""Starts from partitions of the rows."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.em.pilot import Pilot
from gaussmix.kernels.partition import kmeans
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Statistics
from gaussmix.search.effort import EFFORT

UNIT_TURNS = 3  # in which every kind of unit gets a careful partition


def shrunk(statistics: Statistics, pseudo_share: float | Array, targets: Array) -> Statistics:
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


def scaled_halves(halves: Statistics, parents: Statistics) -> tuple[Statistics, Array]:
    """Each parent's two halves, with its weight between them; and whether it would not part, so that both are it."""
    weights = halves.weights.reshape(len(parents), 2)
    is_whole = (weights == 0).any(axis=1)
    halves[np.repeat(is_whole, 2)] = parents[np.repeat(np.flatnonzero(is_whole), 2)]
    weights *= parents.weights[:, None] / weights.sum(axis=1, keepdims=True)
    return halves, is_whole


def partition_rule(family: Family, k: int, turn: int) -> tuple[str, dict[str, Any]]:
    """The units of this turn's k-means, and its effort. None of the units suits all data."""
    if family.is_spherical:  # Only spheres depend on the columns' own units.
        units = "own"
    elif family.full and turn % 3 == 2:
        units = "whitened"
    else:
        units = "standard" if turn % 2 == 0 else "local"
    # Plain seeds are worse on average but vary more, which is what later turns are for.
    return units, {} if turn < UNIT_TURNS or k > EFFORT.few else {"trials": 1, "most_steps": 1}


def _metric(pilot: Pilot, units: str) -> Array:
    if units == "own":
        return np.ones(pilot.d)
    if units == "whitened":
        return pilot.whitener
    return 1 / (pilot.deviations if units == "standard" else np.where(pilot.constant, 1, pilot.scale))


def partitions(pilot: Pilot, family: Family, k: int, rng: np.random.Generator) -> Iterator[Statistics]:
    """Endless k-means partitions, in each of several units in turn."""
    if (distinct := pilot.label_distinct(k)) is not None:
        yield from itertools.repeat(from_labels(pilot, distinct, k, family.full))
    for turn in itertools.count():
        units, effort = partition_rule(family, k, turn)
        labels = kmeans(pilot.filled, pilot.weights, k, _metric(pilot, units)[None], rng, **effort)
        yield from_labels(pilot, labels, k, family.full)
