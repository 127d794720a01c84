"""What a description needs of a mixture and of a bootstrap. Those classes describe themselves with this package."""

from typing import Any, NamedTuple, Protocol

from gaussmix.arrays import Array


class Described(Protocol):
    @property
    def weights(self) -> Array: ...
    @property
    def means(self) -> Array: ...
    @property
    def variances(self) -> Array: ...
    @property
    def feature_names(self) -> tuple[str, ...] | None: ...
    @property
    def fit_info(self) -> dict[str, Any]: ...
    @property
    def _kind(self) -> str: ...
    def modes(self) -> tuple[Array, Array]: ...


class Spread(NamedTuple):
    """Of one kind of parameter over the replicates. Each array is shaped like the parameter, with NaN if unknown."""

    standard_errors: Array
    lows: Array  # of the 95% interval
    highs: Array


class Uncertainty(NamedTuple):
    n_replicates: int
    weights: Spread
    means: Spread
    deviations: Spread
