"""The bootstrap of a moment fit: one read makes every replicate's sketch, and each is refitted without the rows."""

import functools
from collections.abc import Sequence

import numpy as np

from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.distribution.mixture import Mixture
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.inference.uncertainty import Bootstrap, Resampler, resamplers
from gaussmix.moments.design import refuse_gaps
from gaussmix.moments.newton import gauss_newton
from gaussmix.moments.sketch import Sketch
from gaussmix.moments.solve import Solver


def _replicate_sums(functions: SphericalTestFunctions, draws: Sequence[Resampler], block: Block) -> Summary:
    from scipy.spatial.distance import cdist

    kept = counted_weights(block) > 0
    refuse_gaps(block.values[kept])
    distances = cdist((block.values[kept] - functions.origin) / functions.units, functions.centres, "sqeuclidean")
    weights = np.stack([draw(block) for draw in draws])[:, kept]
    return weights @ np.exp(np.maximum(distances / (-2 * functions.squares), -300)), weights.sum(axis=1)


def bootstrap_moments(
    rows: Rows, fitted: Mixture, kind: str, sketch: Sketch, count: int, rng: np.random.Generator
) -> Bootstrap:
    solver, draws = Solver(sketch, kind, rng), resamplers(count, rows.n_rows, False, rng)
    sums, masses = rows.reduce(
        functools.partial(_replicate_sums, solver.functions, draws), len(solver.observed) * (10 + count / 8)
    )
    centre = solver.reweigh(solver.with_amounts(fitted._density.params)).model
    fits = [
        gauss_newton(solver.functions, moments, solver.weighting, centre, 30, 0.1).model.to_parameters(solver.functions)
        for moments in sums / masses[:, None]
    ]
    return Bootstrap(fitted, solver.family, fits)
