"""The bootstrap of an EM fit: every replicate is a weighted fit from the same start, in shared passes."""

from dataclasses import replace

import numpy as np

from gaussmix.em.climb import climb
from gaussmix.em.records import Rules, Start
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
    starts = [
        Start(family, params, _STEPS, exact=True, reweigh=draw)
        for draw in resamplers(count, rows.n_rows, rows.in_memory, rng)
    ]
    # A replicate moves by about half a nat for each parameter, so this is ample.
    fits = climb(rows, starts, replace(rules, tolerance=2e-3, per_row=False, accelerate=True, on_pass=None))
    return Bootstrap(fitted, family, [fit.params for fit in fits])
