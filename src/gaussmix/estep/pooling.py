"""A shortcut for tied models: one matrix of sums for each model, in place of one for each component.

The pooled scatter is that of all the rows about the model's first mean, less that of the components' means.
"""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.parameters.layout import Factors, Layout, Sums

_FEWEST_COLUMNS = 6  # With fewer, a matrix costs little more than its diagonal.
_WORTHWHILE = 1e6  # nanoseconds in a pass
# The largest squared distance between means, in standard deviations, at which the subtraction does not cancel
_FARTHEST = {np.dtype(np.float64): 1e4, np.dtype(np.float32): 300.0}


def suits(rows: Rows, cost: float, factors: Factors, spans: Array) -> bool:
    if rows.has_gaps is not False or factors.layout.d < _FEWEST_COLUMNS or rows.n_rows * cost <= _WORTHWHILE:
        return False
    means, whiteners = factors.means, factors.whiteners
    farthest = max(
        (np.einsum("kj,ij->ki", means[low:high] - means[low], whiteners[low]) ** 2).sum(axis=1).max()
        for _, low, high in spans.tolist()
    )
    return farthest < _FARTHEST[factors.array.dtype]


def shared_out(diagonal_sums: Array, scatters: Array, factors: Factors, spans: Array) -> Sums:
    """Full sums in which every component has its model's pooled covariance."""
    layout = factors.layout
    diagonal, of_all_rows = Sums(diagonal_sums, Layout.of(layout.d, False)), Sums(scatters, layout)
    sums = Sums.zeros(len(factors), layout)
    sums.counts[:] = diagonal.counts
    sums.firsts[:] = diagonal.firsts
    for model, low, high in spans.tolist():
        own = sums[low:high]
        shifts = own.firsts / np.maximum(own.counts, 1e-200)[:, None]
        means = factors.means[low:high].astype(float)
        offsets = means - means[0] + shifts
        within = of_all_rows.seconds[model] - np.einsum("ki,kj->ij", offsets * own.counts[:, None], offsets)
        np.multiply((own.counts / own.counts.sum())[:, None, None], within, out=own.seconds)
        own.seconds[:] += own.firsts[:, :, None] * shifts[:, None]
    return sums
