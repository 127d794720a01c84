"""The bootstrap likelihood-ratio test of k components against k + 1 (McLachlan 1987).

The statistic has no χ² limit, so its null distribution is simulated from the fit with k. The data and the replicates
get the same search, since a harder one for either would bias the test.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_count
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.sets import SetRows
from gaussmix.data.rows.threads import for_each, thread_count
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import Options, component_counts
from gaussmix.fitting.fit import fit_mixture
from gaussmix.fitting.many import MOST_ROWS, Batch, batch_length, scales_of
from gaussmix.fitting.many_em import searched
from gaussmix.memory import TooLargeError
from gaussmix.parameters.families import Family
from gaussmix.progress import Progress
from gaussmix.search.effort import EFFORT

_MOST_OBSERVATIONS = 100_000
_LEVEL = 0.05  # at which "auto" stops, as mclust does


def check_testable(rows: Rows, options: Options) -> None:
    unusable = {
        "starting values": options.has_inits or options.fixed,
        "a mixture as the prior": options.adapts,
        "noise=True": options.has_background,
        "errors, bounds or a window": not rows.is_plain,
    }
    if refused := [name for name, is_given in unusable.items() if is_given]:
        raise ValueError(f"The likelihood-ratio test cannot be used with {refused[0]}.")
    if rows.survey.mass > _MOST_OBSERVATIONS:
        raise TooLargeError(
            f"The likelihood-ratio test refits the data hundreds of times, and takes at most {_MOST_OBSERVATIONS:,} "
            "rows. With more, any misfit is significant: compare the criteria instead."
        )


def _observations(rows: Rows, fitted: Mixture, rng: np.random.Generator) -> Array:
    """One row for each observation, without those that the fit set aside."""
    values, weights, *_ = rows.sample(rows.n_rows, rng)
    if (weights != weights.round()).any():
        raise ValueError("The likelihood-ratio test takes weights as counts of rows, so they must be whole numbers.")
    is_kept = fitted._with_noise.noise_probabilities(ArrayRows(values)) <= 0.5
    return values[is_kept].repeat(weights[is_kept].astype(np.intp), axis=0)


def _statistics(sets: Sequence[Array], options: Options, family: Family, k: int, seed: int) -> Array:
    """Twice the gain of k + 1 components on each set. As in the criteria, a spike on rounded values earns nothing."""
    options = replace(options, criterion="aic")
    if len(sets[0]) <= MOST_ROWS and k < EFFORT.few and not (options.starter or np.isnan(sets[0]).any()):
        rows = SetRows.joined(sets, [None] * len(sets))
        batch = Batch(rows, scales_of(rows), [family], [k, k + 1], [], np.zeros(len(sets)), seed)
        search = searched(options, batch, serves_all=True)
        smaller, larger = search.values((family, k)), search.values((family, k + 1))
    else:
        options = replace(options, n_components=[k, k + 1])
        fits = (fit_mixture(ArrayRows(own), options, np.random.default_rng(seed)) for own in sets)
        smaller, larger = np.transpose([np.append(fit.selection["aic"], np.inf)[:2] for fit in fits])
    with np.errstate(invalid="ignore"):  # A fit that failed gains nothing.
        return np.fmax(smaller - larger + 2 * (family.n_parameters(k + 1) - family.n_parameters(k)), 0.0)


def _test(
    X: Array, options: Options, family: Family, k: int, count: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[float, float]:
    null = fit_mixture(ArrayRows(X), replace(options, n_components=k), rng).mixture
    seed, length = int(rng.integers(2**63)), batch_length(count, len(X), [family], [k, k + 1])

    def simulated(first: int) -> Array:
        size = min(length, count - first)
        draws = null._sample(size * len(X), np.random.default_rng([seed, first]), 1)[0].reshape(size, *X.shape)
        return _statistics(list(np.where(np.isnan(X), np.nan, draws)), options, family, k, seed)

    (statistic,), found = _statistics([X], options, family, k, seed), list[float]()
    for_each(simulated, range(0, count, length), found.extend, thread_count(n_jobs))
    return statistic, (1 + np.count_nonzero(np.array(found) >= statistic)) / (1 + count)


def likelihood_ratio_tests(
    rows: Rows, fitted: Mixture, options: Options, count: int, rng: np.random.Generator, progress: Progress
) -> dict[str, Array]:
    """`fitted` is the fit to these rows under these options, which settles the family and the wild rows."""
    check_count("n_replicates", count, 1)
    X, family = _observations(rows, fitted, rng), Family(fitted._fit["covariance_type"], rows.n_columns)
    counts = component_counts(options.n_components, math.inf)
    options = replace(options, covariance_type=family.name, noise=False, progress=None)
    results = []
    for k in range(1, EFFORT.first_range + 1) if counts is None else range(counts[0], max(counts[-1], counts[0] + 1)):
        if k < len(X):
            progress.show(f"Testing {k} against {k + 1} components")
            results.append((k, *_test(X, options, family, k, count, rng, rows.n_jobs)))
            if counts is None and results[-1][2] > _LEVEL:
                break
    tested, statistics, p_values = np.reshape(results, (-1, 3)).T
    return {"n_components": tested.astype(int), "statistic": statistics, "p_value": p_values}
