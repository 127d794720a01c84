"""The bootstrap of an EM fit: every replicate is a weighted fit from the same start, in shared passes."""

from dataclasses import replace

import numpy as np

from gaussmix.em.climb import climb
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Rules, Start
from gaussmix.em.tuning.legs import climb_tuned
from gaussmix.em.undetermined import find_undetermined
from gaussmix.kernels.packed import with_layout
from gaussmix.model.families import Family
from gaussmix.model.mixture import Mixture
from gaussmix.model.uncertainty import Bootstrap, resamplers
from gaussmix.rows.base import Rows

_STEPS = 500


def bootstrap_em(
    rows: Rows, fitted: Mixture, family: Family, rules: Rules, count: int, rng: np.random.Generator
) -> Bootstrap:
    if rows.survey.mass < rows.survey.n_used / 2:
        raise ValueError(
            "The bootstrap takes weights as frequencies, but these average well below 1. Scale them to sum to the "
            "number of observations."
        )
    params = with_layout(fitted._density.params, family.d, family.full)
    draws = resamplers(count, rows.n_rows, rows.in_memory, rng)
    # A replicate moves by about half a nat for each parameter, so this is ample.
    rules = replace(rules, tolerance=2e-3, settled=0.1, per_row=False, accelerate=True, on_pass=None)
    # The strength stays the fit's, but a prior's target is an estimate, and varies between replicates as one.
    rules = replace(rules, prior_strength=fitted._fit.get("prior_strength", 0.0))
    (seen,) = climb(rows, [Start(family, params, 0, exact=True)], rules)
    starts = [replace(seen.resumed(_STEPS), reweigh=draw) for draw in draws]
    fits = [fit for fit in climb_tuned(rows, Pilot.draw(rows, GLANCE, rng), starts, rules) if not fit.failed]
    if len(fits) < 2:
        raise ValueError(SINGULAR)
    return Bootstrap(fitted, family, [fit.params for fit in fits], find_undetermined(rows, family, params))
