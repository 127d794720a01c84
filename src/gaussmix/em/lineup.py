"""Which models stand side by side in a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import spans_of


class Lineup:
    """Models of one layout. Model m has the family `families[kinds[m]]` and `sizes[m]` components.

    It is fitted to data set `sets[m]`, which is 0 unless the rows are `SetRows`.
    """

    def __init__(self, families: Sequence[Family], kinds: Array, sizes: Array, sets: Array) -> None:
        self.families, self.kinds, self.sizes, self.sets = families, kinds, sizes, sets
        self.layout, self.d, self.spans = families[0].layout, families[0].d, spans_of(sizes)
        self.n_components = int(self.spans[-1, 2])

    @classmethod
    def of(cls, families: Sequence[Family], sizes: Sequence[int]) -> Lineup:
        """Any models, on one data set."""
        kinds = {family: kind for kind, family in enumerate(dict.fromkeys(families))}
        return cls(list(kinds), np.array([kinds[f] for f in families]), np.array(sizes), np.zeros(len(sizes), np.intp))

    @classmethod
    def alike(cls, family: Family, k: int, sets: Array) -> Lineup:
        """One model, on each of these data sets."""
        return cls([family], np.zeros(len(sets), np.intp), np.full(len(sets), k), sets)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, models: Array) -> Lineup:
        return Lineup(self.families, self.kinds[models], self.sizes[models], self.sets[models])

    def components(self, models: Array) -> Array:
        """The numbers of these models' components."""
        sizes = self.sizes[models]
        return np.repeat(self.spans[models, 2] - sizes.cumsum(), sizes) + np.arange(sizes.sum())

    def total(self, values: Array) -> Array:
        """For each model, the sum over its components."""
        return np.add.reduceat(values, self.spans[:, 1])

    def each(self, values: Array) -> Array:
        """For each component, its model's value."""
        return values.repeat(self.sizes, axis=0)

    def of_family(self, trait: Callable[[Family], Any]) -> Array:
        """For each model, this of its family."""
        return np.array([trait(family) for family in self.families]).take(self.kinds, axis=0)

    def of_set(self, values: Any, ndim: int = 0) -> Array:
        """For each model, its data set's value, which has `ndim` axes. One value alone serves every set."""
        values = np.asarray(values)
        return values[None].repeat(len(self), axis=0) if values.ndim == ndim else values.take(self.sets, axis=0)
