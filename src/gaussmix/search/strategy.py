"""The default strategy: search on the pilot, then decide on all the rows."""

from __future__ import annotations

import functools

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import KEPT_VALUES, Rows, Summary
from gaussmix.data.rows.block import Block
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Settings, Start, Stop
from gaussmix.em.tuning.stages import MOST_STAGES, run_tuned_em
from gaussmix.estep.base import EStep
from gaussmix.estep.density import Density
from gaussmix.parameters.criteria import criteria
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Layout, pass_cost
from gaussmix.search.driver import BUDGET, Search, sampling_noise
from gaussmix.search.moves import Moves
from gaussmix.search.selection import Model, Selection

FIRST_RANGE = 9
_POLISH_ALL = 2e8  # Every model is climbed on all the rows if one pass over them all takes fewer nanoseconds.
_LEADERS = 8
_ROUGH_STEPS = 300  # for a model that is behind. One that needs more is creeping toward a spike, and can for ever.
_MOST_STRAYS = 256
_DEAREST_SEARCH_PASS = 2e7
_SPARE_PASSES = 60  # over all the rows: the work that a search of rugged data may add
_ROWS_PER_PARAMETER = 1000  # Optima that so many rows cannot tell apart are the same for any purpose.


def pilot_size(n_rows: int, families: list[Family], counts: list[int]) -> int:
    """Enough rows for each component's parameters, and more where rows are cheap."""
    d, full, k = families[0].d, any(family.full for family in families), max(counts)
    needed = max(2000, k * (100 + (15 if full else 1) * d))
    affordable = 3e5 / (len(families) * pass_cost(sum(counts), Layout.of(d, full)))
    size = int(max(needed, min(affordable, 20_000, max(n_rows / 10, 7500))))
    return n_rows if n_rows <= 2 * size else size


class _Strays:
    """The rows that lie farthest from every component. A summary that adds, keeping the worst."""

    def __init__(self, distances: Array, values: Array) -> None:
        worst = np.argsort(-distances, kind="stable")[:_MOST_STRAYS]
        self.distances, self.values = distances[worst], values[worst]

    def __add__(self, other: _Strays) -> _Strays:
        return _Strays(np.append(self.distances, other.distances), np.concatenate([self.values, other.values]))


def _find_strays(e_step: EStep, limit: float, block: Block) -> Summary:
    far, distances = e_step.far_rows(block, limit)
    worst = np.argsort(-distances, kind="stable")[:_MOST_STRAYS]
    return (_Strays(distances[worst], block.take(far[worst])),)


