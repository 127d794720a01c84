"""From a sketch alone to a mixture: starts, the local search, and the weighted final descent."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from gaussmix.distribution.test_functions import SphericalTestFunctions
from gaussmix.em.mstep.choice import maximised
from gaussmix.em.pilot import Pilot
from gaussmix.em.records import Settings
from gaussmix.moments.model import MomentModel
from gaussmix.moments.moves import added, drops, splits
from gaussmix.moments.newton import Descent, gauss_newton
from gaussmix.moments.rough import count_components, quick_search, weighted_pilot
from gaussmix.moments.sketch import Sketch
from gaussmix.moments.weighting import Weighting, can_correlate, moment_covariance
from gaussmix.parameters.criteria import bic_penalty
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics

_SHRINKAGES = 1e-8, 1e-6, 1e-4
_TRIAL_STEPS = 12
_MOST_VISITS = 6  # to one number of components: each has its own weights, so moves can go in circles
_TOLERANCE = 0.01  # in χ²


def _without_junk(model: MomentModel) -> MomentModel:
    return replace(model, weights=model.weights / model.weights.sum(), background=None, whole=True)


class Solver:
    def __init__(self, sketch: Sketch, kind: str, rng: np.random.Generator) -> None:
        order = np.argsort(sketch.scales.reshape(len(sketch.scales), -1)[:, 0], kind="stable")
        self.centers, self.observed = sketch.centers[order], sketch.moments[order]
        self.functions = SphericalTestFunctions.of(self.centers, sketch.scales[order])
        self.n, self.guide, self.rng = max(sketch.n_samples, sketch._n_rows), sketch._guide, rng
        self.family = Family(kind, self.centers.shape[1])
        self.most = int(len(self.observed) // (self.family.n_parameters(1) + 1))
        self.blur = 0.0 if self.guide else 3 / self.n  # A centre may be a row, which then adds to its own moment.
        self.misfit = False
        self.weighting = Weighting(np.ones(len(self.observed)))

    def _samples(self) -> list[Pilot]:
        """Stand-ins for the rows: draws from the guide or, without one, the centres as a sample and as a grid."""
        if self.guide is not None:
            return [weighted_pilot(self.guide.mixture.sample(4000, self.rng)[0], np.ones(4000))]
        levels = np.unique(np.round(np.log2(self.functions.squares)), return_inverse=True)[1]
        heights = self.observed / (np.bincount(levels, self.observed) / np.bincount(levels) + 1e-300)[levels]
        some = self.rng.permutation(len(heights))[:5000]
        return [weighted_pilot(self.centers[some], weights[some]) for weights in (np.minimum(10 * heights, 1), heights)]

    def starts(self, counts: list[int] | None) -> list[MomentModel]:
        guide = self.guide and self.guide.mixture
        if guide and (counts is None or guide.n_components in counts):
            params = guide._density.params
            statistics = Statistics(params.array, params.layout).in_layout(self.family.layout)
            return [self.with_amounts(maximised(self.family, statistics, Settings(np.zeros(self.family.d + 1))))]
        pilots = self._samples()
        found = (
            counts[0]
            if counts and len(counts) == 1
            else count_components(pilots[0], self.family, counts[-1] if counts else self.most, self.rng)
        )
        fits = [
            quick_search(pilot, self.family, min(counts or [found], key=lambda k: abs(k - found)), self.rng)
            for pilot in pilots
        ]
        return [self.with_amounts(fit.params) for fit in fits]

    def with_amounts(self, params: Parameters) -> MomentModel:
        """These components, with the weights and the background that suit the moments."""
        model = replace(
            MomentModel.from_parameters(self.family.name, params, self.functions), weights=np.ones(len(params))
        )
        scale = 1 / np.sqrt(self.observed + 1e-3 * self.observed.max())
        has_background = self.guide is not None and self.guide.has_background
        model = replace(model, background=0.0 if has_background else None)
        lines = np.vstack([model.shares(self.functions), model.background_line(self.functions)]) * scale
        amounts = nnls(lines.T, self.observed * scale, maxiter=100 * len(lines))[0]
        return replace(
            model,
            weights=np.clip(amounts[:-1], 0.01 * params.weights, 1),
            background=amounts[-1] if has_background else None,
        )

    def descend(self, model: MomentModel, most_steps: int = _TRIAL_STEPS, tolerance: float = 0.5) -> Descent:
        return gauss_newton(self.functions, self.observed, self.weighting, model, most_steps, tolerance)

    def reweigh(self, model: MomentModel) -> Descent:
        """Weigh the moments as finely as the model's fit to them allows, and descend under those weights."""
        self.weighting = independent = Weighting.independent(self.functions, model, self.observed, self.n, self.blur)
        if can_correlate(self.functions):
            covariance = moment_covariance(self.functions, model)
            for shrinkage in _SHRINKAGES:
                try:
                    self.weighting = independent.correlated(covariance, self.n, shrinkage)
                except np.linalg.LinAlgError:
                    continue
                descent = self.descend(model)
                # Where the model does not hold, fine weights would chase its misfit.
                if descent.loss < 3 * self.weighting.freedom or shrinkage == _SHRINKAGES[-1]:
                    return descent
        return self.descend(model)

    def _best(self, starts: list[MomentModel]) -> Descent:
        return min(map(self.descend, starts), key=lambda descent: descent.loss)

    def _grown(self, model: MomentModel) -> Descent:
        setting = model, self.functions, self.observed, self.weighting
        return self._best([added(*setting), *splits(*setting)[:2]])

    def _shrunk(self, model: MomentModel) -> Descent:
        return self._best(drops(model, self.functions, self.weighting)[:2])

    def _simpler(self, current: Descent, k: int) -> Descent | None:
        """The fit with only k components, if the others do not earn their price."""
        price = self._price(current.model) * (len(current.model) - k)
        if (smaller := self._resized(current, k)).loss > current.loss + price:
            return None
        # Under the larger model's weights a whole group costs only its count to call junk, so use the smaller's.
        before, smaller = self.weighting, self.reweigh(smaller.model)
        if smaller.loss < self.descend(current.model).loss + price:
            return smaller
        self.weighting = before
        return None

    def _improved(self, current: Descent, counts: list[int] | None) -> Descent | None:
        """A better neighbour: with a background, with fewer or more components, or with one moved."""
        k, price = len(current.model), self._price(current.model)
        # A background costs precision, so it must be clearly there.
        if (
            current.model.background is None
            and (junk := self.descend(replace(current.model, background=0.0))).loss < 0.98 * current.loss - 12
        ):
            return self.reweigh(junk.model)
        fewer = [c for c in counts or [k - 1] if 0 < c < k]
        more = [c for c in counts or [k + 1] if c > k]
        if fewer and (smaller := self._simpler(current, fewer[-1])):
            return smaller
        # Nothing that a component could explain is left once the errors are the size of the noise.
        noise = max(self.weighting.freedom - k * current.model.n_parameters_each, 1)
        if k >= self.most or (self.weighting.lower is not None and current.loss < noise + 1.5 * math.sqrt(2 * noise)):
            return None
        grown = self._grown(current.model)
        # A few stray rows, where the model expects none, can make any χ².
        if grown.loss > current.loss - price / 2 or grown.model.weights.min() < min(
            8 / self.n, current.model.weights.min() / 2
        ):
            return None
        if more and (larger := self._resized(grown, more[0])).loss < current.loss - price * (more[0] - k):
            return self.reweigh(larger.model)
        if (moved := self._shrunk(grown.model)).loss < 0.98 * current.loss - price / 2:
            return self.reweigh(moved.model)
        return None

    def _resized(self, descent: Descent, k: int) -> Descent:
        while len(descent.model) != k:
            descent = (self._grown if len(descent.model) < k else self._shrunk)(descent.model)
        return descent

    def _price(self, model: MomentModel) -> float:
        """What BIC charges for a component."""
        return bic_penalty(model.n_parameters_each, max(self.n, 3))

    def _is_misfit(self, descent: Descent) -> bool:
        """Whether the errors are far beyond both noise and any small departure from the model."""
        junk, excess = self.guide.junk if self.guide else 0.0, descent.loss - 3 * self.weighting.freedom
        return excess > 0.1 * self.n and (excess > self.n or abs(1 - descent.model.weights.sum() - junk) > 0.1)

    def _anchored(self, start: MomentModel, most_steps: int) -> Descent:
        """Few rows, or groups that are not quite Gaussian, leave thin directions free to collapse.

        So hold on to the guide, more firmly the worse the moments can be matched.
        """
        misfit = max(self.reweigh(start).loss / self.weighting.freedom, 1)
        rows = np.maximum(2 * (start.means.shape[1] + 2), 0.1 * start.weights * min(self.n, 4000)) * misfit
        return gauss_newton(self.functions, self.observed, self.weighting, start, most_steps, _TOLERANCE, rows)

    def _coarse(self, start: MomentModel, most_steps: int) -> Descent:
        """When the model cannot match the moments, free weights and fine weighting only help it to go astray."""
        self.misfit = True
        self.weighting = Weighting(np.sqrt((self.observed + self.observed.mean()) / self.n))
        return self.descend(_without_junk(start), most_steps, _TOLERANCE)

    def solve(self, counts: list[int] | None, most_steps: int) -> Descent:
        starts = self.starts(counts)
        current = Descent(starts[0], [np.inf], False)
        self.weighting = Weighting.independent(self.functions, starts[0], self.observed, self.n, self.blur)
        if len(starts) > 1:
            current = self._best(starts)
        if counts is not None:
            current = self._resized(current, min(counts, key=lambda k: abs(k - len(current.model))))
        start, current, seen = current.model, self.reweigh(current.model), Counter[int]()
        if self.guide and self._is_misfit(current):
            return self._coarse(start, most_steps)
        unmoved = current
        while seen[len(current.model)] < _MOST_VISITS and (better := self._improved(current, counts)):
            seen[len(current.model)] += 1
            current = better
        final = self.descend(current.model, most_steps, _TOLERANCE)
        # With few rows for each parameter, a move's gain in χ² is no match for the guide's own evidence.
        is_trusted = current is not unmoved and (
            len(final.model) != len(start) or self.n > 30 * len(start) * start.n_parameters_each
        )
        has_strayed = not is_trusted and final.model.pull_toward(start)[0].max() > 1
        if self.guide and (has_strayed or final.loss > 2 * self.weighting.freedom):
            return self._anchored(start, most_steps)
        clean = _without_junk(start if current is unmoved else final.model)
        if (
            abs(1 - final.model.weights.sum()) < 0.03
            and (whole := self.descend(clean, most_steps, _TOLERANCE)).loss < final.loss + 4
        ):
            return whole
        return replace(final, losses=current.losses[:-1] + final.losses)
