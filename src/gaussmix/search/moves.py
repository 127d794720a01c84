"""The neighbours of a fit: its components cut, joined or given other rows, each with an estimate of the gain."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array, along, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit
from gaussmix.estep.base import EStep
from gaussmix.estep.density import Density
from gaussmix.kernels.merge import merge_costs, merged
from gaussmix.kernels.partition import group_statistics, kmeans
from gaussmix.parameters.layout import Statistics
from gaussmix.parameters.neighbours import near_pairs
from gaussmix.parameters.noise import with_total
from gaussmix.search.background import is_tame
from gaussmix.search.effort import EFFORT
from gaussmix.search.partitions import from_labels, pooled, scaled_halves, shrunk


class Proposal(NamedTuple):
    statistics: Statistics
    gain: float  # in nats for each row, over the fit that it came from


class Cuts(NamedTuple):
    halves: Statistics  # those of component c are at 2c and 2c + 1
    gains: Array  # in nats for each row


def far_limit(d: int, n: int) -> float:
    """The squared distance that about one of n Gaussian rows exceeds; a little under Laurent and Massart's bound."""
    return d + math.sqrt(2 * d * math.log(n)) + 1.5 * math.log(n)


def _far_rows(e_step: EStep, limit: float, most: int, block: Block) -> Summary:
    far, distances = e_step.far_rows(block, limit)
    if len(far) > most:
        kept = np.argpartition(-distances, most)[:most]
        far, distances = far[kept], distances[kept]
    return [block.take(far)], [np.ones(len(far)) if block.weights is None else block.weights[far]], [distances]


def farthest_rows(density: Density, rows: Rows, limit: float, most: int) -> tuple[Array, Array, Array]:
    """The values, weights and squared distances of up to `most` rows from each block that lie beyond `limit`."""
    find = functools.partial(_far_rows, density.e_step(rows), limit, most)
    values, weights, distances = map(np.concatenate, rows.reduce(find, density.cost))
    return values, weights, distances


