"""The bootstrap of a moment fit: one read makes every replicate's sketch, and each is refitted without the rows."""

import functools
from collections.abc import Sequence

import numpy as np

from gaussmix.model.mixture import Mixture
from gaussmix.model.spheres import Spheres
from gaussmix.model.uncertainty import Bootstrap, Resampler, resamplers
from gaussmix.moments.design import refuse_gaps
from gaussmix.moments.newton import gauss_newton
from gaussmix.moments.sketch import Sketch
from gaussmix.moments.solve import Solver
from gaussmix.rows.base import Rows, Summary
from gaussmix.rows.block import Block, counted_weights


def _replicate_sums(spheres: Spheres, draws: Sequence[Resampler], block: Block) -> Summary:
    from scipy.spatial.distance import cdist

    kept = counted_weights(block) > 0
    refuse_gaps(block.values[kept])
    distances = cdist((block.values[kept] - spheres.origin) / spheres.units, spheres.centres, "sqeuclidean")
    weights = np.stack([draw(block) for draw in draws])[:, kept]
    return weights @ np.exp(np.maximum(distances / (-2 * spheres.squares), -300)), weights.sum(axis=1)


def bootstrap_moments(
    rows: Rows, fitted: Mixture, kind: str, sketch: Sketch, count: int, rng: np.random.Generator
) -> Bootstrap:
    solver, draws = Solver(sketch, kind, rng), resamplers(count, rows.n_rows, False, rng)
    sums, masses = rows.reduce(
        functools.partial(_replicate_sums, solver.spheres, draws), len(solver.observed) * (10 + count / 8)
    )
    centre = solver.reweigh(solver.with_amounts(fitted._density.params)).blobs
    fits = [
        gauss_newton(solver.spheres, moments, solver.weighting, centre, 30, 0.1).blobs.to_packed(solver.spheres)
        for moments in sums / masses[:, None]
    ]
    return Bootstrap(fitted, solver.family, fits)
