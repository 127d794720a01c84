"""The search for the best optimum of each of some models (a family and a number of components), on one set of rows.

Each round runs EM from every proposal that is worth its work, and one rule decides that: each step of work must be
expected to gain a set share of what the model leaves unexplained anyway, through misfit or chance. So Gaussian groups
are fitted exactly, and no time goes on the last digits of a rough description.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.em.mstep.choice import SINGULAR
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.tuning.stages import TRIAL, run_tuned_em
from gaussmix.estep.density import Density
from gaussmix.parameters.families import Family, nested_neighbours
from gaussmix.parameters.layout import Statistics, pass_cost
from gaussmix.search.effort import EFFORT
from gaussmix.search.moves import Cuts, Moves, Proposal
from gaussmix.search.partitions import from_labels, partitions
from gaussmix.search.selection import BOUND, Model, Selection


def sampling_noise(model: Model) -> float:
    """How many nats apart two fits can be, on a sample, with their order still in doubt."""
    return 10 + 3 * math.sqrt(model[0].n_parameters(model[1]))


@dataclass(frozen=True)
class Terms:
    """What a search works on, and how hard."""

    rows: Rows
    pilot: Pilot
    settings: Settings
    criterion: str = "bic"
    max_steps: int = EFFORT.steps
    most_stages: int = TRIAL
    n_init: int = 1
    dearness: float = 1.0  # of a step on these rows, next to an ordinary one on all the rows
    is_repeat: bool = False  # whether the search has already run on fewer rows
    serves_all: bool = False  # whether every model's optimum is wanted, or only the winner's
    guide: Density | None = None  # beside noise, what has cleared the pilot of junk


@dataclass(frozen=True)
class _Cell:
    """What is known of one model."""

    fits: list[Fit]  # distinct optima, best first
    moves: Moves  # from the best
    first_evidence: float  # the highest that its first starts led to
    failures: int = 0  # rounds since it last gained a round's price
    credibility: float = 1.0  # of any estimate of a gain, which falls with each failure
    has_seeded: bool = False  # whether the models next to it have tried its best fit

    @property
    def stake(self) -> float:
        """What luck may add to a proposal's estimate, in nats: a new record leads by about as much as the last ones."""
        return self.fits[0].log_evidence - self.fits[-1].log_evidence


