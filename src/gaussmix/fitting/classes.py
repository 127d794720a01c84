"""Mixture discriminant analysis: one mixture, each of whose components belongs to a class.

So the classes share whatever the family shares (Bensmail and Celeux 1996), and the prior draws every component toward
one pooled covariance (Friedman 1989).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.checks import is_auto
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.labelled import LabelledRows, only
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.mstep.choice import maximised
from gaussmix.em.options import Options, component_counts
from gaussmix.em.pilot import GLANCE, Pilot
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.tuning.stages import run_tuned_em, tuning_for
from gaussmix.estep.density import Density
from gaussmix.fitting.many import fit_many
from gaussmix.fitting.many_em import em_method
from gaussmix.fitting.request import check_request
from gaussmix.kernels.partition import group_statistics
from gaussmix.parameters.families import Family, resolve_families
from gaussmix.parameters.layout import Layout, Statistics
from gaussmix.progress import Progress
from gaussmix.search.effort import EFFORT
from gaussmix.search.partitions import pooled, shrunk
from gaussmix.search.selection import Selection

_MOST_COMPONENTS = 5  # that "auto" tries for a class, as mclust does
_FOLDS = 4
_LEAST_ROWS = 10  # for each component, where a class's number is chosen; with fewer, chance makes groups


class ClassFit(NamedTuple):
    fit: Fit
    sizes: Array  # each class's number of components, which follow each other


def _families(options: Options, n: int, d: int) -> list[Family]:
    if not is_auto(options.covariance_type):
        return resolve_families(options.covariance_type, d)
    if not options.has_prior:
        return [family for family in resolve_families("auto", d) if not (family.full and n <= d)]
    # The prior moves each matrix as near to the pooled one as the evidence asks, which is what simpler families are
    # for. A criterion would charge for every steadied parameter, and choose a family that classifies worse.
    return resolve_families("V" if d == 1 else "VVV" if n > d else "VVI", d)


def _filled(rows: ArrayRows, means: Array) -> Array:
    """With each gap at its column's mean in these rows, or else at `means`: good enough to start from."""
    values = rows.take(np.arange(rows.n_rows))
    is_seen = ~np.isnan(values)
    own = np.divide(np.nansum(values, axis=0), is_seen.sum(axis=0), out=means.copy(), where=is_seen.any(axis=0))
    return np.where(is_seen, values, own)


