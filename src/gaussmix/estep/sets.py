"""The E-step for `SetRows`, in which each model reads only its own data set."""

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.sets import SetRows
from gaussmix.estep.base import Totals
from gaussmix.estep.dense import Dense
from gaussmix.kernels.sums import Accumulators, accumulate
from gaussmix.parameters.layout import Sums


class OwnRows(Dense):
    """A pass is one call on one thread. Threads share out whole batches of sets."""

    def read(self, rows: Rows) -> Totals:
        models = self.models
        assert isinstance(rows, SetRows) and models.sets is not None
        totals, ranges = (
            Accumulators.zeros(models.factors, len(models.tied), False),
            np.take(rows.ranges, models.sets, 0),
        )
        batch = models.spans, models.tied, models.most_components
        accumulate(rows.array, rows.weights, models.factors, None, *batch, totals, row_ranges=ranges)
        return Totals(Sums(totals.sums, models.factors.layout), totals.by_model)
