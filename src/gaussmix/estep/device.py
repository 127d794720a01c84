"""The E-step for complete rows on a GPU. Only sums, and the few rows that are asked for, leave the device."""

from typing import Any

import numpy as np
import torch

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.estep.base import EStep, Likelihood, Scores, Totals
from gaussmix.kernels.launches import Launches
from gaussmix.parameters.layout import Factors
from gaussmix.parameters.noise import Noise

_FLOAT32_ERROR = 2e-7  # in a log-density, for each of about 10 + d terms


class OnDevice(EStep):
    """Its blocks are `DeviceBlock`s."""

    def accumulate(self, block: Any) -> Summary:
        models = self.models
        launches = Launches(block.tensor, block.frequencies)
        by_model = np.zeros((len(models.tied), 3))
        if not models.reweighs:
            sums, by_model[models.spans[:, 0]] = launches.accumulate(models.factors, models.spans, models.noise.levels)
            return sums, by_model
        sums = np.zeros(models.factors.array.shape)
        for i, model in enumerate(models.spans[:, 0].tolist()):
            reweighed = Launches(block.tensor, launches.upload(models.reweighs[model](block)))
            own_sums, by_model[model : model + 1] = reweighed.accumulate(
                models.factors, models.spans[i : i + 1], models.noise.levels
            )
            sums += own_sums
        return sums, by_model

    def read(self, rows: Rows) -> Totals:
        error_per_row = _FLOAT32_ERROR * (10 + rows.n_columns) if rows.dtype is np.float32 else 0.0
        return super().read(rows)._replace(error=rows.survey.mass * error_per_row)

    def score(self, block: Any, with_responsibilities: bool = False) -> Scores:
        lines, responsibilities = Launches(block.tensor, None).score(self.models.factors, with_responsibilities)
        return Scores(lines[0], lines[1], lines[2], responsibilities)

    def logpdf_beside(self, noise: Noise, block: Any) -> Any:
        logs: Any = self.logpdf(block)
        return torch.logaddexp(logs, logs.new_tensor(noise.log_level))

    def noise_probabilities(self, noise: Noise, block: Any) -> Any:
        logs: Any = self.logpdf(block)
        return torch.sigmoid(noise.log_level - logs)

    def noise_rows(self, noise: Noise, block: Any) -> Array:
        return torch.nonzero(self.noise_probabilities(noise, block) > 0.5)[:, 0].cpu().numpy()

    def likelihood(self, block: Any) -> Likelihood:
        scores: Any = self.score(block)
        lines = torch.stack([scores.log_densities, -scores.probabilities.log()])
        weighted = lines if block.frequencies is None else lines * block.frequencies
        return Likelihood(block.mass, *weighted.sum(dim=1, dtype=torch.float64).tolist())

    def far_rows(self, block: Any, limit: float) -> tuple[Array, Array]:
        scores: Any = self.score(block)
        log_peaks = Launches(block.tensor, None).upload(self.models.factors.log_peaks)
        distances = 2 * (log_peaks[scores.labels.long()] - scores.log_densities)
        is_far = distances > limit
        (far,) = torch.nonzero(is_far if block.frequencies is None else is_far & (block.frequencies > 0), as_tuple=True)
        return far.cpu().numpy(), distances[far].double().cpu().numpy()

    @staticmethod
    def sketch(functions: Factors, block: Any) -> Summary:
        return Launches(block.tensor, block.frequencies).kernel_sums(functions), block.mass, block.n_used
