"""Where to climb from: partitions of the rows, and splits and merges of a fit's components."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from gaussmix.em.climb import Fit
from gaussmix.em.pilot import Pilot
from gaussmix.kernels.merge import merge_costs, merged
from gaussmix.kernels.packed import diagonals, with_layout
from gaussmix.kernels.partition import kmeans
from gaussmix.model.density import Density
from gaussmix.rows.base import Array, read_only


def _steadied(moments: Array, typical: Array, d: int, n: float, pseudo_rows: float) -> Array:
    """Moments with a few rows' worth of the typical covariance mixed in, so that small groups are not spikes."""
    result = moments.copy()
    share = pseudo_rows / (moments[:, :1] * n + pseudo_rows)
    result[:, 1 + d :] += share * (typical - moments[:, 1 + d :])
    return result


def from_labels(pilot: Pilot, labels: Array, k: int, full: bool) -> Array:
    """Starting moments from a partition. An empty part shares the largest one's rows."""
    moments = pilot.moments(labels, k, full)
    for empty in np.flatnonzero(moments[:, 0] == 0):
        largest = moments[:, 0].argmax()
        moments[largest, 0] /= 2
        moments[empty] = moments[largest]
    return _steadied(moments, moments[:, 0] @ moments[:, 1 + pilot.d :], pilot.d, max(pilot.n, pilot.mass), 0.5)


def partitions(pilot: Pilot, k: int, spherical: bool, full: bool, rng: np.random.Generator) -> Iterator[Array]:
    """Endless k-means labellings, in each of several units in turn. None of the units suits all data."""
    # Only spheres depend on the columns' own units, so only they are given a start in them.
    metrics = [np.ones(pilot.d)] if spherical else [1 / np.where(pilot.constant, 1, pilot.scale), 1 / pilot.deviations]
    if full:
        metrics.append(pilot.overall(True)[1][0, 1 + pilot.d :])
    for lap in range(2**62):
        for metric in metrics:
            # Plain seeds are worse on average but vary more, which is what later laps are for.
            greedy = lap == 0 or k > 10
            yield kmeans(pilot.filled, pilot.weights, k, metric[None], rng, trials=None if greedy else 1, most_steps=10 if greedy else 1)


@functools.cache
def _all_pairs(k: int) -> Array:
    return np.stack(np.triu_indices(k, 1), axis=1)


