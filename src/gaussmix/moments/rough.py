"""Rough EM fits to a sample, which place the test functions and start the solvers."""

import math
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Sample
from gaussmix.em.loop import run_em
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.estep.density import Density
from gaussmix.parameters.criteria import bic_penalty
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters
from gaussmix.search.driver import Search, Terms
from gaussmix.search.effort import EFFORT

_SPARE = 4  # extra components, for junk to take instead of a real group's
_FIRST_GUESS = 12
_MOST_JUNK = 0.5


def weighted_pilot(values: Array, weights: Array, n_jobs: int | None = None) -> Pilot:
    kept = weights > 1e-3 * weights.mean()
    return Pilot(ArrayRows(values, n_jobs=n_jobs), Sample(read_only(values[kept]), read_only(weights[kept]), True))


def _search(pilot: Pilot, rng: np.random.Generator) -> Search:
    return Search(Terms(pilot.rows, pilot, Settings(pilot.floor, tolerance=EFFORT.tolerance), max_steps=25), rng)


def quick_search(pilot: Pilot, family: Family, k: int, rng: np.random.Generator) -> Fit:
    search = _search(pilot, rng)
    search.add([(family, min(k, pilot.n))])
    search.run()
    return search.best


class Rough(NamedTuple):
    params: Parameters
    weights: Array  # of each row, as a real row
    junk: float
    bic: float
    log_flat: float  # the log-density that the junk is spread at


class _Background:
    """Gaussians plus junk that is spread evenly over the sample's bounding box."""

    def __init__(self, pilot: Pilot, family: Family) -> None:
        self.pilot, self.family = pilot, family
        self.log_flat = -np.log(np.maximum(np.ptp(pilot.values, axis=0), np.sqrt(6 * pilot.floor[:-1]))).sum()

    def weigh(self, params: Parameters, junk: float) -> tuple[Array, float, float]:
        """Each row's weight as a real row, the likeliest share of junk, and the BIC."""
        pilot = self.pilot
        log_odds = Density(params).score(pilot.values).log_densities - self.log_flat
        odds = np.exp(np.clip(log_odds, -300, 300))
        for _ in range(8):
            junk = min(max(junk * (pilot.weights / (junk + (1 - junk) * odds)).sum() / pilot.mass, 1e-9), 0.9)
        mixed = junk + (1 - junk) * odds
        log_mixed = np.log(mixed) + np.maximum(log_odds - 300, 0)
        bic = bic_penalty(self.family.n_parameters(len(params)), pilot.mass) - 2 * (pilot.weights * log_mixed).sum()
        return pilot.weights * (1 - junk / mixed), junk, bic

    def refit(self, params: Parameters, junk: float, rounds: int) -> Rough:
        for _ in range(rounds):
            params = params.copy()
            params.weights[:] /= params.weights.sum()
            weights, junk, _ = self.weigh(params, junk)
            rows = ArrayRows(self.pilot.values, np.maximum(weights, 1e-12), n_jobs=self.pilot.rows.n_jobs)
            params = run_em(rows, [Start(self.family, 1, params=params)], Settings(self.pilot.floor))[0].params
        return Rough(params, *self.weigh(params, junk), self.log_flat)

    def _without_specks(self, rough: Rough) -> Rough:
        kept = rough.params.weights >= min(6 / self.pilot.n, 0.02, rough.params.weights.max())
        return rough if kept.all() else self.refit(rough.params[kept], max(rough.junk, 0.01), 1)

    def prune(self, params: Parameters, least: int) -> Rough:
        """Hand the flattest components over to the junk, where BIC gains by it."""
        peaks = np.log(params.weights) - 0.5 * np.log(params.variances).sum(axis=1)
        best, kept = self._without_specks(self.refit(params[np.argsort(peaks)], 0.02, 4)), 0
        while kept < min(len(best.params), 3) and len(best.params) > least:
            junk = best.junk + best.params.weights[kept] * (1 - best.junk)
            trial = self.refit(best.params[np.arange(len(best.params)) != kept], junk, 2)
            best, kept = (trial, kept) if trial.bic < best.bic else (best, kept + 1)
        return self._without_specks(best)

    def without_halos(self, rough: Rough, least: int, rng: np.random.Generator) -> Rough:
        """Junk need not be uniform. Take light, very wide components for junk too, if enough groups remain."""
        params = rough.params
        sizes = 0.5 * np.log(params.variances).mean(axis=1)
        order = np.argsort(sizes)
        wide = sizes > sizes[order[np.searchsorted(np.cumsum(params.weights[order]), 0.5)]] + math.log(4)
        junk = rough.junk + (1 - rough.junk) * params.weights[wide].sum()
        if not wide.any() or junk > 0.35 or (~wide).sum() < least:
            return rough
        groups = params.means[~wide]
        under_groups = np.average(
            Density(params[wide]).score(groups).log_densities, weights=params.weights[~wide]
        ) - math.log(junk)
        before, self.log_flat = self.log_flat, max(self.log_flat, under_groups)
        trial = self.refit(params[~wide], junk, 3)
        if least == 1 or count_components(self.real_rows(trial), self.family, least, rng) >= least:
            return trial
        self.log_flat = before
        return rough

    def real_rows(self, rough: Rough) -> Pilot:
        return weighted_pilot(self.pilot.values, rough.weights, self.pilot.rows.n_jobs)


def robust_fit(pilot: Pilot, family: Family, least: int, most: int | None, rng: np.random.Generator) -> Rough:
    """Components for the real groups, as many as BIC chooses between `least` and `most`."""
    background, guess = _Background(pilot, family), most or _FIRST_GUESS
    room = max(pilot.n // (2 * pilot.d + 6 if family.full else 8), least)
    while True:
        rough = background.prune(quick_search(pilot, family, min(guess + _SPARE, room), rng).params, least)
        if rough.junk > _MOST_JUNK:  # The family does not suit the data, and a flat box only suits it less badly.
            background.log_flat -= 100
            rough = background.refit(quick_search(pilot, family, min(guess, room), rng).params, 1e-9, 1)
        rough = background.without_halos(rough, least, rng)
        top = min(len(rough.params) + 1, most or pilot.n)
        needed = least if least >= top else max(least, count_components(background.real_rows(rough), family, top, rng))
        if most is not None or needed < guess or guess + _SPARE >= room:
            break
        guess *= 2
    # Where junk lies under the groups, the rows' weights and the fit depend on each other.
    for _ in range(3):
        fit = quick_search(background.real_rows(rough), family, needed, rng)
        found = background.refit(fit.params, rough.junk, 3)
        if len(rough.params) == len(found.params) and found.bic > rough.bic:
            break
        moved, rough = np.abs(found.weights - rough.weights).sum(), found
        if moved < 0.002 * pilot.mass:
            break
    return rough


def count_components(pilot: Pilot, family: Family, most: int, rng: np.random.Generator) -> int:
    search, top, most = _search(pilot, rng), 0, min(most, pilot.n)
    while top < most and (top == 0 or search.best.k > 0.7 * top):
        top = min(max(2 * top, 8), most)
        search.add((family, k) for k in range(1, top + 1))
        search.run()
    return search.best.k
