"""One fit for each of many data sets. Small and plain ones are fitted together, in batches, and the rest one by one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import LARGEST, Rows
from gaussmix.data.rows.sets import SetRows
from gaussmix.data.rows.threads import for_each, thread_count
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import Options, component_counts
from gaussmix.em.scales import Scales
from gaussmix.notices import DegenerateFitWarning, OutlierWarning
from gaussmix.parameters.families import Family, resolve_families
from gaussmix.progress import Progress
from gaussmix.search.effort import EFFORT
from gaussmix.words import count, some

MOST_ROWS = 4000  # in a set of a batch. Beyond it Python's share of a fit is small, and a search on a sample pays.
_MOST_SETS = 1024  # in a batch. Its slowest set holds up the rest, and each of its steps visits them all.
_MOST_VALUES = 2**20  # of a batch's rows, and of its models' parameters, which bounds the memory
_MOST_NAMED = 5
_WHY = "Each model keeps its own warnings."

type Outcome = Mixture | ValueError


class Method(NamedTuple):
    """How one set is fitted, and how a batch is. The second gives None for a set that needs the first."""

    fit_one: Callable[[Rows, np.random.Generator], Mixture]
    fit_batch: Callable[[Batch], Sequence[Mixture | None]]


class Batch(NamedTuple):
    rows: SetRows
    scales: Scales
    families: list[Family]
    counts: list[int]
    names: Sequence[tuple[str, ...] | None]  # each set's columns
    n_blank: Array  # each set's rows that had nothing observed
    seed: int


def scales_of(rows: SetRows) -> Scales:
    columns = np.stack([rows.padded(column) for column in rows.array.T], axis=1)
    if rows.weights is None:
        return Scales(columns, None)
    # Weights that average below 1 are not frequencies.
    return Scales(columns, rows.padded(rows.weights) / np.minimum(rows.survey.mass / rows.lengths, 1)[:, None])


def batch_length(n_sets: int, n_rows: int, families: Sequence[Family], counts: Sequence[int]) -> int:
    """Two batches at least, for two threads. It does not depend on the number of threads, and so nor do results."""
    each = max(n_rows * families[0].d, sum(counts) * sum(family.layout.width for family in families))
    return math.ceil(n_sets / max(2, math.ceil(n_sets / min(_MOST_SETS, max(_MOST_VALUES // each, 1)))))


def _can_batch(options: Options, counts: list[int]) -> bool:
    has_own_start = options.has_inits or options.fixed or options.starter or options.adapts
    return not (has_own_start or options.has_background) and max(counts) <= EFFORT.few and options.max_iter > 0


def _plain_sets(sets: Sequence[ArrayRows], least_rows: int) -> tuple[Array, SetRows, Array]:
    """The numbers of the sets that have enough rows and nothing odd; their rows that count; and their blank rows."""
    rows = SetRows.joined([own.values[:] for own in sets], [own.weights for own in sets])
    is_odd, n_blank = ~(np.abs(rows.array) <= LARGEST).all(axis=1), np.zeros(rows.n_sets, np.intp)
    if is_odd.any() or rows.weights is not None:
        is_blank, weights = np.isnan(rows.array).all(axis=1), rows.frequencies
        n_blank, counts = rows.total(is_blank), ~is_blank & (weights > 0)
        is_plain = rows.total((is_odd & ~is_blank) | ~(np.isfinite(weights) & (weights >= 0))) == 0
        counts &= is_plain[rows.owners]
        rows = SetRows(rows.array[counts], weights[counts] if rows.weighted else None, rows.total(counts))
    kept = np.flatnonzero(rows.lengths >= least_rows)
    return kept, rows.only(kept), n_blank[kept]


def _in_one_batch(
    sets: Sequence[ArrayRows], families: list[Family], counts: list[int], method: Method, seed: int
) -> list[Mixture | None]:
    found: list[Mixture | None] = [None] * len(sets)
    kept, rows, n_blank = _plain_sets(sets, max(counts[-1], rows_for_a_matrix := families[0].d + 1))
    if not len(kept):
        return found
    scales = scales_of(rows)
    is_odd = (scales.is_tiny | scales.constant).any(axis=1) | (rows.survey.mass < rows_for_a_matrix)
    if len(plain := np.flatnonzero(~is_odd)) < len(kept):
        kept, rows, n_blank = kept[plain], rows.only(plain), n_blank[plain]
        scales = scales_of(rows) if len(kept) else scales
    if len(kept):
        batch = Batch(rows, scales, families, counts, [sets[i].names for i in kept.tolist()], n_blank, seed)
        for i, mixture in zip(kept.tolist(), method.fit_batch(batch), strict=True):
            found[i] = mixture
    return found


def _batches(sets: Sequence[Rows | ValueError], options: Options, counts: list[int]) -> Iterator[list[int]]:
    """Sets with as many columns and about the same length go together."""
    alike: dict[int, list[tuple[int, int]]] = {}
    for i, rows in enumerate(sets):
        if type(rows) is ArrayRows and rows.n_rows <= MOST_ROWS and not np.ma.isMaskedArray(rows.values):
            alike.setdefault(rows.n_columns, []).append((rows.n_rows, i))
    for d, members in alike.items():
        members.sort()
        length = batch_length(len(members), members[-1][0], resolve_families(options.covariance_type, d), counts)
        yield from map(list, itertools.batched([i for _, i in members], length))


def fit_many(
    sets: Sequence[Rows | ValueError],
    options: Options,
    method: Method,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress,
) -> list[Outcome]:
    """A set that could not be read comes as its error, and one that cannot be fitted is returned as one."""
    counts = component_counts(options.n_components, math.inf) or list(range(1, EFFORT.first_range + 1))
    found: dict[int, Outcome] = {i: rows for i, rows in enumerate(sets) if isinstance(rows, ValueError)}
    seed = int(rng.integers(2**63))

    def together(numbers: list[int]) -> dict[int, Outcome]:
        own: list = [sets[i] for i in numbers]
        mixtures = _in_one_batch(own, resolve_families(options.covariance_type, own[0].n_columns), counts, method, seed)
        return {i: mixture for i, mixture in zip(numbers, mixtures, strict=True) if mixture is not None}

    def deliver(outcomes: dict[int, Outcome]) -> None:
        found.update(outcomes)
        progress.show(f"Fitted {len(found):,} of {len(sets):,} data sets")

    if _can_batch(options, counts):
        for_each(together, list(_batches(sets, options, counts)), deliver, thread_count(n_jobs))
    for i, rows in enumerate(sets):
        if i not in found and not isinstance(rows, ValueError):
            try:
                deliver({i: method.fit_one(rows, np.random.default_rng(seed))})
            except ValueError as error:
                deliver({i: error})
    return [found[i] for i in range(len(sets))]


def warnings_of_many(outcomes: Sequence[Outcome], names: Sequence[str]) -> list[Warning]:
    """One for all the sets that have no fit, one for those with a doubtful fit, and one for those that lost rows."""
    fitted = [(name, own._fit) for name, own in zip(names, outcomes, strict=True) if isinstance(own, Mixture)]
    failed = [(name, own) for name, own in zip(names, outcomes, strict=True) if isinstance(own, ValueError)]
    doubtful = [name for name, fit in fitted if fit.get("degenerate") or not fit["converged"]]
    trimmed = [name for name, fit in fitted if "outlier_fraction" in fit and fit["warnings"]]
    found: list[Warning] = []
    if failed:
        which, (name, error) = some([name for name, _ in failed], _MOST_NAMED), failed[0]
        cause = f"For {name}: {error}" if len(failed) > 1 else error
        found.append(UserWarning(f"Could not fit {count(len(failed), 'data set')}: {which}. {cause}"))
    if doubtful:
        found.append(
            DegenerateFitWarning(f"The fit is degenerate or has not converged in {some(doubtful, _MOST_NAMED)}. {_WHY}")
        )
    if trimmed:
        found.append(OutlierWarning(f"Wild rows were set aside in {some(trimmed, _MOST_NAMED)}. {_WHY}"))
    return found
