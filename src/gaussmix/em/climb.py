"""The EM loop. It climbs from many starts at once, so that they share each pass over the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from gaussmix.em.passes import Pass
from gaussmix.kernels import advance as step
from gaussmix.kernels.constrain import constrain
from gaussmix.kernels.decompose import decompose
from gaussmix.kernels.gaps import gap_table
from gaussmix.kernels.linalg import factorise
from gaussmix.kernels.packed import unpack
from gaussmix.model.density import pass_cost
from gaussmix.model.families import Family
from gaussmix.model.precision import float32_factors, float32_noise, suits_float32
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array, Block
from gaussmix.rows.threads import for_each, thread_count

if TYPE_CHECKING:
    from gaussmix.em.fixed import Held

_MOST_SECANTS = 8
_STATE_VALUES = 2**24  # per batch, which bounds the memory that many or large models take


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


# All but the last sentence is scikit-learn's wording, which users' code matches.
_SINGULAR = (
    "Fitting the mixture model failed because some components have ill-defined empirical covariance "
    "(for instance caused by singleton or collapsed samples). Try to decrease the number of components, "
    "increase reg_covar, or scale the input data. reg_covar='auto' avoids this."
)


class Batch:
    """The parameters of several models in one layout, and their M-step."""

    def __init__(self, starts: Sequence[Start], rules: Rules) -> None:
        self.rules, self.d = rules, starts[0].family.d
        sizes = [len(start.packed) for start in starts]
        ends = np.cumsum(sizes)
        self.most = max(sizes)
        self.spans = np.stack([np.arange(len(starts)), ends - sizes, ends], axis=1)
        self.params = np.concatenate([start.packed for start in starts])
        self.factors = np.zeros(self.params.shape)
        self.families = np.array([start.family.rule for start in starts])
        self.tied = np.array([start.family.code == "EEE" for start in starts])
        # Diagonal families are floored before they are constrained, and must not be again.
        self.matrix_floor = rules.floor[:-1] * starts[0].family.full
        self.reweighs = [start.reweigh for start in starts if start.reweigh]
        self.unsettled = np.zeros(len(starts))
        self.cost = pass_cost(*self.params.shape)
        self.may_pool = rules.pool and self.d >= 6 and min(sizes) > 1 and bool(self.tied.all())
        self.was_float32 = False  # the last pass
        self.frames = None if all(start.family.closed_form for start in starts) else self._first_frames(sizes)

    def _first_frames(self, sizes: list[int]) -> Array:
        weights, _, covariances = unpack(self.params, self.d)
        least = self.rules.floor[-1] + self.rules.ridge + 1e-300
        if covariances.ndim == 2:
            return np.maximum(covariances, least)
        pooled = np.add.reduceat(weights[:, None, None] * covariances, self.spans[:, 1])
        common = np.repeat(self.families[:, 2] == 1, sizes)[:, None, None]
        axes = np.linalg.eigh(np.where(common, np.repeat(pooled, sizes, axis=0), covariances))[1][:, :, ::-1]
        variances = np.maximum((axes * (covariances @ axes)).sum(axis=1), least)
        return np.concatenate([variances, axes.transpose(0, 2, 1).reshape(len(axes), -1)], axis=1)

    def maximise(self, moments: Array, spans: Array, tolerance: float = 1e-13, most_cycles: int = 1000) -> None:
        """The M-step of the models in `spans`. The last two arguments limit the turning of shared axes."""
        rules, d = self.rules, self.d
        constrain(moments, spans, self.families, rules.floor, rules.ridge, self.params)
        if self.frames is not None:
            scratch = np.empty((self.most, self.params.shape[1])), np.empty((self.most, d)), np.empty(d)
            arguments = self.params, spans, self.families, self.matrix_floor, self.frames
            decompose(*arguments, *scratch, tolerance, most_cycles, self.unsettled)
        if rules.held is not None:
            rules.held.restore(self.params)

    def factorise(self, spans: Array) -> None:
        # Rounding to float32 must not be what makes a covariance singular.
        floor = self.matrix_floor + 1e-300 if self.was_float32 else self.matrix_floor
        if not factorise(self.params, spans, self.tied, floor, self.factors):
            raise ValueError(_SINGULAR)

    def read(self, rows: Rows, spans: Array, in_float32: bool = False) -> tuple[Array, Array]:
        """One pass: the sums and the log-likelihood of the models in `spans`."""
        self.factorise(spans)
        d, cost = self.d, self.cost * len(spans) / len(self.spans)
        table = None if rows.has_gaps is False else gap_table(self.factors, d)
        e_step = Pass(self.factors, table, spans, self.tied, self.most, self.reweighs, d)
        pool = self.may_pool and table is None and not rows.on_device and rows.n_rows * cost > 1e6
        rounded = float32_factors(self.params, self.factors, d) if in_float32 else None
        totals = None if rounded is None else e_step.read_in_float32(rows, cost, pool, rounded)
        self.was_float32 = totals is not None
        return totals or e_step.read(rows, cost, pool)


def m_step(family: Family, moments: Array, rules: Rules) -> Array:
    """The likeliest parameters of a family, given these moments."""
    batch = Batch([Start(family, moments, 0)], rules)
    batch.maximise(moments, batch.spans)
    batch.factorise(batch.spans)
    return batch.params


def _climb_together(rows: Rows, starts: Sequence[Start], rules: Rules) -> list[Fit]:
    batch = Batch(starts, rules)
    params, spans = batch.params, batch.spans.copy()
    depth = min(_MOST_SECANTS, max(1, _STATE_VALUES // params.size)) if rules.accelerate else 1
    state = np.zeros((step.N_PLANES + 2 * depth, *params.shape))
    planes, point = state.reshape(len(state), -1), state[step.POINT]
    controls = np.zeros((len(starts), step.N_CONTROLS))
    controls[:, step.TRUST] = 1.0
    controls[:, [step.LIKELIHOOD, step.MAX_STEPS, step.TARGET]] = [(s.previous, s.max_steps, s.target) for s in starts]
    slack, scratch = rules.floor[:-1] + rules.ridge, np.empty((2, params.shape[1]))
    mass = rows.survey.mass
    in_float32 = suits_float32(rows, batch.cost) and 1e-6 < mass / rows.n_rows < 1e6
    monotone = rules.ridge == 0 and not rules.per_row
    stopping = rules.tolerance, rules.haste, rules.per_row, rules.accelerate, monotone
    turning = (0.01 * rules.tolerance / (1 if rules.per_row else mass), 3) if rules.accelerate else ()

    point[:] = params
    batch.maximise(point, spans[[not start.exact for start in starts]], *turning)
    accepted_frames = None if batch.frames is None else batch.frames.copy()
    owner = np.repeat(spans[:, 0], spans[:, 2] - spans[:, 1])
    history = []
    while True:
        is_rounded = in_float32 or batch.was_float32
        sums, likelihoods = batch.read(rows, spans, in_float32)
        noise = float32_noise(likelihoods[:, 0], mass, batch.d) if is_rounded else mass * rows.rounding
        if in_float32 and rules.tolerance:  # float64 takes over once the gains are too small to see.
            in_float32 = bool((np.abs(likelihoods[:, 0] - controls[:, step.LIKELIHOOD])[spans[:, 0]] > noise).any())
        if rules.held is not None:
            rules.held.pin_means(sums)
        going = step.advance(
            sums,
            sums.reshape(-1),
            likelihoods,
            params,
            spans,
            controls,
            state,
            planes,
            slack,
            scratch,
            noise,
            *stopping,
        )
        history.append(controls[:, step.LIKELIHOOD].copy())
        if rules.on_pass is not None:
            rules.on_pass(len(history) - 1, history[-1].max())
        if not going:
            break
        spans = spans[:going]
        if batch.frames is not None and accepted_frames is not None:
            # A rejected leap must not leave its axes behind as the next M-step's start.
            rejected = np.flatnonzero(controls[owner, step.ACCEPTED] == 0)
            batch.frames[rejected] = accepted_frames[rejected]
            accepted_frames[:] = batch.frames
        batch.maximise(point, spans, *turning)
        if batch.frames is not None:
            controls[:, step.UNSETTLED] = batch.unsettled

    traces, best, images = np.array(history).T, state[step.BEST].copy(), state[step.IMAGE].copy()
    if monotone and rows.dtype is np.float32:  # Only rounding can have put a step above a later one.
        traces[:, 1:] = np.minimum.accumulate(traces[:, :0:-1], axis=1)[:, ::-1]
    outcomes = controls[:, [step.LIKELIHOOD, step.DOUBT, step.CONVERGED, step.STEPS]].tolist()
    fits = []
    for m, low, high in batch.spans.tolist():
        likelihood, doubt, converged, steps = outcomes[m]
        trace = traces[m, : int(steps) + 1]
        fits.append(Fit(starts[m].family, best[low:high], images[low:high], likelihood, doubt, converged > 0, trace))
    return fits


def _batches(starts: Sequence[Start], most_cost: float) -> list[list[int]]:
    """Group starts by layout, within limits on memory and on nanoseconds per row."""
    batches: list[list[int]] = []
    for full in True, False:
        values = cost = np.inf
        for i, start in enumerate(starts):
            if start.family.full == full:
                values += start.packed.size * (step.N_PLANES + 2 * _MOST_SECANTS)
                cost += pass_cost(*start.packed.shape)
                if values > _STATE_VALUES or cost > most_cost:
                    batches.append([])
                    values, cost = start.packed.size * (step.N_PLANES + 2 * _MOST_SECANTS), 0.0
                batches[-1].append(i)
    return batches


def climb(rows: Rows, starts: Sequence[Start], rules: Rules) -> list[Fit]:
    """Run EM from every start, and return the fits in the same order."""
    if not starts:
        return []
    # On few rows the M-step counts as much as the pass, so threads take whole batches instead of blocks.
    costs = [pass_cost(*start.packed.shape) for start in starts]
    small = rows.in_memory and len(starts) > 1 and rows.n_rows * max(costs) < 1e6
    batches = _batches(starts, min(max(sum(costs) / 3, 3e5 / rows.n_rows), 1e6 / rows.n_rows) if small else np.inf)
    fits: dict[int, Fit] = {}

    def run(batch: list[int]) -> dict[int, Fit]:
        return dict(zip(batch, _climb_together(rows, [starts[i] for i in batch], rules), strict=True))

    for_each(run, batches, fits.update, thread_count(rows.n_jobs) if small and len(batches) > 1 else 1)
    return [fits[i] for i in range(len(starts))]
