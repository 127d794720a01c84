"""Entries of a fit's record, which users see as `fit_info` and in model files."""

from typing import Any

import numpy as np

from gaussmix.data.rows.base import Rows
from gaussmix.em.records import Fit
from gaussmix.estep.density import Density
from gaussmix.estep.intervals import window_share
from gaussmix.parameters.families import Family
from gaussmix.search.effort import EFFORT
from gaussmix.search.selection import Selection

RUNNERS_UP = 3


def row_counts(n_used: int, mass: float, n_partial: int, n_blank: int) -> dict[str, float]:
    return {"n_rows": n_used, "total_weight": mass, "n_partial_rows": n_partial, "n_blank_rows": n_blank}


def runner_up(family: Family, k: int, margin: float, is_degenerate: bool, converged: bool) -> dict[str, Any]:
    note = "degenerate" if is_degenerate else "" if converged else "not converged"
    return {"covariance_type": family.name, "n_components": k, "margin": margin, "note": note}


def runners_up(selection: Selection) -> list[dict[str, Any]]:
    best = selection.ranked()[0]
    return [
        runner_up(
            fit.family, fit.k, selection.value(fit) - selection.value(best), bool(fit.degeneracies), fit.converged
        )
        for fit in [fit for fit in selection.ranked(finished=False) if fit is not best][:RUNNERS_UP]
    ]


def families_left_out(
    asked: list[Family], tried: list[Family], selection: Selection, counts: list[int] | None
) -> dict[str, list[str]]:
    top = min(max(k for _, k in selection.fits), EFFORT.first_range)
    finished = {family for family, k in selection.fits if k >= top or counts is not None}
    left_out = {
        "unsupported_families": [family.name for family in asked if family not in tried],
        "dropped_families": [family.name for family in tried if family not in finished and counts is None],
    }
    return {key: names for key, names in left_out.items() if names}


def known_of_rows(rows: Rows, fit: Fit) -> dict[str, Any]:
    """What else was known of the rows."""
    known: dict[str, Any] = {f"has_{name}": True for name in rows.extra_shapes}
    if rows.window is not None:
        known["window"] = [[end if np.isfinite(end) else None for end in ends] for ends in rows.window.tolist()]
        known["window_share"] = window_share(Density(fit.params).factors, rows.window)
    return known