def _components_within(parts: Sequence[ArrayRows], options: Options, rng: np.random.Generator) -> list[Array]:
    """Each row's component within its class, from a fit to the class alone.

    Those fits are diagonal unless a family was named: BIC charges so much for a matrix that it would hide groups.
    """
    counts = component_counts(options.n_components, np.inf) or list(range(1, _MOST_COMPONENTS + 1))
    kind = "diag" if is_auto(options.covariance_type) else options.covariance_type
    tops = [max(counts[0], min(counts[-1], part.survey.n_used // _LEAST_ROWS)) for part in parts]
    labels = [np.zeros(part.n_rows, np.intp) for part in parts]
    for top in sorted(set(tops) - {1}):
        own = replace(options, n_components=[k for k in counts if k <= top], covariance_type=kind)
        alike = [j for j in range(len(parts)) if tops[j] == top]
        found = fit_many(
            [parts[j] for j in alike], own, em_method(own), rng, parts[0].n_jobs, Progress(is_wanted=False)
        )
        for j, mixture in zip(alike, found, strict=True):
            if isinstance(mixture, Mixture):  # A class with too few rows, or without some column, keeps one component.
                labels[j] = np.unique(mixture._density.labels(parts[j]), return_inverse=True)[1]
    return labels


def _start(parts: Sequence[ArrayRows], labels: Sequence[Array], pilot: Pilot, full: bool) -> tuple[Statistics, Array]:
    sizes = np.array([own.max() + 1 for own in labels])
    values = np.concatenate([_filled(part, pilot.filled.mean(axis=0)) for part in parts])
    weights = np.concatenate([np.ones(part.n_rows) if part.weights is None else part.weights for part in parts])
    components = np.concatenate([own + first for own, first in zip(labels, sizes.cumsum() - sizes, strict=True)])
    layout = Layout.of(pilot.d, full)
    statistics = group_statistics(read_only(values), read_only(weights), components, int(sizes.sum()), layout)
    return shrunk(statistics, 0.5 / len(values), pooled(statistics)), sizes


def _held_out_loss(
    parts: Sequence[ArrayRows], labels: Sequence[Array], family: Family, pilot: Pilot, settings: Settings
) -> float:
    """Brier's score on rows left out in turn. More components can describe a class better and yet classify worse."""
    loss, folds = 0.0, []
    for own in labels:  # A component's first row is never left out, so that it keeps one.
        ranks = np.argsort(np.argsort(own, kind="stable")) - np.searchsorted(np.sort(own), own)
        folds.append(np.where(ranks > 0, ranks % _FOLDS, -1))
    for fold in range(_FOLDS):
        kept = [only(part, own != fold) for part, own in zip(parts, folds, strict=True)]
        kept_labels = [own[places != fold] for own, places in zip(labels, folds, strict=True)]
        statistics, sizes = _start(kept, kept_labels, pilot, family.full)
        tuning = tuning_for(family, statistics, pilot, sum(part.survey.n_observations for part in kept), settings)
        density = Density(maximised(family, statistics, settings, tuning))
        for j, (part, own) in enumerate(zip(parts, folds, strict=True)):
            if (own == fold).any():
                left_out = only(part, own == fold)
                misses = np.add.reduceat(density.responsibilities(left_out), sizes.cumsum() - sizes, axis=1)
                misses[:, j] -= 1
                loss += ((misses**2).sum(axis=1) * (1 if left_out.weights is None else left_out.weights)).sum()
    return loss


def _starts(families: Sequence[Family], origins: Sequence[Statistics]) -> list[Start]:
    return [Start(family, EFFORT.steps, own.in_layout(family.layout)) for family in families for own in origins]


def fit_classes(rows: ArrayRows, classes: Array, options: Options, rng: np.random.Generator) -> ClassFit:
    """`classes` counts from 0, with −1 for an unlabelled row. Every row counts, and every class has one."""
    survey, families = rows.survey, _families(options, rows.n_rows, rows.n_columns)
    check_request(rows, families, replace(options, n_components=int(classes.max()) + 1))
    parts, pilot = [only(rows, classes == j) for j in range(classes.max() + 1)], Pilot.draw(rows, GLANCE, rng)
    settings = options.settings(pilot, survey.mass, survey.n_observations, "Fitting")
    labels, ones = _components_within(parts, options, rng), [np.zeros(part.n_rows, np.intp) for part in parts]
    if 1 in (component_counts(options.n_components, np.inf) or [1]) and any(map(np.any, labels)):
        labels = min(ones, labels, key=lambda own: _held_out_loss(parts, own, families[-1], pilot, settings))
    statistics, sizes = _start(parts, labels, pilot, any(family.full for family in families))
    labelled = LabelledRows(rows, classes, sizes)
    rough = replace(settings, tolerance=EFFORT.tolerance, retune_tolerance=EFFORT.retune_tolerance)
    origins = [statistics]
    if (classes < 0).any():
        # A free matrix bends toward whichever rows it has, so EM would keep the first guess at the unlabelled ones.
        simpler = resolve_families(["VVI", "EEE"] if statistics.layout.full else "EEI", rows.n_columns)
        fits = run_tuned_em(labelled, pilot, _starts(simpler, [statistics]), rough)
        origins += [fit.statistics for fit in fits if not fit.failed]
    starts = _starts(families, origins)
    selection = Selection("bic", survey.mass).with_fits(run_tuned_em(labelled, pilot, starts, rough))
    best = selection.ranked(finished=False)[0]
    # Where components overlap, the last digits are many steps away and change no row's class.
    start = best.resumed(options.max_iter)._replace(least_gain=EFFORT.price * EFFORT.least_misfit)
    (fit,) = run_tuned_em(labelled, pilot, [start], settings)
    return ClassFit(best if fit.failed else fit, sizes)
