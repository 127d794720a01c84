"""Runs of variational Bayes for a search, which ranks them by their bound and counts only the components in use."""

from collections.abc import Sequence

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.em.batch import Fits, Starts
from gaussmix.em.lineup import Lineup
from gaussmix.em.loop import climb, run_em
from gaussmix.em.records import Fit, Settings, Start
from gaussmix.em.variational import Posteriors

_GONE = 1e-6  # rows. A component that has begun to empty falls far below this within a few steps.


def _heaviest_first(start: Start) -> Start:
    """Under a Dirichlet process that order has the highest bound."""
    order = np.argsort(-start.point.weights, kind="stable")
    statistics, params = start.statistics, start.params
    return start._replace(statistics=statistics and statistics[order], params=params and params[order])


def run_pruning(rows: Rows, starts: Sequence[Start], settings: Settings) -> list[Fit]:
    """Each fit's statistics are those that its bound belongs to, and its `log_likelihood` is that bound."""
    assert settings.hyperparameters is not None
    fits, mass = run_em(rows, [_heaviest_first(start) for start in starts], settings), rows.survey.mass
    for i, fit in enumerate(fits):
        if fit.failed:
            continue
        weights, bound = fit.statistics.weights, fit.trace[-1]
        kept = np.argsort(-weights, kind="stable")[: max(int((weights * mass > _GONE).sum()), 1)]
        if kept.tolist() != list(range(fit.k)):
            both = Posteriors(
                settings.hyperparameters, Lineup.of([fit.family] * 2, [fit.k, len(kept)]), mass, settings.ridge
            )
            before, after = both.log_normalisers(fit.statistics[np.append(np.arange(fit.k), kept)])
            bound += after - before
        fits[i] = fit._replace(
            params=fit.params[kept],
            statistics=fit.statistics[kept],
            log_likelihood=bound,
            log_evidence=bound,
            trace=np.append(fit.trace[:-1], bound),
        )
    return fits


def climb_heaviest_first(rows: Rows, starts: Starts, settings: Settings) -> Fits:
    """For one batch, whose models keep their sizes. Each fit's `log_evidence` is its bound."""
    lineup = starts.lineup
    order = np.lexsort((-starts.params.weights, lineup.each(np.arange(len(lineup)))))
    fits = climb(rows, starts._replace(statistics=starts.statistics[order], params=starts.params[order]), settings)
    return fits._replace(log_evidences=np.where(fits.log_evidences > -np.inf, fits.objectives, -np.inf))
