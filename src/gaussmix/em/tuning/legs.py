"""Climbing while the tuning is being chosen, and ranking the optima that result.

The prior and the top-ups follow from a fit's moments, and the fit from them. So a climb goes in legs, each with one
objective, until tuning again would change nothing. Where rows are ample there is one leg, of plain EM.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gaussmix.em.climb import climb
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Rules, Start, Tuning, stacked
from gaussmix.em.tuning.flaws import find_flaws
from gaussmix.em.tuning.prior import Priors
from gaussmix.em.tuning.rounding import Rounding
from gaussmix.em.tuning.stack import Stack
from gaussmix.kernels.packed import diagonals, unpack
from gaussmix.rows.base import Rows

MOST_LEGS = 8  # Most climbs settle in three or four.


def _by_layout(numbers: Iterable[int], is_full: Sequence[bool]) -> Iterator[list[int]]:
    numbers = list(numbers)
    for full in True, False:
        if alike := [i for i in numbers if is_full[i] == full]:
            yield alike


def tuned(starts: Sequence[Start], pilot: Pilot, n: float, rules: Rules) -> list[Start]:
    """The starts, each with the tuning that its moments ask for on n rows."""
    result = list(starts)
    for alike in _by_layout(range(len(starts) if rules.tops_up else 0), [start.family.full for start in starts]):
        chosen = [starts[i] for i in alike]
        moments = [start.packed if start.moments is None else start.moments for start in chosen]
        stack = Stack([start.family for start in chosen], moments, n)
        rounding = Rounding(stack, pilot, rules)
        priors = Priors(stack, rounding, pilot, rules).of_models()
        for i, start, tuning in zip(alike, chosen, rounding.tunings(priors), strict=True):
            # Parameters that the user gave may be far finer than the rows, and a top-up would then empty them.
            is_given = start.exact and start.moments is None
            result[i] = replace(start, tuning=tuning._replace(top_ups=None) if is_given else tuning)
    return result


def _judge(fits: Sequence[Fit], rows: Rows, pilot: Pilot, rules: Rules, may_lower: bool) -> list[Tuning]:
    """Fill in the merit, flaws and `is_settled` of fits of one layout, and return the tunings that they ask for.

    The merit is the log-evidence, or without a prior the log-likelihood. A flawed fit always gets the evidence, so
    that its spike earns nothing but the groups that it finds still count.
    """
    n, params = rows.survey.n_observations, np.concatenate([fit.params for fit in fits])
    covariances, variances = unpack(params, pilot.d)[2], diagonals(params, pilot.d)
    stack = Stack([fit.family for fit in fits], [fit.moments for fit in fits], n)
    rounding = Rounding(stack, pilot, rules)
    used_priors = [fit.tuning.prior for fit in fits]
    priors = Priors(stack, rounding, pilot, rules, np.array([bool(prior) and not may_lower for prior in used_priors]))
    flaws = find_flaws(stack, rounding, variances, pilot, rules)
    nat = rows.survey.mass / n

    used_top_ups = stacked([fit.tuning.top_ups for fit in fits], stack.sizes, pilot.d)
    if rules.tops_up:
        rounding.enforce(used_top_ups, variances)
    if not may_lower:
        rounding.keep_at_least(used_top_ups)
    is_topped_up, unpaid = rounding.is_met_by(used_top_ups), nat * rounding.unpaid(used_top_ups, covariances)

    chosen = priors.of_models()
    overfits, moves = np.zeros(len(fits)), np.zeros(len(fits))
    if rules.prior_strength != 0:
        before = priors.steadied(used_priors)
        overfits = nat * priors.overfits(before)
        if any(chosen):
            moves = nat * priors.distances(before, priors.steadied(chosen))
    elif any(flaws):
        overfits = nat * np.maximum(priors.overfits(covariances), 0) * [bool(found) for found in flaws]

    for m, fit in enumerate(fits):
        fit.flaws, lacks_top_ups = flaws[m], rules.tops_up and not is_topped_up[m]
        fit.merit = fit.log_likelihood - float(overfits[m] + (unpaid[m] if rules.tops_up or fit.flaws else 0.0))
        fit.rounding_cost = float(unpaid[m]) if lacks_top_ups else 0.0
        has_its_prior = (used_priors[m] is None) == (chosen[m] is None) and moves[m] <= rules.settled
        fit.is_settled = bool(has_its_prior and not lacks_top_ups)
    return rounding.tunings(chosen)


def climb_tuned(
    rows: Rows,
    pilot: Pilot,
    starts: Sequence[Start],
    rules: Rules,
    most_legs: int = MOST_LEGS,
    least_merits: Sequence[float] | None = None,
) -> list[Fit]:
    """Climb from each start, within its number of steps.

    A fit gets no further leg if it is below its least merit or, without those, its target. Its trace is that of its
    last leg.
    """
    fits: dict[int, Fit] = {}
    going = dict(enumerate(tuned(starts, pilot, rows.survey.n_observations, rules)))
    is_full = [start.family.full for start in starts]
    for leg in range(most_legs):
        legs, going = going, {}
        for i, fit in zip(legs, climb(rows, list(legs.values()), rules), strict=True):
            if not fit.failed or leg == 0:
                fits[i], fit.n_legs = fit, leg + 1
        for alike in _by_layout((i for i in legs if fits[i].n_legs > leg and not fits[i].failed), is_full):
            # A fit can need a top-up or a prior only while it lacks one, so later legs never take either away.
            tunings = _judge([fits[i] for i in alike], rows, pilot, rules, may_lower=leg < most_legs // 2 - 1)
            for i, tuning in zip(alike, tunings, strict=True):
                fit, steps = fits[i], legs[i].max_steps - fits[i].n_steps - 1
                is_hopeful = fit.trace[-1] >= legs[i].target if least_merits is None else fit.merit > least_merits[i]
                if is_hopeful and not fit.is_settled and steps > 0:
                    going[i] = Start(
                        fit.family, fit.moments, steps, reweigh=legs[i].reweigh, tuning=tuning, nearby=fit.params
                    )
        if not going:
            break
    return [fits[i] for i in range(len(starts))]
