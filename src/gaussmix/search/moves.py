"""Where to climb from: partitions of the rows, and splits and merges of a fit's components."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit
from gaussmix.em.tuning.stack import along
from gaussmix.estep.density import Density
from gaussmix.kernels.merge import merge_costs, merged
from gaussmix.kernels.partition import kmeans
from gaussmix.parameters.layout import Layout, Statistics


def _shrunk(statistics: Statistics, typical: Array, n: float, pseudo_rows: float) -> Statistics:
    """With a few rows' worth of the typical covariance mixed in, so that small groups are not spikes."""
    share = (pseudo_rows / n) / (statistics.weights + pseudo_rows / n)
    result = statistics.copy()
    result.covariances[:] += along(share, result.covariances) * (typical - result.covariances)
    return result


def _pooled(statistics: Statistics) -> Array:
    return Statistics((statistics.weights @ statistics.array)[None], statistics.layout).covariances[0]


def from_labels(pilot: Pilot, labels: Array, k: int, full: bool) -> Statistics:
    """Starting statistics from a partition. An empty part shares the largest one's rows."""
    statistics = pilot.statistics(labels, k, full)
    for empty in np.flatnonzero(statistics.weights == 0):
        largest = statistics.weights.argmax()
        statistics.weights[largest] /= 2
        statistics[empty] = statistics[largest]
    return _shrunk(statistics, _pooled(statistics), max(pilot.n, pilot.mass), 0.5)


def partitions(pilot: Pilot, k: int, spherical: bool, full: bool, rng: np.random.Generator) -> Iterator[Array]:
    """Endless k-means labellings, in each of several units in turn. None of the units suits all data."""
    # Only spheres depend on the columns' own units, so only they are given a start in them.
    metrics = [np.ones(pilot.d)] if spherical else [1 / np.where(pilot.constant, 1, pilot.scale), 1 / pilot.deviations]
    if full:
        metrics.append(pilot.whitener)
    for lap in itertools.count():
        for metric in metrics:
            # Plain seeds are worse on average but vary more, which is what later laps are for.
            greedy = lap == 0 or k > 10
            yield kmeans(
                pilot.filled,
                pilot.weights,
                k,
                metric[None],
                rng,
                trials=None if greedy else 1,
                most_steps=10 if greedy else 1,
            )


@functools.cache
def _all_pairs(k: int) -> Array:
    return np.stack(np.triu_indices(k, 1), axis=1)


