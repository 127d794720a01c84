"""Fitting from the start that the user gave, whole or in part, instead of searching."""

from dataclasses import replace

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.em.mstep.choice import SINGULAR, maximised
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.tuning.degeneracy import NO_ROWS
from gaussmix.em.tuning.stages import run_tuned_em, tuning_for
from gaussmix.estep.density import Density
from gaussmix.fitting.initial import InitialValues, initial_values
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics
from gaussmix.search.background import without_junk
from gaussmix.search.driver import sampling_noise
from gaussmix.search.effort import EFFORT
from gaussmix.search.moves import Moves
from gaussmix.search.partitions import from_labels, partitions
from gaussmix.search.ranges import count_groups
from gaussmix.search.selection import Selection
from gaussmix.search.strategy import Outcome

STARTER_VALUES = 2**22  # scikit-learn's starts see this much of the data, or all of it


def _matching_statistics(
    given: InitialValues, family: Family, k: int, pilot: Pilot, rng: np.random.Generator
) -> Statistics:
    """A partition of the rows whose groups are in the order of the given values."""
    if given.means is not None:
        units = np.ones(pilot.d) if family.is_spherical else np.where(pilot.constant, 1, pilot.scale)
        nearest = Density(Parameters.of(np.ones(k), given.means, np.tile(units**2, (k, 1))))
        return from_labels(pilot, nearest.score(pilot.filled).labels.astype(np.intp), k, family.full)
    statistics = next(partitions(pilot, family, k, rng))
    statistics = statistics[np.argsort(statistics.means[:, 0])]
    if given.weights is not None and np.ptp(given.weights) > 0:
        wanted, found = given.weights, statistics.weights
    elif given.covariances is not None and np.ptp(given.covariances, axis=0).any():
        wanted, found = np.abs(given.covariances).reshape(k, -1).sum(axis=1), statistics.variances.sum(axis=1)
    else:
        return statistics
    return statistics[np.argsort(found)[np.argsort(np.argsort(wanted))]]


def _reseeded(fit: Fit, pilot: Pilot, rng: np.random.Generator) -> Statistics | None:
    """Statistics with one empty component given half of the most promising other one."""
    empty = [c for c, _ in fit.degeneracies if fit.statistics.weights[c] * pilot.n < NO_ROWS]
    if not empty:
        return None
    halves, gains = Moves(fit, pilot.rows, pilot, rng).first_cuts
    statistics, donor = fit.statistics.copy(), int(gains.argmax())
    statistics[[donor, empty[0]]] = halves[2 * donor : 2 * donor + 2]
    return statistics if gains[donor] > 0 and donor not in empty else None


def _all_alike(start: Start) -> bool:
    point = start.point
    return start.k > 1 and bool((np.ptp(point.means, axis=0) ** 2 < 0.1 * point.variances[0]).all())


def _escaped(fit: Fit, rows: Rows, pilot: Pilot, options: Options, settings: Settings, rng: np.random.Generator) -> Fit:
    """Identical components can settle on a trivial difference without ever parting. Part them, if that pays."""
    model = fit.family, fit.k
    statistics = next(partitions(pilot, *model, rng))
    to_beat = fit.log_evidence + sampling_noise(model)
    parted = run_tuned_em(rows, pilot, [Start(fit.family, options.max_iter, statistics, target=to_beat)], settings)
    is_trivial = Moves(fit, pilot.rows, pilot, rng).merges[0][1] < 0.1 / model[1]
    return parted[0] if is_trivial and parted[0].log_evidence > to_beat else fit


def _retraced(fit: Fit, start: Start, rows: Rows, pilot: Pilot, settings: Settings) -> Fit:
    """The run from the user's start under the final tuning, so that its steps and its trace are one run's."""
    if (fit.n_stages == 1 and fit.is_tuned) or start.max_steps == 0:
        return fit
    (again,) = run_tuned_em(rows, pilot, [start._replace(statistics=fit.statistics)], settings, most_stages=1)
    went_astray = again.failed or (
        fit.converged and not settings.stops_on_change and again.log_evidence < fit.log_evidence - 1
    )
    return fit if went_astray else again


