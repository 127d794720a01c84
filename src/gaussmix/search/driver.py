"""The global search, over a table of models (a covariance family and a number of components).

Each round climbs from a batch of starts. A model whose best fit improved seeds its neighbours in the table,
and every model splits and merges its own components until it runs out of patience. Near misses buy more
patience, so plain data costs little and rugged data gets a thorough search. One model is a table of one cell.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.tuning.stages import run_tuned_em
from gaussmix.estep.density import Density
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Statistics, pass_cost
from gaussmix.search.cell import KEPT, Cell
from gaussmix.search.moves import Moves, from_labels, partitions
from gaussmix.search.selection import Model, Selection

_TOLERANCE = 0.02  # nats: enough to rank optima
_DISTINCT = 0.25  # nats between fits that count as different optima
_SETTLED = 3.0  # nats that tuning again may still move a fit by; the evidence hardly depends on it
_STAGES, _STAGES_IN_A_GRID = 4, 1  # A grid has its leaders tuned when they are polished.
_RETUNED = 1 / 3  # of the range of near misses: about what a second leg can gain
_STEPS = 100
_OVERSPLIT_STEPS = 12
_STIFF_STEPS = 40
_FEW = 16  # components, up to which a fresh partition has a fair chance
_FEW_PARAMETERS = 100
_MOST_ROUNDS = 100
_AMPLE = 30  # rows for each parameter, from which the estimated gains of splits and merges can be trusted
_MOST_SETTLED = 20  # components; among more, a misplaced one can be several moves from home
BUDGET = 1.5e9  # nanoseconds by the cost model, never by the clock, after which near misses buy nothing


class Trial(NamedTuple):
    model: Model
    start: Start
    is_fresh: bool = False


@dataclass(frozen=True)
class _Effort:
    patience: int  # rounds without improvement before a model stops
    most_patience: int
    swaps: int  # in each round


_ALONE = _Effort(4, 24, 3)
_SETTLING = _Effort(2, 2, 5)  # on an ample sample, after a search on a smaller one
# In a table the neighbours do part of the work, and only models that might be chosen need the rest.
_CONTENDER, _IN_A_ROW, _IN_A_GRID = _Effort(2, 4, 2), _Effort(1, 2, 2), _Effort(0, 0, 0)


def _relatives(families: list[Family]) -> dict[Family, list[Family]]:
    """For each family, those that it contains or is contained in, with none in between."""
    settings = np.array([family.constraints for family in families])
    within = (settings[:, None] <= settings).all(axis=2) & (settings[:, None] != settings).any(axis=2)
    adjacent = within & ~(within @ within)
    return {a: list(itertools.compress(families, row)) for a, row in zip(families, adjacent | adjacent.T, strict=True)}


def sampling_noise(model: Model) -> float:
    """How far apart two fits' likelihoods can be, on a sample, with their order still in doubt."""
    return 10 + 3 * math.sqrt(model[0].n_parameters(model[1]))