class Moves:
    """The neighbours of one fit, as starting moments."""

    def __init__(self, fit: Fit, pilot: Pilot, rng: np.random.Generator) -> None:
        self.fit, self.pilot, self.rng = fit, pilot, rng
        self.k, self.d, self.n = len(fit.params), pilot.d, max(pilot.n, pilot.mass)
        self.moments, self.floor = fit.moments, pilot.floor[:-1]
        self.typical = self.moments[:, 0] @ self.moments[:, 1 + self.d :]
        self.density = Density(fit.params if fit.widened is None else fit.widened, self.d)

    @functools.cached_property
    def _scores(self) -> tuple[Array, Array]:
        log_density, labels, _ = self.density.best(self.pilot.block)
        return log_density, labels.astype(np.intp)

    @functools.cached_property
    def _values(self) -> Array:
        return read_only(self.density.impute(self.pilot.block)) if self.pilot.has_gaps else self.pilot.values

    def _costs(self, moments: Array, pairs: Array) -> Array:
        # Covariances from few rows look different by chance; shared ones are not allowed to differ.
        pseudo_rows = (self.d + 1.0 if self.fit.family.full else 1.0) + self.n * ("V" not in self.fit.family.code)
        steadied = _steadied(moments, self.typical, self.d, self.n, pseudo_rows)
        return np.nan_to_num(merge_costs(steadied, pairs, self.floor), copy=False)

    def splits(self, way: int) -> tuple[Array, Array]:
        """Every component cut in two, as (k, 2, width) moments, and each cut's estimated gain."""
        pilot, k, d = self.pilot, self.k, self.d
        log_density, groups = self._scores
        way %= 4
        if way == 3:  # Peel off the rows that the component explains worst: a rare group, or a wider halo.
            shortfall = self.density.factors[groups, 0] - log_density
            sizes = np.bincount(groups, minlength=k)
            rank = np.empty(pilot.n, np.intp)
            rank[np.lexsort((-shortfall, groups))] = np.arange(pilot.n) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            least = np.minimum(d + 2 if self.fit.family.full else 3, sizes / 2)
            peeled = least * (sizes / 2 / np.maximum(least, 0.5)) ** self.rng.random(k)
            labels = 2 * groups + (rank < peeled[groups])
        else:
            variances = diagonals(self.moments, d)
            if way == 0:  # Two groups under one component make it long, next to the typical one.
                metrics = np.maximum(np.median(variances, axis=0, keepdims=True), self.floor) ** -0.5
                if k < 3:
                    metrics = 1 / np.where(pilot.constant, 1, pilot.scale)[None]
            elif way == 1:
                metrics = self.density.factors[:, 1 + d :]
            else:  # Along one random column.
                metrics = np.eye(1, d, 0)[0][(np.arange(d) - self.rng.integers(d, size=(k, 1))) % d]
            labels = kmeans(self._values, pilot.weights, 2, metrics, self.rng, groups, k, most_steps=5)
        halves = pilot.moments(labels, 2 * k, self.fit.family.full, self._values).reshape(k, 2, -1)
        uncut = (halves[:, :, 0] == 0).any(axis=1)
        halves[uncut] = self.moments[uncut, None]
        halves[:, :, 0] *= self.moments[:, :1] / halves[:, :, 0].sum(axis=1, keepdims=True)
        flat = _steadied(halves.reshape(2 * k, -1), self.typical, d, self.n, 0.5)
        gains = self._costs(flat, np.arange(2 * k).reshape(k, 2))
        return flat.reshape(k, 2, -1), np.where(uncut, -1.0, gains)

    @functools.cached_property
    def merges(self) -> tuple[Array, Array]:
        """Pairs of components, cheapest to merge first, and their costs. Flawed components go first."""
        pairs = _all_pairs(self.k)
        if self.fit.family.full and len(pairs) > 6 * self.k:
            rough = merge_costs(with_layout(self.moments, self.d, False), pairs, self.floor)
            pairs = pairs[np.argsort(rough)[: 6 * self.k]]
        costs = self._costs(self.moments, pairs)
        if self.fit.flaws:
            costs[np.isin(pairs, [flaw[0] for flaw in self.fit.flaws]).any(axis=1)] *= 1e-3
        order = np.argsort(costs)
        return pairs[order], costs[order]

    def rebuilt(self, halves: Array, cut: list[int], joined: list[list[int]]) -> Array:
        """The moments with some components cut and some disjoint pairs joined."""
        gone = {*cut, *(c for pair in joined for c in pair)}
        parts = [self.moments[[c for c in range(self.k) if c not in gone]], *(halves[c] for c in cut)]
        if joined:
            parts.append(merged(self.moments, np.array(joined), self.floor))
        return np.concatenate(parts)

    def grown(self, halves: Array, gains: Array, count: int) -> list[Array]:
        return [self.rebuilt(halves, [c], []) for c in np.argsort(-gains)[:count].tolist()]

    def shrunk(self, count: int) -> list[Array]:
        return [self.rebuilt(self.moments, [], [pair]) for pair in self.merges[0][:count].tolist()]

    def swapped(self, halves: Array, gains: Array, count: int, daring: float) -> list[Array]:
        """Starts with the same number of components. `daring` says how far down the rankings to draw from."""
        pairs, costs = self.merges
        ranked, listed = np.argsort(-gains).tolist(), pairs[: 4 * self.k].tolist()
        # First, every cut that pays for a merge, all at once.
        cut: list[int] = []
        joined: list[list[int]] = []
        taken: set[int] = set()
        for pair, cost in zip(listed, costs, strict=False):
            if taken.isdisjoint(pair):
                c = next((c for c in ranked if c not in taken and c not in pair), None)
                if c is None or gains[c] < cost:
                    break
                cut.append(c)
                joined.append(pair)
                taken.update([c, *pair])
        starts = [self.rebuilt(halves, cut, joined)] if len(cut) > 1 else []
        draws = np.floor(self.rng.exponential(daring, (count, 2))).astype(int).tolist()
        for rank, order in dict.fromkeys([(0, 0)][: daring < 1] + [(a % self.k, b % len(listed)) for a, b in draws]):
            c, pair = ranked[rank], listed[order]
            if c in pair:  # Hand one half of the cut to the other component.
                other = pair[0] + pair[1] - c
                trio = np.concatenate([halves[c], self.moments[other : other + 1]])
                nearer = int(self._costs(trio, np.array([[0, 2], [1, 2]])).argmin())
                start = self.moments.copy()
                start[c], start[other] = trio[1 - nearer], merged(trio, np.array([[nearer, 2]]), self.floor)[0]
                starts.append(start)
            else:
                starts.append(self.rebuilt(halves, [c], [pair]))
        return starts
