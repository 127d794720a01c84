"""The E-step for rows with known measurement errors, which may also have missing values."""

from functools import cached_property

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block
from gaussmix.estep.base import EStep, Models, Scores
from gaussmix.kernels.errors import Deconvolution


class MeasurementErrors(EStep):
    def __init__(self, rows: Rows, models: Models, may_round: bool = False) -> None:
        self._are_matrices, d = len(rows.extra_shapes["errors"]) == 2, rows.n_columns
        # Each row and component needs a matrix inverted, or else a logarithm for each column.
        dearness = 2 + d if self._are_matrices or models.params.layout.full else 3
        super().__init__(rows, models._replace(cost=dearness * models.cost))

    @cached_property
    def _kernel(self) -> Deconvolution:
        return Deconvolution(self.models.params, self.models.factors, self.models.most_components, self._are_matrices)

    def accumulate(self, block: Block) -> Summary:
        models, by_model = self.models, np.zeros((len(self.models.tied), 3))
        slabs = sum(
            self._kernel.accumulate(block.values, block.extras["errors"], weights, spans, models.noise, by_model)
            for weights, spans in self._weighings(block)
        )
        return self._kernel.sums(np.asarray(slabs)).array, by_model

    def score(self, block: Block, with_responsibilities: bool = False) -> Scores:
        responsibilities: Array | None = None
        if with_responsibilities:
            responsibilities = np.empty((block.n_rows, len(self.models.params)))
        lines = self._kernel.score(block.values, block.extras["errors"], self.models.noise, responsibilities)
        return Scores(lines[0], lines[1], lines[2], responsibilities)