class Search:
    def __init__(
        self, pilot: Pilot, settings: Settings, criterion: str, max_steps: int, n_init: int, rng: np.random.Generator
    ) -> None:
        self.criterion = criterion
        self.rng = rng
        self.n_init = n_init
        self.steps = min(max_steps, _STEPS)
        self.cells: dict[Model, Cell] = {}
        self.work = 0.0
        self.budget, self.is_stiff, self.is_settling = BUDGET, False, False
        self.spare_rows = 0.0  # Rugged data buys patience until the work amounts to a pass over this many rows.
        self._use(pilot, settings)

    def _use(self, pilot: Pilot, settings: Settings) -> None:
        self.pilot, self.nat = pilot, pilot.mass / pilot.rows.survey.n_observations
        self.settings = replace(
            settings, tolerance=_TOLERANCE * self.nat, retune_tolerance=_SETTLED * self.nat, stops_on_change=False
        )
        self._labellings: dict[tuple[int, bool, bool], Iterator[Array]] = {}

    def add(self, models: Iterable[Model], seeds: Iterable[Fit] = ()) -> None:
        """Search these models too, from partitions of the rows and from any fits to other rows."""
        new = {model: Cell(sampling_noise(model) * self.nat) for model in models if model not in self.cells}
        for (family, k), cell in self.cells.items():
            cell.has_improved = (family, k + 1) in new or any(other == k for _, other in new)
        self.cells.update(new)
        self.relatives = _relatives(list(dict.fromkeys(family for family, _ in self.cells)))
        trials = [self._trial((fit.family, fit.k), fit.statistics) for fit in seeds]
        self._race(self._partitioned(list(new), self.n_init) + trials)
        self.run()

    def move_to(self, pilot: Pilot, settings: Settings) -> None:
        """Carry each model's fits over to another sample."""
        self._use(pilot, settings)
        old = self.cells
        self.is_settling = len(old) == 1 and all(
            k <= _MOST_SETTLED and pilot.n >= _AMPLE * family.n_parameters(k) for family, k in old
        )
        self.cells = {model: Cell(sampling_noise(model) * self.nat, stiffened=old[model].stiffened) for model in old}
        kept = KEPT if len(old) == 1 else 1
        trials = [self._trial(model, fit.statistics) for model, cell in old.items() for fit in cell.fits[:kept]]
        self._race(trials + self._partitioned(list(old) if len(old) == 1 and not self.is_settling else [], 1))
        for cell in self.cells.values() if len(old) > 1 else ():
            cell.failures, cell.has_improved = _MOST_ROUNDS, False

    def run(self) -> None:
        for _ in range(_MOST_ROUNDS if self.steps else 0):
            proposals = [self._proposals(*pair) for pair in self._efforts().items()]
            if all(trials is None for trials in proposals):
                break
            self._race([trial for trials in proposals for trial in trials or ()])

    def _trial(self, model: Model, statistics: Statistics, is_fresh: bool = False) -> Trial:
        family, fits = model[0], self.cells[model].fits
        statistics = statistics.in_layout(family.layout)
        if len(statistics) > model[1]:
            return Trial(model, Start(family, min(self.steps, _OVERSPLIT_STEPS), statistics))
        return Trial(
            model, Start(family, self.steps, statistics, target=fits[0].to_rival if fits else -np.inf), is_fresh
        )

    def _partitioned(self, models: list[Model], laps: int) -> list[Trial]:
        """Starts from k-means, in each of its units `laps` times. Models of one layout share them."""
        trials, shared = [], {}
        for family, k in models:
            key = k, family.is_spherical, family.full
            if key not in shared:
                distinct = self.pilot.label_distinct(k)
                labellings = self._labellings.setdefault(key, partitions(self.pilot, *key, self.rng))
                count = 1 if k == 1 else laps * (2 + (family.full and k <= 10))
                chosen = itertools.islice(labellings, count) if distinct is None else [distinct]
                shared[key] = (
                    [from_labels(self.pilot, labels, k, family.full) for labels in chosen],
                    distinct is not None,
                )
            starts, self.cells[family, k].closed = shared[key]
            trials += [self._trial((family, k), statistics, is_fresh=True) for statistics in starts]
        return trials

    def _worth_tuning(self, trial: Trial) -> float:
        """The merit above which a trial is close enough to the best for another leg to change their order."""
        cell = self.cells[trial.model]
        if trial.start.k > trial.model[1]:  # It is only there to be merged back down.
            return np.inf
        return cell.fits[0].log_evidence - _RETUNED * cell.near if cell.fits else -np.inf

    def _race(self, trials: list[Trial]) -> None:
        if not trials:
            return
        hopeful = []
        # Where passes are dear, do not wait on a crawl that the next split and merge may make pointless.
        is_dear = self.pilot.n * max(pass_cost(start.k, start.family.layout) for _, start, _ in trials) > 1e6
        settings = replace(self.settings, min_relative_gain=0.002 * (is_dear or self.is_grid))
        starts, stages = [trial.start for trial in trials], _STAGES_IN_A_GRID if self.is_grid else _STAGES
        fits = run_tuned_em(
            self.pilot.rows, self.pilot, starts, settings, stages, list(map(self._worth_tuning, trials))
        )
        for (model, _, is_fresh), fit in zip(trials, fits, strict=True):
            cell = self.cells[model]
            self.work += len(fit.trace) * self.pilot.n * pass_cost(fit.k, fit.params.layout)
            if fit.failed:
                continue
            if fit.k > model[1]:
                cell.oversplit = fit
                continue
            cell.fresh += [fit.log_evidence] * is_fresh
            cell.converged_ends += [fit.log_evidence] * fit.converged
            lead = fit.log_evidence - cell.fits[0].log_evidence if cell.fits else np.inf
            is_known = abs(lead) < self.settings.tolerance and cell.fits[0].converged
            if lead > (0 if self.is_grid else -cell.near) and not is_known:
                hopeful.append(fit)
        # Past the budget, small gains are kept but no longer restart the search.
        distinct = _DISTINCT * self.nat * (1 if self.work < max(self.budget, BUDGET) else 12)
        for fit in hopeful:
            self.cells[fit.family, fit.k].offer(fit, distinct)
        self.cells = {model: cell for model, cell in self.cells.items() if cell.fits}
        if not self.cells:
            raise ValueError(SINGULAR)

    @property
    def is_grid(self) -> bool:
        return len(self.relatives) > 4

    def ranked(self) -> list[Fit]:
        """Each model's best fit, by the criterion on the pilot."""
        return self._selection().ranked(finished=False)

    def _selection(self) -> Selection:
        selection = Selection(self.criterion, self.pilot.mass)
        selection.offer(cell.leader for cell in self.cells.values())
        return selection

    def _efforts(self) -> dict[Model, _Effort]:
        if len(self.cells) == 1:
            return dict.fromkeys(self.cells, _SETTLING if self.is_settling else _ALONE)
        selection = self._selection()
        values = {model: selection.value(fit) for model, fit in selection.fits.items()}
        sound = [value for model, value in values.items() if not selection.fits[model].degeneracies]
        best, rest = min(sound or values.values()), _IN_A_GRID if self.is_grid else _IN_A_ROW
        return {model: _CONTENDER if value < best + sampling_noise(model) else rest for model, value in values.items()}

    def _may_gamble(self, cell: Cell) -> bool:
        return cell.is_rugged and self.work < self.spare_rows * pass_cost(cell.fits[0].k, cell.fits[0].params.layout)

    def _has_patience(self, model: Model, effort: _Effort) -> bool:
        cell, earned = self.cells[model], 0
        if self.pilot.complete and cell.fits[0].tuning.prior is not None:
            # Where the rows are too few for the model, near ties are their noise, and more search only finds more.
            return model[1] > 1 and cell.failures < effort.patience
        if self.work < self.budget and cell.near_misses:
            earned = cell.near_misses
            if effort is _ALONE:
                earned = 3 * cell.count_rivals(_DISTINCT * self.nat)
                # A small model has few optima, and its climbs that were cut short were mostly bound for known ones.
                if model[1] > _FEW // 2 or model[0].n_parameters(model[1]) > _FEW_PARAMETERS:
                    earned += cell.near_misses + cell.count_fresh_ends(self.nat)
        if self._may_gamble(cell):
            earned = max(earned, cell.count_fresh_ends(self.nat))
        return model[1] > 1 and cell.failures < min(effort.patience + earned, effort.most_patience)

    def _stiff_start(self, model: Model) -> Statistics:
        """The best fit with one diagonal covariance for all. Free shapes hide a misplaced component; these cannot."""
        stiff = Family("EII" if model[0].is_spherical else "EEI", model[0].d), model[1]
        search = Search(self.pilot, self.settings, self.criterion, min(self.steps, _STIFF_STEPS), 1, self.rng)
        search.budget, search.is_stiff = self.budget / 2, True
        search.add([stiff])
        labels = Density(search.cells[stiff].fits[0].params).score(self.pilot.values).labels
        return from_labels(self.pilot, labels.astype(np.intp), model[1], model[0].full)

    def _own_moves(self, model: Model, moves: Moves, effort: _Effort) -> list[Trial]:
        cell, k = self.cells[model], model[1]
        halves, gains = moves.splits(cell.failures) if cell.failures else moves.first_splits
        is_unanimous = cell.is_unanimous(_DISTINCT * self.nat)
        # Data that is not k Gaussians has optima far apart, which no promising move leads to.
        cell.is_rugged = effort is _ALONE and self.spare_rows > 0 and not is_unanimous and moves.is_strained
        starts = moves.swapped(halves, gains, effort.swaps, 0.7 + 0.4 * cell.failures, self._may_gamble(cell))
        in_doubt, trials = bool(starts or cell.near_misses or cell.is_rugged), []
        if not in_doubt and moves.is_cheap and is_unanimous:
            cell.failures = _MOST_ROUNDS  # Plainly separate groups, where more rounds would be most of the cost.
            return []
        # In many columns a free covariance fits its first rows so closely that EM never moves them.
        is_stuck = (cell.near_misses and k > 3) or (in_doubt and self.pilot.d >= 10)
        if effort is _ALONE and self.budget >= BUDGET and is_stuck and not (cell.stiffened or self.is_stiff):
            cell.stiffened = True
            starts.append(self._stiff_start(model))
        if effort is _ALONE and model[0].code == "VVV" and self.pilot.d >= 10 and not cell.fits[0].degeneracies:
            starts += moves.relabelled(1 / (1 + cell.failures))
        if cell.failures and not (best := cell.fits[0]).converged and not best.degeneracies and in_doubt:
            trials.append(Trial(model, best.resumed(self.steps)))
        if cell.failures % 2 and effort is not _SETTLING:
            if in_doubt and effort is _ALONE:
                starts.append(moves.oversplit(halves, gains))
            if k <= (_FEW if self.budget >= BUDGET else _FEW // 2) and (
                in_doubt or (cell.failures == 1 and moves.is_cheap)
            ):
                trials += self._partitioned([model], 2 if effort is _ALONE and cell.failures > 2 else 1)
        return trials + [self._trial(model, statistics) for statistics in starts]

    def _seeds(self, model: Model, moves: Moves, effort: _Effort) -> list[Trial]:
        (family, k), best, eager = model, self.cells[model].fits[0], effort is not _IN_A_GRID
        seeds = []
        if (family, k + 1) in self.cells:
            seeds += [((family, k + 1), statistics) for statistics in moves.grown(2 if eager or k < 5 else 1)]
        if (family, k - 1) in self.cells and k > 2:
            seeds += [((family, k - 1), statistics) for statistics in moves.joined(2 if self.is_grid else 1)]
        for other in self.relatives[family] if k > 1 else ():
            if (cell := self.cells.get((other, k))) is not None:
                # By chance alone, each extra parameter is worth about half a nat; local optima are worth more.
                expected = best.log_likelihood + 0.7 * (other.n_parameters(k) - family.n_parameters(k)) * self.nat
                if eager or cell.fits[0].log_likelihood < expected:
                    seeds.append(((other, k), best.statistics))
        return [self._trial(*seed) for seed in seeds if not self.cells[seed[0]].closed]

    def _proposals(self, model: Model, effort: _Effort) -> list[Trial] | None:
        """The model's trials for the next round, or None if it has finished."""
        cell, patient = self.cells[model], self._has_patience(model, effort)
        if cell.closed or not (patient or cell.has_improved or cell.oversplit):
            return None
        moves = cell.moves = cell.moves or Moves(cell.fits[0], self.pilot, self.rng)
        trials = self._seeds(model, moves, effort) if cell.has_improved else []
        if cell.oversplit is not None:
            trials += [
                self._trial(model, start) for start in Moves(cell.oversplit, self.pilot, self.rng).shrunk_to(model[1])
            ]
        if patient:
            trials += self._own_moves(model, moves, effort)
        cell.failures, cell.has_improved, cell.oversplit = cell.failures + patient, False, None
        return trials
