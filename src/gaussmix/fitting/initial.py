"""Checks on the starting values that a user gives, and on `fixed`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.em.fixed import Fixed
from gaussmix.em.options import Options
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters

_SOURCES = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


class InitialValues(NamedTuple):
    """None where the user gave none."""

    weights: Array | None
    means: Array | None
    covariances: Array | None

    def laid_over(self, params: Parameters) -> Parameters:
        result = params.copy()
        for view, values in zip((result.weights, result.means, result.covariances), self, strict=True):
            if values is not None:
                view[:] = values
        return result


def checked_shape(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(value, dtype=np.float64)
    if array.shape != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"The parameter '{name}' must be finite.")
    return array


def _weights(value: Any, k: int) -> Array:
    # These messages keep scikit-learn's wording, which users' code matches.
    weights = checked_shape("weights", value, (k,))
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], "
            f"but got max value {weights.max():.5f}, min value {weights.min():.5f}"
        )
    if abs(weights.sum() - 1) > 1e-6:
        raise ValueError(f"The parameter 'weights' should be normalized, but got sum(weights) = {weights.sum():.5f}")
    return weights


def _unit_scales(matrices: Array) -> Array:
    """What divides matrices to a unit diagonal, so that a check or an inverse does not depend on the columns' units."""
    scale = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1))) + 1e-300
    return scale[..., None] * scale[..., None, :] + 1e-300


def require_positive_definite(name: str, values: Array, are_matrices: bool) -> None:
    if not are_matrices:
        if values.min() <= 0:
            raise ValueError(f"'{name}' should be positive")
        return
    unit = values / _unit_scales(values)
    if not np.allclose(unit, unit.swapaxes(-1, -2), atol=1e-6) or np.linalg.eigvalsh(unit).min() <= 0:
        raise ValueError(f"'{name}' should be symmetric, positive-definite")


def _covariances(value: Any, family: Family, k: int) -> Array:
    """Covariances in the family's layout, from `precisions_init`."""
    name = f"{family.name} precision"
    precisions = checked_shape(name, value, family.shape(k))
    require_positive_definite(name, precisions, family.has_matrices)
    if not family.has_matrices:
        return family.packed(1 / precisions, k)
    scale = _unit_scales(precisions)
    inverse = np.linalg.inv(precisions / scale) / scale
    return family.packed((inverse + inverse.swapaxes(-1, -2)) / 2, k)


def initial_values(options: Options, family: Family, k: int) -> InitialValues:
    means = options.means_init
    if family.d == 1 and np.shape(means) == (k,):
        means = np.reshape(means, (k, 1))
    return InitialValues(
        None if options.weights_init is None else _weights(options.weights_init, k),
        None if means is None else checked_shape("means", means, (k, family.d)),
        None if options.precisions_init is None else _covariances(options.precisions_init, family, k),
    )


def parse_fixed(fixed: object, k: int, family: Family, given: InitialValues) -> Fixed:
    """Check the `fixed` argument against the starting values that were `given`."""
    if not isinstance(fixed, Mapping) or not set(fixed) <= set(_SOURCES):
        raise ValueError(f"fixed must be a dict with keys among {list(_SOURCES)}; got {fixed!r}.")
    masks = {}
    for part, source in _SOURCES.items():
        chosen = np.asarray(fixed.get(part, False))
        if chosen.dtype == bool and chosen.shape in ((), (k,)):
            mask = np.broadcast_to(chosen, k).copy()
        elif chosen.size == 0 or (chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < k):
            mask = np.isin(np.arange(k), chosen)
        else:
            raise ValueError(
                f"fixed[{part!r}] must be True, or component numbers from 0 to {k - 1}; got {fixed[part]!r}."
            )
        if mask.any() and getattr(given, part) is None:
            raise ValueError(f"fixed holds the {part} at their starting values, so {source} must be given.")
        masks[part] = mask
    if 0 < masks["covariances"].sum() < k and "E" in family.code:
        raise ValueError(
            f"With covariance_type {family.name!r} the components share covariance parameters, "
            "so fix all of the covariances or none."
        )
    return Fixed(**masks, values=given.laid_over(Parameters.zeros(k, family.layout)))