def _drawn_to_the_rows(starts: list[Start], pilot: Pilot, settings: Settings) -> list[Start]:
    """Noise would take every row from a start that is narrow or far away. So it first meets the rows without any."""
    brief = [start._replace(max_steps=EFFORT.brief_steps) for start in starts]
    fits = run_tuned_em(pilot.rows, pilot, brief, replace(settings, noise=None, on_pass=None), most_stages=1)
    return [start if fit.failed else fit.resumed(start.max_steps) for start, fit in zip(starts, fits, strict=True)]


def fit_given(
    rows: Rows,
    pilot: Pilot,
    family: Family,
    k: int,
    options: Options,
    settings: Settings,
    rng: np.random.Generator,
    guide: Density | None,
) -> Fit:
    pilot = without_junk(pilot, guide, k)
    d, given = pilot.d, initial_values(options, family, k)
    starts = []
    if options.warm is not None:
        previous = options.warm.mean_objective * rows.survey.mass
        starts.append(Start(family, options.max_iter, params=options.warm.params, previous_objective=previous))
    elif options.has_all_inits:
        starts.append(Start(family, options.max_iter, params=given.laid_over(Parameters.zeros(k, family.layout))))
    else:
        seen = pilot
        if options.starter is not None and not pilot.complete and pilot.n * d < STARTER_VALUES:
            seen = without_junk(Pilot.draw(rows, STARTER_VALUES // d, rng), guide, k)
        for _ in range(options.n_init):
            if options.starter is None:
                statistics = _matching_statistics(given, family, k, pilot, rng)
            else:
                statistics = options.starter(seen.filled, seen.weights, k, family.full)
            # Given covariances replace these, which for some starts are singular.
            ridge = settings.ridge if given.covariances is None else 1.0
            tuning = tuning_for(family, statistics, pilot, rows.survey.n_observations, settings)
            params = maximised(family, statistics, replace(settings, fixed=None, ridge=ridge), tuning)
            starts.append(Start(family, options.max_iter, statistics, given.laid_over(params)))
        if guide is not None and options.max_iter:
            starts = _drawn_to_the_rows(starts, pilot, settings)
    fits = run_tuned_em(rows, pilot, starts, settings)
    if any(fit.failed for fit in fits):
        raise ValueError(SINGULAR)
    # With a number for reg_covar, restarts are ranked as scikit-learn ranks them.
    ranks = [fit.log_evidence if settings.tops_up else fit.trace[max(fit.n_steps - 1, 0)] for fit in fits]
    best = _retraced(fits[first := int(np.argmax(ranks))], starts[first], rows, pilot, settings)
    if (
        options.starter is not None
        and settings.accelerate
        and not settings.stops_on_change
        and best.converged
        and _all_alike(starts[0])
    ):
        best = _escaped(best, rows, pilot, options, settings, rng)
    for _ in range(k if settings.accelerate and settings.fixed is None and options.max_iter else 0):
        if (reseeded := _reseeded(best, pilot, rng)) is None:
            break
        again = run_tuned_em(rows, pilot, [Start(family, options.max_iter, reseeded)], settings)
        if again[0].log_evidence <= best.log_evidence:
            break
        best = again[0]
    return best


def from_given_starts(
    rows: Rows,
    pilot: Pilot,
    families: list[Family],
    counts: list[int] | None,
    options: Options,
    settings: Settings,
    rng: np.random.Generator,
    guide: Density | None,
) -> Outcome:
    selection = Selection(options.criterion, rows.survey.mass)
    for k in counts or range(1, rows.survey.n_used + 1):
        if counts is None and k > EFFORT.first_range:
            best = selection.ranked()[0]
            if k > best.k + 2:
                break
            if count_groups(best) < best.k - 2:  # More components would only refine the groups' shapes.
                return Outcome(selection, is_cut_short=best.k == k - 1)
        selection.offer(fit_given(rows, pilot, family, k, options, settings, rng, guide) for family in families)
    return Outcome(selection)
