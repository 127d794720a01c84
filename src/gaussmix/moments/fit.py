"""The entry points to fitting by moments, for the estimator and the command line alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.checks import check_amount, check_choice, check_count, is_auto
from gaussmix.data.rows.base import Rows
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import component_counts
from gaussmix.moments.alternating import alternate
from gaussmix.moments.design import COVARIANCE_TYPES
from gaussmix.moments.published import published_design
from gaussmix.moments.sketch import Sketch
from gaussmix.moments.solve import Solution, Solver
from gaussmix.notices import CoverageWarning, DegenerateFitWarning, NotConverged, range_edge_warnings
from gaussmix.parameters.noise import LEAST_SHARE, Noise
from gaussmix.search.effort import EFFORT

_MOST_UNREMARKED_JUNK = 0.3
_ROUGH = 1.0  # χ² for each row: what moving every group by its own width would cost
_UNREMARKED_RISE = 0.03  # in the share of outliers over the pilot's: four of its standard errors
# The options that only some settings read: the setting, and its values that do.
_READ_ONLY_WITH = {
    "tol": ("solver", ("alternating",)),
    "n_test_functions": ("test_functions", ("auto", "multiscale")),
    "bandwidth": ("test_functions", ("per_point", "multiscale")),
    "jitter": ("test_functions", ("per_point", "multiscale")),
}


@dataclass(frozen=True)
class MomentOptions:
    """The fields mean what MomentMixture's parameters of the same names do."""

    n_components: Any = 1
    covariance_type: str = "auto"
    test_functions: Any = "auto"
    n_test_functions: Any = "auto"
    solver: str = "auto"
    bandwidth: Any = "auto"
    jitter: float = 0.1
    max_iter: int = 200
    tol: float = 1e-6

    def __post_init__(self) -> None:
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_choice("solver", self.solver, ("auto", "alternating"))
        check_count("max_iter", self.max_iter, 1)
        if not isinstance(self.test_functions, tuple | list) or len(self.test_functions) != 2:
            check_choice(
                "test_functions, if not a pair (centers, scales),",
                self.test_functions,
                ("auto", "per_point", "multiscale"),
            )
        if not is_auto(self.n_test_functions):
            check_count("n_test_functions, if not 'auto',", self.n_test_functions, 1)
        check_amount("bandwidth", self.bandwidth, or_auto=True)
        check_amount("jitter", self.jitter)
        check_amount("tol", self.tol)
        self._refuse_ignored()

    @property
    def kind(self) -> str:
        """The covariance type. The published procedure is spherical unless it is told otherwise."""
        is_published = self.solver == "alternating" and self.covariance_type == "auto"
        return "spherical" if is_published else self.covariance_type

    def _refuse_ignored(self) -> None:
        """Refuse a value, other than the default, that the solver or the test functions would never read."""
        strategy = self.test_functions if isinstance(self.test_functions, str) else None
        settings = {"solver": self.solver, "test_functions": strategy}
        for name, (setting, readers) in _READ_ONLY_WITH.items():
            value, default, chosen = getattr(self, name), getattr(MomentOptions, name), settings[setting]
            if chosen not in readers and value != default:
                cause = f"{setting}={chosen!r}" if chosen else "your own (centers, scales)"
                raise ValueError(
                    f"{name}={value!r} has no effect with {cause}. Leave it at {default!r}, or use "
                    f"{setting}={' or '.join(map(repr, readers))}."
                )


@dataclass(frozen=True)
class MomentResult:
    mixture: Mixture
    losses: list[float]
    warnings: list[Warning]


def make_sketch(rows: Rows, options: MomentOptions, rng: np.random.Generator) -> Sketch:
    counts = component_counts(options.n_components, rows.n_rows)
    k = counts[-1] if counts else None
    count = None if is_auto(options.n_test_functions) else options.n_test_functions
    if not isinstance(options.test_functions, str):
        sketch = Sketch(*options.test_functions)
    elif options.test_functions == "auto":
        sketch = Sketch._designed(rows, counts, options.kind, count, rng)
    else:
        bandwidth = None if is_auto(options.bandwidth) else options.bandwidth
        sketch = Sketch(*published_design(rows, options.test_functions, count, k or 10, bandwidth, options.jitter, rng))
    return sketch.update(rows)


def _solver_for(sketch: Sketch, options: MomentOptions) -> Solver:
    if not isinstance(sketch, Sketch):
        raise TypeError(f"Expected a Sketch, but got {type(sketch).__name__}.")
    if not sketch.n_samples:
        raise ValueError("The sketch is empty. Call its update(X) first.")
    if sketch.moments.max() < 1e-250:
        raise ValueError(
            "No test function is near any row, so the sketch says nothing. Move the centers or widen the scales."
        )
    kind = options.kind
    if kind == "auto":
        kind = sketch._guide.mixture._kind if sketch._guide else "spherical"
    if options.solver == "alternating" and kind == "full":
        raise ValueError(
            "solver='alternating' has one σ for each component or column. Use solver='auto' for full covariances."
        )
    return Solver(sketch, kind)


