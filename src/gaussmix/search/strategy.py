"""The default strategy: search on the pilot, then on more rows, and decide on all of them."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import KEPT_VALUES, Rows
from gaussmix.data.rows.extras import rows_of
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.tuning.degeneracy import NO_ROWS
from gaussmix.em.tuning.stages import MOST_STAGES, TRIAL
from gaussmix.estep.density import Density
from gaussmix.estep.pruned import EQUIVALENT, ShortlistedRows
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Layout, pass_cost
from gaussmix.search.background import without_junk
from gaussmix.search.driver import Search, Terms, sampling_noise
from gaussmix.search.effort import EFFORT
from gaussmix.search.partitions import partitions
from gaussmix.search.ranges import try_first_range, widen
from gaussmix.search.selection import Model, Selection


class Outcome(NamedTuple):
    selection: Selection
    is_cut_short: bool = False  # whether "auto" stopped although more components would have fitted better


def pilot_size(n_rows: int, families: list[Family], counts: list[int]) -> int:
    """Enough rows for each component's parameters, and more where rows are cheap."""
    d, full, k = families[0].d, any(family.full for family in families), max(counts)
    needed = max(2000, k * (100 + (15 if full else 1) * d))
    affordable = 3e5 / (len(families) * pass_cost(sum(counts), Layout.of(d, full)))
    size = int(max(needed, min(affordable, 20_000, max(n_rows / 10, 7500))))
    return n_rows if n_rows <= 2 * size else size


