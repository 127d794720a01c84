"""The guide: EM's fit to a pilot sample. It settles the family and k, and says where test functions should go."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.distribution.modes import find_modes
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.fitting.fit import fit_mixture
from gaussmix.parameters.families import Family
from gaussmix.parameters.noise import Noise
from gaussmix.search.background import box_widths

_LEAST_PILOT = 4000  # rows: a group with 0.5% of the data still has 20 of them
_PILOT_PER_COMPONENT = 200
_MOST_JUNK = 0.5  # Beyond it, the family does not suit the data, and a flat box only suits it less badly.
_FAR = 2  # times the groups' joint spread, which their own tails do not reach
_SMALL_MISFIT = 0.02  # nats for each row: what a Gaussian loses on Student's t with 8 degrees of freedom


@dataclass(frozen=True)
class Guide:
    mixture: Mixture
    noise: Noise  # Its share is 0 where the pilot had no junk.
    n_rows: float  # of the pilot
    moments: Array | None = None  # the pilot's own


def refuse_gaps(values: Array) -> None:
    if np.isnan(values).any():
        raise ValueError(
            "The data has missing values (NaN), and the method of moments needs whole rows. "
            "Use GaussianMixture (--method em), which fits through them."
        )


def pilot_size(k: int | None) -> int:
    return max(_LEAST_PILOT, _PILOT_PER_COMPONENT * (k or 0))


def draw_pilot(rows: Rows, size: int, rng: np.random.Generator) -> Pilot:
    sample = rows.sample(size, rng)
    if not len(sample.values):
        raise ValueError("Every row is empty or has zero weight, so there is nothing to fit.")
    refuse_gaps(sample.values)
    return Pilot(rows, sample._replace(weights=sample.weights / min(sample.weights.mean(), 1)))


def _spreads(values: Array, weights: Array) -> Array:
    return np.ptp(np.quantile(values, [0.25, 0.75], axis=0, weights=weights, method="inverted_cdf"), axis=0)


def _is_junk(pilot: Pilot, mixture: Mixture) -> bool:
    """Whether the rows that the background took are junk: spread evenly, or much more widely than the groups.

    On real tables it takes the groups' tails, or a whole diffuse class, and those are neither.
    """
    noise, values = mixture._noise, pilot.values
    if noise is None or noise.share > _MOST_JUNK:
        return False
    taken = pilot.weights * mixture._with_noise.noise_probabilities(pilot.rows)
    if taken.sum() < math.sqrt(pilot.mass):  # So few rows show no shape. The engine has a test for wild ones.
        return False
    variances = np.average((values - np.average(values, 0, taken)) ** 2, 0, taken) + pilot.floor[:-1]
    is_even = noise.log_widths.sum() < 0.5 * np.log(2 * math.pi * math.e * variances).sum()  # than a Gaussian
    return bool(is_even or (_spreads(values, taken) >= _FAR * _spreads(values, pilot.weights - taken)).all())


def fit_by_em(
    rows: Rows, family: Family, counts: list[int] | None, noise: bool | str, rng: np.random.Generator
) -> Mixture:
    """By BIC, but without components that add no peak and only mend a small misfit in the groups' shapes."""
    result = fit_mixture(rows, Options(counts or "auto", family.name, noise=noise), rng)
    tried, likelihoods = result.selection["n_components"], result.selection["log_likelihood"]
    loss = (result.fit.log_likelihood - likelihoods) / rows.survey.mass
    is_enough = (tried < result.fit.k) & (loss < _SMALL_MISFIT * family.d)
    if is_enough.any():
        is_enough &= tried >= len(find_modes(result.mixture._density, 0.0)[0])
    if is_enough.any():
        result = fit_mixture(rows, Options(int(tried[is_enough].min()), family.name, noise=noise), rng)
    return result.mixture


def _as_spheres(pilot: Pilot, mixture: Mixture, noise: bool | str, rng: np.random.Generator) -> Mixture:
    start = {"weights_init": mixture.weights, "means_init": mixture.means}
    precisions = 1 / mixture.variances.mean(axis=1)
    options = Options(mixture.n_components, "spherical", noise=noise, precisions_init=precisions, **start)
    return fit_mixture(pilot.rows, options, rng).mixture


def _shows_correlations(pilot: Pilot, mixture: Mixture) -> bool:
    """Whether AIC would pay for them within the components' own rows. If not, a search is not worth its cost."""
    k, d = mixture.means.shape
    labels = mixture._density.score(pilot.values).labels.astype(np.intp)
    if mixture._noise:
        labels[mixture._with_noise.noise_probabilities(pilot.rows) > 0.5] = k
    groups = pilot.statistics(labels, k + 1, True)[:k]
    groups = groups[groups.weights * pilot.n > d]
    groups.variances[:] += pilot.floor[:-1]
    gains = np.log(groups.variances).sum(axis=1) - np.linalg.slogdet(groups.covariances)[1]
    return not len(groups) or bool(pilot.mass * groups.weights @ gains > len(groups) * d * (d - 1))


def fit_guide(pilot: Pilot, families: list[Family], counts: list[int] | None, rng: np.random.Generator) -> Guide:
    """`families` is one, or the first few of spherical, diag and full.

    Diagonal covariances then lead, since the columns' units do not matter to them. Spheres may only simplify their fit.
    """
    first = families[:2][-1]
    noise: bool | str = True
    mixture = fit_by_em(pilot.rows, first, counts, noise, rng)
    if not _is_junk(pilot, mixture):
        noise = "auto"
        mixture = fit_by_em(pilot.rows, first, counts, noise, rng)
    fits = [_as_spheres(pilot, mixture, noise, rng), mixture] if len(families) > 1 else [mixture]
    if len(families) > 2 and _shows_correlations(pilot, mixture):
        fits.append(fit_by_em(pilot.rows, families[2], counts, noise, rng))
    best = min(fits, key=lambda fit: (fit._fit["degenerate"], fit._fit["bic"]))
    return Guide(best, best._noise or Noise(0.0, box_widths(pilot.rows, pilot)), pilot.n)
