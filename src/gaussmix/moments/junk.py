"""Whether the rows that a flat background takes are junk. Each comes with its probability of being taken.

On real tables a background takes the groups' tails, or a whole diffuse class. So they count as junk only if they
surround the other rows, or fill their box evenly.
"""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.pilot import Pilot

_MOST_JUNK = 0.5  # Beyond it, the family does not suit the data, and a flat box only suits it less badly.
_HARMLESS = 0.01  # of the rows. So small a background holds no class of note, and too few rows to show their shape.
_SURE = 0.99  # A Gaussian's own tail is not given to the background so surely.
_LEAST_SURE_ROWS = 8  # For fewer, the engine has its own test of wild rows.
_EDGES = 0.01, 0.99  # the quantiles at which the groups end, in each column
_AROUND = 0.15  # of the junk, beyond each edge. Even junk has that in a box 1.4 times as wide as the groups.
_KOLMOGOROV = 1.36  # over √n, the gap from the even distribution that chance exceeds one time in 20
_HALO = 4  # times the median row's component's width. Real groups seldom differ by so much in every column.
_FENCE = 2  # interquartile ranges from the junk's median. Even junk ends at 1; longer tails are cut there.


def _quantiles(values: Array, weights: Array, levels: tuple[float, ...]) -> Array:
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")


def _surrounds(values: Array, junk: Array, others: Array) -> bool:
    low, high = _quantiles(values, others, _EDGES)
    return bool(np.minimum(junk @ (values < low), junk @ (values > high)).mean() > _AROUND * junk.sum())


def _is_even(values: Array, junk: Array, count: float) -> bool:
    """In the average column. A sample too small to tell a quarter of the box from half of it shows nothing."""
    order, limit = np.argsort(values, axis=0), _KOLMOGOROV / math.sqrt(count)
    places = (np.take_along_axis(values, order, axis=0) - values.min(axis=0)) / np.ptp(values, axis=0)
    return bool(np.abs(np.cumsum(junk[order], axis=0) / junk.sum() - places).max(axis=0).mean() < limit < 0.25)


def is_junk(pilot: Pilot, probabilities: Array) -> bool:
    values, junk = pilot.values[:, np.ptp(pilot.values, axis=0) > 0], pilot.weights * probabilities
    if (probabilities > _SURE).sum() < _LEAST_SURE_ROWS or junk.sum() > _MOST_JUNK * pilot.mass:
        return False
    if junk.sum() < _HARMLESS * pilot.mass:
        return True
    return _surrounds(values, junk, pilot.weights - junk) or _is_even(values, junk, probabilities.sum())


def count_within_halos(pilot: Pilot, mixture: Mixture) -> int:
    """The number of components, less very wide ones that hold junk. BIC buys those where junk is not flat."""
    sizes = 0.5 * np.log(mixture.variances).mean(axis=1)
    is_wide = sizes > _quantiles(sizes, mixture.weights, (0.5,)) + math.log(_HALO)
    if is_wide.any():
        shares = np.asarray(mixture._density.score(pilot.values, with_responsibilities=True).responsibilities)
        in_groups = shares[:, ~is_wide].sum(axis=1) * (1 - mixture._with_noise.noise_probabilities(pilot.rows))
        if is_junk(pilot, 1 - in_groups.clip(0, 1)):
            return int((~is_wide).sum())
    return mixture.n_components


def in_far_tails(pilot: Pilot, probabilities: Array) -> Array:
    """The junk rows that stretch the box, and so thin the background where most of the junk is."""
    low, middle, high = _quantiles(pilot.values, pilot.weights * probabilities, (0.25, 0.5, 0.75))
    reach = (np.abs(pilot.values - middle) / (high - low + np.sqrt(pilot.floor[:-1]))).max(axis=1) * (
        probabilities > _SURE
    )
    return reach > (1 if reach.max() > _FENCE else np.inf)
