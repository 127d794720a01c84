"""Fitting from the start that the user gave, whole or in part, instead of searching."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.em.moves import Moves, from_labels, partitions
from gaussmix.em.mstep.choice import SINGULAR, maximised
from gaussmix.em.mstep.fixed import overlay
from gaussmix.em.options import Options
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Fit, Rules, Start
from gaussmix.em.search import sampling_noise
from gaussmix.em.tuning.flaws import NO_ROWS
from gaussmix.em.tuning.legs import climb_tuned, tuned
from gaussmix.kernels.packed import diagonals, pack
from gaussmix.model.density import Density
from gaussmix.model.families import Family
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array, Block

_STARTER_VALUES = 2**22  # scikit-learn's starts see this much of the data, or all of it


def _checked(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(value, dtype=np.float64)
    if array.shape != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"The parameter '{name}' must be finite.")
    return array


def _weights(value: Any, k: int) -> Array:
    # These messages keep scikit-learn's wording, which users' code matches.
    weights = _checked("weights", value, (k,))
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], "
            f"but got max value {weights.max():.5f}, min value {weights.min():.5f}"
        )
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(f"The parameter 'weights' should be normalized, but got sum(weights) = {weights.sum():.5f}")
    return weights


def _covariances(value: Any, family: Family, k: int) -> Array:
    """Flat packed covariances from `precisions_init`."""
    name = f"{family.name} precision"
    precisions = _checked(name, value, family.shape(k))
    if not family.has_matrices:
        if precisions.min() <= 0:
            raise ValueError(f"'{name}' should be positive")
        return family.flatten(1 / precisions, k)
    # Scaled to a unit diagonal first, so that the check and the inverse do not depend on the columns' units.
    scale = np.sqrt(np.abs(np.diagonal(precisions, axis1=-2, axis2=-1))) + 1e-300
    scale = scale[..., None] * scale[..., None, :] + 1e-300
    unit = precisions / scale
    if not np.allclose(unit, unit.swapaxes(-1, -2), atol=1e-6) or np.linalg.eigvalsh(unit).min() <= 0:
        raise ValueError(f"'{name}' should be symmetric, positive-definite")
    inverse = np.linalg.inv(unit) / scale
    return family.flatten((inverse + inverse.swapaxes(-1, -2)) / 2, k)


def given_parts(options: Options, family: Family, k: int) -> dict[str, Any]:
    """The checked `*_init` values, None where there is none."""
    means = options.means_init
    if family.d == 1 and np.shape(means) == (k,):
        means = np.reshape(means, (k, 1))
    return {
        "weights": None if options.weights_init is None else _weights(options.weights_init, k),
        "means": None if means is None else _checked("means", means, (k, family.d)),
        "covariances": None if options.precisions_init is None else _covariances(options.precisions_init, family, k),
    }


def _matching_moments(parts: dict[str, Any], family: Family, k: int, pilot: Pilot, rng: np.random.Generator) -> Array:
    """A partition of the rows whose groups are in the order of the given parts."""
    d, spherical = pilot.d, family.code[1] == "I"
    if parts["means"] is not None:
        units = np.ones(d) if spherical else np.where(pilot.constant, 1, pilot.scale)
        nearest = Density(pack(np.ones(k), parts["means"], np.tile(units**2, (k, 1))), d)
        return from_labels(pilot, nearest.labels(Block(pilot.filled)).astype(np.intp), k, family.full)
    moments = from_labels(pilot, next(partitions(pilot, k, spherical, family.full, rng)), k, family.full)
    moments = moments[np.argsort(moments[:, 1])]
    if parts["weights"] is not None and np.ptp(parts["weights"]) > 0:
        wanted, found = parts["weights"], moments[:, 0]
    elif parts["covariances"] is not None and np.ptp(parts["covariances"], axis=0).any():
        wanted, found = np.abs(parts["covariances"]).sum(axis=1), diagonals(moments, d).sum(axis=1)
    else:
        return moments
    return moments[np.argsort(found)[np.argsort(np.argsort(wanted))]]


def _reseeded(fit: Fit, pilot: Pilot, rng: np.random.Generator) -> Array | None:
    """Moments with one empty component given half of the most promising other one."""
    empty = [c for c, _ in fit.flaws if fit.moments[c, 0] * pilot.n < NO_ROWS]
    if not empty:
        return None
    halves, gains = Moves(fit, pilot, rng).first_splits
    moments, donor = fit.moments.copy(), int(gains.argmax())
    moments[[donor, empty[0]]] = halves[donor]
    return moments if gains[donor] > 0 and donor not in empty else None


def _all_alike(start: Start) -> bool:
    d, params = start.family.d, start.packed
    return len(params) > 1 and bool((np.ptp(params[:, 1 : 1 + d], axis=0) ** 2 < 0.1 * diagonals(params, d)[0]).all())


def _escaped(fit: Fit, rows: Rows, pilot: Pilot, options: Options, rules: Rules, rng: np.random.Generator) -> Fit:
    """Identical components can settle on a trivial difference without ever parting. Part them, if that pays."""
    model = fit.family, len(fit.params)
    moments = from_labels(
        pilot, next(partitions(pilot, model[1], False, fit.family.full, rng)), model[1], fit.family.full
    )
    to_beat = fit.merit + sampling_noise(model)
    parted = climb_tuned(rows, pilot, [Start(fit.family, moments, options.max_iter, to_beat)], rules)
    is_trivial = Moves(fit, pilot, rng).merges[1][0] < 0.1 / model[1]
    return parted[0] if is_trivial and parted[0].merit > to_beat else fit


def _retraced(fit: Fit, start: Start, rows: Rows, pilot: Pilot, rules: Rules) -> Fit:
    """The climb from the user's start under the final tuning, so that its steps and its trace are one climb's."""
    if (fit.n_legs == 1 and fit.is_settled) or start.max_steps == 0:
        return fit
    (again,) = climb_tuned(rows, pilot, [replace(start, moments=fit.moments)], rules, most_legs=1)
    went_astray = again.failed or (fit.converged and not rules.per_row and again.merit < fit.merit - 1)
    return fit if went_astray else again


def fit_given(
    rows: Rows, pilot: Pilot, family: Family, k: int, options: Options, rules: Rules, rng: np.random.Generator
) -> Fit:
    d, parts = pilot.d, given_parts(options, family, k)
    starts = []
    if options.warm is not None:
        params, previous = options.warm
        starts.append(Start(family, params, options.max_iter, exact=True, previous=previous * rows.survey.mass))
    elif all(part is not None for part in parts.values()):
        starts.append(Start(family, pack(*parts.values()), options.max_iter, exact=True))
    else:
        seen = pilot
        if options.starter is not None and not pilot.complete and pilot.n * d < _STARTER_VALUES:
            seen = Pilot.draw(rows, _STARTER_VALUES // d, rng)
        for _ in range(options.n_init):
            if options.starter is None:
                moments = _matching_moments(parts, family, k, pilot, rng)
            else:
                moments = options.starter(seen.filled, seen.weights, k, family.full)
            # Given covariances replace these, which for some starts are singular.
            ridge = rules.ridge if parts["covariances"] is None else 1.0
            (start,) = tuned([Start(family, moments, options.max_iter)], pilot, rows.survey.n_observations, rules)
            params = maximised(family, moments, replace(rules, held=None, ridge=ridge), start.tuning)
            starts.append(Start(family, overlay(params, parts, d), options.max_iter, exact=True, moments=moments))
    fits = climb_tuned(rows, pilot, starts, rules)
    if any(fit.failed for fit in fits):
        raise ValueError(SINGULAR)
    # With a number for reg_covar, restarts are ranked as scikit-learn ranks them.
    ranks = [fit.merit if rules.tops_up else fit.trace[max(fit.n_steps - 1, 0)] for fit in fits]
    best = _retraced(fits[first := int(np.argmax(ranks))], starts[first], rows, pilot, rules)
    if (
        options.starter is not None
        and rules.accelerate
        and not rules.per_row
        and best.converged
        and _all_alike(starts[0])
    ):
        best = _escaped(best, rows, pilot, options, rules, rng)
    for _ in range(k if rules.accelerate and rules.held is None and options.max_iter else 0):
        if (reseeded := _reseeded(best, pilot, rng)) is None:
            break
        again = climb_tuned(rows, pilot, [Start(family, reseeded, options.max_iter)], rules)
        if again[0].merit <= best.merit:
            break
        best = again[0]
    return best