class Search:
    def __init__(self, terms: Terms, rng: np.random.Generator, misfit: float | None = None) -> None:
        """`misfit` is what an earlier search of this data measured."""
        self.terms, self.rng, self.misfit = terms, rng, misfit
        self._least_misfit = (misfit or 0.0) if terms.is_repeat else 0.0
        self.mass = terms.rows.survey.mass
        self.nat = self.mass / terms.rows.survey.n_observations  # in the units of the rows' weights
        self.cells: dict[Model, _Cell] = {}
        self._may_try_simpler = not terms.is_repeat
        self._partitions: dict[tuple[int, bool, bool], Iterator[Statistics]] = {}

    def selection(self) -> Selection:
        fits = (fit for cell in self.cells.values() for fit in cell.fits)
        criterion = self.terms.criterion if self.terms.settings.hyperparameters is None else BOUND
        return Selection(criterion, self.mass).with_fits(fits)

    @property
    def best(self) -> Fit:
        return self.selection().ranked(finished=False)[0]

    def step_price(self, model: Model) -> float:
        """The nats that a step of EM must be expected to gain."""
        (family, k), terms = model, self.terms
        rows_needed = EFFORT.scarce_rows * (k if family.own_share else 1) * (family.d + 1 if family.full else 2)
        scarcity = min(rows_needed * self.nat / self.mass, 1) if terms.settings.has_prior else 0
        unexplained = max(scarcity**2, EFFORT.least_chance) * family.n_parameters(k) * self.nat
        if not terms.serves_all:
            misfit = EFFORT.assumed_misfit if self.misfit is None else max(self.misfit, self._least_misfit)
            unexplained += max(misfit, 0 if terms.dearness >= 1 else EFFORT.sample_misfit) * self.mass
        return EFFORT.price * max(terms.dearness, 1) / terms.n_init * unexplained

    def round_price(self, model: Model) -> float:
        # Under a prior, a trial's evidence is only as good as its tuning, or as a variational bound.
        has_prior = model in self.cells and self.cells[model].fits[0].tuning.prior is not None
        has_prior = has_prior or self.terms.settings.hyperparameters is not None
        least = EFFORT.retune_tolerance if has_prior else EFFORT.distinct
        least = max(least * self.nat, 0 if self.terms.serves_all else EFFORT.least_round_gain * self.mass)
        return max(EFFORT.round_steps * min(self.terms.dearness, 1) * self.step_price(model), least)

    def add(self, models: Iterable[Model]) -> None:
        """Start on these models, from partitions of the rows. A lone one gets several, and so do a cheap few."""
        models = [model for model in models if model not in self.cells]
        terms, count = self.terms, 1
        if models and not self.cells:
            cost, k = sum(pass_cost(k, family.layout) for family, k in models), max(k for _, k in models)
            is_cheap = terms.pilot.n * cost < EFFORT.overhead or (terms.dearness < 1 / 3 and len(models) == 1)
            count = EFFORT.cheap_starts if is_cheap and k <= EFFORT.few else EFFORT.starts if len(models) == 1 else 1
        count *= terms.n_init
        self.race(
            [
                Start(model[0], self.terms.max_steps, statistics)
                for model in models
                for statistics in self._fresh(model, count)
            ]
        )

    def keep_only(self, counts: Container[int]) -> None:
        self.cells = {model: cell for model, cell in self.cells.items() if model[1] in counts}

    def run(self, allowed: Collection[Model] = ()) -> None:
        """Go on until no proposal is worth a round. The winner also tries any `allowed` model that is next to it."""
        if allowed:
            best = self.best
            self.cells[best.family, best.k] = replace(self.cells[best.family, best.k], has_seeded=False)
        while self.terms.max_steps and (starts := self._proposals(allowed)):
            self.race(starts)

    def race(self, starts: list[Start]) -> None:
        """Run EM from these starts, and keep what is good."""
        by_model: dict[Model, list[Fit]] = {}
        for fit in self.climb(starts):
            if not fit.failed:
                by_model.setdefault((fit.family, fit.k), []).append(fit)
        for model, found in by_model.items():
            self.cells[model] = self._updated(model, sorted(found, key=lambda fit: -fit.log_evidence))
        if not self.cells:
            raise ValueError(SINGULAR)

    def climb(self, starts: list[Start]) -> list[Fit]:
        terms = self.terms
        priced = [start._replace(least_gain=self.step_price((start.family, start.k))) for start in starts]
        if terms.settings.hyperparameters is not None:
            from gaussmix.em.pruning import run_pruning  # It needs SciPy, which is slow to import.

            return run_pruning(terms.rows, priced, terms.settings)
        return run_tuned_em(terms.rows, terms.pilot, priced, terms.settings, terms.most_stages)

    def moves(self, fit: Fit) -> Moves:
        return Moves(fit, self.terms.rows, self.terms.pilot, self.rng, self.terms.guide)

    def _updated(self, model: Model, found: list[Fit]) -> _Cell:
        best, cell, distinct = found[0], self.cells.get(model), EFFORT.distinct * self.nat
        if cell is None:
            cell = _Cell([], self.moves(best), best.log_evidence)
        elif (gain := best.log_evidence - cell.fits[0].log_evidence) > self.round_price(model):
            cell = replace(cell, moves=self.moves(best), failures=0, credibility=1.0, has_seeded=False)
        elif gain > distinct:
            cell = replace(cell, moves=self.moves(best))
        ranked = sorted([*found, *cell.fits], key=lambda fit: -fit.log_evidence)
        is_new = (a.log_evidence - b.log_evidence > distinct for a, b in itertools.pairwise(ranked))
        fits = list(itertools.compress(ranked, [True, *is_new]))[: EFFORT.kept]
        is_barren = len(fits) == len(cell.fits) and fits[-1].log_evidence < cell.fits[-1].log_evidence + distinct
        return replace(
            cell, fits=fits, credibility=cell.credibility * (EFFORT.barren if is_barren and cell.failures else 1)
        )

    def _proposals(self, allowed: Collection[Model]) -> list[Start]:
        selection, starts = self.selection(), []
        winner = selection.ranked(finished=False)[0]
        to_beat = selection.value(winner)
        if winner.k > 1 and self.cells[winner.family, winner.k].failures == 0:
            self.misfit = min(self.cells[winner.family, winner.k].moves.misfit, EFFORT.most_misfit * winner.family.d)
        for model, cell in self.cells.items():
            behind = max(selection.value(cell.fits[0]) - to_beat, 0) / 2
            is_contender = behind < sampling_noise(model) * self.nat + cell.stake
            # Under the bound a spare component empties, so the winner's moves reach the other sizes too.
            # Under a window, a slope that was fitted as a peak can leave a smaller model far behind.
            is_contender |= self.terms.rows.window is not None and cell.failures == 0 and model[1] < winner.k
            if (behind == 0 if selection.criterion == BOUND else is_contender) and model[1] > 1:
                starts += self._own_moves(model, cell, behind)
            if (is_contender or self.terms.serves_all) and not cell.has_seeded and (allowed or len(self.cells) > 1):
                self.cells[model] = replace(self.cells[model], has_seeded=True)
                starts += self._seeds(model, cell, selection, to_beat, allowed)
        return starts

    def _own_moves(self, model: Model, cell: _Cell, behind: float) -> list[Start]:
        """Each move has an estimate of its gain, and a cost in rounds."""
        (family, k), best, moves, turn = model, cell.fits[0], cell.moves, cell.failures
        is_alone = len(self.cells) == 1  # Otherwise the models next to it do the dearer moves' work.
        price = (
            0.0 if best.degeneracies and turn == 0 and is_alone else self.round_price(model)
        )  # Soundness is worth it.

        # A misplaced component is cheap to merge, or hides groups that pay to cut. Where none is, luck has no room.
        is_settled = self.misfit == 0 and moves.margin * self.mass > sampling_noise(model) * self.nat
        stake = 0.0 if is_settled else cell.stake

        def least(rounds: float) -> float:
            """The estimate, for each row, that pays for so many rounds."""
            return ((behind + rounds * price) / cell.credibility - stake) / self.mass

        decay = EFFORT.decay**2 if self.terms.is_repeat else EFFORT.decay
        self.cells[model] = replace(cell, failures=turn + 1, credibility=cell.credibility * decay)
        if turn > 0 and least(1) > EFFORT.optimism * moves.first_cuts.gains.max():
            return []
        cuts = moves.cuts(turn) if turn else moves.first_cuts
        proposals = [] if is_settled else list(moves.swapped(cuts, (1 + turn) * EFFORT.daring, least(1)))
        if turn == 0 and moves.peeled is not None:
            proposals += moves.swapped(moves.peeled, 0, max(least(1), 0))
        if k >= EFFORT.many:  # One swap among so many is not worth a run of its own. The first makes all that pay.
            proposals = proposals[:1]
        if is_alone and family.code == "VVV" and not self.terms.is_repeat:  # More rows have less leverage.
            proposals += moves.relabelled(1 / (1 + turn))
        found = [proposal.statistics for proposal in proposals if proposal.gain > least(1)]
        if turn == 0 and self.terms.rows.window is not None:
            found += moves.as_backgrounds()
        may_restart = k < EFFORT.many  # With more, one partition costs more than the whole fit.
        if may_restart and (cell.first_evidence - best.log_evidence) / self.mass > least(1):
            found += self._fresh(model, self.terms.n_init)
        # Under a prior, the optima that only this finds were no better on new rows.
        if is_alone and least(2) < 0 and best.tuning.prior is None:
            found += self._from_larger(moves, cuts)
        is_intricate = may_restart and family.n_parameters(k) > EFFORT.small_model and family.code not in ("EII", "EEI")
        if is_alone and is_intricate and least(EFFORT.simpler_rounds) < 0 and self._may_try_simpler:
            self._may_try_simpler = False
            found.append(self._from_simpler(model))
        return [Start(family, self.terms.max_steps, statistics, target=best.to_rival) for statistics in found]

    def _from_larger(self, moves: Moves, cuts: Cuts) -> list[Statistics]:
        """Several cuts at once, merged back down after a few steps, which undoes errors that come in pairs."""
        more = min(2 + moves.k // 5, moves.k)
        grown = moves.grown(cuts._replace(gains=cuts.gains * self.rng.exponential(size=moves.k)), more)
        (larger,) = self.climb([Start(moves.fit.family, EFFORT.brief_steps, grown.statistics)])
        return [] if larger.failed else [proposal.statistics for proposal in self.moves(larger).joined(more)]

    def _fresh(self, model: Model, count: int) -> Iterable[Statistics]:
        family, k = model
        source = partitions(self.terms.pilot, family, k, self.rng)
        return itertools.islice(
            self._partitions.setdefault((k, family.is_spherical, family.full), source), count if k > 1 else 1
        )

    def _from_simpler(self, model: Model) -> Statistics:
        """The best fit with one diagonal covariance for all. Free shapes hide a misplaced component; these cannot."""
        (family, k), pilot = model, self.terms.pilot
        search = Search(self.terms, self.rng, self.misfit)
        search.add([(Family("EII" if family.is_spherical else "EEI", family.d), k)])
        search.run()
        return from_labels(pilot, Density(search.best.params).labels(pilot.rows), k, family.full)

    def _seeds(
        self, model: Model, cell: _Cell, selection: Selection, to_beat: float, allowed: Collection[Model]
    ) -> Iterator[Start]:
        """Starts for the models next to this one: with a component more or fewer, or in a nested family."""
        (family, k), best, moves = model, cell.fits[0], cell.moves
        is_winner = selection.value(best) <= to_beat

        def is_open(target: Model) -> bool:
            return target[1] > 1 if target in self.cells else is_winner and target in allowed

        seeds: list[tuple[Model, Proposal]] = []
        families = frozenset(other for other, _ in self.cells)
        if is_winner:  # More rows can pay for a freer family than a sample chose.
            families |= {other for other, _ in allowed if other.n_parameters(k) > family.n_parameters(k)}
        if is_open((family, k + 1)):
            seeds.append(((family, k + 1), moves.grown(moves.first_cuts, 1)))
            if is_winner and k > EFFORT.few:  # Among many cuts, chance may lead the ranking.
                seeds.append(((family, k + 1), moves.grown(moves.cuts(1), 1)))
            if is_winner and moves.peeled is not None:
                seeds.append(((family, k + 1), moves.grown(moves.peeled, 1)))
        if is_open((family, k - 1)):
            seeds += [((family, k - 1), proposal) for proposal in moves.joined(1)]
            if selection.criterion == BOUND:
                seeds.append(((family, k - 1), moves.without_lightest()))
        for other in nested_neighbours(family, families):
            if is_open((other, k)):
                # By chance alone, each extra parameter is worth about half a nat; local optima are worth more.
                gain = 0.7 * (other.n_parameters(k) - family.n_parameters(k)) * self.nat / self.mass
                seeds.append(((other, k), Proposal(best.statistics.in_layout(other.layout), gain)))
        for target, proposal in seeds:
            start = Start(target[0], self.terms.max_steps, proposal.statistics)
            if target not in self.cells:
                yield start._replace(target=best.to_rival + selection.extra_penalty(target, model) / 2)
                continue
            held = self.cells[target].fits[0]
            behind = 0.0 if self.terms.serves_all else max(selection.value(held) - to_beat, 0) / 2
            luck = sampling_noise(target) * self.nat if is_winner or self.terms.serves_all else 0.0
            hope = best.log_likelihood + proposal.gain * self.mass + luck - selection.hidden_penalty(target, model)
            if hope > held.log_likelihood + behind + self.round_price(target):
                yield start._replace(target=held.to_rival)
