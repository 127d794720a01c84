"""Running EM while the tuning is being chosen, and ranking the optima that result.

The prior and the top-ups follow from a fit's statistics, and the fit from them. So EM runs in stages, each with one
objective, until tuning again would change nothing. Where rows are ample there is one stage, of plain EM.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.em.batch import SOUND, Fits, Starts, Tunings, put, take
from gaussmix.em.lineup import Lineup
from gaussmix.em.loop import climb, in_batches
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import PLAIN, Fit, Settings, Start, Stop, Tuning
from gaussmix.em.scales import Scales
from gaussmix.em.tuning.degeneracy import find_degeneracies
from gaussmix.em.tuning.prior import Priors
from gaussmix.em.tuning.rounding import Rounding
from gaussmix.em.tuning.stack import Stack
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Statistics

MOST_STAGES = 8  # Most fits settle in three or four.
# In place of a number of stages: one, as is enough to rank a fit, unless it closed on rounded values in that stage.
# What it then owes for top-ups overstates what they would cost it, by up to several times.
TRIAL = 0
_TRIAL_STAGES = 3
_RANKABLE_DEBT = 0.02  # nats for each row


def _asked_for(stack: Stack, settings: Settings) -> Tunings:
    rounding = Rounding(stack, settings)
    return Priors(stack, rounding, settings).tunings(rounding)


def tuning_for(family: Family, statistics: Statistics, pilot: Pilot, n: float, settings: Settings) -> Tuning:
    """What these statistics ask for on n rows."""
    if not settings.tops_up:
        return PLAIN
    lineup = Lineup.of([family], [len(statistics)])
    return _asked_for(Stack(lineup, statistics, n, pilot.scales), settings).as_list(lineup)[0]


def _tuned(starts: Starts, rows: Rows, scales: Scales, settings: Settings) -> Starts:
    if not settings.tops_up:
        return starts
    tunings = _asked_for(Stack(starts.lineup, starts.statistics, rows.survey.n_observations, scales), settings)
    # Parameters that the user gave may be far finer than the rows, and a top-up would then empty them.
    tunings.top_ups[starts.lineup.each(~starts.has_statistics)] = 0.0
    return starts._replace(tunings=tunings)


def _judge(
    fits: Fits, rows: Rows, scales: Scales, settings: Settings, stage: int, most_stages: int
) -> tuple[Fits, Tunings]:
    """The fits with their evidence, degeneracies and `is_tuned`; and the tunings that they ask for.

    Without a prior the evidence is the log-likelihood. A degenerate fit always gets the true evidence, so that its
    spike earns nothing but the groups that it finds still count.
    """
    # A fit can need a top-up or a prior only while it lacks one, so later stages never take either away.
    may_lower, lineup, used, survey = stage < most_stages // 2, fits.lineup, fits.tunings, rows.survey
    covariances, variances, had_prior = fits.params.covariances, fits.params.variances, used.strengths > 0
    stack = Stack(lineup, fits.statistics, survey.n_observations, scales)
    rounding = Rounding(stack, settings)
    priors = Priors(stack, rounding, settings, had_prior & (not may_lower))
    degeneracies = find_degeneracies(stack, rounding, variances, settings)
    is_degenerate, nat = lineup.total(degeneracies != SOUND) > 0, lineup.of_set(survey.mass / survey.n_observations)

    rounding = rounding.revised(used.top_ups, variances if settings.tops_up else None, may_lower)
    lacks_top_ups = ~rounding.is_met_by(used.top_ups) & settings.tops_up
    unpaid, asked = nat * rounding.unpaid(used.top_ups, covariances), priors.tunings(rounding)

    overfits: Array | float = 0.0
    has_its_prior = had_prior == priors.has_prior
    if settings.prior_strength != 0:
        before = priors.posterior_covariances(used)
        overfits = nat * priors.overfits(before)
        if priors.has_prior.any() and stage < most_stages:
            moves = nat * priors.distances(before, priors.posterior_covariances(asked))
            has_its_prior &= moves <= lineup.of_set(settings.retune_tolerance)
    elif is_degenerate.any():
        overfits = np.where(is_degenerate, nat * np.maximum(priors.overfits(covariances), 0), 0.0)
    judged = fits._replace(
        degeneracies=degeneracies,
        log_evidences=fits.log_likelihoods - (overfits + np.where(is_degenerate | settings.tops_up, unpaid, 0.0)),
        rounding_costs=np.where(lacks_top_ups, unpaid, 0.0),
        n_stages=np.full(len(lineup), stage),
        is_tuned=has_its_prior & ~lacks_top_ups,
    )
    return judged, asked


def climb_in_stages(rows: Rows, scales: Scales, starts: Starts, settings: Settings, most_stages: int) -> Fits:
    """Run EM from each start of one batch, within its number of steps.

    A fit gets no further stage if it is below its target. Its trace is that of its last stage.
    """
    starts, places = _tuned(starts, rows, scales, settings), np.arange(len(starts.lineup))
    result = fits = climb(rows, starts, settings)
    last_stage = most_stages or _TRIAL_STAGES
    for stage in range(1, last_stage + 1):
        # After a later failure, the fit of the stage before stands.
        if not len(sound := np.flatnonzero(fits.stops != Stop.FAILED.value)):
            break
        starts, places = take(starts, sound), places[sound]
        fits, asked = _judge(take(fits, sound), rows, scales, settings, stage, most_stages)
        result = put(result, places, fits)
        if stage == last_stage or fits.is_tuned.all():
            break
        steps = starts.max_steps - fits.n_steps - 1
        # A run that its price stopped has gains left that are larger than a new prior would bring.
        has_gains_left = (fits.stops == Stop.SLOW.value) & (np.abs(fits.rounding_costs) <= starts.least_gains)
        is_hopeful = (fits.objectives >= starts.targets) & ~has_gains_left
        if most_stages == TRIAL:
            steps = starts.max_steps
            is_hopeful &= fits.rounding_costs > _RANKABLE_DEBT * fits.lineup.of_set(rows.survey.mass)
        if not len(going := np.flatnonzero(is_hopeful & ~fits.is_tuned & (steps > 0))):
            break
        following = Starts.at(fits.lineup, fits.statistics, steps)._replace(
            nearby=fits.params, least_gains=starts.least_gains, tunings=asked, reweighs=starts.reweighs
        )
        starts, places = take(following, going), places[going]
        fits = climb(rows, starts, settings)
    return result


def run_tuned_em(
    rows: Rows, pilot: Pilot, starts: Sequence[Start], settings: Settings, most_stages: int = MOST_STAGES
) -> list[Fit]:
    """`climb_in_stages` for any starts. The fits are in their order."""
    return in_batches(rows, starts, lambda batch: climb_in_stages(rows, pilot.scales, batch, settings, most_stages))
