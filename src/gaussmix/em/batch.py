"""`Start`, `Tuning` and `Fit` for a whole batch: each field is an array, so that no work is done model by model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.lineup import Lineup
from gaussmix.em.records import Degeneracy, Fit, Prior, Start, Stop, Tuning
from gaussmix.parameters.layout import Parameters, Statistics

SOUND, TOO_FEW_ROWS = -2, -1  # Otherwise a component's degeneracy is the column where it is finer than the rounding.
_BY_COMPONENT = {"statistics", "params", "nearby", "top_ups", "floors", "degeneracies"}  # The rest are by model.


class Tunings(NamedTuple):
    strengths: Array  # 0 for no prior
    n_rows: Array
    targets: Array
    log_determinants: Array
    top_ups: Array
    floors: Array

    @classmethod
    def plain(cls, lineup: Lineup) -> Tunings:
        m, d = len(lineup), lineup.d
        targets = np.zeros((m, d, d) if lineup.layout.full else (m, d))
        return cls(np.zeros(m), np.ones(m), targets, np.zeros(m), *np.zeros((2, lineup.n_components, d)))

    @classmethod
    def of(cls, lineup: Lineup, tunings: Sequence[Tuning]) -> Tunings:
        result = cls.plain(lineup)
        for (m, low, high), (prior, top_ups, floors) in zip(lineup.spans.tolist(), tunings, strict=True):
            if prior is not None:
                result.strengths[m], result.n_rows[m], result.targets[m], result.log_determinants[m] = prior
            if top_ups is not None:
                result.top_ups[low:high] = top_ups
            if floors is not None:
                result.floors[low:high] = floors
        return result

    def as_list(self, lineup: Lineup) -> list[Tuning]:
        priors = zip(self.strengths.tolist(), self.n_rows.tolist(), self.targets, self.log_determinants, strict=True)
        has_top_ups = lineup.total(self.top_ups).any(axis=1).tolist()
        return [
            Tuning(Prior(*prior) if prior[0] else None, self.top_ups[a:b] if has_top_ups[m] else None, self.floors[a:b])
            for (m, a, b), prior in zip(lineup.spans.tolist(), priors, strict=True)
        ]


class Starts(NamedTuple):
    """Where a model lacks statistics, parameters or `nearby`, they are its `Start.point`."""

    lineup: Lineup
    statistics: Statistics
    params: Parameters
    nearby: Parameters
    has_statistics: Array
    has_params: Array
    max_steps: Array
    targets: Array
    least_gains: Array
    previous_objectives: Array
    tunings: Tunings
    reweighs: Array | None = None  # of functions

    @classmethod
    def of(cls, starts: Sequence[Start]) -> Starts:
        lineup = Lineup.of([start.family for start in starts], [start.k for start in starts])
        numbers = [(start.max_steps, start.target, start.least_gain, start.previous_objective) for start in starts]
        max_steps, targets, least_gains, previous_objectives = np.array(numbers, float).T
        return cls(
            lineup,
            Statistics.joined([start.statistics or start.point for start in starts]),
            Parameters.joined([start.point for start in starts]),
            Parameters.joined([start.nearby or start.point for start in starts]),
            np.array([start.statistics is not None for start in starts]),
            np.array([start.params is not None for start in starts]),
            max_steps,
            targets,
            least_gains,
            previous_objectives,
            Tunings.of(lineup, [start.tuning for start in starts]),
            np.array([start.reweigh for start in starts]) if starts[0].reweigh else None,
        )

    @classmethod
    def at(cls, lineup: Lineup, statistics: Statistics, max_steps: int | Array) -> Starts:
        """Each begins with an M-step."""
        m, point = len(lineup), Parameters(statistics.array, statistics.layout)
        yes, nothing, plain = np.ones(m, bool), np.full(m, -np.inf), Tunings.plain(lineup)
        return cls(
            lineup, statistics, point, point, yes, ~yes, np.full(m, max_steps), nothing, np.zeros(m), nothing, plain
        )


class Fits(NamedTuple):
    lineup: Lineup
    params: Parameters
    statistics: Statistics
    log_likelihoods: Array
    label_entropies: Array
    log_evidences: Array
    objectives: Array  # the ends of the traces
    stops: Array  # the values of `Stop`
    n_steps: Array
    traces: Array  # of arrays
    tunings: Tunings
    rounding_costs: Array
    degeneracies: Array
    is_tuned: Array
    n_stages: Array

    @property
    def is_degenerate(self) -> Array:
        return self.lineup.total(self.degeneracies != SOUND) > 0

    @property
    def converged(self) -> Array:
        return (self.stops == Stop.CONVERGED.value) | (self.stops == Stop.SLOW.value)

    def resumed(self, max_steps: int | Array) -> Starts:
        starts = Starts.at(self.lineup, self.statistics, max_steps)
        return starts._replace(params=self.params, nearby=self.params, has_params=starts.has_statistics)

    def as_list(self) -> list[Fit]:
        lineup, tunings, codes = self.lineup, self.tunings.as_list(self.lineup), self.degeneracies.tolist()
        numbers = self.log_likelihoods, self.label_entropies, self.log_evidences, self.rounding_costs
        others = lineup.kinds, self.stops, self.is_tuned, self.n_stages
        fits = []
        for (m, low, high), *row in zip(*(part.tolist() for part in (lineup.spans, *numbers, *others)), strict=True):
            log_likelihood, label_entropy, log_evidence, rounding_cost, kind, stop, is_tuned, n_stages = row
            degeneracies = tuple(
                Degeneracy(c, None if code == TOO_FEW_ROWS else code)
                for c, code in enumerate(codes[low:high])
                if code != SOUND
            )
            fits.append(
                Fit(
                    lineup.families[kind], self.params[low:high], self.statistics[low:high],
                    log_likelihood, label_entropy, log_evidence, Stop(stop), self.traces[m],
                    tunings[m], rounding_cost, degeneracies, is_tuned, n_stages,
                )
            )  # fmt: skip
        return fits


def _part(record: Any, models: Array, components: Array) -> Any:
    def of_field(name: str, value: Any) -> Any:
        if isinstance(value, Tunings):
            return _part(value, models, components)
        return None if value is None else value[components if name in _BY_COMPONENT else models]

    return type(record)(*map(of_field, record._fields, record))


def take[Batch: (Starts, Fits)](batch: Batch, models: Array) -> Batch:
    """Some of the models, by their rising numbers."""
    return batch if len(models) == len(batch.lineup) else _part(batch, models, batch.lineup.components(models))


def _overlaid(record: Any, models: Array, components: Array, other: Any) -> Any:
    def of_field(name: str, value: Any, new: Any) -> Any:
        if isinstance(value, Lineup):
            return value
        if isinstance(value, Tunings):
            return _overlaid(value, models, components, new)
        value = value.copy()
        value[components if name in _BY_COMPONENT else models] = new
        return value

    return type(record)(*map(of_field, record._fields, record, other))


def put(fits: Fits, models: Array, others: Fits) -> Fits:
    """With `others` in the place of the models that have these rising numbers."""
    return (
        others if len(models) == len(fits.lineup) else _overlaid(fits, models, fits.lineup.components(models), others)
    )
