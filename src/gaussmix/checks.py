"""Checks on the arguments that users pass."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaussmix.arrays import Array


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")


def is_whole(value: Any) -> bool:
    """Such as 3 or 1e4."""
    return isinstance(value, Real) and float(value).is_integer()


def check_amount(name: str, value: object, or_auto: bool = False) -> None:
    if not (or_auto and is_auto(value)) and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        either = "'auto' or " if or_auto else ""
        raise ValueError(f"{name} must be {either}a number of at least 0; got {value!r}.")


def frozen(name: str, values: ArrayLike) -> Array:
    """A private, finite, read-only copy."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"The {name} must be a rectangular array of numbers.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"The {name} must be finite.")
    array.flags.writeable = False
    return array


def make_rng(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a Generator or a RandomState. The last two are advanced, and None
    draws from NumPy's global state, as in scikit-learn, so that `np.random.seed` counts.
    """
    if random_state is None:
        return np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32))  # noqa: NPY002
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be None, an integer of at least 0, or a NumPy generator; got {random_state!r}."
        ) from None


def checked_names(names: Sequence[str] | None, d: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    if (
        isinstance(names, str)
        or not all(isinstance(name, str) for name in names)
        or not len(set(names)) == len(names) == d
    ):
        raise ValueError(f"feature_names must be {d} different strings; got {names!r}.")
    return tuple(map(str, names))
