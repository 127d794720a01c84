"""Finding the few wild rows that would take a component for themselves, or wreck one.

A row is wild if all of these hold, under a fit that it had no part in:

- It is twice as far from its component as any of so many Gaussian rows would be.
- A gap parts it from the other rows that even a power-law tail would seldom leave. So skew and heavy tails are safe.
- It is not in a huddle. So point masses and rare groups are safe.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows, Sample
from gaussmix.data.rows.sets import SetRows
from gaussmix.em.batch import Fits
from gaussmix.em.mstep.choice import maximised
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings
from gaussmix.em.tuning.stages import tuning_for
from gaussmix.estep.density import Density
from gaussmix.kernels.linalg import factors_of
from gaussmix.kernels.places import place_rows
from gaussmix.parameters.layout import Parameters
from gaussmix.parameters.noise import LEAST_SHARE, Noise, with_total
from gaussmix.search.background import box_widths
from gaussmix.search.effort import EFFORT
from gaussmix.search.moves import far_limit, farthest_rows

_MOST_SHARE, _MOST_ROWS = 0.05, 300  # "Few" is within these, and within √n. More junk is a background: noise=True.
_REACH = 2  # times the distance of the farthest Gaussian row. From about there, BIC buys a row its own component.
_TAIL = 20  # rows, from which the tail's index is estimated
_FALSE_ALARMS = 0.02  # the share of power-law tails that leave such a gap
_CHASM = 10  # times the next row's distance: a gap in any tail, since one with a finite variance leaves it under 1%
_HUDDLE = 5  # rows. Fewer can be one mistake made several times.
_ROUNDS = 4  # A wild row can hide a less wild one, which shows once it is gone.


class _Evidence(NamedTuple):
    """Rows in memory that stand for all: a sample, and the farthest rows, which stand only for themselves."""

    values: Array
    weights: Array


def _evidence(density: Density, rows: Rows, pilot: Pilot, count: int) -> _Evidence:
    if pilot.complete:
        return _Evidence(pilot.values, pilot.weights)
    values, weights, distances = farthest_rows(density, rows, pilot.d, count)
    farthest = np.argsort(-distances, kind="stable")[:count]
    is_near = _place(density, pilot.values, rows.n_jobs).distances < 0.999 * distances[farthest].min(initial=np.inf)
    each = max(rows.survey.mass - weights[farthest].sum(), 0.0) / max(is_near.sum(), 1)
    return _Evidence(
        read_only(np.concatenate([values[farthest], pilot.values[is_near]])),
        np.append(weights[farthest], np.full(is_near.sum(), each)),
    )


class _Places(NamedTuple):
    filled: Array  # the rows, with gaps at their expectations
    labels: Array
    distances: Array  # squared, from the component


def _place(density: Density, values: Array, n_jobs: int | None) -> _Places:
    filled = read_only(density.impute(ArrayRows(values, n_jobs=n_jobs))) if np.isnan(values).any() else values
    labels, distances = density.places(ArrayRows(filled, n_jobs=n_jobs))
    return _Places(filled, labels, np.maximum(distances, 1e-300))


def _as_if_left_out(places: _Places, fit: Fit, components: Array, n: float) -> Array:
    """Squared distances had the rows not widened their components, which bounds them by the count of rows there.

    `components` has the fit's number for each label.
    """
    own = components[places.labels]
    counts = n * (fit.statistics.weights[own] if fit.family.own_share else np.ones(len(own))) + fit.prior_strength
    # Wild rows that lie together widen it together. With a second component they would have taken that instead.
    squares, counts = places.distances[:, None], counts / (_HUDDLE - 1 if fit.k == 1 else 1)
    if fit.family.is_spherical:
        counts = counts * fit.family.d
    elif not fit.family.full:  # Each column is widened on its own.
        squares = (places.filled - fit.params.means[own]) ** 2 / fit.params.variances[own]
    return _unwidened(squares, counts[:, None]).sum(axis=1)


def _unwidened(squares: Array, counts: Array) -> Array:
    return squares / np.maximum(1 - squares / counts, 0.01)


def _in_huddles(params: Parameters, places: _Places, weights: Array, far: Array, reach: float) -> Array:
    """Which of the `far` rows lie in groups of their own.

    A huddle's rows are nearer, on a log scale, to the spacing within a component than to their distance from one.
    """
    whiteners, points = Density(params).factors.whiteners, places.filled[far]
    is_in = np.zeros(len(far), bool)
    for i, row in enumerate(far.tolist()):
        whitener, offsets = whiteners[places.labels[row]], points - points[i]
        gaps = ((offsets @ whitener.T if params.layout.full else offsets * whitener) ** 2).sum(axis=1)
        if weights[far][gaps < math.sqrt(2 * reach * places.distances[row])].sum() >= _HUDDLE:
            is_in |= gaps < places.distances[row] / _REACH**2
    return is_in


def _beyond_a_gap(distances: Array, most: int) -> int:
    """How many of these falling squared distances, up to `most`, are too far beyond the next for a power law.

    In a power-law tail, rank times the step in log distance is exponential with one mean at every rank (Hill 1975).
    """
    distances = distances[: most + _TAIL + 1]
    spacings = np.arange(1, len(distances)) * -np.diff(np.log(distances))
    for j in range(min(most, len(spacings) - 1), 0, -1):
        tail = spacings[j : j + _TAIL]
        if (
            spacings[j - 1] > tail.sum() * ((j * (j + 1) / _FALSE_ALARMS) ** (1 / len(tail)) - 1)
            or distances[j - 1] > _CHASM**2 * distances[j]
        ):
            return j
    return 0


def _guide(params: Parameters, values: Array, is_wild: Array, noise: Noise) -> Density | None:
    """With noise that is low enough to take only the wild rows, if the components tell them from the others."""
    density = Density(with_total(params, 1 - noise.share))
    odds = density.score(values).log_densities - noise.log_terms(values)
    top = odds.max() + 1
    tame, wild = top - odds[~is_wild].min(), top - odds[is_wild]
    if not (wild > tame).any():
        return None
    # Midway on a log scale, so that the next fit may differ either way; but no further than would be wild itself.
    level = min(math.sqrt(tame * wild[wild > tame].min()), _REACH**2 * tame)
    return Density(density.params, noise._replace(depth=max(level - top, 0.0)))


def _few(n: Any) -> Any:
    return np.ceil(np.minimum(np.minimum(np.sqrt(n), _MOST_SHARE * n), _MOST_ROWS))


class _Inquiry:
    """Given a fit to all the rows."""

    def __init__(self, fit: Fit, rows: Rows, pilot: Pilot, settings: Settings) -> None:
        self.fit, self.rows, self.survey = fit, rows, rows.survey
        self.settings, n = replace(settings, fixed=None, on_pass=None), rows.survey.n_used
        self.few, self.reach = int(_few(n)), far_limit(pilot.d, n)
        # The lightest components may be the wild rows' own, so distances are from the others.
        counts, order = fit.statistics.weights * self.survey.n_observations, np.argsort(fit.statistics.weights)
        heavy = np.sort(order[np.cumsum(counts[order]) > min(self.few + 0.5, counts.sum() / 2)])
        density = Density(fit.params[heavy])
        self.values, self.weights = _evidence(density, rows, pilot, self.few + _TAIL + 1)
        self.places = _place(density, self.values, rows.n_jobs)
        self.places = self.places._replace(
            distances=_as_if_left_out(self.places, fit, heavy, self.survey.n_observations)
        )

    def refit(self, labels: Array, is_kept: Array) -> Parameters:
        """To the kept rows, from their labels. Components that have none of them go."""
        sample = Sample(read_only(self.values[is_kept]), read_only(self.weights[is_kept]), True)
        kept, family = Pilot(self.rows, sample), self.fit.family
        if not kept.rows.survey.observed.all():  # The rows that are left out are all that tell of some column.
            return self.fit.params
        used, labels = np.unique(labels[is_kept], return_inverse=True)
        statistics = kept.statistics(labels, len(used), family.full, read_only(self.places.filled[is_kept]))
        settings = replace(self.settings, floor=kept.floor)
        tuning = tuning_for(family, statistics, kept, kept.rows.survey.n_observations, settings)
        return maximised(family, statistics, settings, tuning)

    def _without_farthest(self, places: _Places, count: int) -> tuple[Parameters, _Places]:
        is_kept = np.ones(len(self.values), bool)
        is_kept[np.argsort(-places.distances, kind="stable")[:count]] = False
        params = self.refit(places.labels, is_kept)
        return params, _place(Density(params), self.values, self.rows.n_jobs)

    def _n_far(self, places: _Places) -> int:
        return min(int((places.distances > _REACH**2 * self.reach).sum()), self.few)

    def _shows_a_gap(self, places: _Places) -> bool:
        return _beyond_a_gap(-np.sort(-places.distances), self._n_far(places)) > 0

    def wild_rows(self) -> Array:
        """As a mask of `values`."""
        places, count, none = self.places, 0, np.zeros(len(self.values), bool)
        # Wild rows that share a component hide each other. Among many components they need not, and a round is dear.
        if self.fit.k >= EFFORT.many and not self._shows_a_gap(places):
            return none
        for _ in range(_ROUNDS):
            if (found := self._n_far(places)) <= count:
                break
            count, places = found, self._without_farthest(places, found)[1]
        if not count or not self._shows_a_gap(places):
            return none
        is_far = places.distances > _REACH**2 * self.reach
        # A row that a fit has not seen is farther from it. So the tail is left out too, or that alone would make a gap.
        params, places = self._without_farthest(places, max(count, min(count + _TAIL + 1, len(is_far) // 5)))
        order = np.argsort(-places.distances, kind="stable")[: self.few + _TAIL + 1]
        n_far = int(np.cumprod(is_far[order[: self.few]]).sum())
        beyond = order[: _beyond_a_gap(places.distances[order], n_far)]
        frequencies = self.weights * self.survey.n_observations / self.survey.mass
        return np.isin(np.arange(len(is_far)), beyond[~_in_huddles(params, places, frequencies, beyond, self.reach)])


def is_as_expected(fit: Fit, guide: Density) -> bool:
    """Whether the noise took few rows besides those that the guide found. A start far from the rows loses them all."""
    assert guide.noise is not None
    return guide.noise.left_by(fit.params).share < guide.noise.share + _MOST_SHARE


def find_wild_rows(fit: Fit, rows: Rows, pilot: Pilot, settings: Settings) -> Density | None:
    """Given a fit to all the rows: a density whose noise takes the wild ones, or None if there are none."""
    if rows.survey.n_used < _TAIL // 2:
        return None
    inquiry = _Inquiry(fit, rows, pilot, settings)
    if not (is_wild := inquiry.wild_rows()).any():
        return None
    params = inquiry.refit(_place(Density(fit.params), inquiry.values, rows.n_jobs).labels, ~is_wild)
    share = max(inquiry.weights[is_wild].sum() / rows.survey.mass, LEAST_SHARE)
    return _guide(params, inquiry.values, is_wild, Noise(share, box_widths(rows, pilot)))


def may_have_wild_rows(fits: Fits, rows: SetRows) -> Array:
    """For fits of one model, one to each set: whether any rows lie beyond a gap, before anything is refitted."""
    (family,), k, n = fits.lineup.families, fits.lineup.sizes[0], rows.survey.n_observations
    counts, few = fits.statistics.weights.reshape(-1, k) * n[:, None], _few(rows.lengths)
    with_lighter = ((counts[:, None] <= counts[:, :, None]) * counts[:, None]).sum(axis=2)
    factors = factors_of(fits.params, np.zeros(family.d))
    factors.log_peaks[(with_lighter <= np.minimum(few + 0.5, n / 2)[:, None]).ravel()] = -np.inf
    labels, distances = place_rows(rows.array, rows.ranges, factors)
    counts = (counts if family.own_share else n[:, None].repeat(k, axis=1)) + fits.tunings.strengths[:, None]
    unseen = _unwidened(distances, counts.ravel()[k * rows.owners + labels] / (_HUDDLE - 1 if k == 1 else 1))
    reaches = np.array([far_limit(family.d, length) for length in rows.lengths.tolist()])
    n_far = np.minimum(rows.total(unseen > (_REACH**2 * reaches)[rows.owners]), few).astype(np.intp)
    found = np.zeros(rows.n_sets, bool)
    for s in np.flatnonzero(n_far).tolist():
        found[s] = _beyond_a_gap(np.maximum(-np.sort(-unseen[slice(*rows.ranges[s])]), 1e-300), n_far[s]) > 0
    return found
