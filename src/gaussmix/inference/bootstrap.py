"""The bootstrap of an EM fit: every replicate is a weighted fit from the same start, in shared passes."""

from dataclasses import replace

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.loop import run_em
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Settings, Start
from gaussmix.em.tuning.stages import run_tuned_em
from gaussmix.fitting.undetermined import find_undetermined
from gaussmix.inference.uncertainty import Bootstrap, resamplers
from gaussmix.parameters.families import Family
from gaussmix.parameters.noise import with_total

_STEPS = 500


def bootstrap_em(
    rows: Rows, fitted: Mixture, family: Family, settings: Settings, count: int, rng: np.random.Generator
) -> Bootstrap:
    if rows.survey.mass < rows.survey.n_used / 2:
        raise ValueError(
            "The bootstrap takes weights as frequencies, but these average well below 1. Scale them to sum to the "
            "number of observations."
        )
    params = fitted._with_noise.params.in_layout(family.layout)
    draws = resamplers(count, rows.n_rows, rows.in_memory, rng)
    # A replicate moves by about half a nat for each parameter, so this is ample.
    settings = replace(
        settings,
        tolerance=2e-3,
        retune_tolerance=0.1,
        stops_on_change=False,
        accelerate=True,
        on_pass=None,
        noise=fitted._noise,
    )
    # The strength stays the fit's, but a prior's target is an estimate, and varies between replicates as one.
    settings = replace(settings, prior_strength=0.0 if settings.adaptation else fitted._fit.get("prior_strength", 0.0))
    (seen,) = run_em(rows, [Start(family, 0, params=params)], settings)
    starts = [seen.resumed(_STEPS)._replace(reweigh=draw) for draw in draws]
    fits = [fit for fit in run_tuned_em(rows, Pilot.draw(rows, GLANCE, rng), starts, settings) if not fit.failed]
    if len(fits) < 2:
        raise ValueError(SINGULAR)
    return Bootstrap(fitted, family, [with_total(fit.params) for fit in fits], find_undetermined(rows, family, params))
