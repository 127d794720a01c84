"""Bootstrap weights, and what the replicates say about each parameter."""

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.block import Block
from gaussmix.distribution.mixture import Mixture
from gaussmix.fitting.undetermined import Undetermined
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters
from gaussmix.text.described import Spread, Uncertainty

_PARTS = ("weights", "means", "covariances")


class Resampler:
    """One replicate's weights for any block of rows, the same whenever and wherever they are asked for.

    This is the weighted likelihood bootstrap: each observation gets an exponential weight. No row is dropped or
    tied, so replicates of a small component do not collapse.
    """

    def __init__(self, seed: int, keep: bool) -> None:
        self.seed = seed
        self._kept: dict[tuple[int, int], Array] | None = {} if keep else None

    def __call__(self, block: Block) -> Array:
        key = block.start, block.n_rows
        if self._kept is not None and key in self._kept:
            return self._kept[key]
        uniforms = np.random.Generator(np.random.PCG64(self.seed).advance(key[0])).random(key[1])
        draws = -np.log1p(-uniforms)
        if (counts := block.weights) is not None:
            from scipy.special import gammaincinv

            # A frequency w stands for w rows, whose weights sum to a Gamma(w). Its quantile takes one number a row.
            draws[counts == 0] = 0.0
            several = (counts > 0) & (counts != 1)
            draws[several] = gammaincinv(counts[several], uniforms[several])
        draws = read_only(draws)
        if self._kept is not None:
            self._kept[key] = draws
        return draws


def _in_order_of(fitted: Mixture, replicates: Sequence[Parameters]) -> Parameters:
    """All the replicates' components, each replicate's matched to the fit's by means and deviations alone."""
    from gaussmix.distribution.matching import Components, Matching  # SciPy is slow to import.

    joined, k = Parameters.joined(replicates), fitted.n_components
    units, no_weights = np.sqrt(fitted.weights @ fitted.variances), np.zeros(k)
    reference = Components(no_weights, fitted.means / units, np.sqrt(fitted.variances) / units)
    means, roots = joined.means / units, np.sqrt(joined.variances) / units
    orders = [
        low + Matching(reference, Components(no_weights, means[low : low + k], roots[low : low + k])).pairs[1]
        for low in range(0, len(joined), k)
    ]
    return joined[np.concatenate(orders)]


class Bootstrap:
    """Refits of a mixture to reweighted rows. Get one from an estimator's `bootstrap`; the constructor is not public.

    This is the weighted likelihood bootstrap: each replicate gives every row a random exponential weight, and is
    refitted from the model. Its components are then matched to the model's. The number of components, the family and
    the prior's strength are taken as given.

    Attributes
    ----------
    replicates : dict of ndarray
        "weights", "means" and "covariances", each shaped like the estimator's attribute with one more axis in front.
    standard_errors : dict of ndarray
        The same keys, shaped like the attributes. A parameter that the rows say nothing about has NaN throughout.
    n_replicates : int
        The number of refits. One that met a singular covariance is left out.

    Other Parameters
    ----------------
    fitted : Mixture
        The model, whose order the components are put in.
    family : Family
        Its covariance family.
    replicates : sequence of Parameters
        The refits.
    undetermined : Undetermined, default=None
        The parameters that the rows say nothing about.

    Examples
    --------
    >>> from gaussmix import GaussianMixture, Mixture
    >>> X, _ = Mixture([0.7, 0.3], [0, 6], [1, 1]).sample(500, random_state=0)
    >>> result = GaussianMixture(2, random_state=0).fit(X).bootstrap(X, n_replicates=99)
    >>> result.standard_errors["weights"].round(2)
    array([0.02, 0.02])
    >>> low, high = result.intervals(0.9)["means"]
    >>> low.shape
    (2, 1)
    """

    def __init__(
        self,
        fitted: Mixture,
        family: Family,
        replicates: Sequence[Parameters],
        undetermined: Undetermined | None = None,
    ) -> None:
        ordered = _in_order_of(fitted, replicates)
        weights, means, covariances, variances = (
            part.reshape(len(replicates), -1, *part.shape[1:]).copy()
            for part in (ordered.weights, ordered.means, family.present(ordered.covariances), ordered.variances)
        )
        if undetermined is not None:
            lacking = undetermined.covariances
            means[:, undetermined.means] = np.nan
            covariances[:, family.present(lacking)] = np.nan
            variances[:, np.diagonal(lacking, axis1=1, axis2=2) if family.full else lacking] = np.nan
        spreads = (
            Spread(values.std(axis=0, ddof=1), *_percentiles(values, 0.95))
            for values in (weights, means, np.sqrt(variances))
        )
        self._uncertainty = Uncertainty(len(replicates), *spreads)
        self.replicates = dict(
            zip(_PARTS, (weights, means, covariances[:, 0] if family.is_tied else covariances), strict=True)
        )
        self.standard_errors = {part: values.std(axis=0, ddof=1) for part, values in self.replicates.items()}
        self.n_replicates = len(weights)

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Array, Array]]:
        """Percentile intervals for every parameter.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, strictly between 0 and 1.

        Returns
        -------
        dict
            A pair `(low, high)` for each of "weights", "means" and "covariances", shaped like the estimator's
            attribute.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
        return {part: _percentiles(values, level) for part, values in self.replicates.items()}

    def __repr__(self) -> str:
        return f"<Bootstrap of {self.n_replicates} replicates>"


def _percentiles(values: Array, level: float) -> tuple[Array, Array]:
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
    return low, high


def resamplers(count: int, n_rows: int, in_memory: bool, rng: np.random.Generator) -> Sequence[Resampler]:
    if not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"The number of bootstrap replicates must be an integer of at least 2; got {count!r}.")
    return [Resampler(seed, in_memory and n_rows * count < 2**24) for seed in rng.integers(2**62, size=count).tolist()]
