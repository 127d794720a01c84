"""Starts for a model that the sketch has no guide for: EM's fits to stand-ins for the rows."""

import numpy as np

from gaussmix.arrays import read_only
from gaussmix.data.rows.array import ArrayRows
from gaussmix.moments.guide import fit_by_em, pilot_size
from gaussmix.moments.sketch import Sketch
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters

_DESERTED = 0.1  # of a scale's mean moment. A centre with less is not among the rows.


def _stand_ins(sketch: Sketch, rng: np.random.Generator) -> list[ArrayRows]:
    """Draws from the guide or, without one, the centres: taken for a sample of the rows, and for a grid."""
    size = pilot_size(None)
    if sketch._guide is not None:
        return [ArrayRows(sketch._guide.mixture.sample(size, rng)[0])]
    scales, moments = sketch.scales.reshape(len(sketch.scales), -1)[:, 0], sketch.moments
    levels = np.unique(np.round(2 * np.log2(scales)), return_inverse=True)[1]
    heights = moments / (np.bincount(levels, moments) / np.bincount(levels) + 1e-300)[levels]
    some = rng.permutation(len(heights))[:size]

    centres, counts = read_only(sketch.centers[some]), heights[some] + 1e-12
    kept = np.minimum(counts, _DESERTED)
    return [
        ArrayRows(centres, kept / kept.mean()),
        ArrayRows(centres, counts * min(sketch._n_rows, size) / counts.sum()),
    ]


def find_starts(sketch: Sketch, family: Family, counts: list[int] | None, rng: np.random.Generator) -> list[Parameters]:
    return [fit_by_em(rows, family, counts, False, rng)._density.params for rows in _stand_ins(sketch, rng)]
