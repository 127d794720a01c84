"""The global search, over a table of models (a covariance family and a number of components).

Each round climbs from a batch of starts. A model whose best fit improved proposes splits and merges to
itself, and seeds its neighbours in the table. One model alone is the table with one cell.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gaussmix.em.climb import Fit, Rules, Start, climb
from gaussmix.em.moves import Moves, from_labels, partitions
from gaussmix.em.pilot import Pilot
from gaussmix.em.selection import Model
from gaussmix.em.soundness import evidence, judge
from gaussmix.kernels.packed import with_layout
from gaussmix.model.density import pass_cost
from gaussmix.model.families import Family
from gaussmix.rows.base import Array

_TOLERANCE = 0.02  # nats: enough to rank optima
_DISTINCT = 0.25  # nats between fits that count as different optima
_STEPS = 60
_KEPT = 3
_MOST_ROUNDS = 40


@dataclass
class _Cell:
    fits: list[Fit] = field(default_factory=list)  # distinct optima, best first
    moves: Moves | None = None
    failures: int = 0  # rounds since it last improved
    closed: bool = False  # whether each distinct row has its own component
    news: bool = False  # whether its neighbours have yet to see its best fit

    def offer(self, fit: Fit) -> None:
        if not self.fits or fit.merit > self.fits[0].merit + _DISTINCT:
            self.moves, self.failures, self.news = None, 0, True
        same = [old for old in self.fits if abs(old.merit - fit.merit) < _DISTINCT]
        if all(fit.merit > old.merit for old in same):
            others = [old for old in self.fits if not any(old is twin for twin in same)]
            self.fits = sorted([*others, fit], key=lambda fit: -fit.merit)[:_KEPT]


def _related(a: Family, b: Family, families: Iterable[Family]) -> bool:
    """Whether one is nested in the other, with none of `families` between them."""

    def within(small: Family, large: Family) -> bool:
        return small.rule != large.rule and all(x <= y for x, y in zip(small.rule, large.rule, strict=True))

    if within(b, a):
        a, b = b, a
    return within(a, b) and not any(within(a, c) and within(c, b) for c in families)


class Search:
    def __init__(self, pilot: Pilot, rules: Rules, max_steps: int, effort: int, rng: np.random.Generator) -> None:
        self.pilot, self.rng, self.effort = pilot, rng, effort
        self.steps = min(max_steps, _STEPS)
        self.unit = pilot.mass / evidence(pilot.rows)
        self.rules = replace(rules, tolerance=_TOLERANCE * self.unit, per_row=False)
        self.cells: dict[Model, _Cell] = {}
        self._labellings: dict[tuple[int, bool, bool], Iterator[Array]] = {}

    def move_to(self, other: Search) -> None:
        """Carry each model's best fit over to another search's pilot and rules."""
        starts = [Start(cell.fits[0].family, cell.fits[0].moments, self.steps) for cell in self.cells.values()]
        self.pilot, self.rules, self._labellings = other.pilot, other.rules, {}
        self.cells = {model: _Cell() for model in self.cells}
        self._race(starts)
        for cell in self.cells.values():
            cell.failures = _MOST_ROUNDS

    def add(self, models: Iterable[Model], seeds: Iterable[Fit] = ()) -> None:
        """Search these models too, from partitions of the rows and from any fits to other rows."""
        new = [model for model in models if model not in self.cells]
        for (family, k), cell in self.cells.items():
            cell.news = (family, k + 1) in new
        self.cells.update({model: _Cell() for model in new})
        families = list(dict.fromkeys(family for family, _ in self.cells))
        self.relatives = {a: [b for b in families if _related(a, b, families)] for a in families}
        starts = self._partitioned(new, lambda family: (3 if family.full else 2) * self.effort)
        self._race(starts + [Start(fit.family, fit.moments, self.steps) for fit in seeds])
        for _ in range(_MOST_ROUNDS if self.steps else 0):
            starts = [start for model, cell in self.cells.items() for start in self._proposals(model, cell)]
            starts = [start for start in starts if not self.cells[start.family, len(start.packed)].closed]
            if not starts:
                break
            self._race(starts)

    def _start(self, model: Model, moments: Array) -> Start:
        family, fits = model[0], self.cells[model].fits
        return Start(family, with_layout(moments, family.d, family.full), self.steps, fits[0].merit if fits else -np.inf)

    def _partitioned(self, models: list[Model], count) -> list[Start]:
        starts, shared = [], {}
        for family, k in models:
            if (labels := self.pilot.label_distinct(k)) is not None:  # Nothing to search for.
                self.cells[family, k].closed = True
                moments = from_labels(self.pilot, labels, k, family.full)
                starts.append(self._start((family, k), moments))
                continue
            key = k, family.code[1] == "I", family.full
            if key not in shared:
                if key not in self._labellings:
                    self._labellings[key] = partitions(self.pilot, *key, self.rng)
                labellings = itertools.islice(self._labellings[key], count(family) if k > 1 else 1)
                shared[key] = [from_labels(self.pilot, labels, k, family.full) for labels in labellings]
            starts += [self._start((family, k), moments) for moments in shared[key]]
        return starts

    def _race(self, starts: list[Start]) -> None:
        fits = climb(self.pilot.rows, starts, self.rules)
        hopeful = [fit for fit, start in zip(fits, starts, strict=True) if fit.log_likelihood > start.target - 5]
        judge(hopeful, self.pilot.rows, self.pilot, self.rules)
        for fit in hopeful:
            self.cells[fit.family, len(fit.params)].offer(fit)

    def _proposals(self, model: Model, cell: _Cell) -> list[Start]:
        family, k = model
        neighbours = sum((family, k + change) in self.cells for change in (-1, 1)) + len(self.relatives[family])
        patience = 0 if k == 1 else PATIENCE if neighbours == 0 else 2 if neighbours <= 2 else GRID_PATIENCE
        if cell.closed or (not cell.news and cell.failures >= patience):
            return []
        best = cell.fits[0]
        moves = cell.moves = cell.moves or Moves(best, self.pilot, self.rng)
        halves, gains = moves.splits(cell.failures)
        starts = []
        if cell.news:
            if (family, k + 1) in self.cells:
                starts += [self._start((family, k + 1), moments) for moments in moves.grown(halves, gains, 2)]
            if (family, k - 1) in self.cells and k > 2:
                starts += [self._start((family, k - 1), moments) for moments in moves.shrunk(1)]
            others = [(other, k) for other in self.relatives[family] if k > 1 and (other, k) in self.cells]
            starts += [self._start(other, best.moments) for other in others]
        if cell.failures < patience:
            swaps = moves.swapped(halves, gains, SWAPS if neighbours<=2 else 1, 0.7 + 0.5 * cell.failures)
            starts += [self._start(model, moments) for moments in swaps]
            if cell.failures and k <= 10:
                starts += self._partitioned([model], lambda family: 1)
        cell.failures += 1
        cell.news = False
        return starts

PATIENCE, GRID_PATIENCE, SWAPS = 4, 1, 3
