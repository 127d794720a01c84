"""Running EM while the tuning is being chosen, and ranking the optima that result.

The prior and the top-ups follow from a fit's statistics, and the fit from them. So EM runs in stages, each with one
objective, until tuning again would change nothing. Where rows are ample there is one stage, of plain EM.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.em.loop import run_em
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start, Stop, Tuning, stacked
from gaussmix.em.tuning.degeneracy import find_degeneracies
from gaussmix.em.tuning.prior import Priors
from gaussmix.em.tuning.rounding import Rounding
from gaussmix.em.tuning.stack import Stack
from gaussmix.parameters.layout import Parameters, Statistics

MOST_STAGES = 8  # Most fits settle in three or four.


def _by_layout(numbers: Iterable[int], is_full: Sequence[bool]) -> Iterator[list[int]]:
    numbers = list(numbers)
    for full in True, False:
        if alike := [i for i in numbers if is_full[i] == full]:
            yield alike


def tuned(starts: Sequence[Start], pilot: Pilot, n: float, settings: Settings) -> list[Start]:
    """The starts, each with the tuning that its statistics ask for on n rows."""
    result = list(starts)
    for alike in _by_layout(range(len(starts) if settings.tops_up else 0), [start.family.full for start in starts]):
        chosen = [starts[i] for i in alike]
        statistics = [start.statistics or Statistics(start.point.array, start.point.layout) for start in chosen]
        stack = Stack([start.family for start in chosen], statistics, n)
        rounding = Rounding(stack, pilot, settings)
        priors = Priors(stack, rounding, pilot, settings).of_models()
        for i, start, tuning in zip(alike, chosen, rounding.tunings(priors), strict=True):
            # Parameters that the user gave may be far finer than the rows, and a top-up would then empty them.
            is_given = start.statistics is None
            result[i] = start._replace(tuning=tuning._replace(top_ups=None) if is_given else tuning)
    return result


class _Judged(NamedTuple):
    fit: Fit  # with its evidence, its degeneracies and `is_tuned`
    tuning: Tuning  # the one that it asks for


def _judge(
    fits: Sequence[Fit], rows: Rows, pilot: Pilot, settings: Settings, stage: int, most_stages: int
) -> list[_Judged]:
    """For fits of one layout.

    Without a prior the evidence is the log-likelihood. A degenerate fit always gets the true evidence, so that its
    spike earns nothing but the groups that it finds still count.
    """
    # A fit can need a top-up or a prior only while it lacks one, so later stages never take either away.
    may_lower = stage < most_stages // 2
    n, params = rows.survey.n_observations, Parameters.joined([fit.params for fit in fits])
    covariances, variances = params.covariances, params.variances
    stack = Stack([fit.family for fit in fits], [fit.statistics for fit in fits], n)
    rounding = Rounding(stack, pilot, settings)
    used_priors = [fit.tuning.prior for fit in fits]
    priors = Priors(
        stack, rounding, pilot, settings, np.array([bool(prior) and not may_lower for prior in used_priors])
    )
    degeneracies = find_degeneracies(stack, rounding, variances, pilot, settings)
    nat = rows.survey.mass / n

    used_top_ups = stacked([fit.tuning.top_ups for fit in fits], stack.sizes, pilot.d)
    rounding = rounding.revised(used_top_ups, variances if settings.tops_up else None, may_lower)
    is_topped_up, unpaid = rounding.is_met_by(used_top_ups), nat * rounding.unpaid(used_top_ups, covariances)

    chosen = priors.of_models()
    overfits, moves = np.zeros(len(fits)), np.zeros(len(fits))
    if settings.prior_strength != 0:
        before = priors.posterior_covariances(used_priors)
        overfits = nat * priors.overfits(before)
        if any(chosen) and stage < most_stages:
            moves = nat * priors.distances(before, priors.posterior_covariances(chosen))
    elif any(degeneracies):
        overfits = np.where(list(map(bool, degeneracies)), nat * np.maximum(priors.overfits(covariances), 0), 0.0)

    judged = []
    for m, (fit, tuning) in enumerate(zip(fits, rounding.tunings(chosen), strict=True)):
        lacks_top_ups = settings.tops_up and not is_topped_up[m]
        has_its_prior = (used_priors[m] is None) == (chosen[m] is None) and moves[m] <= settings.retune_tolerance
        discount = overfits[m] + (unpaid[m] if settings.tops_up or degeneracies[m] else 0.0)
        fit = fit._replace(
            degeneracies=tuple(degeneracies[m]),
            log_evidence=fit.log_likelihood - float(discount),
            rounding_cost=float(unpaid[m]) if lacks_top_ups else 0.0,
            n_stages=stage,
            is_tuned=bool(has_its_prior and not lacks_top_ups),
        )
        judged.append(_Judged(fit, tuning))
    return judged


def run_tuned_em(
    rows: Rows,
    pilot: Pilot,
    starts: Sequence[Start],
    settings: Settings,
    most_stages: int = MOST_STAGES,
) -> list[Fit]:
    """Run EM from each start, within its number of steps.

    A fit gets no further stage if it is below its target. Its trace is that of its last stage.
    """
    fits: dict[int, Fit] = {}
    upcoming = dict(enumerate(tuned(starts, pilot, rows.survey.n_observations, settings)))
    is_full = [start.family.full for start in starts]
    for stage in range(1, most_stages + 1):
        current, upcoming = upcoming, {}
        found = dict(zip(current, run_em(rows, list(current.values()), settings), strict=True))
        if stage == 1:  # After a later failure, the fit of the stage before stands.
            fits.update(found)
        for alike in _by_layout((i for i in found if not found[i].failed), is_full):
            judged = _judge([found[i] for i in alike], rows, pilot, settings, stage, most_stages)
            for i, (fit, tuning) in zip(alike, judged, strict=True):
                fits[i] = fit
                start = current[i]
                steps = start.max_steps - fit.n_steps - 1
                # A run that its price stopped has gains left that are larger than a new prior would bring.
                is_hopeful = fit.trace[-1] >= start.target and (
                    fit.stop is not Stop.SLOW or abs(fit.rounding_cost) > start.least_gain
                )
                if is_hopeful and not fit.is_tuned and steps > 0:
                    upcoming[i] = Start(
                        fit.family,
                        steps,
                        fit.statistics,
                        least_gain=start.least_gain,
                        tuning=tuning,
                        reweigh=start.reweigh,
                        nearby=fit.params,
                    )
        if not upcoming:
            break
    return [fits[i] for i in range(len(starts))]
