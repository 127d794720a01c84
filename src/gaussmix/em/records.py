"""What a climb is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gaussmix.model.families import Family
from gaussmix.rows.block import Array, Block

if TYPE_CHECKING:
    from gaussmix.em.mstep.fixed import Held

_RIVAL_SLACK = 0.1  # of the gap between a fit's objective and its evidence: about how much it differs between optima


@dataclass(frozen=True)
class Rules:
    """How to climb and when to stop."""

    floor: Array  # the least variance that arithmetic allows each column and, last, a sphere
    ridge: float = 0.0  # added to every variance
    prior_strength: float | None = 0.0  # pseudo-rows for each component, or None for the evidence to choose
    tops_up: bool = False  # whether variances are kept as coarse as the data's rounding
    tolerance: float = 1e-4
    settled: float = 1e-4  # the gain, in total, below which tuning again is not worth another climb
    haste: float = 0.0  # stop early once a step gains less than this share of what the climb has won
    per_row: bool = False  # scikit-learn's rule, instead of a bound on the total gain that remains
    accelerate: bool = True
    held: Held | None = None
    pool: bool = False  # whether the moments of a tied fit may give every component the pooled covariance
    on_pass: Callable[[int, float], None] | None = None  # hears the step number and the best objective


class Prior(NamedTuple):
    strength: float  # pseudo-rows for each component
    n_rows: float  # the real rows that they are weighed against
    target: Array  # their covariance, flat
    log_determinant: float  # of the target


class Tuning(NamedTuple):
    """What a climb's objective has besides the likelihood. It is chosen between climbs, and constant in each."""

    prior: Prior | None = None
    top_ups: Array | None = None  # (k, d): added to the variances that are close to the data's rounding
    # (k, d): just below the rounding. It holds a component that closes on one value until the next climb tops it up.
    floors: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.prior is None and self.top_ups is None


PLAIN = Tuning()


class Flaw(NamedTuple):
    component: int
    column: int | None = None  # where it is finer than the rounding; None if it has too few rows


@dataclass(slots=True)
class Start:
    family: Family
    packed: Array  # moments, which get an M-step first, or with `exact` the parameters themselves
    max_steps: int
    target: float = -np.inf  # give up once this objective is out of reach
    exact: bool = False
    reweigh: Callable[[Block], Array] | None = None  # its own weights for each block, in place of the rows'
    previous: float = -np.inf  # the objective one step ago, for a warm start
    tuning: Tuning = PLAIN
    moments: Array | None = None  # for an exact start: the rows' moments near it, which tune it
    nearby: Array | None = None  # for a start from moments: parameters whose axes an iterative M-step turns from


@dataclass(slots=True)
class Fit:
    family: Family
    params: Array
    moments: Array  # of the rows, under `params`
    log_likelihood: float  # less the cost of its top-ups, until the fit is reported
    doubt: float  # minus the log-probability of the likeliest labelling, which ICL adds to BIC twice
    converged: bool
    trace: Array  # the objective before each step, and at the end
    tuning: Tuning = PLAIN
    rounding_cost: float = 0.0  # what the criteria take off `log_likelihood`
    # Filled in by `climb_tuned`:
    merit: float = -np.inf  # what the optima of one model are ranked by
    flaws: list[Flaw] = field(default_factory=list)
    is_settled: bool = True  # whether its moments ask for the tuning that it has
    n_legs: int = 1

    @property
    def n_steps(self) -> int:
        return len(self.trace) - 1

    @property
    def failed(self) -> bool:
        """Whether it met a singular covariance that it could not go on from."""
        return self.log_likelihood == -np.inf

    @property
    def prior_strength(self) -> float:
        return 0.0 if self.tuning.prior is None else self.tuning.prior.strength

    @property
    def to_rival(self) -> float:
        """The objective that another climb must reach to have a chance of a higher merit."""
        objective = self.trace[-1]
        return self.merit if self.flaws else objective - _RIVAL_SLACK * (objective - self.merit)

    def is_preferred_to(self, other: Fit) -> bool:
        """Of two optima of one model. Where neither needs a prior, the result is the likelier."""
        if self.flaws or other.flaws or self.tuning.prior or other.tuning.prior:
            return self.merit >= other.merit
        return self.log_likelihood - self.rounding_cost >= other.log_likelihood - other.rounding_cost

    def resumed(self, max_steps: int, target: float = -np.inf) -> Start:
        return Start(self.family, self.params, max_steps, target, exact=True, moments=self.moments)


def spans_of(sizes: Sequence[int] | Array) -> Array:
    """For models with these numbers of components, side by side: each one's index, first component and end."""
    ends = np.cumsum(sizes)
    return np.stack([np.arange(len(ends)), ends - sizes, ends], axis=1)


def stacked(parts: Sequence[Array | None], sizes: Sequence[int] | Array, d: int) -> Array:
    """One (k, d) array from each model's own, with zeros for a model that has none."""
    return np.concatenate([np.zeros((k, d)) if part is None else part for part, k in zip(parts, sizes, strict=True)])


def in_order(fit: Fit) -> Fit:
    order = np.lexsort(fit.params[:, fit.family.d : 0 : -1].T)
    place, (prior, *by_component) = np.argsort(order), fit.tuning
    return replace(
        fit,
        params=fit.params[order],
        moments=fit.moments[order],
        tuning=Tuning(prior, *(None if part is None else part[order] for part in by_component)),
        flaws=sorted((Flaw(int(place[c]), column) for c, column in fit.flaws), key=lambda flaw: flaw.component),
    )
