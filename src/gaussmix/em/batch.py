"""Several models side by side, and the pass that they share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaussmix.em.passes import Pass
from gaussmix.em.records import Rules, Start, spans_of
from gaussmix.kernels.gaps import gap_table
from gaussmix.model.density import pass_cost
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array


class Batch:
    """Models of one layout."""

    def __init__(self, starts: Sequence[Start], rules: Rules) -> None:
        self.d, sizes = starts[0].family.d, [len(start.packed) for start in starts]
        self.most, self.spans = max(sizes), spans_of(sizes)
        self.tied = np.array([start.family.code == "EEE" for start in starts])
        self.reweighs = [start.reweigh for start in starts if start.reweigh]
        self.cost = pass_cost(sum(sizes), starts[0].packed.shape[1])
        self.may_pool = rules.pool and self.d >= 6 and min(sizes) > 1 and bool(self.tied.all())
        self.was_float32 = False  # the last pass

    def read(
        self, rows: Rows, spans: Array, params: Array, factors: Array, in_float32: bool = False
    ) -> tuple[Array, Array]:
        """One pass: the sums and the log-likelihood of the models in `spans`."""
        d, cost = self.d, self.cost * len(spans) / len(self.spans)
        table = None if rows.has_gaps is False else gap_table(factors, d)
        e_step = Pass(factors, table, spans, self.tied, self.most, self.reweighs, d)
        pool = self.may_pool and table is None and not rows.on_device and rows.n_rows * cost > 1e6
        totals = e_step.read_in_float32(rows, cost, pool, params) if in_float32 else None
        self.was_float32 = totals is not None
        return totals or e_step.read(rows, cost, pool)
