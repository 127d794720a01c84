"""Widths that errors or intervals hide: a fit in which the component is half as wide is as likely."""

import functools

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows, Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.data.rows.extras import blurs
from gaussmix.em.loop import run_em
from gaussmix.em.records import Settings, Start
from gaussmix.estep.base import EStep
from gaussmix.estep.density import Density
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters

_STEPS = 12  # for the other parameters to make up for the change
_AS_LIKELY = 0.5  # nats, which is one standard error


def _count_blurred(e_step: EStep, deviations: Array, block: Block) -> Summary:
    """Each component's weight of rows; and in each column, that of those blurred beyond its width, and without end."""
    shares, own = e_step.responsibilities(block) * counted_weights(block)[:, None], blurs(block.extras)
    wider = np.array([share @ (own > width) for share, width in zip(shares.T, deviations, strict=True)])
    return shares.sum(axis=0), wider, shares.T @ np.isinf(own)


def _halved(family: Family, params: Parameters, c: int, j: int) -> Parameters:
    """With whatever the family ties to that width."""
    scales = np.ones(params.means.shape)
    scales[c if family.own_share else slice(None), slice(None) if family.is_spherical else j] = 0.5
    result = params.copy()
    result.covariances[:] *= scales[:, :, None] * scales[:, None] if params.layout.full else scales**2
    return result


def find_unresolved(rows: Rows, family: Family, params: Parameters) -> tuple[Array, Array]:
    """As (k, d): the means, and the variances, that the rows do not determine. A mean is such beyond a limit."""
    density = Density(params)
    count = functools.partial(_count_blurred, density.e_step(rows), np.sqrt(params.variances))
    masses, blurred, endless = rows.reduce(count, density.cost)
    suspects, found = np.argwhere(blurred > masses[:, None] / 2).tolist(), np.zeros(blurred.shape, bool)
    if suspects:
        points = [params, *(_halved(family, params, c, j) for c, j in suspects)]
        settings = Settings(np.zeros(family.d + 1), tolerance=0.0)
        own, *others = run_em(rows, [Start(family, _STEPS, params=point) for point in points], settings)
        nat = rows.survey.mass / rows.survey.n_observations
        for (c, j), other in zip(suspects, others, strict=True):
            stays_narrow = other.params.variances[c, j] < params.variances[c, j] / 2
            found[c, j] = stays_narrow and other.log_likelihood > own.log_likelihood - _AS_LIKELY * nat
    return found & (endless > masses[:, None] / 2), found
