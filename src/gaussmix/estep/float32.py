"""When float32 rows can be given float32 arithmetic, which is nearly twice as fast."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.estep.base import Models, Totals
from gaussmix.kernels.linalg import precision_diagonals, try_factorising
from gaussmix.parameters.layout import Factors, Parameters, Sums

_WORTHWHILE = 2e6  # nanoseconds in a pass; less work than this would not repay compiling a second kernel
_MOST_OFFSET = 256  # of a mean from 0, in conditional standard deviations
_MOST_INFLATION = 30  # of a column's standard deviation over its conditional one
_MOST_CHANGE = 1000  # of a variance, as a factor, in one step
_RANGE = 1e9  # of standard deviations, either side of 1
_WEIGHT_RANGE = 1e6  # of the rows' mean weight, either side of 1


def suits(rows: Rows, cost: float) -> bool:
    if rows.dtype is not np.float32 or rows.has_gaps:
        return False
    return rows.n_rows * (cost + rows.n_columns) > _WORTHWHILE  # float64 would have to convert the rows too


def holds_weights(rows: Rows) -> bool:
    return 1 / _WEIGHT_RANGE < rows.survey.mass / rows.n_rows < _WEIGHT_RANGE


def rounded_factors(params: Parameters, factors: Factors) -> Factors | None:
    """The factors in float32, unless rounding would show in these components' densities or sums."""
    deviations = np.sqrt(params.variances)
    if not 1 / _RANGE < deviations.min() <= deviations.max() < _RANGE:
        return None
    sharpness = np.sqrt(precision_diagonals(factors.whiteners))
    if (np.abs(factors.means) * sharpness).max() > _MOST_OFFSET or (deviations * sharpness).max() > _MOST_INFLATION:
        return None
    return Factors(factors.array.astype(np.float32), factors.layout)


def likelihood_error(log_likelihoods: Array, mass: float, d: int) -> float:
    """A bound on the error of log-likelihoods that were summed from float32 terms."""
    return 1e-8 * (float(np.abs(log_likelihoods).max()) + (10 + d) * mass)


def survives(sums: Sums, params: Parameters, has_one_covariance: bool) -> bool:
    """Whether no variance moves so far in this step that rounding in the sums would show in it.

    That happens when a component collapses, comes from far away, or takes in a wild row.
    """
    live = sums.counts > 0
    step = Parameters(sums.array[live] / sums.counts[live, None], sums.layout)  # Its means are the shifts.
    before, about_old_means = params.variances[live], step.variances.copy()
    if not (np.isfinite(sums.array).all() and (about_old_means < _MOST_CHANGE * before).all()):
        return False
    shifts = step.means
    step.covariances[:] -= shifts[:, :, None] * shifts[:, None] if sums.layout.full else shifts**2
    factors = try_factorising(step, has_one_covariance)
    least = np.maximum(about_old_means, before) / _MOST_CHANGE
    return factors is not None and bool((factors.inverse_deviations**-2.0 > least).all())


def corrected(totals: Totals, models: Models, rounded: Factors, mass: float) -> Totals:
    """Undo the rounding of the factors, which errs the same way for every row and so would add up."""
    exact, sums = models.factors, totals.sums
    moved = rounded.means - exact.means
    if exact.layout.full:
        crossed = moved[:, :, None] * sums.firsts[:, None]
        sums.seconds[:] += crossed + crossed.mT
    else:
        sums.seconds[:] += 2 * moved * sums.firsts
    sums.firsts[:] += sums.counts[:, None] * moved
    lost = np.subtract(exact.log_peaks, rounded.log_peaks, where=sums.counts > 0, out=np.zeros(len(sums)))
    lost += np.log(rounded.inverse_deviations / exact.inverse_deviations).sum(axis=1)
    for model, low, high in models.spans.tolist():
        totals.log_likelihoods[model] += sums.counts[low:high] @ lost[low:high]
    return totals._replace(error=likelihood_error(totals.log_likelihoods, mass, exact.layout.d))


def is_trustworthy(log_densities: Array) -> bool:
    """Whether every row was finite, and near enough for the precision to tell its components apart."""
    return bool(log_densities.min() > (-1e5 if log_densities.dtype == np.float32 else -1e299))