class Strategy:
    """`counts` is None for "auto". Beside noise, starts are made without the rows that `guide` takes for it."""

    def __init__(
        self,
        rows: Rows,
        families: list[Family],
        counts: list[int] | None,
        options: Options,
        settings: Settings,
        rng: np.random.Generator,
        guide: Density | None = None,
    ) -> None:
        self.rows, self.families, self.counts = rows, families, counts
        self.options, self.settings, self.rng, self.guide = options, settings, rng, guide
        self.is_single = counts is not None and len(counts) * len(families) == 1
        self.is_bayesian = settings.hyperparameters is not None
        if settings.hyperparameters is not None and settings.hyperparameters.concentration > 1:
            self.options = replace(options, n_init=EFFORT.crowded_starts * options.n_init)
        self.many = counts[0] if counts and self.is_single and counts[0] >= EFFORT.many else 0

    def _search(self, sample: Rows, pilot: Pilot, misfit: float | None = None, is_repeat: bool = False) -> Search:
        """One whose runs are only precise enough to be ranked."""
        options, survey = self.options, sample.survey
        nat = survey.mass / survey.n_observations
        settings = replace(
            options.settings(pilot, survey.mass, survey.n_observations, "Searching"),
            tolerance=EFFORT.tolerance * nat,
            retune_tolerance=EFFORT.retune_tolerance * nat,
            stops_on_change=False,
            noise=self.settings.noise,
        )
        if not isinstance(sample, ArrayRows):  # It has extras; see `Moves.misfit`.
            misfit = 0.0
        elif self._prunes(sample):  # Shortlists change from pass to pass, which would mislead an extrapolation.
            sample, settings = ShortlistedRows(sample, self.rng), replace(settings, accelerate=False)
        elif sample.n_rows * pass_cost(max(self.counts or [1]), self.families[0].layout) > EFFORT.rounded_work:
            sample = ArrayRows(sample.values, sample.weights, sample.names, sample.n_jobs, np.float32)
        dearness = 1.0 if pilot.complete else (sample.n_rows / self.rows.n_rows) ** EFFORT.sample_discount
        steps, serves_all = (
            min(options.max_iter, EFFORT.steps if sample.is_plain else EFFORT.slow_steps),
            self.counts is not None and not (self.is_single or self.is_bayesian),
        )
        terms = Terms(
            sample,
            pilot,
            settings,
            options.criterion,
            steps,
            TRIAL,
            options.n_init,
            dearness,
            is_repeat,
            serves_all,
            self.guide,
        )
        return Search(terms, self.rng, misfit)

    def _prunes(self, rows: Rows) -> bool:
        """A tied model's dense pass is already as cheap."""
        return self.many > 0 and self.rows.is_plain and not rows.has_gaps and self.families[0].code != "EEE"

    def _grow(self, search: Search, family: Family) -> None:
        """Many components are started from a few, by doubling."""
        sizes = [math.ceil(self.many / EFFORT.last_growth), self.many]
        while sizes[0] > EFFORT.many * 3 // 4:
            sizes.insert(0, math.ceil(sizes[0] / 2))
        few_rows = Pilot.draw(search.terms.pilot.rows, pilot_size(self.rows.n_rows, [family], sizes[:1]), self.rng)
        statistics = next(partitions(few_rows, family, sizes[0], self.rng))
        for size in sizes[1:]:
            (fit,) = search.climb([Start(family, EFFORT.growth_steps, statistics)])
            if fit.failed:
                return search.add([(family, self.many)])
            moves = search.moves(fit)
            statistics = moves.grown(moves.cuts(0, EFFORT.growth_steps), size - fit.k).statistics
        return search.race([Start(family, search.terms.max_steps, statistics)])

    def _start_pruning(self, search: Search, most: int) -> None:
        """From the most components that are allowed and from halves of that, so that few moves reach any number."""
        (family,), pilot, starter = self.families, search.terms.pilot, self.options.starter
        if starter is None:
            return search.add(
                (family, k) for k in sorted({math.ceil(most / 2**i) for i in range(most.bit_length() + 1)})
            )
        starts = [starter(pilot.filled, pilot.weights, most, family.full) for _ in range(self.options.n_init)]
        return search.race([Start(family, search.terms.max_steps, statistics) for statistics in starts])

    def _enlarged(self, search: Search, leaders: list[Family], k: int) -> Search:
        size, pilot = pilot_size(self.rows.n_rows, leaders, [k]), search.terms.pilot
        if pilot.complete or size < EFFORT.widening * search.terms.rows.n_rows:
            return search
        pilot = Pilot.draw(self.rows, size, self.rng)
        larger = self._search(pilot.rows, without_junk(pilot, self.guide, k), search.misfit)
        fits = search.selection().ranked(finished=False)
        larger.race([fit.resumed(EFFORT.brief_steps if fit.family in leaders else 0) for fit in fits])
        return larger

    def _carried(self, search: Search, model: Model, steps: int) -> list[Start]:
        """A model's best fit and, from a sample, any other that more rows may show to be better by a round's price."""
        fits, leader = search.cells[model].fits, search.selection().fits[model]
        if search.terms.pilot.complete:  # The run just goes on.
            return [leader.resumed(max(steps - leader.n_steps, 0))]
        margin = sampling_noise(model) * search.nat - search.round_price(model) / search.terms.dearness
        rivals = [fit for fit in fits if fit is not leader and fits[0].log_evidence - fit.log_evidence < margin]
        return [fit.resumed(steps) for fit in [leader, *(rivals[:2] if self.is_single else ())]]

    def _on_more_rows(self, search: Search) -> Search:
        """Optima that a sample cannot tell apart are settled on four times the rows, which also shortens the polish."""
        pilot, (model,) = search.terms.pilot, search.cells
        while (size := min(4 * search.terms.rows.n_rows, KEPT_VALUES // pilot.d)) > 2 * search.terms.rows.n_rows:
            if pilot.complete or size > self.rows.n_rows / 2:
                break
            sample = rows_of(self.rows.sample(size, self.rng), self.rows)
            larger = self._search(sample, pilot, search.misfit, is_repeat=True)
            larger.race(self._carried(search, model, larger.terms.max_steps))
            larger.run()
            search = larger
        return search

    def run(self, pilot: Pilot) -> Outcome:
        counts = self.counts
        search = self._search(pilot.rows, without_junk(pilot, self.guide, max(counts or [EFFORT.first_range])))
        if counts is None:
            top = min(EFFORT.first_range, self.rows.survey.n_used)
            try_first_range(search, self.families, top)
            search, top = widen(search, self.families[0], top, self.rows.survey.n_used // 3, self._enlarged)
            counts = list(range(1, top + 1))
        elif self.is_bayesian:
            self._start_pruning(search, max(counts))
        elif self.many:
            self._grow(search, self.families[0])
        else:
            search.add(itertools.product(self.families, counts))
        allowed = set() if self.is_single else set(itertools.product(self.families, counts))
        search.run(allowed)
        selection = self._finish(self._on_more_rows(search) if self.is_single else search, allowed)
        is_at_top = selection.ranked()[0].k == max(counts) >= EFFORT.first_range
        return Outcome(selection, self.counts is None and is_at_top)

    def _on_all_rows(self, search: Search, terms: Terms) -> dict[Model, Fit]:
        """Each model's fit to a sample, scored on all the rows, or run on them if that is asked for and cheap."""
        fits = search.selection().fits
        work = self.rows.n_rows * sum(pass_cost(k, family.layout) for family, k in fits)
        steps = search.terms.max_steps if search.terms.serves_all and work < EFFORT.table_work else 0
        settings = replace(terms.settings, tolerance=search.terms.settings.tolerance, stops_on_change=False)
        scored = Search(replace(terms, settings=settings, most_stages=TRIAL, serves_all=True), self.rng)
        scored.race([fit.resumed(steps) for fit in fits.values()])
        return scored.selection().fits

    def _finish(self, search: Search, allowed: set[Model]) -> Selection:
        """Polish the leaders on all the rows, for as long as a model that is still rough may win."""
        options, pilot = self.options, search.terms.pilot
        dearness = self.many / EQUIVALENT if self._prunes(search.terms.rows) else 1.0
        # A number for `tol` is the user's own rule for when to stop.
        settings = replace(self.settings, free_work=np.inf if self.settings.stops_on_change else EFFORT.free_work)
        terms = Terms(
            self.rows, pilot, settings, options.criterion, options.max_iter, MOST_STAGES, options.n_init, dearness, True
        )
        final = Search(replace(terms, guide=self.guide), self.rng, search.misfit)
        rough = search.selection().fits if pilot.complete or self.is_single else self._on_all_rows(search, terms)
        # All the rows can pay for a freer model than the sample did, so they choose whom to begin with.
        searched = [fit for model, fit in rough.items() if model in search.cells] or [search.best]
        first = final.selection().with_fits(searched).ranked(finished=False)[0]
        leaders, polished = [(first.family, first.k)], set[Model]()
        while leaders:
            final.race([start for model in leaders for start in self._carried(search, model, options.max_iter)])
            if not pilot.complete or _has_empty(final):
                final.run(allowed)
            fits = final.selection().fits
            polished.update(leaders, (model for model, fit in fits.items() if fit.converged))
            if pilot.complete:
                fits = {model: _joined(rough[model], fit) if model in rough else fit for model, fit in fits.items()}
            others = [fit for model, fit in rough.items() if model not in polished]
            selection = final.selection().with_fits([*fits.values(), *others])
            ranked = selection.ranked(finished=False)[: EFFORT.kept]
            near = selection.value(ranked[0]) + 2 * EFFORT.retune_tolerance * final.nat  # Tuning moves a fit so far.
            leaders = [(fit.family, fit.k) for fit in ranked if selection.value(fit) < near]
            leaders = [model for model in leaders if model in rough.keys() & search.cells.keys() - polished]
        return selection


def _has_empty(search: Search) -> bool:
    return search.best.statistics.weights.min() * search.mass < NO_ROWS * search.nat


def _joined(earlier: Fit, later: Fit) -> Fit:
    """A run that went on, with its whole trace if both parts had the same objective."""
    is_plain = earlier.tuning.is_plain and later.tuning.is_plain
    if later.n_stages == 1 and (
        later.n_steps == 0 or (is_plain and math.isclose(earlier.trace[-1], later.trace[0], rel_tol=1e-12))
    ):
        return later._replace(trace=np.append(earlier.trace[:-1], later.trace))
    return later
