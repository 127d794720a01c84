"""Holding chosen starting values still."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gaussmix.em.mstep.base import Amended, MStep
from gaussmix.kernels.packed import width
from gaussmix.model.families import Family
from gaussmix.rows.block import Array

_SOURCES = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


@dataclass(frozen=True)
class Held:
    """Which components' weights, means and covariances stay at `values`, the packed start."""

    weights: Array
    means: Array
    covariances: Array
    values: Array
    d: int

    def pin_means(self, sums: Array) -> None:
        """Sums are about the old means, so with no first moment a mean stays and its spread is about it."""
        self._models(sums)[:, self.means, 1 : 1 + self.d] = 0.0

    def restore(self, params: Array) -> None:
        models, d = self._models(params), self.d
        models[:, self.means, 1 : 1 + d] = self.values[self.means, 1 : 1 + d]
        models[:, self.covariances, 1 + d :] = self.values[self.covariances, 1 + d :]
        if self.weights.any():
            kept, free = self.values[self.weights, 0], models[:, ~self.weights, 0]
            models[:, ~self.weights, 0] = free / free.sum(axis=1, keepdims=True) * max(1 - kept.sum(), 0.0)
            models[:, self.weights, 0] = kept

    def n_parameters(self, family: Family) -> int:
        """How many of the family's parameters are held."""
        weights, means, covariances = (int(mask.sum()) for mask in (self.weights, self.means, self.covariances))
        spread = family.n_covariance_parameters(covariances) if covariances else 0
        return min(weights, len(self.weights) - 1) + means * family.d + spread

    def _models(self, packed: Array) -> Array:
        return packed.reshape(-1, *self.values.shape)


class FixedParameters(Amended):
    def __init__(self, inner: MStep, held: Held) -> None:
        super().__init__(inner)
        self.held = held

    def maximise(self, moments: Array, spans: Array) -> None:
        self.inner.maximise(moments, spans)
        self.held.restore(self.params)


def overlay(params: Array, given: Mapping[str, Array | None], d: int) -> Array:
    """Write whichever starting values were given into packed parameters."""
    for part, columns in zip(_SOURCES, (slice(1), slice(1, 1 + d), slice(1 + d, None)), strict=True):
        if (values := given[part]) is not None:
            params[:, columns] = values.reshape(len(params), -1)
    return params


def parse_fixed(fixed: object, k: int, family: Family, given: Mapping[str, Array | None]) -> Held:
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
        if mask.any() and given[part] is None:
            raise ValueError(f"fixed holds the {part} at their starting values, so {source} must be given.")
        masks[part] = mask
    if 0 < masks["covariances"].sum() < k and "E" in family.code:
        raise ValueError(
            f"With covariance_type {family.name!r} the components share covariance parameters, "
            "so fix all of the covariances or none."
        )
    return Held(**masks, values=overlay(np.zeros((k, width(family.d, family.full))), given, family.d), d=family.d)
