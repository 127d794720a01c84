"""Parameters that stay at their starting values."""

from dataclasses import dataclass

from gaussmix.arrays import Array
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Sums
from gaussmix.parameters.noise import LEAST_SHARE


@dataclass(frozen=True)
class Fixed:
    """Masks (k,) of the components whose weight, mean and covariance stay as in `values`.

    The methods take any number of such models, side by side.
    """

    weights: Array
    means: Array
    covariances: Array
    values: Parameters

    def pin_means(self, sums: Sums) -> None:
        """Sums are about the old means, so with no first moment a mean stays and its spread is about it."""
        self._by_model(sums.firsts)[:, self.means] = 0.0

    def restore(self, params: Parameters) -> None:
        self._by_model(params.means)[:, self.means] = self.values.means[self.means]
        self._by_model(params.covariances)[:, self.covariances] = self.values.covariances[self.covariances]
        if self.weights.any():
            weights, kept = self._by_model(params.weights), self.values.weights[self.weights]
            free, totals = weights[:, ~self.weights], weights.sum(axis=1, keepdims=True)
            totals[totals > 1 - LEAST_SHARE / 2] = 1.0  # Only noise leaves less, and fixed weights must not drift.
            weights[:, ~self.weights] = free / free.sum(axis=1, keepdims=True) * max(1 - kept.sum(), 0.0) * totals
            weights[:, self.weights] = kept * totals

    def n_parameters(self, family: Family) -> int:
        """How many of the family's parameters are fixed."""
        weights, means, covariances = (int(mask.sum()) for mask in (self.weights, self.means, self.covariances))
        spread = family.n_covariance_parameters(covariances) if covariances else 0
        return min(weights, len(self.weights) - 1) + means * family.d + spread

    def _by_model(self, part: Array) -> Array:
        """A view with an axis for the models in front."""
        return part.reshape(-1, len(self.values), *part.shape[1:])