class Moves:
    """For a fit to `rows`. Cuts are found on the pilot, which may be a sample of them.

    No component is proposed for rows that the `guide` takes for noise.
    """

    def __init__(
        self, fit: Fit, rows: Rows, pilot: Pilot, rng: np.random.Generator, guide: Density | None = None
    ) -> None:
        self.fit, self.rows, self.pilot, self.rng, self.guide = fit, rows, pilot, rng, guide
        self.k, self.statistics, self.floor = fit.k, fit.statistics, pilot.floor[:-1]
        self.n = max(pilot.n, pilot.mass)
        self._pseudo_rows = pilot.d + 1 if fit.family.full else 1

    @functools.cached_property
    def _density(self) -> Density:
        return Density(self.fit.params)

    @functools.cached_property
    def _filled(self) -> Array:
        return read_only(self._density.impute(self.pilot.plain_rows)) if self.pilot.has_gaps else self.pilot.values

    @functools.cached_property
    def _members(self) -> tuple[Array, Array]:
        """The component of each of the pilot's rows, and its squared distance from that."""
        is_pilot = isinstance(self.rows, ArrayRows) and self.rows.values is self.pilot.values
        return self._density.places(self.rows if is_pilot else self.pilot.plain_rows)

    @functools.cached_property
    def misfit(self) -> float:
        """The nats for each row that Gaussians leave unexplained, beyond chance, by their tails or by typical cuts."""
        if not self.pilot.rows.is_plain:  # Errors, bins and cuts look like misfit, and are none.
            return 0.0
        d, n = self.pilot.d, self.pilot.n
        # Gaussian squared distances have variance 2d (Mardia 1970). Two standard errors are left to chance.
        labels, distances = self._members[0], np.clip(self._members[1], 0, 2 * far_limit(d, n))
        typical = np.bincount(labels, distances)[labels] / np.bincount(labels)[labels]
        tails = (distances / (typical + 1e-300)).var() * d / 2 - 2 * math.sqrt((2 + 12 / d) / n)
        if (by_tails := math.log(max(tails, 1)) / 2 - EFFORT.least_misfit) > 0:
            return by_tails
        typical_gain = np.sort(self.first_cuts.gains / self.statistics.weights)[(self.k - 1) // 2]
        return max(typical_gain - EFFORT.least_misfit - self.fit.family.n_parameters(self.k) / self.n, 0.0)

    def _merge_costs(self, statistics: Statistics, pairs: Array) -> Array:
        # Covariances from few rows look different by chance, and shared ones are not allowed to differ.
        family = self.fit.family
        pseudo_rows = self.n if family.own_share == 0 else self._pseudo_rows
        return merge_costs(shrunk(statistics, pseudo_rows / self.n, pooled(self.statistics)), pairs, self.floor)

    @functools.cached_property
    def merges(self) -> list[tuple[list[int], float]]:
        """Pairs of near components with what joining them costs, cheapest first. A degenerate one goes for nothing."""
        pairs = near_pairs(self.fit.params, EFFORT.neighbours)
        costs = self._merge_costs(self.statistics, pairs)
        if self.fit.degeneracies:
            costs[np.isin(pairs, [found.component for found in self.fit.degeneracies]).any(axis=1)] = 0.0
        return sorted(zip(pairs.tolist(), costs.tolist(), strict=True), key=lambda merge: merge[1])

    @functools.cached_property
    def margin(self) -> float:
        """In nats for each row, what the cheapest merge would lose beyond what the best cut may gain."""
        return self.merges[0][1] - EFFORT.optimism * self.first_cuts.gains.max()

    def _priced(self, halves: Statistics) -> Cuts:
        halves, is_whole = scaled_halves(halves, self.statistics)
        parents, pairs = np.repeat(self.fit.params.covariances, 2, axis=0), np.arange(2 * self.k).reshape(-1, 2)
        judged = shrunk(halves, self._pseudo_rows / self.n, parents)
        if self.fit.family.own_share == 0:  # The halves may not differ in shape.
            shares = along(halves.weights / np.repeat(self.statistics.weights, 2), parents)
            judged.covariances[:] = np.repeat(np.add.reduceat(shares * judged.covariances, pairs[:, 0]), 2, axis=0)
        gains = merge_costs(judged, pairs, self.floor)
        return Cuts(shrunk(halves, 0.5 / self.rows.survey.n_observations, parents), np.where(is_whole, 0.0, gains))

    def cuts(self, turn: int, steps: int = EFFORT.cut_steps) -> Cuts:
        """Every component cut by 2-means, in other units at each turn."""
        pilot, k = self.pilot, self.k
        if turn % 3 == 0:  # Two groups under one component make it long, next to the typical one.
            typical = np.sort(self.statistics.variances, axis=0)[k // 2] if k > 2 else pilot.scale**2
            metrics = np.maximum(typical, self.floor)[None] ** -0.5
        elif turn % 3 == 1:
            metrics = self._density.factors.whiteners.reshape(k, -1)
        else:  # Along one column.
            metrics = np.where(np.arange(pilot.d) == self.rng.integers(pilot.d, size=(k, 1)), 1.0, 0.0)
        values = self._filled
        labels = kmeans(
            values,
            pilot.weights,
            2,
            metrics,
            self.rng,
            self._members[0],
            k,
            most_steps=steps,
            power_steps=steps if turn % 3 == 0 else 0,
        )
        return self._priced(pilot.statistics(labels, 2 * k, self.fit.family.full, values))

    @functools.cached_property
    def first_cuts(self) -> Cuts:
        return self.cuts(0)

    @functools.cached_property
    def peeled(self) -> Cuts | None:
        """Every component parted from its farthest rows: a rare group, which the pilot may lack."""
        rows, density = self.rows, self._density
        if not self.pilot.rows.is_plain:
            return None
        values, weights, _ = farthest_rows(density, rows, far_limit(self.pilot.d, rows.n_rows), EFFORT.most_far_rows)
        if self.guide is not None and len(values):
            is_kept = is_tame(self.guide, values)
            values, weights = values[is_kept], weights[is_kept]
        if len(values) < 2:
            return None
        values = read_only(density.impute(ArrayRows(values)))
        labels = 2 * density.score(values).labels.astype(np.intp) + 1
        halves = group_statistics(values, read_only(weights), labels, 2 * self.k, self.statistics.layout)
        halves.weights[:] *= weights.sum() / rows.survey.mass
        halves[::2] = self.statistics
        return self._priced(halves)

    def _rebuilt(self, halves: Statistics, cut: list[int], joined: list[list[int]]) -> Statistics:
        is_kept = np.ones(self.k, bool)
        is_kept[[*cut, *itertools.chain(*joined)]] = False
        parts = [self.statistics[is_kept], halves[[2 * c + side for c in cut for side in (0, 1)]]]
        return Statistics.joined([*parts, merged(self.statistics, np.array(joined), self.floor)] if joined else parts)

    def grown(self, cuts: Cuts, more: int) -> Proposal:
        cut = np.argsort(-cuts.gains)[:more]
        return Proposal(self._rebuilt(cuts.halves, cut.tolist(), []), EFFORT.optimism * cuts.gains[cut].sum())

    def _disjoint_merges(self, used: set[int]) -> Iterator[tuple[list[int], float]]:
        for pair, cost in self.merges:
            if used.isdisjoint(pair):
                used.update(pair)
                yield pair, cost

    def joined(self, fewer: int) -> Iterator[Proposal]:
        if len(cheapest := list(itertools.islice(self._disjoint_merges(set()), fewer))) == fewer:
            pairs, costs = zip(*cheapest, strict=True)
            yield Proposal(self._rebuilt(self.statistics, [], list(pairs)), -sum(costs))

    def without_lightest(self) -> Proposal:
        """Its rows go wherever they fit best, which should cost no more than joining it to one neighbour."""
        lightest = int(self.statistics.weights.argmin())
        cost = min(cost for pair, cost in self.merges if lightest in pair)
        return Proposal(with_total(self.statistics[np.arange(self.k) != lightest]), -cost)

    def swapped(self, cuts: Cuts, daring: float, least: float) -> Iterator[Proposal]:
        """Cuts paid for by merges, if they promise `least`. `daring` says how far down the rankings to draw from."""
        gains, ranked = EFFORT.optimism * cuts.gains, np.argsort(-cuts.gains).tolist()
        if max(gains.max(), cuts.gains.sum()) <= least:  # even if merging were free
            return
        cut, joined, used, total = [], [], set[int](), 0.0
        for pair, cost in self._disjoint_merges(used):  # First, every cut that pays for a merge, all at once.
            c = next((c for c in ranked if c not in used), None)
            if c is None or cuts.gains[c] < cost:
                break
            used.add(c)
            cut.append(c)
            joined.append(pair)
            total += cuts.gains[c] - cost
        if len(cut) > 1 and total > least:
            yield Proposal(self._rebuilt(cuts.halves, cut, joined), total)
        draws = self.rng.exponential(daring, (EFFORT.swaps, 2)).astype(int) % [self.k, len(self.merges)]
        has_best_cut = [ranked[0] in pair for pair, _ in self.merges]
        draws[0] = 0, np.argmax(has_best_cut)  # The best cut goes with its own cheapest merge,
        draws[1] = draws[1] if daring >= 1 else (0, np.argmin(has_best_cut))  # and at first with the cheapest other.
        for rank, order in dict.fromkeys(map(tuple, draws.tolist())):
            c, (pair, cost) = ranked[rank], self.merges[order]
            if c not in pair and gains[c] - cost > least:
                yield Proposal(self._rebuilt(cuts.halves, [c], [pair]), gains[c] - cost)
            elif c in pair and gains[c] > least:  # The neighbour takes the half that is nearer to it.
                other = sum(pair) - c
                trio = Statistics.joined([cuts.halves[2 * c : 2 * c + 2], self.statistics[[other]]])
                costs = self._merge_costs(trio, np.array([[0, 2], [1, 2]]))
                nearer, start = int(costs.argmin()), self.statistics.copy()
                start[[c]], start[[other]] = trio[[1 - nearer]], merged(trio, np.array([[nearer, 2]]), self.floor)
                yield Proposal(start, gains[c] - costs[nearer])

    def as_backgrounds(self) -> Iterator[Statistics]:
        """Each of the widest components made wider still, and the others narrower: peaks on a slope.

        Under a window, that is a tail whose centre may lie outside, where no partition of the rows would put it.
        """
        for c in np.argsort(-np.log(self.statistics.variances + self.floor).sum(axis=1))[: EFFORT.swaps].tolist():
            start = self.statistics.copy()
            start.covariances[:] /= EFFORT.background_contrast
            start.covariances[c] = EFFORT.background_contrast * self.pilot.deviations**2
            yield start

    def relabelled(self, share: float) -> Iterator[Proposal]:
        """A random share of the rows moved to where they would fit best once the covariances had followed them.

        In many columns each row bends its own component's covariance toward itself, so EM never moves it.
        """
        scores = self._density.score(self._filled, with_responsibilities=True)
        peaks, counts = self._density.factors.log_peaks, self.statistics.weights * self.n + 1
        with np.errstate(divide="ignore"):
            leverages = 2 * (peaks - np.log(scores.responsibilities) - scores.log_densities[:, None]) / counts  # type: ignore[arg-type]
        is_own = scores.labels[:, None] == np.arange(self.k)
        fits = peaks + counts / 2 * np.where(is_own, np.log1p(-np.minimum(leverages, 0.999)), -np.log1p(leverages))
        labels = np.where(self.rng.random(self.pilot.n) < share, fits.argmax(axis=1), scores.labels).astype(np.intp)
        if (labels != scores.labels).any():
            yield Proposal(from_labels(self.pilot, labels, self.k, True), (fits.max(axis=1) - fits[is_own]).mean())
