"""Parameters that the rows say nothing about, because a group never has a column, or never has two together."""

import functools
from typing import NamedTuple

import numpy as np

from gaussmix.em.tuning.flaws import NO_ROWS
from gaussmix.model.density import Density
from gaussmix.model.families import Family
from gaussmix.rows.base import Rows, Summary
from gaussmix.rows.block import Array, Block, counted_weights


class Undetermined(NamedTuple):
    means: Array  # (k, d)
    covariances: Array  # (k, d, d) for a family with axes, and otherwise (k, d)


def _count_observed(density: Density, in_pairs: bool, block: Block) -> Summary:
    shares, seen = density.responsibilities(block) * counted_weights(block)[:, None], 1.0 * ~np.isnan(block.values)
    return (np.array([(seen.T * share) @ seen for share in shares.T]) if in_pairs else shares.T @ seen,)


def find_undetermined(rows: Rows, family: Family, params: Array) -> Undetermined | None:
    if not rows.survey.n_partial:
        return None
    density = Density(params, family.d)
    (counts,) = rows.reduce(functools.partial(_count_observed, density, family.full), density.cost)
    counts = counts * rows.survey.n_observations / rows.survey.mass
    means = (np.diagonal(counts, axis1=1, axis2=2) if family.full else counts) < NO_ROWS
    if family.code[1] == "I":  # Any column tells a sphere's variance.
        covariances = np.zeros(counts.shape, bool)
    elif "V" in family.code[1:]:
        covariances = counts < NO_ROWS
    else:  # Any component tells a shared shape.
        covariances = np.broadcast_to(counts.sum(axis=0) < NO_ROWS, counts.shape)
    return Undetermined(means, covariances) if means.any() or covariances.any() else None
