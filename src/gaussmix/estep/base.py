"""What the rest of the package asks of an E-step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.kernels.sketch import kernel_sums
from gaussmix.kernels.sums import NO_NOISE, NoiseLine
from gaussmix.parameters.layout import Factors, Parameters, Sums
from gaussmix.parameters.noise import LEAST_SHARE, Noise


class Models(NamedTuple):
    """Models of one layout, side by side, which share each read of the rows."""

    params: Parameters
    factors: Factors
    spans: Array  # of the models to read for; see `spans_of`
    tied: Array  # for each model, whether its components have one covariance
    most_components: int  # in any one model
    cost: float  # rough nanoseconds for each row, for all the models
    reweighs: Sequence[Callable[[Block], Array]] = ()  # for each model, its weights in place of the rows'; or empty
    may_pool: bool = False  # whether all are tied, and their sums may give every component the pooled covariance
    sets: Array | None = None  # for each model, its data set among `SetRows`
    noise: NoiseLine = NO_NOISE  # It counts in `accumulate`. `score` is of the Gaussians alone.

    def beside(self, noise: Noise, shares: Array) -> Models:
        """With this noise, at one share for each model."""
        levels = np.log(np.maximum(shares, LEAST_SHARE / 2)) + noise.log_height
        return self._replace(noise=NoiseLine(levels, noise.log_widths))


class Totals(NamedTuple):
    """The result of a pass."""

    sums: Sums
    by_model: Array  # (models, 3): the log-likelihood, the label entropy and the noise's weight
    error: float = 0.0  # a bound on the rounding error of a log-likelihood, where it is more than float64's

    @property
    def log_likelihoods(self) -> Array:
        return self.by_model[:, 0]

    @property
    def noise_masses(self) -> Array:
        return self.by_model[:, 2]


class Scores(NamedTuple):
    """One model's view of each row of a block. The arrays are where the block is, on the host or on a device."""

    log_densities: Array
    labels: Array  # the likeliest component, as a float
    probabilities: Array  # of that component
    responsibilities: Array | None = None  # (n, k), if they were asked for


class Likelihood(NamedTuple):
    mass: float  # the rows' total weight
    log_likelihood: float
    label_entropy: float  # −Σ log of each row's largest responsibility


class EStep(ABC):
    """How one kind of observation is read under some models. A subclass supplies `accumulate` and `score`.

    It looks at the source of rows but keeps no hold on it, since it is sent to Dask's workers. Methods that take a
    block are called from many threads. With `may_round`, arithmetic may be as coarse as the rows' own type.
    """

    takes_batches = True  # whether several models can share a pass

    def __init__(self, rows: Rows, models: Models, may_round: bool = False) -> None:
        self.models = models

    @abstractmethod
    def accumulate(self, block: Block) -> Summary:
        """The block's packed sums, and the (models, 3) array of `Totals.by_model`."""

    @abstractmethod
    def score(self, block: Block, with_responsibilities: bool = False) -> Scores:
        """Only for a single model, as are all the methods below but `read`."""

    def read(self, rows: Rows) -> Totals:
        """One pass over all the rows."""
        sums, by_model = rows.reduce(self.accumulate, self._cost)
        return Totals(Sums(sums, self.models.params.layout), by_model)

    @property
    def _cost(self) -> float:
        return self.models.cost * len(self.models.spans) / len(self.models.tied)

    def _weighings(self, block: Block) -> Iterable[tuple[Array | None, Array]]:
        """The rows' weights, each with the spans of the models that use them."""
        spans, reweighs = self.models.spans, self.models.reweighs
        if not reweighs:
            return [(block.weights, spans)]
        return ((reweighs[model](block), spans[i : i + 1]) for i, model in enumerate(spans[:, 0].tolist()))

    def logpdf(self, block: Block) -> Array:
        return self.score(block).log_densities

    def logpdf_beside(self, noise: Noise, block: Block) -> Array:
        return np.logaddexp(self.logpdf(block), noise.log_terms(block.values))

    def noise_probabilities(self, noise: Noise, block: Block) -> Array:
        terms = noise.log_terms(block.values)
        return np.exp(terms - np.logaddexp(self.logpdf(block), terms))

    def noise_rows(self, noise: Noise, block: Block) -> Array:
        """The numbers, on the host, of the rows that are likelier noise than not."""
        return np.flatnonzero(self.noise_probabilities(noise, block) > 0.5)

    def labels(self, block: Block) -> Array:
        return self.score(block).labels

    def responsibilities(self, block: Block) -> Array:
        responsibilities = self.score(block, with_responsibilities=True).responsibilities
        assert responsibilities is not None
        return responsibilities

    def impute(self, block: Block) -> Array:
        """The rows, with whatever was not observed at its expectation."""
        return block.values.copy()

    def likelihood(self, block: Block) -> Likelihood:
        weights, scores = counted_weights(block), self.score(block)
        log_likelihood = (weights * scores.log_densities).sum()
        return Likelihood(weights.sum(), log_likelihood, -(weights * np.log(scores.probabilities)).sum())

    def far_rows(self, block: Block, limit: float) -> tuple[Array, Array]:
        """The numbers of the rows beyond this squared distance from their component, and their distances."""
        scores = self.score(block)
        distances = 2 * (self.models.factors.log_peaks[scores.labels.astype(np.intp)] - scores.log_densities)
        is_far = distances > limit
        far = np.flatnonzero(is_far if block.weights is None else is_far & (block.weights > 0))
        return far, distances[far]

    @staticmethod
    def sketch(functions: Factors, block: Block) -> Summary:
        """For the method of moments: each test function's sum, the rows' total weight, and how many rows have any."""
        weights = counted_weights(block)
        return kernel_sums(block.values, read_only(weights), functions), weights.sum(), np.count_nonzero(weights)
