"""Components that nothing holds back from a spike. A model that has one is never chosen over one that has none."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Degeneracy, Settings
from gaussmix.em.tuning.rounding import Rounding
from gaussmix.em.tuning.stack import Stack
from gaussmix.parameters.families import Family

NO_ROWS, ONE_ROW = 0.5, 1.5  # the limits below which a fractional count means these


def _rows_needed(family: Family, k: int, d: int, n: float, has_prior: bool) -> float:
    """What a component needs for its covariance to be determined."""
    if k == 1:
        return ONE_ROW + (max(d - 1, 0) if family.full and not has_prior else 0)
    if n < 3 * k:  # The means leave too few rows over even for a shared variance.
        return 3.0
    if has_prior or family.own_share == 0:
        return NO_ROWS
    return ONE_ROW + (d if family.full and "V" in family.code[1:] else 1)


def find_degeneracies(
    stack: Stack, rounding: Rounding, variances: Array, pilot: Pilot, settings: Settings
) -> list[list[Degeneracy]]:
    """For each model, the components with too few rows, or whose fitted `variances` are finer than the rounding."""
    needed = [
        _rows_needed(family, k, rounding.n_varying, stack.n_rows, settings.prior_strength != 0)
        for family, k in zip(stack.families, stack.sizes.tolist(), strict=True)
    ]
    has_few = stack.counts < stack.each(np.array(needed))
    if settings.fixed is not None:
        has_few &= ~np.tile(settings.fixed.covariances, len(needed))
    too_fine = np.zeros((len(has_few), 1), bool)
    if not settings.tops_up:
        too_fine = rounding.on_one_value & (variances < rounding.least) & (rounding.least < pilot.deviations**2)
    degeneracies: list[list[Degeneracy]] = [[] for _ in needed]
    for c in np.flatnonzero(has_few | too_fine.any(axis=1)).tolist():
        m = int(np.searchsorted(stack.spans[:, 2], c, side="right"))
        degeneracies[m].append(
            Degeneracy(c - int(stack.spans[m, 1]), None if has_few[c] else int(too_fine[c].argmax()))
        )
    return degeneracies
