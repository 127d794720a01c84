"""Stepwise EM for rows that come once, with a reservoir to search again from when the stream moves on."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.loop import run_em
from gaussmix.em.mstep.choice import maximised
from gaussmix.em.options import Options
from gaussmix.em.records import Start
from gaussmix.estep.density import Density
from gaussmix.fitting.fit import Result, fit_mixture
from gaussmix.kernels.merge import merged
from gaussmix.parameters.layout import Statistics

_RESERVOIR_ROWS = 50_000
_RESERVOIR_VALUES = 2**21


@dataclass(frozen=True)
class Reservoir:
    """Every row seen while they are few, and then a sample of them (priority sampling, Duffield et al. 2007)."""

    values: Array
    weights: Array
    priorities: Array
    threshold: float = 0.0  # the highest priority that was dropped

    @classmethod
    def empty(cls, d: int) -> Reservoir:
        return cls(np.empty((0, d)), np.empty(0), np.empty(0))

    @property
    def capacity(self) -> int:
        return max(2000, min(_RESERVOIR_ROWS, _RESERVOIR_VALUES // self.values.shape[1]))

    def with_rows(self, rows: Rows, mass: float, rng: np.random.Generator) -> Reservoir:
        sample = rows.sample(2 * self.capacity, rng)
        values, weights = sample.values, sample.weights
        weights = weights if sample.is_complete else weights * mass / weights.sum()
        priorities = weights / (1 - rng.random(len(weights)))
        fresh = priorities > self.threshold
        parts = zip((self.values, self.weights, self.priorities), (values, weights, priorities), strict=True)
        values, weights, priorities = (np.concatenate([old, new[fresh]]) for old, new in parts)
        if len(values) <= 1.2 * self.capacity:
            return Reservoir(values, weights, priorities, self.threshold)
        threshold = np.partition(priorities, -self.capacity - 1)[-self.capacity - 1]
        kept = priorities > threshold
        return Reservoir(values[kept], weights[kept], priorities[kept], threshold)

    def rows(self, like: Rows) -> ArrayRows:
        weights = np.maximum(self.weights, self.threshold)
        return ArrayRows(self.values, weights / weights.min() if self.threshold else weights, like.names, like.n_jobs)


@dataclass(frozen=True)
class Stream:
    """The state after some batches. Feeding it returns a new state, so a refused batch changes nothing."""

    result: Result
    reservoir: Reservoir
    mass: float
    searched_at: float  # the mass when the model was last searched for
    mean_likelihood: float  # per row, of the batches as each came

    @classmethod
    def start(cls, rows: Rows, options: Options, rng: np.random.Generator) -> Stream:
        result, mass = fit_mixture(rows, options, rng), rows.survey.mass
        reservoir = Reservoir.empty(rows.n_columns).with_rows(rows, mass, rng)
        return cls(result, reservoir, mass, mass, result.fit.log_likelihood / mass)

    @classmethod
    def resume(cls, result: Result, rng: np.random.Generator) -> Stream:
        """Go on from a batch fit. Its rows are gone, so draws from it stand in for them."""
        mass = result.mixture.fit_info["total_weight"]
        reservoir = Reservoir.empty(result.mixture.n_features)
        size = min(reservoir.capacity, math.ceil(mass))
        draws = ArrayRows(result.mixture.sample(size, rng)[0], np.full(size, mass / size))
        return cls(result, reservoir.with_rows(draws, mass, rng), mass, mass, result.fit.log_likelihood / mass)

    def feed(self, rows: Rows, options: Options, rng: np.random.Generator) -> Stream:
        fit, settings, added = self.result.fit, self.result.settings, rows.survey.mass
        if not added:
            return self
        (seen,) = run_em(rows, [Start(fit.family, 0, params=fit.params)], settings)
        mass, k = self.mass + added, fit.k
        both = Statistics.joined([fit.statistics, seen.statistics])
        both.weights[:] *= np.repeat([self.mass / mass, added / mass], k)
        statistics = merged(both, np.arange(2 * k).reshape(2, k).T.copy(), settings.floor[:-1])
        mean = self.mean_likelihood + (seen.log_likelihood - added * self.mean_likelihood) / mass
        prior = fit.tuning.prior  # Its pull fades as rows come, until the next search chooses it afresh.
        tuning = fit.tuning._replace(prior=prior and prior._replace(n_rows=prior.n_rows * mass / self.mass))
        if (adaptation := settings.adaptation) is not None:
            settings = replace(settings, adaptation=adaptation._replace(n_rows=adaptation.n_rows * mass / self.mass))
        params = maximised(fit.family, statistics, settings, tuning)
        fit = fit._replace(params=params, statistics=statistics, log_likelihood=mean * mass, tuning=tuning)
        stream = Stream(
            replace(self.result, fit=fit, settings=settings, warnings=[]),
            self.reservoir.with_rows(rows, added, rng),
            mass,
            self.searched_at,
            mean,
        )

        # Batches of a shuffled stream look like the past. If this one does not, the model may be the wrong one now.
        n, old = rows.survey.n_used, self.result.fit.params.weights
        unevenness = ((seen.statistics.weights - old) ** 2 / (old + 1 / n)).sum() / (1 / n + added / (n * self.mass))
        drop = self.mean_likelihood - seen.log_likelihood / added
        is_unlike = unevenness > k + 8 * math.sqrt(k) + 20 or drop > 6 * math.sqrt(rows.n_columns / n) + 0.05
        growth = mass / self.searched_at
        if (
            growth >= 2
            or (is_unlike and (growth >= 1.05 or drop > 3 + rows.n_columns))
            or (growth >= 1.2 and not stream.reservoir.threshold)
        ):
            stream = stream._searched(rows, options, rng)
        return stream._recorded()

    @property
    def _density(self) -> Density:
        params, noise = self.result.fit.params, self.result.settings.noise
        return Density(params, noise and noise.left_by(params))

    def _searched(self, like: Rows, options: Options, rng: np.random.Generator) -> Stream:
        sample = self.reservoir.rows(like)
        found, current = fit_mixture(sample, options, rng), self.result.fit
        if self.reservoir.threshold and (found.fit.family, found.fit.k) == (
            current.family,
            current.k,
        ):
            # A fit to the sample beats the stream's by half a nat for each parameter through overfitting alone.
            lead = found.fit.log_likelihood - self._density.likelihood(sample).log_likelihood
            if lead < 10 + current.family.n_parameters(current.k):
                return replace(self, searched_at=self.mass)
        return Stream(found, self.reservoir, self.mass, self.mass, found.fit.log_likelihood / sample.survey.mass)

    def _recorded(self) -> Stream:
        fit = self.result.fit._replace(log_likelihood=self.mean_likelihood * self.mass)
        mixture = self.result.mixture
        kept = "method", "covariance_type", "n_parameters", "prior_strength", "rounded_columns", "degenerate", "adapted"
        record = {key: mixture._fit[key] for key in kept if key in mixture._fit}
        record["total_weight"], noise = self.mass, self.result.settings.noise
        if noise is not None:
            noise = noise.left_by(fit.params)
            record["outlier_fraction"] = noise.share
        mixture = Mixture._from_parameters(fit.params, fit.family, mixture.feature_names, record, noise)
        return replace(self, result=replace(self.result, fit=fit, mixture=mixture))
