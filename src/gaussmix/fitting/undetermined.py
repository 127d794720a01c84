"""Parameters that the rows say nothing about, because a group never has a column, or never has two together."""

import functools
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.estep.base import EStep
from gaussmix.estep.density import Density
from gaussmix.fitting.unresolved import find_unresolved
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters

# A component that lacks a column takes a few of its neighbours' rows and closes on them. They tell nothing of it.
_STRAY_ROWS, _STRAY_SHARE = 6, 0.05


class Undetermined(NamedTuple):
    means: Array  # (k, d)
    covariances: Array  # (k, d, d) for a family with axes, and otherwise (k, d)


def _count_observed(e_step: EStep, in_pairs: bool, block: Block) -> Summary:
    """The weight of the rows that each component wins, and of those that have each column or pair of columns."""
    components = np.arange(len(e_step.models.params))[:, None]
    wins = np.where(e_step.labels(block) == components, counted_weights(block), 0.0)
    seen = np.where(np.isnan(block.values), 0.0, 1.0)
    return wins.sum(axis=1), np.array([(seen.T * won) @ seen for won in wins]) if in_pairs else wins @ seen


def find_unobserved(rows: Rows, family: Family, params: Parameters) -> Undetermined | None:
    if not rows.survey.n_partial:
        return None
    density = Density(params)
    sizes, counts = rows.reduce(functools.partial(_count_observed, density.e_step(rows), family.full), density.cost)
    limits = np.minimum(_STRAY_ROWS * rows.survey.mass / rows.survey.n_observations, _STRAY_SHARE * sizes)
    is_lacking = (limits > counts.T).T
    means = np.diagonal(is_lacking, axis1=1, axis2=2) if family.full else is_lacking
    if family.is_spherical:  # Any column tells a sphere's variance.
        covariances = np.zeros(is_lacking.shape, bool)
    elif "V" in family.code[1:]:
        covariances = is_lacking
    else:  # Any component tells a shared shape.
        covariances = np.broadcast_to(is_lacking.all(axis=0), is_lacking.shape)
    return Undetermined(means, covariances) if means.any() or covariances.any() else None


def find_undetermined(rows: Rows, family: Family, params: Parameters) -> Undetermined | None:
    """Those, and the ones that errors or intervals hide."""
    found = find_unobserved(rows, family, params)
    if not rows.extra_shapes:
        return found
    means, variances = find_unresolved(rows, family, params)
    covariances = variances[:, :, None] | variances[:, None] if family.full else variances
    if found is not None:
        means, covariances = means | found.means, covariances | found.covariances
    return Undetermined(means, covariances) if covariances.any() or means.any() else None
