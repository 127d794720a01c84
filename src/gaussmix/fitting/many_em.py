"""What `fit_mixture` does for one data set, for a batch of them."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import is_auto
from gaussmix.data.rows.sets import SetRows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.batch import Fits, take
from gaussmix.em.loop import climb
from gaussmix.em.options import Options
from gaussmix.em.tuning.degeneracy import ONE_ROW
from gaussmix.em.tuning.rounding import shows_top_ups
from gaussmix.fitting.fit import fit_mixture
from gaussmix.fitting.many import Batch, Method
from gaussmix.fitting.record import RUNNERS_UP, row_counts, runner_up
from gaussmix.fitting.wild import may_have_wild_rows
from gaussmix.notices import range_edge_warnings
from gaussmix.parameters.criteria import criteria
from gaussmix.search.effort import EFFORT
from gaussmix.search.many import SetSearch


def em_method(options: Options) -> Method:
    return Method(lambda rows, rng: fit_mixture(rows, options, rng).mixture, functools.partial(_fit_batch, options))


def searched(options: Options, batch: Batch, serves_all: bool = False) -> SetSearch:
    survey = batch.rows.survey
    settings = options.settings_on(batch.scales.floor, survey.mass, survey.n_observations)
    search = SetSearch(
        batch.rows, batch.scales, settings, options.criterion, options.n_init, options.max_iter, batch.seed
    )
    search.run(batch.families, batch.counts, serves_all)
    return search


def rows_record(batch: Batch, sets: Array) -> Iterator[dict[str, float]]:
    """What a fit's record says of the rows of each of these sets."""
    columns = batch.rows.lengths, batch.rows.survey.mass, batch.n_blank
    for n_rows, mass, n_blank in zip(*(column[sets].tolist() for column in columns), strict=True):
        yield row_counts(n_rows, mass, 0, n_blank)


def _needs_own_fit(fits: Fits, batch: Batch, options: Options) -> Array:
    """Whether a set's fit would get a warning, be refitted without wild rows, or go on to more components."""
    sets, k = fits.lineup.sets, fits.lineup.sizes[0]
    least_rows = fits.statistics.weights.reshape(-1, k).min(axis=1) * batch.rows.survey.n_observations[sets]
    is_odd = fits.is_degenerate | ~fits.converged | (least_rows < ONE_ROW)
    if is_auto(options.n_components) and k >= EFFORT.first_range - 1:
        return np.ones(len(sets), bool)
    if options.sets_wild_rows_aside and len(plain := np.flatnonzero(~is_odd)):
        is_odd[plain] = may_have_wild_rows(take(fits, plain), batch.rows.only(sets[plain]))
    return is_odd


def _with_plain_likelihoods(fits: Fits, rows: SetRows, search: SetSearch) -> Fits:
    """Users are told the likelihood of the rows as recorded. Only the criteria go on paying for top-ups."""
    if not fits.tunings.top_ups.any():
        return fits
    plain = climb(rows, fits.resumed(0), search.settings)
    return fits._replace(
        log_likelihoods=plain.log_likelihoods,
        label_entropies=plain.label_entropies,
        rounding_costs=fits.rounding_costs + (plain.log_likelihoods - fits.log_likelihoods),
    )


def _runners_up(search: SetSearch, ranking: Array) -> list[list[dict[str, object]]]:
    """For each set."""
    models, fits, others = list(search.best), search.best.values(), ranking[1 : 1 + RUNNERS_UP]
    values = np.take_along_axis(np.array([search.values(model) for model in models]), ranking, axis=0)
    flags = ([own.is_degenerate for own in fits], [own.converged for own in fits])
    columns = (
        others,
        values[1 : 1 + RUNNERS_UP] - values[0],
        *(np.take_along_axis(np.array(f), others, 0) for f in flags),
    )
    return [
        [runner_up(*models[m], *rest) for m, *rest in zip(*own, strict=True) if rest[0] < np.inf]
        for own in zip(*(column.T.tolist() for column in columns), strict=True)
    ]


def _fit_batch(options: Options, batch: Batch) -> list[Mixture | None]:
    search = searched(options, batch)
    ranking, found = search.ranking(), list[Mixture | None]([None] * batch.rows.n_sets)
    runners_up, counts = _runners_up(search, ranking), None if is_auto(options.n_components) else batch.counts
    for m, ((family, k), every) in enumerate(search.best.items()):
        if not len(sets := np.flatnonzero(ranking[0] == m)):
            continue
        if not len(sets := sets[~_needs_own_fit(take(every, sets), batch, options)]):
            continue
        fits = _with_plain_likelihoods(take(every, sets), batch.rows, search)
        values = criteria(
            fits.log_likelihoods - fits.rounding_costs,
            fits.label_entropies,
            family.n_parameters(k),
            search.masses[sets],
        )
        shown = shows_top_ups(fits.params, fits.tunings.top_ups).reshape(len(sets), k, -1).any(axis=1)
        columns = fits.log_likelihoods, *values.values(), fits.n_steps, fits.tunings.strengths, shown, sets
        warnings = list(map(str, range_edge_warnings(k, counts)))
        records = [
            {
                "method": "em",
                "covariance_type": family.name,
                **of_rows,
                "log_likelihood": log_likelihood,
                "n_parameters": family.n_parameters(k),
                "bic": bic,
                "aic": aic,
                "icl": icl,
                "criterion": options.criterion,
                "n_iter": n_steps,
                "converged": True,
                "degenerate": False,
                "rounded_columns": [j for j, is_shown in enumerate(own_shown) if is_shown],
                "n_models": len(search.best),
                "prior_strength": strength,
                "runners_up": runners_up[s],
                "warnings": warnings,
            }
            for of_rows, log_likelihood, bic, aic, icl, n_steps, strength, own_shown, s in zip(
                rows_record(batch, sets), *(column.tolist() for column in columns), strict=True
            )
        ]
        means = fits.params.means.reshape(len(sets), k, -1)
        order = np.lexsort(means.transpose(2, 0, 1)[::-1]) + k * np.arange(len(sets))[:, None]
        mixtures = Mixture._many_from_parameters(
            fits.params[order.ravel()], family, [batch.names[s] for s in sets.tolist()], records
        )
        for s, mixture in zip(sets.tolist(), mixtures, strict=True):
            found[s] = mixture
    return found
