"""The default test functions, which are placed around a guide."""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_choice, check_count
from gaussmix.data.rows.base import Rows
from gaussmix.em.options import component_counts
from gaussmix.em.pilot import Pilot
from gaussmix.moments.guide import Guide, draw_pilot, fit_guide, pilot_size
from gaussmix.parameters.families import Family

COVARIANCE_TYPES = ("spherical", "diag", "full", "auto")
MOST_TEST_FUNCTIONS = 4000  # The solver's weights are a J × J matrix.
_MOST_PARAMETERS = 2 * MOST_TEST_FUNCTIONS // 3  # which leaves a third of the moments to measure the misfit
_LEAST_PER_COMPONENT = 48  # In few columns test functions are cheap, and more of them tell neighbours apart.
_PER_SHAPE_PARAMETER = 3
# The tight frames: each one's scale in local standard deviations, and how far it is set back from the neighbours.
# A search for the least asymptotic variance on overlapping spheres, in 10 and 30 columns, found them.
_FRAMES = (2.2, 0.17), (1.66, 0.15), (2.06, -0.46), (1.2, 0.48)
_FINE_FRAMES = *_FRAMES, (1.58, -0.17), (1.17, 0.3), (0.81, 1.05)  # They lose a quarter less to the likelihood.
_MANY_PILOTS = 10  # of rows, from which the guide no longer makes up for that loss, and reading outweighs solving
_TIGHTNESS = 0.15  # of a standard deviation in each column: near enough that differences act as derivatives
_OVERSPREAD = 0.7  # over d: further centres are spread more widely than the rows, to reach the tails in few columns
_SPREAD_WIDTHS = 0.8, 1.6, 0.8, 3.2  # of the further frames, an octave apart


def _check_size(family: Family, k: int) -> None:
    if family.n_parameters(k) > _MOST_PARAMETERS:
        raise ValueError(
            f"{k} {family.name} components in {family.d} columns have {family.n_parameters(k):,} parameters, and the "
            f"method of moments is limited to {_MOST_PARAMETERS:,}. Use a simpler covariance type, or EM."
        )


def _guide_within_limit(
    pilot: Pilot, families: list[Family], counts: list[int] | None, rng: np.random.Generator
) -> Guide:
    """The families are in order of size."""
    families = [family for family in families if family.n_parameters(max(counts or [1])) <= _MOST_PARAMETERS]
    guide = fit_guide(pilot, families, counts, rng)
    family, k = Family(guide.mixture._kind, pilot.d), guide.mixture.n_components
    if family.n_parameters(k) > _MOST_PARAMETERS and family in families[1:]:
        return _guide_within_limit(pilot, families[: families.index(family)], counts, rng)
    _check_size(family, k)
    return guide


def _frames(
    means: Array, c: int, root: Array, size: float, frames: Array, n_frames: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Centres and scales for component c, in frames of d + 1 that share a scale.

    Differences within a tight frame measure a shift in every direction, with little noise from the spread. A
    frame set back from the neighbours sees less of them. Further frames are spread like the rows.
    """
    d = means.shape[1]
    widths, setbacks = np.resize(frames, (n_frames, 2)).T
    tight = np.arange(n_frames) < len(frames)
    # A row's squared distance varies as √d, so a scale that grows as d^¼ weighs a group's rows as evenly in any d.
    widths = size * max(1, (d / 2) ** 0.25) * np.where(tight, widths, np.resize(_SPREAD_WIDTHS, n_frames))
    corners = np.append(np.linalg.qr(rng.standard_normal((d, d)))[0], np.zeros((1, d)), axis=0)
    corners = _TIGHTNESS * np.sqrt(d) * size * (corners - corners.mean(axis=0))
    scattered = (1 + _OVERSPREAD / d) * rng.standard_normal((n_frames, d + 1, d)) @ root.T
    gaps = means[c] - means
    away = gaps.T @ ((gaps**2).sum(axis=1) + size**2) ** -2.0  # mostly from the nearest neighbours
    away /= np.linalg.norm(away) + 1e-300
    away = np.outer(np.where(tight, setbacks, 0.0) * (widths**2 + size**2) / size, away)
    centres = means[c] + away[:, None] + np.where(tight[:, None, None], corners, scattered)
    return centres.reshape(-1, d), np.repeat(widths, d + 1)


def _place(
    guide: Guide, pilot: Pilot, n_rows: int, most: int | None, count: int | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Centres and scales. The centres are not rows, since a row would bias its own test function."""
    mixture, d = guide.mixture, pilot.d
    family, weights, k = Family(mixture._kind, d), mixture.weights, mixture.n_components
    # Bumps are stretched to the groups' typical width in each column, so that the columns' units do not matter.
    units = np.ones(d) if family.is_spherical else np.exp(0.5 * weights @ np.log(mixture.variances))
    sizes = np.sqrt((mixture.variances / units**2).mean(axis=1))
    middle = np.exp(weights @ np.log(sizes))
    sizes = np.maximum(sizes, middle / np.sqrt(1 + weights * pilot.n))  # A few rows may be close by chance.

    room, for_shape = max(most or k, 2), _PER_SHAPE_PARAMETER * (family.n_covariance_parameters(1) - 1)
    fine_count = room * (len(_FINE_FRAMES) * (d + 1) + for_shape)
    is_fine = n_rows >= _MANY_PILOTS * pilot.n and fine_count <= (count or MOST_TEST_FUNCTIONS)
    frames = np.array(_FINE_FRAMES if is_fine else _FRAMES)
    count = count or min(room * max(len(frames) * (d + 1) + for_shape, _LEAST_PER_COMPONENT), MOST_TEST_FUNCTIONS)
    roots = np.linalg.cholesky(mixture._matrices()) / units[:, None]
    n_frames = math.ceil(count / (k * (d + 1)))
    parts = [_frames(mixture.means / units, c, roots[c], sizes[c], frames, n_frames, rng) for c in range(k)]
    centres = np.stack([part[0] for part in parts], axis=1).reshape(-1, d)[:count] * units
    widths = np.stack([part[1] for part in parts], axis=1).ravel()[:count]
    scales = middle * 2 ** (np.round(2 * np.log2(widths / middle)) / 2)  # Few distinct scales make weighting cheap.
    return centres, scales if family.is_spherical else np.outer(scales, units)


def design(
    rows: Rows, counts: list[int] | None, covariance_type: str, count: int | None, rng: np.random.Generator
) -> tuple[Array, Array, Guide, Pilot]:
    """Centres and scales, with the guide and the pilot that they came from. `counts` is None for "auto"."""
    check_choice("covariance_type", covariance_type, COVARIANCE_TYPES)
    check_count("n_test_functions", 1 if count is None else count, 1)
    d, most = rows.n_columns, counts[-1] if counts else None
    names = [covariance_type] if covariance_type != "auto" else COVARIANCE_TYPES[: 3 if d > 1 else 1]
    families = [Family(name, d) for name in names]
    _check_size(families[0], most or 1)
    pilot = draw_pilot(rows, pilot_size(most), rng)
    # Its own stream: how many draws the search takes can hang on rounding, and the centres must not.
    placing = np.random.default_rng(rng.integers(2**63))
    if pilot.n <= d:  # A matrix would be mostly its prior.
        families = families[:2]
    guide = _guide_within_limit(pilot, families, component_counts(counts or "auto", pilot.n), rng)
    return *_place(guide, pilot, rows.n_rows, most, count, placing), guide, pilot
