"""One mixture, factorised and ready to score any source of rows."""

import functools
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.block import Block
from gaussmix.estep.base import EStep, Likelihood, Models, Scores
from gaussmix.estep.choice import choose_e_step
from gaussmix.estep.classes import Classes, classify
from gaussmix.kernels.linalg import try_factorising
from gaussmix.parameters.layout import Parameters, pass_cost
from gaussmix.parameters.noise import Noise


class Density:
    """With `in_own_type`, a result has the rows' own float type, and may be computed in it.

    The weights of `params` leave room for any `noise`. It counts in densities and likelihoods, and never in labels.
    """

    def __init__(self, params: Parameters, noise: Noise | None = None) -> None:
        k, covariances = len(params), params.covariances
        self.params, self.noise = params, noise
        self.tied = k > 1 and params.layout.full and bool((covariances == covariances[0]).all())
        self.cost = pass_cost(k, params.layout)
        factors = try_factorising(params.copy(), self.tied)
        if factors is None:
            raise ValueError("Every covariance must be positive definite.")
        self.factors = factors
        self._models = Models(params, factors, np.array([[0, 0, k]]), np.array([self.tied]), k, self.cost)
        if noise is not None:
            self._models = self._models.beside(noise, np.array([noise.share]))

    def e_step(self, rows: Rows, in_own_type: bool = False) -> EStep:
        """What scores the blocks of these rows."""
        e_step = choose_e_step(rows, self.params.layout.full, self.noise is not None)
        return e_step(rows, self._models, in_own_type and rows.in_memory)

    def score(self, values: Array, with_responsibilities: bool = False) -> Scores:
        """For a few rows on the host, in one block."""
        return self.e_step(ArrayRows(values)).score(Block(values), with_responsibilities)

    def places(self, rows: Rows) -> tuple[Array, Array]:
        """For rows in memory: each one's likeliest component, and its squared distance from that."""
        e_step = self.e_step(rows)
        lines = rows.map(lambda block: np.column_stack(e_step.score(block)[:3]), self.cost, (3,), float)
        labels = lines[:, 1].astype(np.intp)
        return labels, 2 * (self.factors.log_peaks[labels] - (lines[:, 0] + np.log(lines[:, 2])))

    def logpdf(self, rows: Rows, in_own_type: bool = False) -> Any:
        e_step = self.e_step(rows, in_own_type)
        logpdf = e_step.logpdf if self.noise is None else functools.partial(e_step.logpdf_beside, self.noise)
        return rows.map(logpdf, self.cost, (), rows.dtype if in_own_type else np.float64)

    def noise_probabilities(self, rows: Rows) -> Any:
        # With no noise they are all 0, and the rows are still checked.
        noise = self.noise or Noise(1.0, np.zeros(rows.n_columns), np.inf)
        return rows.map(functools.partial(self.e_step(rows).noise_probabilities, noise), self.cost, (), np.float64)

    def labels(self, rows: Rows, in_own_type: bool = False) -> Any:
        return rows.map(self.e_step(rows, in_own_type).labels, self.cost, (), np.intp)

    def responsibilities(self, rows: Rows, in_own_type: bool = False) -> Any:
        dtype = rows.dtype if in_own_type else np.float64
        return rows.map(self.e_step(rows, in_own_type).responsibilities, self.cost, (len(self.params),), dtype)

    def impute(self, rows: Rows) -> Any:
        return rows.map(self.e_step(rows).impute, self.cost, (rows.n_columns,), np.float64)

    def classes(self, rows: Rows, with_posteriors: bool = False) -> Classes:
        """For rows on the host."""
        return Classes(*rows.reduce(functools.partial(classify, self.e_step(rows), with_posteriors), self.cost))

    def likelihood(self, rows: Rows) -> Likelihood:
        if self.noise is None:
            result = Likelihood(*map(float, rows.reduce(self.e_step(rows).likelihood, self.cost)))
        else:
            result = Likelihood(rows.survey.mass, *self.e_step(rows).read(rows).by_model[0, :2].tolist())
        if result.mass == 0:
            raise ValueError("There is nothing to score: every row is empty or has zero weight.")
        return result
