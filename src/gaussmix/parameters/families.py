"""The covariance families: which of volume, shape and orientation the components share."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gaussmix.arrays import Array
from gaussmix.parameters.layout import Layout
from gaussmix.words import listed

CODES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
_ALIASES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV", "E": "EEV", "V": "VVV"}
_LETTERS = "IEV"  # identity, equal, variable: in order of freedom


@dataclass(frozen=True)
class Family:
    """A covariance model for d columns, under the name that the user gave it."""

    name: str
    d: int

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name not in (*CODES, *_ALIASES):
            raise ValueError(
                f"Unknown covariance type {self.name!r}. Use 'full', 'tied', 'diag', 'spherical', 'auto', "
                f"or one of {', '.join(CODES)}."
            )
        if len(self.name) == 1 and self.d > 1:
            raise ValueError(f"Covariance type {self.name!r} is for one column, but the data has {self.d}.")

    def __hash__(self) -> int:
        return hash(self.name)  # Quicker than the generated one, and the search asks often.

    @cached_property
    def code(self) -> str:
        """The mclust code. With one column only the volume is left to constrain."""
        code = _ALIASES.get(self.name, self.name)
        return code if self.d > 1 else code[0] + "II"

    @cached_property
    def constraints(self) -> tuple[int, ...]:
        """For volume, shape and orientation: 0 for the identity, 1 for equal, 2 for variable."""
        return tuple(_LETTERS.index(letter) for letter in self.code)

    @cached_property
    def full(self) -> bool:
        """Whether its covariances need the full layout."""
        return self.code[2] != "I"

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.d, self.full)

    @cached_property
    def is_spherical(self) -> bool:
        return self.code[1] == "I"

    @cached_property
    def closed_form(self) -> bool:
        """Whether the M-step is no more than pooling or averaging."""
        return self.code in ("EII", "VII", "EEI", "VVI", "EEE", "VVV")

    @cached_property
    def has_matrices(self) -> bool:
        """Whether users see its covariances as matrices, as they do for "full" even with one column."""
        return _ALIASES.get(self.name, self.name)[2] != "I"

    @property
    def is_tied(self) -> bool:
        """Whether users see one matrix for all the components."""
        return self.name in ("tied", "EEE")

    def n_covariance_parameters(self, k: int) -> int:
        volume, shape, orientation = self.constraints
        copies = 0, 1, k
        return copies[volume] + copies[shape] * (self.d - 1) + copies[orientation] * self.d * (self.d - 1) // 2

    @cached_property
    def n_own_parameters(self) -> int:
        """The covariance parameters that each component has to itself."""
        return self.n_covariance_parameters(2) - self.n_covariance_parameters(1)

    @cached_property
    def own_share(self) -> float:
        """Their share of all that the layout has room for: 1 for VVI and VVV, and 0 if everything is shared."""
        return self.n_own_parameters / (self.d * (self.d + 1) // 2 if self.full else self.d)

    @cache  # noqa: B019 - Families are few and tiny, and the search asks often.
    def n_parameters(self, k: int) -> int:
        return k - 1 + k * self.d + self.n_covariance_parameters(k)

    def shape(self, k: int) -> tuple[int, ...]:
        """The shape of the estimators' `covariances_`."""
        code = _ALIASES.get(self.name, self.name)
        if self.is_tied:
            return self.d, self.d
        return (k,) if code[1] == "I" else (k, self.d) if code[2] == "I" else (k, self.d, self.d)

    def present(self, covariances: Array) -> Array:
        """(k, d) or (k, d, d) covariances in the form that a Mixture of this family has them."""
        k, code = len(covariances), _ALIASES.get(self.name, self.name)
        if code[1] == "I":
            return covariances[:, 0]
        return covariances.reshape(k, self.d, self.d) if self.has_matrices else covariances

    def packed(self, covariances: Array, k: int) -> Array:
        """Covariances of `self.shape(k)` as the (k, d) or (k, d, d) of its layout."""
        if self.has_matrices:
            matrices = np.broadcast_to(covariances, (k, self.d, self.d))
            return matrices if self.full else matrices[:, 0]
        return np.broadcast_to(covariances.reshape(k, -1), (k, self.d))

    def describe(self) -> str:
        volume, shape, orientation = ({"E": "equal", "V": "varying"}.get(letter) for letter in self.code)
        if self.d == 1:
            return f"{volume} variance"
        if shape is None:
            return f"spherical, {volume} volume"
        parts = {"volume": volume, "shape": shape, "orientation": orientation}
        phrases = []
        for freedom in "equal", "varying":
            if words := [part for part, value in parts.items() if value == freedom]:
                phrases.append(f"{freedom} {listed(words)}")
        return ("ellipsoidal, " if orientation else "axis-aligned, ") + ", ".join(phrases)


def resolve_families(covariance_type: object, d: int) -> list[Family]:
    """The families that a `covariance_type` argument names."""
    if isinstance(covariance_type, str) and covariance_type == "auto":
        return [Family(code, d) for code in (CODES if d > 1 else "EV")]
    names = covariance_type if isinstance(covariance_type, list | tuple | set | np.ndarray) else [covariance_type]
    if not len(names):
        raise ValueError("covariance_type is an empty sequence. Name at least one family, or use 'auto'.")
    return [Family(name, d) for name in dict.fromkeys(sorted(names) if isinstance(names, set) else map(str, names))]


@cache
def nested_neighbours(family: Family, among: frozenset[Family]) -> list[Family]:
    """The families `among` these that contain this one or that it contains, with none of them in between."""
    families = sorted(among | {family}, key=lambda other: (CODES.index(other.code), other.name))
    constraints = np.array([other.constraints for other in families])
    within = (constraints[:, None] <= constraints).all(axis=2) & (constraints[:, None] != constraints).any(axis=2)
    adjacent = within & ~(within @ within)
    own = families.index(family)
    return [other for other, is_next in zip(families, adjacent[own] | adjacent[:, own], strict=True) if is_next]
