"""Starts for a model that the sketch has no guide for: EM's fits to stand-ins for the rows."""

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.moments.guide import fit_by_em, pilot_size
from gaussmix.moments.sketch import Sketch
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters

_DESERTED = 0.1  # of a scale's mean moment. A centre with less is not among the rows.


def _stand_ins(sketch: Sketch, rng: np.random.Generator) -> list[ArrayRows]:
    """Draws from the guide or, without one, the centres: taken for a grid, and for a sample of the rows."""
    size = pilot_size(None)
    if sketch._guide is not None:
        return [ArrayRows(sketch._guide.mixture.sample(size, rng)[0])]
    scales, moments = sketch.scales.reshape(len(sketch.scales), -1)[:, 0], sketch.moments
    levels = np.unique(np.round(2 * np.log2(scales)), return_inverse=True)[1]
    heights = moments / (np.bincount(levels, moments) / np.bincount(levels) + 1e-300)[levels]
    some = rng.permutation(len(heights))[:size]

    def weighted(weights: Array) -> ArrayRows:
        return ArrayRows(read_only(sketch.centers[some]), (weights[some] + 1e-12) / weights[some].mean())

    return [weighted(np.minimum(heights, _DESERTED)), weighted(heights)]


def find_starts(sketch: Sketch, family: Family, counts: list[int] | None, rng: np.random.Generator) -> list[Parameters]:
    """They all have the number of components that the first stand-in chooses."""
    starts: list[Parameters] = []
    for rows in _stand_ins(sketch, rng):
        starts.append(fit_by_em(rows, family, [len(starts[0])] if starts else counts, False, rng)._density.params)
    return starts
