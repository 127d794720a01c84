"""The array type of the annotations, and the kind of array that kernels are compiled for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def read_only(values: Any, dtype: Any = np.float64) -> Array:
    """An aligned view in C order that cannot be written to. It is a copy only where it has to be."""
    view = np.ascontiguousarray(values, dtype)
    view = view.view() if view.flags.aligned else view.copy()
    view.flags.writeable = False
    return view


def along(values: Array, covariances: Array) -> Array:
    """One value for each covariance, shaped to multiply them."""
    return values.reshape(-1, *[1] * (covariances.ndim - 1))
