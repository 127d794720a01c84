"""Finding the positive columns whose logs a mixture would fit far better."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.em.options import Options
from gaussmix.em.pilot import GLANCE
from gaussmix.fitting.fit import fit_mixture

_LEAST_GAIN = 0.1  # nats for each row, which a log-normal reaches when its quartiles are nearly a factor of 3 apart
_BY_CHANCE = 5  # nats in all
_MOST_TRIED = 6  # columns, the most skewed first


def _two_component_score(values: Array, weights: Array) -> float:
    """Two, so that a small group far to the right is not taken for a tail."""
    options = Options([1, 2], "V", noise=False)
    return -fit_mixture(ArrayRows(values[:, None], weights), options, np.random.default_rng(0)).mixture._fit["bic"] / 2


def skewed_columns(rows: Rows) -> list[int]:
    sample = rows.sample(GLANCE, np.random.default_rng(0))
    values, weights, found = sample.values, sample.frequencies, []
    with np.errstate(all="ignore"):
        logs = np.log(values)
        by_one = np.log(np.nanvar(values, axis=0) / np.nanvar(logs, axis=0)) / 2 - np.nanmean(logs, axis=0)
    is_candidate = ~(values <= 0).any(axis=0) & (by_one > _LEAST_GAIN) & np.isfinite(by_one)
    for j in sorted(np.flatnonzero(is_candidate).tolist(), key=lambda j: -by_one[j])[:_MOST_TRIED]:
        is_seen = ~np.isnan(values[:, j])
        raw, logged, own = values[is_seen, j], logs[is_seen, j], weights[is_seen]
        gain = _two_component_score(logged, own) - own @ logged - _two_component_score(raw, own)
        if gain > _LEAST_GAIN * own.sum() + _BY_CHANCE:
            found.append(j)
    return sorted(found)
