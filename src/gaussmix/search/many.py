"""The search on many small data sets at once. Each of its steps is one batch, with a model for each set.

It has the starts, the moves and the ranking of `driver.py`. But the work on a small set is too little to weigh, so a
move is made whenever its estimate allows a gain. Every set gets the same random numbers, so that its fit does not
depend on the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.sets import SetRows
from gaussmix.em.batch import Fits, Starts, put, take
from gaussmix.em.lineup import Lineup
from gaussmix.em.pruning import climb_heaviest_first
from gaussmix.em.records import RIVAL_SLACK, Settings
from gaussmix.em.scales import Scales
from gaussmix.em.tuning.stages import MOST_STAGES, TRIAL, climb_in_stages
from gaussmix.parameters.criteria import criteria
from gaussmix.parameters.families import Family, nested_neighbours
from gaussmix.search.driver import sampling_noise
from gaussmix.search.effort import EFFORT
from gaussmix.search.many_moves import SetMoves, SetProposals
from gaussmix.search.partitions import UNIT_TURNS
from gaussmix.search.selection import BOUND, Model


class SetSearch:
    """`settings` are those of the final fits. `best` has a fit of each model to every set, in the sets' order."""

    def __init__(
        self, rows: SetRows, scales: Scales, settings: Settings, criterion: str, n_init: int, max_steps: int, seed: int
    ) -> None:
        self.rows, self.scales, self.settings, self.n_init, self.max_steps = rows, scales, settings, n_init, max_steps
        self.criterion = criterion if settings.hyperparameters is None else BOUND
        self.moves, self.masses = SetMoves(rows, scales, seed), rows.survey.mass
        self.nats = self.masses / rows.survey.n_observations
        self._rough = replace(
            settings,
            tolerance=EFFORT.tolerance * self.nats,
            retune_tolerance=EFFORT.retune_tolerance * self.nats,
            stops_on_change=False,
        )
        self.best: dict[Model, Fits] = {}

    def _climb(self, starts: Starts, settings: Settings, most_stages: int) -> Fits:
        if self.criterion == BOUND:
            return climb_heaviest_first(self.rows, starts, settings)
        return climb_in_stages(self.rows, self.scales, starts, settings, most_stages)

    def _likelihoods(self, fits: Fits) -> tuple[Array, Array]:
        """Which fits are sound and need no prior; and what such fits are ranked by, as in `Fit.is_preferred_to`."""
        is_plain = ~fits.is_degenerate & (fits.tunings.strengths == 0) & (fits.log_evidences > -np.inf)
        return is_plain & (self.criterion != BOUND), fits.log_likelihoods - fits.rounding_costs

    def _race(self, model: Model, proposals: Sequence[SetProposals]) -> Array:
        """Run EM from the proposals, keep what is better, and return the sets that gained a distinct optimum."""
        sets, statistics = SetProposals.joined(proposals, model[1])
        if not len(sets):
            return sets
        starts = Starts.at(Lineup.alike(*model, sets), statistics, min(self.max_steps, EFFORT.steps))
        if (held := self.best.get(model)) is not None:
            slack = np.where(held.is_degenerate, 1.0, RIVAL_SLACK)
            to_rival = (1 - slack) * held.objectives + slack * np.maximum(held.log_evidences, -1e300)
            starts = starts._replace(targets=to_rival[sets])
        fits = self._climb(starts, self._rough, TRIAL)
        firsts, is_plain, likelihoods = np.append(True, np.diff(sets) > 0), *self._likelihoods(fits)
        has_plain_leader = is_plain[np.lexsort((-fits.log_evidences, sets))[firsts]][firsts.cumsum() - 1]
        ranks = np.where(has_plain_leader, np.where(is_plain, likelihoods, -np.inf), fits.log_evidences)
        fits = take(fits, np.lexsort((-ranks, sets))[firsts])
        sets = fits.lineup.sets
        if held is None:
            self.best[model] = fits
            return sets
        (is_plain, likelihoods), (was_plain, before) = self._likelihoods(fits), self._likelihoods(held)
        with np.errstate(invalid="ignore"):  # Both may have failed.
            gains = np.where(
                is_plain & was_plain[sets], likelihoods - before[sets], fits.log_evidences - held.log_evidences[sets]
            )
        if len(better := np.flatnonzero(gains > 0)):
            self.best[model] = put(held, sets[better], take(fits, better))
        return sets[gains > EFFORT.distinct * self.nats[sets]]

    def values(self, model: Model) -> Array:
        """Each set's criterion for this model."""
        fits, (family, k) = self.best[model], model
        if self.criterion == BOUND:  # A spare component empties, and leaves a tie for the smaller model to win.
            return -2 * fits.log_evidences + k * EFFORT.tolerance * self.nats
        likelihoods = np.where(fits.log_evidences > -np.inf, fits.log_likelihoods - fits.rounding_costs, -np.inf)
        return criteria(likelihoods, fits.label_entropies, family.n_parameters(k), self.masses)[self.criterion]

    def _behind(self) -> dict[Model, Array]:
        """For each model, how many nats behind each set's winner it is."""
        values = np.array([self.values(model) for model in self.best])
        sound = np.where([fits.is_degenerate for fits in self.best.values()], np.inf, values).min(axis=0)
        with np.errstate(invalid="ignore"):
            behind = (values - np.where(sound < np.inf, sound, values.min(axis=0))) / 2 / self.nats
        return dict(zip(self.best, behind, strict=True))

    def _proposals(self, model: Model, changed: dict[Model, Array], is_open: Array, turn: int) -> list[SetProposals]:
        """For the sets where this model may still matter, from the fits that the last round changed."""
        (family, k), moves, found = model, self.moves, []

        def source(other: Model) -> Fits | None:
            sets = changed[other][is_open[changed[other]]] if other in changed else ()
            return take(self.best[other], np.asarray(sets)) if len(sets) else None

        if turn == 0:
            count = (EFFORT.cheap_starts if len(self.best) == 1 else EFFORT.starts) * self.n_init
            # The first turns differ in their units, which mean nothing to one column.
            turns = [turn for turn in range(1, count) if family.d > 1 or turn >= min(UNIT_TURNS, count - 1)]
            found += [moves.fresh(family, k, turn).among(is_open) for turn in turns]
        if fits := source(model):
            found.append(moves.swapped(fits))
        if fits := source((family, k - 1)):
            found += moves.grown(fits)
        if fits := source((family, k + 1)):
            found.append(moves.joined(fits))
        for other in nested_neighbours(family, frozenset(other for other, _ in self.best)):
            if fits := source((other, k)):
                found.append(SetProposals(fits.lineup.sets, fits.statistics.in_layout(family.layout)))
        return found

    def run(self, families: Sequence[Family], counts: Sequence[int], serves_all: bool = False) -> None:
        """Search, and then polish each set's leaders or, if every model is wanted, all its fits."""
        models = [(family, k) for k in counts for family in families]
        changed = {model: self._race(model, [self.moves.fresh(*model, 0)]) for model in models}
        for turn in range(EFFORT.set_rounds if self.max_steps else 0):
            behind, before = self._behind(), changed
            changed = {}
            for model in (model for model in models if model[1] > 1):
                is_open = serves_all | (behind[model] < sampling_noise(model))
                changed[model] = self._race(model, self._proposals(model, before, is_open, turn))
        is_rough = {model: np.ones(self.rows.n_sets, bool) for model in models}
        while due := self._due(is_rough, serves_all):
            for model, sets in due.items():
                starts = take(self.best[model], sets).resumed(self.max_steps)
                self.best[model] = put(self.best[model], sets, self._climb(starts, self.settings, MOST_STAGES))
                is_rough[model][sets] = False

    def _due(self, is_rough: dict[Model, Array], serves_all: bool) -> dict[Model, Array]:
        """For each model, the sets whose fit is still rough and may win. Tuning moves a fit so far."""
        due = {
            model: is_rough[model] & (serves_all | (behind < EFFORT.retune_tolerance)) & np.isfinite(behind)
            for model, behind in self._behind().items()
        }
        return {model: np.flatnonzero(is_due) for model, is_due in due.items() if is_due.any()}

    def ranking(self) -> Array:
        """As (models, sets), the places in `best` of each set's models, ranked as `Selection` ranks them."""
        values = np.array([self.values(model) for model in self.best]).round(6)
        freedoms = np.broadcast_to([[sum(family.constraints)] for family, _ in self.best], values.shape)
        return np.lexsort((freedoms, values, [fits.is_degenerate for fits in self.best.values()]), axis=0)
