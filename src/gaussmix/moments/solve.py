"""From a sketch alone to a mixture, by one objective: the moments' χ², plus a pull toward the guide.

The pull is the deviance of rows drawn from the guide. It counts as many of them as the pilot had, times the share by
which χ² exceeds its freedom. So it vanishes where the model holds, and the sketch's rows alone decide. Where the
model does not hold, χ² is in effect divided by its dispersion, and the fit stays near the likelihood's optimum.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.moments.guide import pilot_size
from gaussmix.moments.model import MomentModel, flat_level
from gaussmix.moments.newton import Descent, Pull, gauss_newton
from gaussmix.moments.sketch import Sketch
from gaussmix.moments.starts import find_starts
from gaussmix.moments.weighting import Weighting, weigh
from gaussmix.parameters.criteria import bic_penalty
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters

_TOLERANCE = 0.1  # in χ² for each parameter: a step of a third of a standard error, and the next is far smaller
_PROBE_STEPS = 10  # enough to measure the misfit, or to rank starts
_PROBE_WORK = 5e10  # in J² × parameters × steps, a second or two; a large model is probed with fewer steps
_FAR_OFF = 3  # times the χ² that is left. Misfit alone, spread over all the moments, loses less than half of it.
_PLAUSIBLE = 2  # times its freedom, up to which χ² may be chance: faint moments are far from Gaussian


class Solution(NamedTuple):
    descent: Descent
    dispersion: float = 1.0  # χ² over its freedom, or 1 if that is more
    guide_share: float = 0.0  # the pull's part in the fit, beside the sketch's
    misfit: float = 0.0  # χ² beyond chance for each row, with no pattern excused


class Solver:
    def __init__(self, sketch: Sketch, kind: str) -> None:
        self.order = np.argsort(sketch.scales.reshape(len(sketch.scales), -1)[:, 0], kind="stable")
        self.sketch, self.guide, self.observed = sketch, sketch._guide, sketch.moments[self.order]
        self.functions = SphericalTestFunctions.of(sketch.centers[self.order], sketch.scales[self.order])
        self.n = max(sketch.n_samples, sketch._n_rows)
        self.family = Family(kind, sketch.centers.shape[1])

    def model_of(self, params: Parameters, junk: float) -> MomentModel:
        model = MomentModel.from_parameters(self.family.name, params, self.functions)
        noise = self.guide and self.guide.noise
        level = junk * flat_level(self.functions, noise.log_height) if noise and junk else 0.0
        return replace(model, weights=model.weights * (1 - junk), background=level)

    def _is_guided(self, counts: list[int] | None) -> bool:
        """Whether the guide is itself one of the models asked for."""
        if self.guide is None or Family(self.guide.mixture._kind, self.family.d).code != self.family.code:
            return False
        return counts is None or self.guide.mixture.n_components in counts

    def starts(self, counts: list[int] | None, rng: np.random.Generator) -> list[MomentModel]:
        if self.guide and self._is_guided(counts):
            found = [self.guide.mixture._density.params]
        else:
            found = find_starts(self.sketch, self.family, counts, rng)
        return [self.model_of(params, self.guide.noise.share if self.guide else 0.0) for params in found]

    def weighting(self, model: MomentModel, pattern: Array | None = None) -> Weighting:
        return weigh(self.functions, model, self.observed, self.n, self.guide is None, pattern)

    def descend(
        self, observed: Array, weighting: Weighting, start: MomentModel, pull: Pull, most_steps: int
    ) -> Descent:
        tolerance = _TOLERANCE * len(start) * start.n_parameters_each
        return gauss_newton(self.functions, observed, weighting, start, most_steps, tolerance, pull)

    def probe(self, observed: Array, weighting: Weighting, start: MomentModel, anchor: MomentModel) -> Descent:
        """A short descent under the least pull."""
        work = weighting.work * len(start) * start.n_parameters_each
        steps = int(np.clip(_PROBE_WORK / work, 1, _PROBE_STEPS))
        return self.descend(observed, weighting, start, Pull.of(anchor, 0), steps)

    def _criterion(self, descent: Descent) -> float:
        """BIC as a pilot's rows would have it, so that many rows do not make a small misfit worth a component."""
        rows, model = min(max(self.n, 3), pilot_size(None)), descent.model
        return descent.loss * rows / self.n + bic_penalty(len(model) * model.n_parameters_each, rows)

    def solve(self, counts: list[int] | None, most_steps: int, rng: np.random.Generator) -> Solution:
        starts, pattern, observed = self.starts(counts, rng), None, self.observed
        if self.guide and self.guide.moments is not None and self._is_guided(counts):
            # What the guide misses in its own rows is a pattern of misfit, and no reason to move from it.
            seen = self.guide.moments[self.order]
            if np.allclose(observed, seen, rtol=1e-9, atol=0):  # Then χ² is 0: the sketch has only the pilot's rows.
                return Solution(Descent(starts[0], [0.0], True))
            pattern = seen - starts[0].moments(self.functions)

        weighting = self.weighting(max(starts, key=len), pattern)
        probes = [self.probe(observed, weighting, start, start) for start in starts]
        anchor, probe = min(zip(starts, probes, strict=True), key=lambda pair: self._criterion(pair[1]))
        dispersion = probe.chi_square / weighting.freedom
        # If most of χ² went with the move, the start was far off, and its weights may be to blame for the rest.
        if not self.guide or (dispersion > _PLAUSIBLE and probe.losses[0] > _FAR_OFF * probe.loss):
            again = self.weighting(probe.model, pattern)
            second = self.probe(observed, again, probe.model, anchor)
            if second.chi_square < _PLAUSIBLE * again.freedom or not self.guide:
                weighting, probe, dispersion = again, second, second.chi_square / again.freedom

        dispersion = max(dispersion, 1.0)
        rows = self.guide.n_rows * (dispersion - 1) if self.guide else 0.0
        if rows or not probe.converged:
            start = anchor if rows > self.n else probe.model
            probe = self.descend(observed, weighting, start, Pull.of(anchor, rows), most_steps)
        errors = replace(weighting, ignored=None)(observed - probe.model.moments(self.functions))
        return Solution(probe, dispersion, rows / (rows + self.n), (errors @ errors - weighting.freedom) / self.n)