class Moves:
    """The neighbours of one fit, as starting statistics."""

    def __init__(self, fit: Fit, pilot: Pilot, rng: np.random.Generator) -> None:
        self.fit, self.pilot, self.rng = fit, pilot, rng
        self.k, self.d, self.n = fit.k, pilot.d, max(pilot.n, pilot.mass)
        self.statistics, self.floor = fit.statistics, pilot.floor[:-1]
        self.typical = _pooled(self.statistics)
        self.density = Density(fit.params)
        self.e_step = self.density.e_step(pilot.rows)
        self.is_cheap = pilot.n * self.density.cost < 2e5

    @functools.cached_property
    def _scores(self) -> tuple[Array, Array]:
        log_density, labels, *_ = self.e_step.score(self.pilot.block)
        return log_density, labels.astype(np.intp)

    @functools.cached_property
    def _values(self) -> Array:
        return read_only(self.e_step.impute(self.pilot.block)) if self.pilot.has_gaps else self.pilot.values

    def _costs(self, statistics: Statistics, pairs: Array) -> Array:
        # Covariances from few rows look different by chance; shared ones are not allowed to differ.
        pseudo_rows = (self.d + 1.0 if self.fit.family.full else 1.0) + self.n * ("V" not in self.fit.family.code)
        steadied = _shrunk(statistics, self.typical, self.n, pseudo_rows)
        return merge_costs(steadied, pairs, self.floor)

    def splits(self, way: int) -> tuple[Statistics, Array]:
        """Every component cut in two, with the halves of c at 2c and 2c + 1, and each cut's estimated gain."""
        pilot, k, d = self.pilot, self.k, self.d
        log_density, groups = self._scores
        way %= 4
        if way == 3:  # Peel off the rows that the component explains worst: a rare group, or a wider halo.
            shortfall = self.density.factors.log_peaks[groups] - log_density
            sizes = np.bincount(groups, minlength=k)
            rank = np.empty(pilot.n, np.intp)
            rank[np.lexsort((-shortfall, groups))] = np.arange(pilot.n) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            least = np.minimum(d + 2 if self.fit.family.full else 3, sizes / 2)
            peeled = least * (sizes / 2 / np.maximum(least, 0.5)) ** self.rng.random(k)
            labels = 2 * groups + (rank < peeled[groups])
        else:
            variances = self.statistics.variances
            if way == 0:  # Two groups under one component make it long, next to the typical one.
                typical = np.sort(variances, axis=0)[k // 2] if k > 2 else pilot.scale**2
                metrics = np.maximum(typical, self.floor)[None] ** -0.5
            elif way == 1:
                metrics = self.density.factors.whiteners.reshape(k, -1)
            else:  # Along one random column.
                metrics = 1.0 * (np.arange(d) == self.rng.integers(d, size=(k, 1)))
            labels = kmeans(self._values, pilot.weights, 2, metrics, self.rng, groups, k, most_steps=5)
        halves = pilot.statistics(labels, 2 * k, self.fit.family.full, self._values)
        weights = halves.weights.reshape(k, 2)
        uncut = (weights == 0).any(axis=1)
        halves[np.repeat(uncut, 2)] = self.statistics[np.repeat(np.flatnonzero(uncut), 2)]
        weights *= self.statistics.weights[:, None] / weights.sum(axis=1, keepdims=True)
        flat = _shrunk(halves, self.typical, self.n, 0.5)
        gains = self._costs(flat, np.arange(2 * k).reshape(k, 2))
        return flat, np.where(uncut, -1.0, gains)

    @functools.cached_property
    def merges(self) -> tuple[Array, Array]:
        """Pairs of components, cheapest to merge first, and their costs. Flawed components go first."""
        pairs = _all_pairs(self.k)
        if self.fit.family.full and len(pairs) > 6 * self.k:
            rough = merge_costs(self.statistics.in_layout(Layout.of(self.d, False)), pairs, self.floor)
            pairs = pairs[np.argsort(rough)[: 6 * self.k]]
        costs = self._costs(self.statistics, pairs)
        if self.fit.degeneracies:
            costs[np.isin(pairs, [degeneracy.component for degeneracy in self.fit.degeneracies]).any(axis=1)] *= 1e-3
        order = np.argsort(costs)
        return pairs[order], costs[order]

    def rebuilt(self, halves: Statistics, cut: list[int], joined: list[list[int]]) -> Statistics:
        """The statistics with some components cut and some disjoint pairs joined."""
        gone = {*cut, *(c for pair in joined for c in pair)}
        parts = [
            self.statistics[[c for c in range(self.k) if c not in gone]],
            *(halves[2 * c : 2 * c + 2] for c in cut),
        ]
        if joined:
            parts.append(merged(self.statistics, np.array(joined), self.floor))
        return Statistics.joined(parts)

    @functools.cached_property
    def first_splits(self) -> tuple[Statistics, Array]:
        return self.splits(0)

    @property
    def _luck(self) -> float:
        """What one more component gains per row by chance: about a nat for each of its parameters."""
        return (self.fit.family.n_parameters(2) - self.fit.family.n_parameters(1)) / self.n

    @property
    def is_strained(self) -> bool:
        """Whether a cut promises more than twice what it would in a Gaussian, beyond chance."""
        return bool((self.first_splits[1] > 0.04 * self.statistics.weights + self._luck + 10 / self.n).any())

    def grown(self, count: int) -> list[Statistics]:
        halves, gains = self.first_splits
        return [self.rebuilt(halves, [c], []) for c in np.argsort(-gains)[:count].tolist()]

    def oversplit(self, halves: Statistics, gains: Array) -> Statistics:
        """Several components cut at once. After a few steps, merging back down can undo errors in pairs."""
        luck = self.rng.exponential(size=self.k)
        return self.rebuilt(halves, np.argsort(-gains * luck)[: 2 + self.k // 5].tolist(), [])

    def relabelled(self, share: float) -> list[Statistics]:
        """A random share of the rows moved to where they would fit best once the covariances had followed them.

        In many columns each row bends its own component's covariance toward itself, so EM never moves it.
        """
        log_density, labels = self._scores
        peaks, counts = self.density.factors.log_peaks, self.statistics.weights * self.n + 1
        with np.errstate(divide="ignore"):
            joint = np.log(self.e_step.responsibilities(self.pilot.block)) + log_density[:, None]
        leverage, own = 2 * (peaks - joint) / counts, labels[:, None] == np.arange(self.k)
        scores = peaks + counts / 2 * np.log1p(np.where(own, -np.minimum(leverage, 0.999), leverage)) * (2 * own - 1)
        moved = np.where(self.rng.random(len(labels)) < share, scores.argmax(axis=1), labels)
        return [from_labels(self.pilot, moved, self.k, True)] if (moved != labels).any() else []

    def _disjoint_merges(self) -> Iterator[tuple[list[int], float]]:
        taken: set[int] = set()
        for pair, cost in zip(*(ranking.tolist() for ranking in self.merges), strict=True):
            if taken.isdisjoint(pair):
                taken.update(pair)
                yield pair, cost

    def joined(self, count: int) -> list[Statistics]:
        """Starts with one component fewer, from the cheapest merges."""
        return [self.rebuilt(self.statistics, [], [pair]) for pair in self.merges[0][:count].tolist()]

    def shrunk_to(self, k: int) -> list[Statistics]:
        """The statistics after the cheapest merges, unless too few pairs are alike."""
        cheapest = itertools.islice(self._disjoint_merges(), self.k - k)
        luck = max(self._luck - 10 / self.n, 0)  # what the usual slack does not allow for
        pairs = [
            pair for pair, cost in cheapest if not self._is_hopeless(luck, cost, self.statistics.weights[pair].sum())
        ]
        return [self.rebuilt(self.statistics, [], pairs)] if len(pairs) == self.k - k else []

    def _is_hopeless(self, gain: float, cost: float, share: float) -> bool:
        """Whether a merge joins groups so distinct that no error in the estimates could make a cut pay for it."""
        return not self.fit.degeneracies and cost - 1.5 * gain > 0.05 * share + 15 / self.n

    def _is_concentric(self, pair: Statistics) -> bool:
        first, second = pair.means
        return bool(((first - second) ** 2 < 0.25 * pair.variances.max(axis=0)).all())

    def _handed_over(self, halves: Statistics, c: int, other: int, gain: float) -> Statistics | None:
        """One half of component c given to another component."""
        trio = Statistics.joined([halves[2 * c : 2 * c + 2], self.statistics[other : other + 1]])
        costs = self._costs(trio, np.array([[0, 2], [1, 2]]))
        nearer = int(costs.argmin())
        if self._is_hopeless(gain, costs[nearer], trio.weights[nearer] + trio.weights[2]):
            return None
        start = self.statistics.copy()
        start[[c]], start[[other]] = trio[[1 - nearer]], merged(trio, np.array([[nearer, 2]]), self.floor)
        return start

    def swapped(
        self, halves: Statistics, gains: Array, count: int, daring: float, gamble: bool = False
    ) -> list[Statistics]:
        """Starts with the same number of components.

        `daring` says how far down the rankings to draw from. With `gamble`, no merge is too dear to try.
        """
        ranked = np.argsort(-gains).tolist()
        # First, every cut that pays for a merge, all at once.
        cut: list[int] = []
        joined: list[list[int]] = []
        for pair, cost in self._disjoint_merges():
            if not set(cut).isdisjoint(pair):
                continue
            used = {*cut, *pair, *itertools.chain(*joined)}
            c = next((c for c in ranked if c not in used), None)
            if c is None or gains[c] < cost:
                break
            cut.append(c)
            joined.append(pair)
        starts: list[Statistics | None] = [self.rebuilt(halves, cut, joined)] if len(cut) > 1 else []
        pairs, costs = self.merges
        draws = self.rng.exponential(daring, (count + 1, 2)).astype(int) % [self.k, len(pairs)]
        draws[0] = (0, int((pairs == ranked[0]).any(axis=1).argmax()))  # The best cut, and its nearest neighbour.
        draws[1] *= daring >= 1
        for rank, order in dict.fromkeys(map(tuple, draws.tolist())):
            c, pair = ranked[rank], pairs[order].tolist()
            # A core and its halo are one group, which is no reason to gamble on joining two.
            gain = 0.0 if gains[c] < costs[order] and self._is_concentric(halves[2 * c : 2 * c + 2]) else gains[c]
            if c in pair:
                starts.append(self._handed_over(halves, c, sum(pair) - c, np.inf if gamble else gains[c]))
            elif gamble or not self._is_hopeless(gain, costs[order], self.statistics.weights[pair].sum()):
                starts.append(self.rebuilt(halves, [c], [pair]))
        return [start for start in starts if start is not None]
