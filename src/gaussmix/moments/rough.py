"""Rough EM fits to a sample, which place the test functions and start the solvers."""

import math

import numpy as np

from gaussmix.em.climb import Fit, Rules, Start, climb
from gaussmix.em.pilot import Pilot
from gaussmix.em.search import Search
from gaussmix.kernels.packed import diagonals
from gaussmix.model.density import Density
from gaussmix.model.families import Family
from gaussmix.rows.array import ArrayRows
from gaussmix.rows.base import Array, read_only

_SPARE = 4  # extra components, for junk to take instead of a real group's
_FIRST_GUESS = 12


def weighted_pilot(values: Array, weights: Array, n_jobs: int | None = None) -> Pilot:
    kept = weights > 1e-3 * weights.mean()
    return Pilot(ArrayRows(values, n_jobs=n_jobs), read_only(values[kept]), read_only(weights[kept]), True)


def _search(pilot: Pilot, rng: np.random.Generator) -> Search:
    search = Search(pilot, Rules(pilot.floor), "bic", 25, 1, rng)
    search.thorough = False
    return search


def quick_search(pilot: Pilot, family: Family, k: int, rng: np.random.Generator) -> Fit:
    search = _search(pilot, rng)
    search.add([(family, min(k, pilot.n))])
    return search.ranked()[0]


class _Background:
    """Gaussians plus junk that is spread evenly over the sample's bounding box."""

    def __init__(self, pilot: Pilot, family: Family) -> None:
        self.pilot, self.family = pilot, family
        self.log_flat = -np.log(np.maximum(np.ptp(pilot.values, axis=0), np.sqrt(6 * pilot.floor[:-1]))).sum()

    def weigh(self, params: Array, junk: float) -> tuple[Array, float, float]:
        """Each row's weight as a real row, the likeliest share of junk, and the BIC."""
        pilot = self.pilot
        log_odds = Density(params, pilot.d).logpdf(pilot.block) - self.log_flat
        odds = np.exp(np.clip(log_odds, -300, 300))
        for _ in range(8):
            junk = min(max(junk * (pilot.weights / (junk + (1 - junk) * odds)).sum() / pilot.mass, 1e-9), 0.9)
        mixed = junk + (1 - junk) * odds
        log_mixed = np.log(mixed) + np.maximum(log_odds - 300, 0)
        bic = self.family.n_parameters(len(params)) * math.log(pilot.mass) - 2 * (pilot.weights * log_mixed).sum()
        return pilot.weights * (1 - junk / mixed), junk, bic

    def refit(self, params: Array, junk: float, rounds: int) -> tuple[Array, float, float]:
        params = params.copy()
        params[:, 0] /= params[:, 0].sum()
        for _ in range(rounds):
            weights, junk, _ = self.weigh(params, junk)
            rows = ArrayRows(self.pilot.values, np.maximum(weights, 1e-12), n_jobs=self.pilot.rows.n_jobs)
            params = climb(rows, [Start(self.family, params, 1, exact=True)], Rules(self.pilot.floor))[0].params
        return params, *self.weigh(params, junk)[1:]

    def prune(self, fit: Fit) -> tuple[Array, float]:
        """Hand the flattest components over to the junk for as long as BIC gains by it."""
        spikes = [c for c, _, _ in fit.flaws if fit.params[c, 0] * self.pilot.n < 2.5]
        params = np.delete(fit.params, spikes if len(spikes) < len(fit.params) else [], axis=0)
        peaks = np.log(params[:, 0]) - 0.5 * np.log(diagonals(params, self.pilot.d)).sum(axis=1)
        params = params[np.argsort(-peaks)]
        trials = []
        for k in range(len(params), 0, -1):
            trials.append(self.refit(params[:k], max(1 - params[:k, 0].sum(), 0.01), 3))
            if trials[-1][2] > min(trial[2] for trial in trials) + 0.2 * self.pilot.mass:
                break
        return self.refit(*min(trials, key=lambda trial: trial[2])[:2], 5)[:2]


def robust_fit(pilot: Pilot, family: Family, k: int | None, rng: np.random.Generator) -> tuple[Array, float]:
    """Packed components that cover the real groups (k of them or a few more), and the share of junk."""
    background, guess = _Background(pilot, family), k or _FIRST_GUESS
    most = max(pilot.n // (2 * pilot.d + 6 if family.full else 8), k or 1)
    while True:
        params, junk = background.prune(quick_search(pilot, family, min(guess + _SPARE, most), rng))
        real = weighted_pilot(pilot.values, background.weigh(params, junk)[0], pilot.rows.n_jobs)
        if k is not None:
            needed = k
            break
        needed = count_groups(real, family, len(params) + 1, rng)
        if needed < guess or guess + _SPARE >= most:
            break
        guess *= 2
    params, junk, _ = background.refit(quick_search(real, family, needed, rng).params, junk, 3)
    return params, junk


def count_groups(pilot: Pilot, family: Family, most: int, rng: np.random.Generator) -> int:
    search, top, most = _search(pilot, rng), 0, min(most, pilot.n)
    while top < most and (top == 0 or len(search.ranked()[0].params) > 0.7 * top):
        top = min(max(2 * top, 8), most)
        search.add((family, k) for k in range(1, top + 1))
    return len(search.ranked()[0].params)
