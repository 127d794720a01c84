"""What a climb is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from gaussmix.model.families import Family
from gaussmix.rows.block import Array, Block

if TYPE_CHECKING:
    from gaussmix.em.mstep.fixed import Held


@dataclass(frozen=True)
class Rules:
    """How to climb and when to stop."""

    floor: Array  # the least variance of each column and, last, of a sphere
    ridge: float = 0.0  # added to every variance
    tolerance: float = 1e-4
    haste: float = 0.0  # stop early once a step gains less than this share of what the climb has won
    per_row: bool = False  # scikit-learn's rule, instead of a bound on the total gain that remains
    accelerate: bool = True
    held: Held | None = None
    pool: bool = False  # whether the moments of a tied fit may give every component the pooled covariance
    on_pass: Callable[[int, float], None] | None = None  # hears the step number and the best likelihood


@dataclass(slots=True)
class Start:
    family: Family
    packed: Array  # moments, which get an M-step first, or with `exact` the parameters themselves
    max_steps: int
    target: float = -np.inf  # give up once this likelihood is out of reach
    exact: bool = False
    reweigh: Callable[[Block], Array] | None = None  # its own weights for each block, in place of the rows'
    previous: float = -np.inf  # the likelihood one step ago, for a warm start


@dataclass(slots=True)
class Fit:
    family: Family
    params: Array
    moments: Array  # of the rows, under `params`
    log_likelihood: float
    doubt: float  # minus the log-probability of the likeliest labelling, which ICL adds to BIC twice
    converged: bool
    trace: Array  # the likelihood before each step, and at the end
    # Filled in by `soundness.judge`:
    merit: float = -np.inf  # what fits are ranked by
    flaws: list[tuple[int, str, int]] = field(default_factory=list)  # component, kind, column
    widened: Array | None = None  # the parameters with each flaw undone

    @property
    def n_steps(self) -> int:
        return len(self.trace) - 1


def spans_of(sizes: Sequence[int]) -> Array:
    """For models with these numbers of components, side by side: each one's index, first component and end."""
    ends = np.cumsum(sizes)
    return np.stack([np.arange(len(ends)), ends - sizes, ends], axis=1)


def in_order(fit: Fit) -> Fit:
    order = np.lexsort(fit.params[:, fit.family.d : 0 : -1].T)
    place = np.argsort(order)
    return replace(
        fit,
        params=fit.params[order],
        moments=fit.moments[order],
        flaws=sorted((int(place[component]), kind, column) for component, kind, column in fit.flaws),
        widened=None if fit.widened is None else fit.widened[order],
    )
