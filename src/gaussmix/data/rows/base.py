"""What every source of rows offers: blocks to reduce or map, a survey, and a pilot sample."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.block import NO_EXTRAS, Block, column_label, counted_weights

Summary = tuple[Any, ...]  # Its fields add: numbers, arrays, or lists, which join.

KEPT_VALUES = 2**20  # in the largest sample that a search works on
LARGEST = 1e150  # Beyond this a square overflows.


def add(a: Summary | None, b: Summary) -> Summary:
    return b if a is None else tuple(x + y for x, y in zip(a, b, strict=True))


@dataclass(frozen=True)
class Survey:
    mass: Any  # the total weight of the rows that count
    n_used: Any  # rows with a positive weight and something observed
    n_blank: int  # rows with nothing observed
    n_partial: int  # rows with some columns missing
    observed: Array  # how many of the rows that count have each column
    masses: list[tuple[int, float]]  # each block's first row and weight

    @functools.cached_property
    def n_observations(self) -> Any:
        """How many observations the rows amount to. Weights that average below 1 are not frequencies."""
        return np.maximum(self.mass, self.n_used) if np.ndim(self.mass) else max(self.mass, self.n_used)


class Sample(NamedTuple):
    values: Array
    weights: Array
    is_complete: bool  # whether these are all the rows that count
    extras: Mapping[str, Array] = NO_EXTRAS

    @property
    def frequencies(self) -> Array:
        """Weights that average below 1 are not frequencies, and are scaled up until they do."""
        return self.weights / min(self.weights.mean(), 1)


def _survey_block(d: int, block: Block) -> Summary:
    n = block.n_rows
    if block.weights is None and not block.has_gaps:
        return n, 0, 0, np.full(d, n), [(block.start, float(n))]
    weights, gaps = counted_weights(block), np.isnan(block.values)
    missing = gaps.sum(axis=1)
    blank = np.count_nonzero(missing == d)
    observed = (~gaps[weights > 0]).sum(axis=0)
    partial = np.count_nonzero(missing) - blank
    return np.count_nonzero(weights), blank, partial, observed, [(block.start, float(weights.sum()))]


def _pick_by_mass(positions: dict[int, Array], block: Block) -> Summary:
    if block.start not in positions:
        return ([],)
    reach = np.cumsum(counted_weights(block))
    chosen = np.searchsorted(reach, np.minimum(positions[block.start], np.nextafter(reach[-1], 0)), side="right")
    return ([block.take(chosen)],)


def _strata(size: int, n: int, rng: np.random.Generator) -> Array:
    """One of n positions from each of `size` equal stretches, so that no run of sorted rows is missed."""
    edges = np.arange(size + 1) * n // max(size, 1)
    return edges[:-1] + (rng.random(size) * np.diff(edges)).astype(np.intp)


def _pick_all(block: Block) -> Summary:
    weights = counted_weights(block)
    counted = np.flatnonzero(weights)
    return [block.take(counted)], [weights[counted]]


class Rows(ABC):
    """Rows of numbers with optional frequencies. Solvers see them only through summaries of blocks."""

    n_rows: int
    n_columns: int
    names: tuple[str, ...] | None = None
    dtype: type = np.float64
    n_jobs: int | None = None
    extra_shapes: Mapping[str, tuple[int, ...]] = {}  # see `extras`
    window: Array | None = None  # (2, d): the box outside which rows could not have been recorded
    weighted = False
    in_memory = False
    on_device = False
    _kept_sample: Array | None = None
    has_gaps: bool | None = None  # known once the survey has checked every row

    @abstractmethod
    def reduce(self, function: Callable[[Block], Summary], cost: float = 1.0) -> Summary:
        """Add up the blocks' summaries, in a fixed order. `cost` is the function's rough nanoseconds per row."""

    @abstractmethod
    def map(self, function: Callable[[Block], Array], cost: float, shape: tuple[int, ...], dtype: Any) -> Any:
        """One result of the given shape for each row."""

    @abstractmethod
    def take(self, indices: Array) -> Array:
        """The rows with these sorted numbers, with any extras as further columns."""

    @functools.cached_property
    def survey(self) -> Survey:
        """Check every row once, and count."""
        n_used, n_blank, n_partial, observed, masses = self.reduce(functools.partial(_survey_block, self.n_columns))
        self.has_gaps = bool(n_blank or n_partial)
        return Survey(sum(mass for _, mass in masses), int(n_used), int(n_blank), int(n_partial), observed, masses)

    @property
    def is_plain(self) -> bool:
        """Whether a row's values are all that is known of it."""
        return not self.extra_shapes and self.window is None

    def require_observations(self) -> None:
        survey = self.survey
        if survey.n_used == 0:
            cause = "Every value is missing" if survey.n_blank == self.n_rows else "Every row's sample weight is zero"
            raise ValueError(f"{cause}, so there is nothing to fit.")
        if not survey.observed.all():
            raise ValueError(
                f"Nothing is observed in {column_label(self.names, int(survey.observed.argmin()))}. Leave it out "
                "(--exclude)."
            )

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """About `size` rows from all over the source, or all of them if they are no more."""
        if self.n_rows <= size or (self.weighted and self.survey.n_used <= size):
            values, weights = self.reduce(_pick_all)
            return self._as_sample(np.concatenate(values), np.concatenate(weights), True)
        if self.in_memory or size > (most := KEPT_VALUES // self.n_columns):
            picked = self._draw(size, rng)
        else:  # A read is dear, so keep one sample that is large enough for later requests too.
            self._kept_sample = kept = self._draw(most, rng) if self._kept_sample is None else self._kept_sample
            picked = kept[_strata(min(size, len(kept)), len(kept), rng)]
        return self._as_sample(picked, np.ones(len(picked)), False)

    def _as_sample(self, taken: Array, weights: Array, is_complete: bool) -> Sample:
        return Sample(read_only(taken), read_only(weights), is_complete)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        if self.weighted:
            starts, masses = np.array(self.survey.masses).T
            ends = np.cumsum(masses)
            draws = (np.arange(size) + rng.random(size)) / size * ends[-1]
            owner = np.searchsorted(ends, draws)
            positions = {int(starts[b]): draws[owner == b] - (ends[b] - masses[b]) for b in np.unique(owner)}
            return np.concatenate(self.reduce(functools.partial(_pick_by_mass, positions))[0])
        picked = self.take(_strata(min(size, self.n_rows), self.n_rows, rng))
        values = picked[:, : self.n_columns]
        if np.isfinite(values).all():
            return picked
        if np.isinf(values).any():
            _ = self.survey  # Raises the error, with the row's true number.
        return picked[~np.isnan(values).all(axis=1)]


class LocalRows(Rows):
    """Rows that this process reads, on its own threads."""

    @abstractmethod
    def visit(self, function: Callable[[Block], Any], deliver: Callable[[Any], object], cost: float) -> None:
        """Deliver `function(block)` for each block, in order."""

    def reduce(self, function: Callable[[Block], Summary], cost: float = 1.0) -> Summary:
        total: list[Any] = [None]
        self.visit(function, lambda summary: total.append(add(total.pop(), summary)), cost)
        return total[0]

    def map(self, function: Callable[[Block], Array], cost: float, shape: tuple[int, ...], dtype: Any) -> Any:
        result = np.empty((self.n_rows, *shape), dtype)
        self.fill(result, function, cost)
        return result

    def fill(self, result: Array, function: Callable[[Block], Array], cost: float) -> None:
        def write(block: Block) -> None:
            result[block.start : block.start + block.n_rows] = function(block)

        self.visit(write, lambda _: None, cost)