def _feasible_counts(solver: Solver, n_components: Any) -> list[int] | None:
    counts = component_counts(n_components, int(solver.n))
    most = len(solver.observed) // (solver.family.n_parameters(1) + 1)
    if (least := counts[0] if counts else 1) > most:
        raise ValueError(
            f"{len(solver.observed)} test functions are too few for {least} {solver.family.name} components, which "
            f"have {solver.family.n_parameters(least) + 1} parameters. Use more test functions or fewer components."
        )
    if counts is None and most < (solver.guide.mixture.n_components if solver.guide else EFFORT.first_range):
        return list(range(1, most + 1))
    return counts and [k for k in counts if k <= most]


def _alternated(solver: Solver, counts: list[int] | None, options: MomentOptions, rng: np.random.Generator) -> Solution:
    """The published procedure cannot choose the number of components, so the default one does that first."""
    is_given = counts is not None and len(counts) == 1
    starts = solver.starts(counts, rng) if is_given else [solver.solve(counts, options.max_iter, rng).descent.model]
    start = min(starts, key=lambda model: ((model.moments(solver.functions) - solver.observed) ** 2).sum())
    return Solution(alternate(solver.functions, solver.observed, start, options.max_iter, options.tol))


def _noise(solver: Solver, solution: Solution) -> Noise:
    """The weights' shortfall is the outliers' share. Where it is within its own error, the guide knows better."""
    noise = solver.guide.noise if solver.guide else Noise(0.0, solver.sketch._log_widths())
    shortfall, error = 1 - float(solution.descent.model.weights.sum()), (solution.dispersion / solver.n) ** 0.5
    return noise._replace(share=shortfall if shortfall > error else min(noise.share, error))


def _warnings(
    solver: Solver, solution: Solution, weights: Array, most_steps: int, outliers: float, expected: float
) -> list[Warning]:
    descent, kind = solution.descent, solver.family.name
    found: list[Warning] = []
    if not descent.converged:
        cure = "Increase max_iter, or use fewer components"
        found.append(NotConverged(f"The solver did not converge in {most_steps} iterations. {cure}."))
    if weights.min() * solver.n < 1:
        cause = f"component {weights.argmin()} has no rows"
        found.append(DegenerateFitWarning(f"The fit is degenerate: {cause}. Use fewer components."))
    if solver.guide and solution.misfit > _ROUGH:
        cure = "a freer covariance type (auto chooses one), more components" if kind != "full" else "more components"
        found.append(
            CoverageWarning(
                f"{len(weights)} {kind} components do not describe this data, so the fit is rough, and leans on the "
                f"pilot's {solver.guide.n_rows:,.0f} rows. Use {cure}, or EM."
            )
        )
    if outliers > expected + _UNREMARKED_RISE + 2 / solver.n**0.5:
        found.append(
            CoverageWarning(
                f"The fit leaves {outliers:.0%} of the rows out as outliers. If they are not junk, use more components "
                "or a freer covariance type, or design the sketch on a sample of all the data: it may not cover them."
            )
        )
    return found


def fit_sketch(
    sketch: Sketch, options: MomentOptions, rng: np.random.Generator, expected_outliers: float | None = None
) -> MomentResult:
    solver = _solver_for(sketch, options)
    counts = _feasible_counts(solver, options.n_components)
    if options.solver == "auto":
        solution = solver.solve(counts, options.max_iter, rng)
        noise = _noise(solver, solution)
    else:
        solution, noise = _alternated(solver, counts, options, rng), Noise(0.0, sketch._log_widths())
    descent, outliers = solution.descent, noise.share
    model = descent.model.take(np.lexsort(descent.model.means.T[::-1]))
    if expected_outliers is None:
        expected_outliers = min(sketch._guide.noise.share if sketch._guide else 1.0, _MOST_UNREMARKED_JUNK)
    warnings = range_edge_warnings(len(model), counts)
    warnings += _warnings(solver, solution, model.weights, options.max_iter, outliers, expected_outliers)
    # A row beyond the test functions' reach moved nothing, even if such rows are too few to count. Let it be named.
    has_unseen_rows = options.solver == "auto" and (not sketch._guide or sketch._n_rows > sketch._guide.n_rows)
    background = noise._replace(share=max(outliers, LEAST_SHARE)) if outliers or has_unseen_rows else None
    record = {
        "method": "moments",
        "covariance_type": solver.family.name,
        "n_rows": sketch._n_rows,
        "total_weight": float(sketch.n_samples),
        "n_test_functions": len(sketch.centers),
        "outlier_fraction": outliers,
        "guide_share": solution.guide_share,
        "loss": descent.loss,
        "n_iter": len(descent.losses) - 1,
        "converged": descent.converged,
        "warnings": list(map(str, warnings)),
    }
    mixture = Mixture._from_parameters(
        model.to_parameters(solver.functions), solver.family, sketch.feature_names, record, background
    )
    return MomentResult(mixture, descent.losses, warnings)
