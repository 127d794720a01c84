"""Components that nothing holds back from a spike. A model that has one is never chosen over one that has none."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.batch import SOUND, TOO_FEW_ROWS
from gaussmix.em.records import Settings
from gaussmix.em.tuning.rounding import Rounding
from gaussmix.em.tuning.stack import Stack

NO_ROWS, ONE_ROW = 0.5, 1.5  # the limits below which a fractional count means these


def _rows_needed(stack: Stack, d: Array, has_prior: bool) -> Array:
    """For each model, what a component needs for its covariance in d varying columns to be determined."""
    lineup = stack.lineup
    if has_prior:
        alone, among_others = ONE_ROW, np.full(len(lineup), NO_ROWS)
    else:
        alone = ONE_ROW + (np.maximum(d - 1, 0) if lineup.layout.full else 0)
        has_own_matrix = lineup.of_family(lambda family: family.full and "V" in family.code[1:])
        shares_all = lineup.of_family(lambda family: family.own_share == 0)
        among_others = np.where(shares_all, NO_ROWS, ONE_ROW + np.where(has_own_matrix, d, 1))
    # With under three rows each, the means leave too few over even for a shared variance.
    return np.where(lineup.sizes == 1, alone, np.where(stack.n_rows < 3 * lineup.sizes, 3.0, among_others))


def find_degeneracies(stack: Stack, rounding: Rounding, variances: Array, settings: Settings) -> Array:
    """`Fits.degeneracies`, given the fitted `variances`."""
    has_few = stack.counts < stack.each(_rows_needed(stack, rounding.n_varying, settings.prior_strength != 0))
    if settings.fixed is not None:
        has_few &= ~np.tile(settings.fixed.covariances, len(stack.sizes))
    if settings.tops_up:
        return np.where(has_few, TOO_FEW_ROWS, SOUND)
    is_resolved = rounding.least < stack.each(stack.overall_variances(stack.variances))
    too_fine = rounding.on_one_value & (variances < rounding.least) & is_resolved
    return np.where(has_few, TOO_FEW_ROWS, np.where(too_fine.any(axis=1), too_fine.argmax(axis=1), SOUND))