class Strategy:
    def __init__(
        self,
        rows: Rows,
        pilot: Pilot,
        families: list[Family],
        counts: list[int] | None,
        options: Options,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.rows = rows
        self.families = families
        self.counts = counts
        self.options = options
        self.rng = rng
        self.pilot, self.settings = pilot, settings
        self.selection = Selection(options.criterion, rows.survey.mass)
        self.search = self._search(pilot)

    def _search(self, pilot: Pilot) -> Search:
        return Search(
            pilot,
            self._search_settings(pilot),
            self.options.criterion,
            self.options.max_iter,
            self.options.n_init,
            self.rng,
        )

    def _search_settings(self, pilot: Pilot) -> Settings:
        return self.options.settings(self.pilot, pilot.mass, pilot.rows.survey.n_observations, "Searching")

    def _enlarge_pilot(self, size: int) -> None:
        pilot = Pilot.draw(self.rows, size, self.rng)
        self.search.move_to(pilot, self._search_settings(pilot))

    def _settle_near_misses(self) -> None:
        """Search on more rows for as long as the sample is too small to tell the best optima apart."""
        while (size := self._larger_size()) and any(cell.near_misses for cell in self.search.cells.values()):
            self._enlarge_pilot(size)
            self._set_budget()
            self.search.run()

    def _set_budget(self) -> None:
        # With a larger sample to come, more patience would only fit this one's noise.
        self.search.budget = 0 if self._larger_size() or not self.options.thorough else BUDGET
        self.search.spare_rows = _SPARE_PASSES * self.rows.n_rows * self.options.thorough

    def _larger_size(self) -> int:
        """The next sample size for a single model's search, or 0 if there is no larger one worth having."""
        pilot, counts, family = self.search.pilot, self.counts, self.families[0]
        if pilot.complete or not self.options.thorough or counts is None or len(counts) * len(self.families) > 1:
            return 0
        size = min(
            self.rows.n_rows if self.rows.n_rows < 8 * pilot.n else 4 * pilot.n,
            _ROWS_PER_PARAMETER * family.n_parameters(counts[0]),
            _DEAREST_SEARCH_PASS / pass_cost(counts[0], family.layout),
            KEPT_VALUES / pilot.d,
        )
        return int(size) if size > 1.5 * pilot.n else 0

    def run(self) -> Selection:
        counts = self.counts or range(1, min(FIRST_RANGE, self.rows.survey.n_used) + 1)
        self._set_budget()
        self.search.add((family, k) for family in self.families for k in counts)
        if self.counts is None:
            self._widen()
        self._settle_near_misses()
        self._finish()
        if not self.search.pilot.complete and self.options.max_iter:
            for _ in range(3):
                if not self._recover_strays():
                    break
            while self._try_neighbours():
                pass
        self._settle_winner()
        return self.selection

    def _settle_winner(self) -> None:
        """Models that were behind had their tuning cut short. Finish it for any that has come out on top."""
        settled: set[Model] = set()
        while not (winner := self.selection.ranked()[0]).is_tuned and winner.n_steps < self.options.max_iter:
            if (model := (winner.family, winner.k)) in settled:
                return
            settled.add(model)
            del self.selection.fits[model]
            self._polish([winner], self.options.max_iter)

    def _widen(self) -> None:
        """Try more components while the best model is near the top of the range, for the leading families."""
        top = FIRST_RANGE
        while top < self.rows.survey.n_used // 3:
            ranked = self.search.ranked()
            if ranked[0].k < top - top // 8:
                break
            leaders = list(dict.fromkeys(fit.family for fit in ranked))[:4]
            new_top = min(top + max(5, top // 3), self.rows.survey.n_used // 3)
            size = pilot_size(self.rows.n_rows, leaders, [new_top])
            if not self.search.pilot.complete and size > 1.5 * self.search.pilot.n:
                self._enlarge_pilot(size)
            self.search.add((family, k) for family in leaders for k in range(1, new_top + 1))
            top = new_top
        # The families that led with few components need not be the best with many.
        tried = set(self.search.cells)
        while (k := self.search.ranked()[0].k) >= FIRST_RANGE:
            near = [
                (family, other)
                for family in self.families
                for other in (k - 1, k, k + 1)
                if other <= self.rows.survey.n_used
            ]
            if tried.issuperset(near):
                break
            tried.update(near)
            self.search.add(near)

    def _polish(self, found: list[Fit], steps: int, targets: list[float] | None = None, roughly: bool = False) -> None:
        """Take fits to the pilot on to all the rows. Where those are the same rows, the climb just goes on."""
        same = self.search.pilot.complete
        starts = [
            fit.resumed(steps - fit.n_steps * same, target)
            for fit, target in zip(found, targets or [-np.inf] * len(found), strict=True)
        ]
        settings, most_stages = (self.search.settings, 1) if roughly else (self.settings, MOST_STAGES)
        fits = run_tuned_em(self.rows, self.pilot, starts, settings, most_stages)
        for i, (earlier, start) in enumerate(zip(found, starts, strict=True) if same else ()):
            if start.max_steps == 0:
                fits[i] = earlier if self.settings.stops_on_change else earlier._replace(stop=Stop.OUT_OF_STEPS)
            elif fits[i].n_stages == 1 and fits[i].tuning.is_plain and earlier.tuning.is_plain:  # one objective
                fits[i] = fits[i]._replace(trace=np.append(earlier.trace[:-1], fits[i].trace))
        self._offer(fits, starts)

    def _offer(self, fits: list[Fit], starts: list[Start]) -> None:
        """A climb can give up on its target and yet have the higher evidence. Such a one is finished first."""
        for fit, start in zip(fits, starts, strict=True):
            old = self.selection.fits.get((fit.family, fit.k))
            if fit.trace[-1] < start.target and old is not None and old.converged and fit.is_preferred_to(old):
                (fit,) = run_tuned_em(self.rows, self.pilot, [fit.resumed(start.max_steps)], self.settings)
            self.selection.offer([fit])

    def _finish(self) -> None:
        cells, pilot, steps = self.search.cells, self.search.pilot, self.options.max_iter
        found = [cell.leader for cell in cells.values()]
        cost = self.rows.n_rows * sum(pass_cost(fit.k, fit.params.layout) for fit in found)
        if pilot.complete and self.search.is_grid and not self.settings.stops_on_change:
            # The search's precision is ample for all but the leaders.
            ranked = self.search.ranked()
            self.selection.offer(fit for fit in ranked[_LEADERS:] if fit.converged)
            self._polish(ranked[:_LEADERS], steps)
            self._polish(
                [fit for fit in ranked[_LEADERS:] if not fit.converged], min(steps, _ROUGH_STEPS), roughly=True
            )
        elif pilot.complete or len(found) == 1 or cost < _POLISH_ALL:
            self._polish(found, steps)
        else:
            self._polish(found, 0)
            leaders = [self.search.ranked()[0], self.selection.ranked(finished=False)[0]]
            models = dict.fromkeys((fit.family, fit.k) for fit in leaders)
            self._polish([self.selection.fits[model] for model in models], steps)
        # A runner-up may still win: if the leader collapsed on the way, or if only sampling noise parted them.
        winner, seconds = self.selection.ranked()[0], []
        for model, cell in cells.items():
            fit, others = self.selection.fits.get(model), [other for other in cell.fits if other is not cell.leader]
            if fit is None or (fit.degeneracies and not cell.fits[0].degeneracies):
                seconds += others
            elif fit is winner and not pilot.complete:
                noise = sampling_noise(model)
                seconds += [other for other in others if other.log_evidence > cell.fits[0].log_evidence - noise]
        firsts = [self.selection.fits.get((fit.family, fit.k)) for fit in seconds]
        steps = min(steps, _ROUGH_STEPS) if pilot.complete and self.search.is_grid else steps
        self._polish(seconds, steps, [-np.inf if fit is None else fit.to_rival for fit in firsts])

    def _recover_strays(self) -> bool:
        """Search again with the worst-explained rows added to the pilot, which may have missed a rare group."""
        from scipy.special import chdtri

        winner, d = self.selection.ranked()[0], self.rows.n_columns
        k = winner.k
        models = [(winner.family, more) for more in range(k, k + 4) if self._is_allowed(more)]
        if models == [(winner.family, 1)]:
            return False
        density = Density(winner.params)
        limit = chdtri(d, 1 / self.rows.n_rows)  # One row is expected beyond it.
        (strays,) = self.rows.reduce(functools.partial(_find_strays, density.e_step(self.rows), limit), density.cost)
        if len(strays.values) < 6:
            return False
        search = self._search(self.search.pilot.extended(strays.values))
        search.budget = 0 if self.search.is_settling else BUDGET  # Near misses have been settled once.
        search.add(models, seeds=[winner])
        models = list(search.cells)
        found = [search.cells[model].fits[0] for model in models]
        self._polish(found, self.options.max_iter, [self._to_beat(winner, model) for model in models])
        return self._has_improved(winner)

    def _try_neighbours(self) -> bool:
        """Climb the winner's neighbours in the table on all the rows, where smaller differences show."""
        winner = self.selection.ranked()[0]
        family, k = winner.family, winner.k
        moves = Moves(winner, self.search.pilot, self.rng)
        seeds = [((other, k), winner.statistics) for other in self.search.relatives[family]]
        if self._is_allowed(k + 1):
            seeds += [((family, k + 1), statistics) for statistics in moves.grown(1)]
        if self._is_allowed(k - 1):
            seeds += [((family, k - 1), statistics) for statistics in moves.joined(1)]
        starts = [
            Start(
                model[0],
                self.options.max_iter,
                statistics.in_layout(model[0].layout),
                target=self._to_beat(winner, model),
            )
            for model, statistics in seeds
            if model not in self.selection.fits or not self.selection.fits[model].converged
        ]
        self._offer(run_tuned_em(self.rows, self.pilot, starts, self.settings), starts)
        return self._has_improved(winner)

    def _is_allowed(self, k: int) -> bool:
        return k >= 1 if self.counts is None else k in self.counts

    def _to_beat(self, winner: Fit, model: Model) -> float:
        extra = model[0].n_parameters(model[1]) - winner.family.n_parameters(winner.k)
        return winner.to_rival + criteria(0.0, 0.0, extra, self.selection.mass)[self.selection.criterion] / 2

    def _has_improved(self, winner: Fit) -> bool:
        return self.selection.value(self.selection.ranked()[0]) < self.selection.value(winner) - 1
