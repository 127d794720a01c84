"""What a run of EM is given, and what it gives back."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.block import Block
from gaussmix.em.fixed import Fixed
from gaussmix.em.hyperparameters import Adaptation, Hyperparameters
from gaussmix.kernels import controls
from gaussmix.parameters.families import Family
from gaussmix.parameters.layout import Parameters, Statistics
from gaussmix.parameters.noise import N_NOISE_PARAMETERS, Noise

RIVAL_SLACK = 0.1  # of the gap between a fit's objective and its evidence: about how much it differs between optima


@dataclass(frozen=True)
class Settings:
    """What all the models of a run share: how they are regularised, and when they stop.

    On `SetRows`, the floor and the two tolerances may have a first axis for the data sets.
    """

    floor: Array  # (d + 1,): the least variance that arithmetic allows each column and, last, a sphere
    ridge: float = 0.0  # added to every variance
    prior_strength: float | None = 0.0  # pseudo-rows for each component, or None for the evidence to choose
    steadies_one: bool = True  # whether the evidence may draw a lone covariance toward its diagonal
    tops_up: bool = False  # whether variances are kept as coarse as the data's rounding
    fixed: Fixed | None = None
    noise: Noise | None = None  # Its share is the first guess, for a start whose weights leave it none.
    hyperparameters: Hyperparameters | None = None  # for variational Bayes
    adaptation: Adaptation | None = None
    tolerance: Any = 1e-4  # a bound on the total gain that remains
    stops_on_change: bool = False  # whether it bounds the change per row instead, as in scikit-learn
    retune_tolerance: Any = 1e-4  # the total gain below which a new tuning is not worth another stage
    free_work: float = 0.0  # nanoseconds by `pass_cost`, for a run with no target, before its `least_gain` applies
    accelerate: bool = True
    may_pool: bool = False  # whether the statistics of a tied fit may give every component the pooled covariance
    on_pass: Callable[[int, float], None] | None = None  # hears the step number and the best objective

    @property
    def has_prior(self) -> bool:
        """Whether a fit may get one, and be ranked by its evidence."""
        return self.prior_strength != 0 or self.hyperparameters is not None

    def n_extra_parameters(self, family: Family) -> int:
        """The free parameters beyond the family's: more for noise, and fewer for fixed ones."""
        return (N_NOISE_PARAMETERS if self.noise else 0) - (self.fixed.n_parameters(family) if self.fixed else 0)


class Prior(NamedTuple):
    strength: float  # pseudo-rows for each component
    n_rows: float  # the real rows that they are weighed against
    target: Array  # their covariance, as (d,) or (d, d)
    log_determinant: float  # of the target


class Tuning(NamedTuple):
    """What a run's objective has besides the likelihood. It is chosen between runs, and constant in each."""

    prior: Prior | None = None
    top_ups: Array | None = None  # (k, d): added to the variances that are close to the data's rounding
    # (k, d): just below the rounding. It holds a component that closes on one value until the next run tops it up.
    floors: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.prior is None and self.top_ups is None


PLAIN = Tuning()


class Degeneracy(NamedTuple):
    component: int
    column: int | None = None  # where it is finer than the rounding; None if it has too few rows


class Stop(enum.Enum):
    """Why a run ended."""

    CONVERGED = controls.CONVERGED
    OUT_OF_STEPS = controls.OUT_OF_STEPS
    OUT_OF_REACH = controls.OUT_OF_REACH  # of its target
    SLOW = controls.SLOW  # A step's gain was not worth its price.
    SINGULAR = controls.SINGULAR  # The fit has the last sound parameters, which a new tuning can go on from.
    FAILED = enum.auto()  # It met a singular covariance, and nothing can go on from it.


class Start(NamedTuple):
    """Where one model begins: at `params` if there are any, and otherwise with an M-step from `statistics`."""

    family: Family
    max_steps: int
    statistics: Statistics | None = None  # With `params`, they only choose the tuning.
    params: Parameters | None = None
    target: float = -np.inf  # give up once this objective is out of reach
    least_gain: float = 0.0  # stop once a step gains less than this, in total
    tuning: Tuning = PLAIN
    reweigh: Callable[[Block], Array] | None = None  # its own weights for each block, in place of the rows'
    previous_objective: float = -np.inf  # one step ago, for a warm start
    nearby: Parameters | None = None  # whose axes an iterative M-step turns from

    @property
    def point(self) -> Parameters | Statistics:
        point = self.statistics if self.params is None else self.params
        assert point is not None
        return point

    @property
    def k(self) -> int:
        return len(self.point)


class Fit(NamedTuple):
    family: Family
    params: Parameters
    statistics: Statistics  # of the rows, under `params`
    log_likelihood: float  # less the cost of its top-ups, until the fit is reported
    label_entropy: float  # −Σ log of each row's largest responsibility, which ICL adds to BIC twice
    log_evidence: float  # what the optima of one model are ranked by; without a prior, the log-likelihood
    stop: Stop
    trace: Array  # the objective before each step, and at the end
    tuning: Tuning = PLAIN
    rounding_cost: float = 0.0  # what the criteria take off `log_likelihood`
    degeneracies: tuple[Degeneracy, ...] = ()
    is_tuned: bool = True  # whether its statistics ask for the tuning that it has
    n_stages: int = 1

    @property
    def k(self) -> int:
        return len(self.params)

    @property
    def n_steps(self) -> int:
        return len(self.trace) - 1

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED or self.stop is Stop.SLOW

    @property
    def failed(self) -> bool:
        return self.stop is Stop.FAILED

    @property
    def prior_strength(self) -> float:
        return 0.0 if self.tuning.prior is None else self.tuning.prior.strength

    @property
    def to_rival(self) -> float:
        """The objective that another run must reach to have a chance of a higher evidence."""
        objective = self.trace[-1]
        return self.log_evidence if self.degeneracies else objective - RIVAL_SLACK * (objective - self.log_evidence)

    def is_preferred_to(self, other: Fit) -> bool:
        """Of two optima of one model. Where neither needs a prior, the result is the likelier."""
        if self.degeneracies or other.degeneracies or self.tuning.prior or other.tuning.prior:
            return self.log_evidence >= other.log_evidence
        return self.log_likelihood - self.rounding_cost >= other.log_likelihood - other.rounding_cost

    def resumed(self, max_steps: int, target: float = -np.inf) -> Start:
        return Start(self.family, max_steps, self.statistics, self.params, target)

    def in_order(self) -> Fit:
        """With its components sorted by their means, by the first column first."""
        order = np.lexsort(self.params.means.T[::-1])
        places = np.argsort(order).tolist()
        prior, top_ups, floors = self.tuning
        degeneracies = (Degeneracy(places[c], column) for c, column in self.degeneracies)
        return self._replace(
            params=self.params[order],
            statistics=self.statistics[order],
            tuning=Tuning(prior, *(None if part is None else part[order] for part in (top_ups, floors))),
            degeneracies=tuple(sorted(degeneracies, key=lambda found: found.component)),
        )
