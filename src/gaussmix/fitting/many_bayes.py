"""What `fit_bayes` does for one data set, for a batch of them."""

import functools
from dataclasses import replace

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.batch import take
from gaussmix.em.options import Options
from gaussmix.em.tuning.degeneracy import NO_ROWS
from gaussmix.em.variational import Posteriors
from gaussmix.fitting.bayes import BayesPriors, check_bayes, expected_weights, fit_bayes, hyperparameters, prior_spreads
from gaussmix.fitting.many import Batch, Method
from gaussmix.fitting.many_em import rows_record, searched
from gaussmix.search.many_moves import SetMoves


def bayes_method(options: Options, priors: BayesPriors, may_lower: bool = False) -> Method:
    """With `may_lower`, a set that has fewer rows than components gets one for each row."""

    def fit_one(rows: Rows, rng: np.random.Generator) -> Mixture:
        most = min(options.n_components, max(rows.survey.n_used, 1)) if may_lower else options.n_components
        return fit_bayes(rows, replace(options, n_components=most), priors, rng).mixture

    check_bayes(options)
    return Method(fit_one, functools.partial(_fit_batch, options, priors))


def _fit_batch(options: Options, priors: BayesPriors, batch: Batch) -> list[Mixture | None]:
    """Every number of components up to the most is tried, since the others may be empty."""
    rows, (family,), (most,) = batch.rows, batch.families, batch.counts
    overall = SetMoves(rows, batch.scales, batch.seed).overall(family.layout)
    prior = hyperparameters(priors, most, family, *prior_spreads(overall, rows, batch.scales, family))
    search = searched(replace(options, hyperparameters=prior), batch._replace(counts=list(range(1, most + 1))))
    winners, found = search.ranking()[0], list[Mixture | None]([None] * rows.n_sets)
    for m, ((_, k), every) in enumerate(search.best.items()):
        least_rows = every.statistics.weights.reshape(-1, k).min(axis=1) * rows.survey.n_observations
        if not len(sets := np.flatnonzero((winners == m) & every.converged & (least_rows >= NO_ROWS))):
            continue
        fits = take(every, sets)
        posteriors = Posteriors(prior, fits.lineup, rows.survey.mass, search.settings.ridge)
        params = posteriors.parameters(fits.statistics)
        sizes = posteriors.sizes(params)
        params.weights[:] = expected_weights(
            prior, sizes.counts.reshape(-1, k), sizes.later_counts.reshape(-1, k)
        ).ravel()
        records = [
            {
                "method": "bayes",
                "covariance_type": family.name,
                **of_rows,
                "max_components": most,
                "lower_bound": bound,
                "n_iter": n_steps,
                "converged": True,
                "warnings": [],
            }
            for of_rows, bound, n_steps in zip(
                rows_record(batch, sets), fits.objectives.tolist(), fits.n_steps.tolist(), strict=True
            )
        ]
        mixtures = Mixture._many_from_parameters(params, family, [batch.names[s] for s in sets.tolist()], records)
        for s, mixture in zip(sets, mixtures, strict=True):
            found[s] = mixture
    return found
