"""The default test functions, which are placed around a rough fit."""

import math
from dataclasses import dataclass

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_choice, check_count
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.pilot import Pilot
from gaussmix.moments.rough import robust_fit
from gaussmix.parameters.families import Family

COVARIANCE_TYPES = ("spherical", "diag", "full", "auto")
MOST_TEST_FUNCTIONS = 4000  # The solver's weights are a J × J matrix.
_LEAST_PER_COMPONENT = 48
# The tight frames: each one's scale in local standard deviations, and how far it is set back.
_FRAMES = (2.3, 0.0), (1.6, 0.0), (2.3, 0.4), (1.1, 0.0), (1.6, 0.4)
_TIGHTNESS = 0.08
_SPREAD_WIDTHS = 0.8, 1.6, 0.8, 3.2


def refuse_gaps(values: Array) -> None:
    if np.isnan(values).any():
        raise ValueError(
            "The data has missing values (NaN), and the method of moments needs whole rows. "
            "Use GaussianMixture (--method em), which fits through them."
        )


def pilot_size(k: int | None) -> int:
    return max(4000, 200 * (k or 0))


def draw_pilot(rows: Rows, size: int, rng: np.random.Generator) -> Pilot:
    sample = rows.sample(size, rng)
    if not len(sample.values):
        raise ValueError("Every row is empty or has zero weight, so there is nothing to fit.")
    refuse_gaps(sample.values)
    return Pilot(rows, sample._replace(weights=sample.weights / min(sample.weights.mean(), 1)))


def _is_feasible(family: Family, k: int) -> bool:
    return 1.5 * family.n_parameters(k) <= MOST_TEST_FUNCTIONS


def _check_size(family: Family, k: int) -> None:
    if not _is_feasible(family, k):
        raise ValueError(
            f"{k} {family.name} components in {family.d} columns have {family.n_parameters(k):,} parameters, and the "
            f"method of moments is limited to {int(MOST_TEST_FUNCTIONS / 1.5):,}. Use a simpler covariance type, or EM."
        )


@dataclass(frozen=True)
class Guide:
    """The rough fit that a sketch was designed on, and the pilot's share of junk."""

    mixture: Mixture
    junk: float
    has_background: bool  # whether enough junk lies under the test functions to show in the moments


def _frames(
    means: Array, c: int, root: Array, size: float, n_frames: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Centres and scales for component c, in frames of d + 1 that share a scale.

    Differences within a tight frame measure a shift in every direction, with little noise from the spread. A
    frame set back from the neighbours sees less of them. Further frames are spread like the rows.
    """
    k, d = means.shape
    widths, setbacks = np.resize(_FRAMES, (n_frames, 2)).T
    tight = np.arange(n_frames) < len(_FRAMES)
    widths = size * max(1, (d / 2) ** 0.25) * np.where(tight, widths, np.resize(_SPREAD_WIDTHS, n_frames))
    corners = np.append(np.linalg.qr(rng.standard_normal((d, d)))[0], np.zeros((1, d)), axis=0)
    corners = _TIGHTNESS * np.sqrt(d) * size * (corners - corners.mean(axis=0))
    scattered = (1 + 0.7 / d) * rng.standard_normal((n_frames, d + 1, d)) @ root.T
    gaps = means[c] - means
    away = (rng.standard_normal((n_frames, k)) / ((gaps**2).sum(axis=1) + size**2)) @ gaps
    away *= (np.where(tight, setbacks, 0.0) * (widths**2 + size**2) / size / (np.linalg.norm(away, axis=1) + 1e-300))[
        :, None
    ]
    centres = means[c] + away[:, None] + np.where(tight[:, None, None], corners, scattered)
    return centres.reshape(-1, d), np.repeat(widths, d + 1)


def design(
    rows: Rows, least: int, most: int | None, covariance_type: str, count: int | None, rng: np.random.Generator
) -> tuple[Array, Array, Guide]:
    """Centres and scales around a rough fit. They are not rows, since a row would bias its own test function."""
    check_choice("covariance_type", covariance_type, COVARIANCE_TYPES)
    for name, value in ("max_components", most), ("n_test_functions", count):
        check_count(name, 1 if value is None else value, 1)
    d = rows.n_columns
    names = [covariance_type] if covariance_type != "auto" else COVARIANCE_TYPES[: 3 if d > 1 else 1]
    families = [Family(name, d) for name in names]
    _check_size(families[0], most or 1)
    pilot = draw_pilot(rows, pilot_size(most), rng)
    # Its own stream: how many draws the search takes can hang on rounding, and the centres must not.
    placing = np.random.default_rng(rng.integers(2**63))
    if covariance_type == "full" and pilot.n < least * (d + 1):
        raise ValueError(
            f"{least} full covariances in {d} columns need {least * (d + 1)} rows, but there are {pilot.n}. Use "
            "'diag' or 'spherical'."
        )
    families = families[:1] + [family for family in families[1:] if not family.full or pilot.n >= 2 * least * (d + 1)]
    fits = {
        family: robust_fit(pilot, family, least, most, rng) for family in families if _is_feasible(family, most or 1)
    }
    family = min(fits, key=lambda family: (not _is_feasible(family, len(fits[family].params)), fits[family].bic))
    params, junk, log_flat = fits[family].params, fits[family].junk, fits[family].log_flat
    _check_size(family, len(params))
    rough = Mixture._from_parameters(params[np.argsort(params.means[:, 0], kind="stable")], family, None)
    weights, variances, k = rough.weights, rough.variances, rough.n_components

    typical = np.exp(0.5 * weights @ np.log(variances))
    typical[pilot.constant] = typical[~pilot.constant].min() if not pilot.constant.all() else typical.max()
    units = typical if typical.max() > 3 * typical.min() else np.ones(d)
    sizes = np.sqrt((variances / units**2).mean(axis=1))
    # A component on a few rows may be thin by chance, and one on a rounded value is thinner than the data.
    middle = np.exp(weights @ np.log(sizes))
    sizes = np.maximum(sizes, np.maximum(middle / np.sqrt(1 + weights * pilot.n), 0.7 * np.median(pilot.step / units)))

    each = max(_LEAST_PER_COMPONENT, len(_FRAMES) * (d + 1) + 3 * (family.n_covariance_parameters(1) - 1))
    count = count or min(max((most or k) * each, 2 * _LEAST_PER_COMPONENT), MOST_TEST_FUNCTIONS)
    roots = np.linalg.cholesky(rough._matrices()) / units[:, None]
    n_frames = math.ceil(count / (k * (d + 1)))
    parts = [_frames(rough.means / units, c, roots[c], sizes[c], n_frames, placing) for c in range(k)]
    centres = np.stack([part[0] for part in parts], axis=1).reshape(-1, d)[:count] * units
    widths = np.stack([part[1] for part in parts], axis=1).ravel()[:count]
    scales = middle * 2 ** (np.round(2 * np.log2(widths / middle)) / 2)  # Few distinct scales make weighting cheap.
    junk_felt = math.log(junk) + log_flat + np.log(math.sqrt(2 * math.pi) * scales.max() * units).sum()
    guide = Guide(rough, float(junk), bool(junk * pilot.n > 10 and junk_felt > math.log(1e-4)))
    return centres, scales if (units == 1).all() else np.outer(scales, units), guide
