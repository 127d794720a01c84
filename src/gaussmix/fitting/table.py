"""The table of every model that was tried, with the columns that a latent profile analysis reports."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.extras import rows_of
from gaussmix.em.pilot import Pilot
from gaussmix.estep.density import Density
from gaussmix.parameters.criteria import reported_criteria
from gaussmix.parameters.families import Family
from gaussmix.search.selection import Selection

_MOST_ROWS = 50_000  # that are classified. A sample of so many gives a share to about 0.002.
_MOST_RESPONSIBILITIES = 2_000_000  # for one model, so that classifying stays a small part of a fit of any size


def _rows_to_classify(selection: Selection, rows: Rows, pilot: Pilot) -> Rows:
    size = min(_MOST_ROWS, _MOST_RESPONSIBILITIES // max(k for _, k in selection.fits))
    # A lone fit can be so quick that drawing another sample would show.
    source = pilot.rows if pilot.complete or len(selection.fits) == 1 else rows
    if source is pilot.rows and pilot.n <= size:
        return source
    return rows_of(source.sample(size, np.random.default_rng(0)), rows)


def table_of_fits(selection: Selection, families: Sequence[Family], rows: Rows, pilot: Pilot) -> dict[str, Any]:
    records, seen = [], _rows_to_classify(selection, rows, pilot)
    for family, k in sorted(selection.fits, key=lambda model: (families.index(model[0]), model[1])):
        fit = selection.fits[family, k]
        classes, n_parameters = Density(fit.params).classes(seen) if k > 1 else None, selection.n_parameters(fit)
        records.append(
            {
                "covariance_type": family.name,
                "n_components": k,
                "log_likelihood": fit.log_likelihood,
                "n_parameters": n_parameters,
                "prior_strength": fit.prior_strength,
                **selection.criteria(fit),
                **reported_criteria(fit.log_likelihood - fit.rounding_cost, n_parameters, selection.mass),
                "entropy": classes.relative_entropy if classes else 1.0,
                "smallest_class": classes.counts.min() / classes.counts.sum() if classes else 1.0,
                "converged": fit.converged,
                "degenerate": bool(fit.degeneracies),
            }
        )
    return {name: np.array([record[name] for record in records]) for name in records[0]}
