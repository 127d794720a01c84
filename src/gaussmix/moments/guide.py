"""The guide: EM's fit to a pilot sample. It settles the family and k, and says where test functions should go."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.distribution.modes import find_modes
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.fitting.fit import fit_mixture
from gaussmix.moments.junk import count_within_halos, in_far_tails, is_junk
from gaussmix.parameters.families import Family
from gaussmix.parameters.noise import Noise
from gaussmix.search.background import box_widths

_LEAST_PILOT = 4000  # rows: a group with 0.5% of the data still has 20 of them
_PILOT_PER_COMPONENT = 200
_MOST_TRIMS = 4  # each of which takes a power-law tail of junk in by several times
_NO_ROW = 0.5  # rows. A background that takes less leaves the plain fit.
_SMALL_MISFIT = 0.05  # nats for each row, times √d. A Gaussian loses that on a column of Student's t with 5 degrees.
_FAINT_DIP = 0.01  # Any peak counts that is more than rounding.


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
    return Pilot(rows, sample._replace(weights=sample.frequencies))


def fit_by_em(
    rows: Rows, family: Family, counts: list[int] | None, noise: bool | str, rng: np.random.Generator
) -> Mixture:
    """By BIC, but without components that overlap, add no peak, and only mend a small misfit in the groups' shapes."""
    result = fit_mixture(rows, Options(counts or "auto", family.name, noise=noise), rng)
    tried, likelihoods = result.selection["n_components"], result.selection["log_likelihood"]
    loss = (result.fit.log_likelihood - likelihoods) / rows.survey.mass
    is_enough = (tried < result.fit.k) & (loss < _SMALL_MISFIT * math.sqrt(family.d))
    is_enough &= result.selection["icl"] < result.mixture._fit["icl"]  # In many columns, distinct groups share peaks.
    if is_enough.any():
        is_enough &= tried >= len(find_modes(result.mixture._density, _FAINT_DIP)[0])
    if is_enough.any():
        result = fit_mixture(rows, Options(int(tried[is_enough].min()), family.name, noise=noise), rng)
    return result.mixture


def _as_spheres(pilot: Pilot, mixture: Mixture, noise: bool | str, rng: np.random.Generator) -> Mixture:
    options = Options(
        mixture.n_components,
        "spherical",
        noise=noise,
        weights_init=mixture.weights,
        means_init=mixture.means,
        precisions_init=1 / mixture.variances.mean(axis=1),
    )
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


class _Lead(NamedTuple):
    mixture: Mixture
    core: Pilot  # the rows that it is of
    noise: bool | str  # the option that suits them
    counts: list[int] | None


def _beside_junk(pilot: Pilot, family: Family, counts: list[int] | None, rng: np.random.Generator) -> _Lead:
    """A first fit, with a background only if there is junk."""
    core, mixture = pilot, fit_by_em(pilot.rows, family, counts, True, rng)
    if counts is None or len(counts) > 1:
        k = count_within_halos(pilot, mixture)
        if k < mixture.n_components and k in (counts or [k]):
            counts, mixture = [k], fit_by_em(pilot.rows, family, [k], True, rng)
    for trims in range(_MOST_TRIMS):
        probabilities = mixture._with_noise.noise_probabilities(core.rows)
        if probabilities.sum() < _NO_ROW:
            break
        if not trims and not is_junk(pilot, probabilities):
            return _Lead(fit_by_em(pilot.rows, family, counts, "auto", rng), pilot, "auto", counts)
        is_far = in_far_tails(core, probabilities)
        if not is_far.any() or (~is_far).sum() < max(counts or [1]):
            break
        core = core.only(~is_far)
        mixture = fit_by_em(core.rows, family, counts, True, rng)
    return _Lead(mixture, core, True, counts)


def fit_guide(pilot: Pilot, families: list[Family], counts: list[int] | None, rng: np.random.Generator) -> Guide:
    """`families` is one, or the first few of spherical, diag and full.

    Diagonal covariances then lead, since the columns' units do not matter to them. Spheres may only simplify their fit.
    """
    first, core, option, counts = _beside_junk(pilot, families[:2][-1], counts, rng)
    fits = [_as_spheres(core, first, option, rng), first] if len(families) > 1 else [first]
    # Where k is chosen, spare diagonal components can line up along a group and hide its correlations.
    if len(families) > 2 and (counts is None or len(counts) > 1 or _shows_correlations(core, first)):
        fits.append(fit_by_em(core.rows, families[2], counts, option, rng))
    best = min(fits, key=lambda fit: (fit._fit["degenerate"], fit._fit["bic"]))
    noise, kept = best._noise or Noise(0.0, box_widths(pilot.rows, pilot)), core.mass / pilot.mass
    if core is not pilot:  # The trimmed rows add to the junk's share, but not to its level.
        share = 1 - kept + kept * noise.share
        noise = Noise(share, noise.log_widths, math.log(share / (kept * noise.share)))
    elif option is True and noise.share * pilot.n < _NO_ROW:
        noise = noise._replace(share=0.0)
    return Guide(best, noise, pilot.n)
