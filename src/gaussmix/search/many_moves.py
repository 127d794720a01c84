"""Partitions, cuts and merges for one model on many data sets at once. `moves.py` explains the estimates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array, along
from gaussmix.data.rows.sets import SetRows
from gaussmix.em.batch import Fits
from gaussmix.em.scales import Scales
from gaussmix.kernels.linalg import factors_of, whiteners
from gaussmix.kernels.merge import merge_costs, merged
from gaussmix.kernels.partition import group_statistics, kmeans
from gaussmix.kernels.places import place_rows
from gaussmix.kernels.statistics import WEIGHT_FLOOR
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Layout, Statistics
from gaussmix.search.effort import EFFORT
from gaussmix.search.partitions import partition_rule, scaled_halves, shrunk


class SetProposals(NamedTuple):
    sets: Array
    statistics: Statistics  # k components for each of them

    def among(self, is_wanted: Array) -> SetProposals:
        """`is_wanted` has an entry for every set that there is."""
        return self.where(is_wanted[self.sets])

    def where(self, is_kept: Array) -> SetProposals:
        return SetProposals(
            self.sets[is_kept], self.statistics[is_kept.repeat(len(self.statistics) // max(len(is_kept), 1))]
        )

    @staticmethod
    def joined(parts: Sequence[SetProposals], k: int) -> tuple[Array, Statistics]:
        """In the order of their sets, whose models then share each tile of rows."""
        sets = np.concatenate([part.sets for part in parts] or [np.empty(0, np.intp)])
        if not len(sets):
            return sets, Statistics.zeros(0, Layout.of(1, False))
        order, statistics = np.argsort(sets, kind="stable"), Statistics.joined([part.statistics for part in parts])
        return sets[order], statistics[(k * order[:, None] + np.arange(k)).ravel()]


def _pairs(k: int) -> Array:
    return np.stack(np.triu_indices(k, 1), axis=1)


class _Cuts(NamedTuple):
    halves: Statistics  # those of component c are at 2c and 2c + 1
    gains: Array  # (sets, k)


class SetMoves:
    def __init__(self, rows: SetRows, scales: Scales, seed: int) -> None:
        self.rows, self.scales, self.seed, self.d = rows, scales, seed, rows.n_columns
        self._partitions: dict[tuple[int, bool, bool], dict[int, Statistics]] = {}

    def _statistics(self, rows: SetRows, groups: Array, k: int, layout: Layout) -> Statistics:
        statistics = group_statistics(rows.array, rows.frequencies, groups, k * rows.n_sets, layout)
        statistics.weights[:] *= np.repeat(rows.survey.mass.sum() / rows.survey.mass, k)
        return statistics

    def overall(self, layout: Layout) -> Statistics:
        """Each set's mean and covariance."""
        return self._statistics(self.rows, self.rows.owners, 1, layout)

    def _steadied(self, statistics: Statistics, sets: Array, pseudo_rows: float | Array) -> Statistics:
        """Drawn toward each model's pooled covariance, and above the floor."""
        k, covariances = len(statistics) // len(sets), statistics.covariances
        pooled = (along(statistics.weights, covariances) * covariances).reshape(-1, k, *covariances.shape[1:]).sum(1)
        shares = pseudo_rows / self.rows.survey.n_observations[sets]
        result = shrunk(statistics, shares.repeat(k), pooled.repeat(k, axis=0))
        np.maximum(result.weights, WEIGHT_FLOOR, out=result.weights)
        result.variances[:] += self.scales.floor[sets, :-1].repeat(k, axis=0)
        return result

    def _metrics(self, units: str) -> Array:
        floor = self.scales.floor[:, :-1]
        if units == "own" or self.d == 1:
            return np.ones((1, self.d))
        if units == "local":
            return 1 / np.where(self.scales.constant, 1, self.scales.scale)
        covariances = self.overall(Layout.of(self.d, units == "whitened")).covariances
        return whiteners(covariances, floor)[0].reshape(len(floor), -1)

    def fresh(self, family: Family, k: int, turn: int) -> SetProposals:
        """The k-means partition of this turn, for the sets where no earlier turn found it."""
        made = self._partitions.setdefault((k, family.is_spherical, family.full), {})
        if turn not in made:
            rows, every, (units, effort) = self.rows, np.arange(self.rows.n_sets), partition_rule(family, k, turn)
            rng = np.random.default_rng([self.seed, k, turn])
            arguments = rows.array, rows.frequencies, k, self._metrics(units), rng, rows.owners, rows.n_sets
            groups = rows.owners if k == 1 else kmeans(*arguments, **effort, period=1)
            made[turn] = self._steadied(self._statistics(rows, groups, k, family.layout), every, 0.5)
        marks = {other: np.sort(statistics.means[:, 0].reshape(-1, k)) for other, statistics in made.items()}
        is_new = np.ones(self.rows.n_sets, bool)
        for earlier in (other for other in made if other < turn):
            is_new &= (marks[earlier] != marks[turn]).any(axis=1)
        return SetProposals(np.arange(self.rows.n_sets), made[turn]).where(is_new)

    def _costs(self, statistics: Statistics, fits: Fits, pairs: Array) -> Array:
        """As (sets, pairs), what it would cost to merge each pair within each set's components."""
        sets, family = fits.lineup.sets, fits.lineup.families[0]
        firsts = np.arange(0, len(statistics), len(statistics) // len(sets))
        own_rows = family.d + 1 if family.full else 1
        judged = self._steadied(
            statistics, sets, own_rows if family.own_share else self.rows.survey.n_observations[sets]
        )
        costs = merge_costs(judged, (firsts[:, None, None] + pairs).reshape(-1, 2), np.zeros(self.d))
        return np.nan_to_num(costs.reshape(len(sets), -1), nan=0.0)

    def _cuts(self, fits: Fits) -> _Cuts:
        """Every component cut by 2-means, from its long axis."""
        sets, k, statistics = fits.lineup.sets, int(fits.lineup.sizes[0]), fits.statistics
        rows, floor = self.rows.only(sets), self.scales.floor[sets, :-1]
        groups = k * rows.owners + place_rows(rows.array, rows.ranges, factors_of(fits.params, floor.repeat(k, 0)))[0]
        typical = np.sort(statistics.variances.reshape(-1, k, self.d), axis=1)[:, k // 2]
        metrics = np.maximum(typical if k > 2 else self.scales.scale[sets] ** 2, floor).repeat(k, axis=0) ** -0.5
        steps, rng = EFFORT.cut_steps, np.random.default_rng([self.seed, k])
        arguments = rows.array, rows.frequencies, 2, metrics, rng, groups, len(statistics)
        groups = kmeans(*arguments, most_steps=steps, power_steps=steps if self.d > 1 else 1, period=k)
        halves, is_whole = scaled_halves(self._statistics(rows, groups, 2 * k, statistics.layout), statistics)
        gains = np.where(is_whole.reshape(-1, k), 0.0, self._costs(halves, fits, np.arange(2 * k).reshape(k, 2)))
        shares = 0.5 / self.rows.survey.n_observations[sets].repeat(2 * k)
        return _Cuts(shrunk(halves, shares, fits.params.covariances.repeat(2, axis=0)), gains)

    def _with_cut(self, fits: Fits, cuts: _Cuts, chosen: Array) -> Statistics:
        """Each set's chosen component becomes its first half, and the second comes last."""
        (count, k), statistics = cuts.gains.shape, fits.statistics
        places, cut = np.arange(count * k).reshape(count, k), k * np.arange(count) + chosen
        places = np.column_stack([np.where(places == cut[:, None], len(statistics) + 2 * places, places), cut])
        places[:, -1] = len(statistics) + 2 * cut + 1
        return Statistics.joined([statistics, cuts.halves])[places.ravel()]

    def _with_merge(self, statistics: Statistics, pairs: Array) -> Statistics:
        """Each set's pair becomes one component, which comes last."""
        places = np.arange(len(statistics)).reshape(len(pairs), -1)
        unions = merged(statistics, pairs := places[:, :1] + pairs, np.zeros(self.d))
        others = places[(places != pairs[:, :1]) & (places != pairs[:, 1:])].reshape(len(pairs), -1)
        places = np.column_stack([others, len(statistics) + np.arange(len(pairs))])
        return Statistics.joined([statistics, unions])[places.ravel()]

    def grown(self, fits: Fits) -> list[SetProposals]:
        """With the most promising component cut, and with the next."""
        cuts = self._cuts(fits)
        ranked = np.argsort(-cuts.gains).T[: EFFORT.starts]
        return [SetProposals(fits.lineup.sets, self._with_cut(fits, cuts, chosen)) for chosen in ranked]

    def joined(self, fits: Fits) -> SetProposals:
        """With the cheapest pair merged."""
        pairs = _pairs(int(fits.lineup.sizes[0]))
        cheapest = pairs[self._costs(fits.statistics, fits, pairs).argmin(axis=1)]
        return SetProposals(fits.lineup.sets, self._with_merge(fits.statistics, cheapest))

    def swapped(self, fits: Fits) -> SetProposals:
        """With the best cut, paid for by the cheapest other merge, for the sets where that promises a gain."""
        cuts = self._cuts(fits)
        chosen, k = cuts.gains.argmax(axis=1), cuts.gains.shape[1]
        larger, pairs = self._with_cut(fits, cuts, chosen), _pairs(k + 1)
        undoes_the_cut = (pairs[:, 0] == chosen[:, None]) & (pairs[:, 1] == k)
        costs = np.where(undoes_the_cut, np.inf, self._costs(larger, fits, pairs))
        proposals = SetProposals(fits.lineup.sets, self._with_merge(larger, pairs[costs.argmin(axis=1)]))
        return proposals.where(EFFORT.optimism * cuts.gains.max(axis=1) > costs.min(axis=1))
