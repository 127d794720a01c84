"""The bootstrap of a moment fit: one read makes every replicate's sketch, and each is refitted without the rows."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.distribution.mixture import Mixture
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.inference.uncertainty import Bootstrap, Resampler, resamplers
from gaussmix.moments.guide import refuse_gaps
from gaussmix.moments.sketch import Sketch
from gaussmix.moments.solve import Solver


def _replicate_sums(functions: SphericalTestFunctions, draws: Sequence[Resampler], block: Block) -> Summary:
    """The first line is of the rows as they are."""
    from scipy.spatial.distance import cdist

    own = counted_weights(block)
    kept = own > 0
    refuse_gaps(block.values[kept])
    distances = cdist((block.values[kept] - functions.origin) / functions.units, functions.centres, "sqeuclidean")
    weights = np.stack([own, *(draw(block) for draw in draws)])[:, kept]
    return weights @ np.exp(np.maximum(distances / (-2 * functions.squares), -300)), weights.sum(axis=1)


def bootstrap_moments(
    rows: Rows, fitted: Mixture, kind: str, sketch: Sketch, count: int, rng: np.random.Generator
) -> Bootstrap:
    """A replicate's departure from the rows' moments is added to the fit's own moments, so that misfit cancels."""
    solver, draws, info = Solver(sketch, kind), resamplers(count, rows.n_rows, False, rng), fitted._fit
    sums, masses = rows.reduce(
        functools.partial(_replicate_sums, solver.functions, draws), len(solver.observed) * (10 + count / 8)
    )
    moments, centre = sums / masses[:, None], solver.model_of(fitted._density.params, info.get("outlier_fraction", 0))
    # The part of the fit that rests on the guide is only as precise as the pilot's rows make it.
    surplus = max(sketch._n_rows / sketch._guide.n_rows - 1, 0) if sketch._guide else 0
    departures = (moments[1:] - moments[0]) * math.sqrt(1 + info.get("guide_share", 0) ** 2 * surplus)
    weighting, expected = solver.weighting(centre), centre.moments(solver.functions)
    fits = [solver.probe(expected + departure, weighting, centre, centre).model for departure in departures]
    return Bootstrap(fitted, solver.family, [fit.to_parameters(solver.functions) for fit in fits])
