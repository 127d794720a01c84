"""The peaks of a mixture's density, and which components share each."""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.estep.density import Density
from gaussmix.parameters.layout import Parameters
from gaussmix.parameters.neighbours import near_pairs

# Of the lower peak's height. Components that share a skewed group leave ripples of up to a fifth. Two equal
# Gaussians dip so far at 2.75 standard deviations apart.
NEGLIGIBLE_DIP = 0.25
_MOST_STEPS, _SETTLED = 300, 1e-12  # The second is a squared step, in standard deviations.
_NEIGHBOURS, _POINTS = 12, 17  # of each peak, and on the line to each, where a dip is looked for


def _ascend(density: Density) -> Array:
    """From each mean to its peak, by the fixed point x = (Σ r P)⁻¹ Σ r P μ (Li, Ray and Lindsay 2007)."""
    means, whiteners, is_full = density.params.means, density.factors.whiteners, density.params.layout.full
    precisions = whiteners.mT @ whiteners if is_full else whiteners**2
    origin = density.params.weights @ means
    pulls = np.einsum("kij,kj->ki" if is_full else "ki,ki->ki", precisions, means - origin)
    points, going = means.copy(), np.arange(len(means))
    for _ in range(_MOST_STEPS):
        shares = np.asarray(density.score(points[going], with_responsibilities=True).responsibilities)
        curvature, pull = np.tensordot(shares, precisions, 1), shares @ pulls
        moved = origin + (np.linalg.solve(curvature, pull[:, :, None])[:, :, 0] if is_full else pull / curvature)
        steps = ((moved - points[going]) ** 2 / density.params.variances[going]).sum(axis=1)
        points[going] = moved
        if not len(going := going[steps > _SETTLED]):
            break
    return points


def find_modes(density: Density, least_dip: float = NEGLIGIBLE_DIP) -> tuple[Array, Array]:
    """The peaks (g, d), in the order of their first components, and each component's peak (k,).

    A peak counts only if the density dips by `least_dip` of its height on the way to any higher one.
    """
    params, points = density.params, _ascend(density)
    heights = density.score(points).log_densities
    pairs = near_pairs(Parameters.of(params.weights, points, params.variances), _NEIGHBOURS)
    starts, ends = points[pairs[:, 0]], points[pairs[:, 1]]
    saddles = np.full(len(pairs), np.inf)
    for share in np.linspace(0, 1, _POINTS)[1:-1] if len(pairs) else ():
        saddles = np.minimum(saddles, density.score(starts + share * (ends - starts)).log_densities)
    # From the highest saddle down, a hill joins its higher neighbour unless it stands clear of their saddle.
    summits = np.arange(len(points))
    for i in np.argsort(-saddles, kind="stable").tolist():
        lower, higher = sorted(summits[pairs[i]], key=lambda c: (heights[c], -c))
        if saddles[i] - heights[lower] > math.log1p(-least_dip):
            summits[summits == lower] = higher
    peaks = list(dict.fromkeys(summits.tolist()))
    places = {summit: place for place, summit in enumerate(peaks)}
    return points[peaks], np.array([places[summit] for summit in summits.tolist()])
