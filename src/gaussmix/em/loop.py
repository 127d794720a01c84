"""The EM loop. It runs from many starts at once, so that they share each pass over the rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.threads import for_each, thread_count
from gaussmix.em.mstep.choice import make_m_step
from gaussmix.em.mstep.likelihood import TO_THE_END, Cycles
from gaussmix.em.records import Fit, Settings, Start, Stop
from gaussmix.estep.base import Models, Totals
from gaussmix.estep.choice import choose_e_step
from gaussmix.kernels import controls as column
from gaussmix.kernels.acceleration import BEST, IMAGE, N_PLANES, POINT
from gaussmix.kernels.advance import advance
from gaussmix.parameters.layout import Parameters, Statistics, pass_cost, spans_of
from gaussmix.parameters.noise import LEAST_SHARE

_MOST_SECANTS = 8
_SMALL_PASS = 1e6  # nanoseconds
_STATE_VALUES = 2**24  # per batch, which bounds the memory that many or large models take
_ROUNDED_TRIES = 3  # A first step is often too long for rounded arithmetic, so it may be declined more than once.


def _cycles(settings: Settings, mass: float) -> Cycles:
    """Textbook steps iterate an M-step to the end. Otherwise a few cycles do, since the next step goes on."""
    if not settings.accelerate:
        return TO_THE_END
    return Cycles(0.01 * settings.tolerance / (1 if settings.stops_on_change else mass), 3)


class _Loop:
    """One batch of models of one layout. `kernels.acceleration` explains the state, and `kernels.controls` the rest."""

    def __init__(self, rows: Rows, starts: Sequence[Start], settings: Settings) -> None:
        starts = [start.with_room_for(settings.noise) for start in starts]
        self.rows, self.starts, self.settings = rows, starts, settings
        self.mass = rows.survey.mass
        self.e_step = choose_e_step(rows)
        self.m_step = make_m_step(starts, settings, _cycles(settings, self.mass), self.mass)
        params, sizes = self.m_step.params, [start.k for start in starts]
        self.spans = spans_of(sizes)
        self.going = self.spans.copy()

        tied = np.array([start.family.code == "EEE" for start in starts])
        reweighs = [start.reweigh for start in starts if start.reweigh]
        may_pool = settings.may_pool and settings.noise is None and min(sizes) > 1 and bool(tied.all())
        self.constants = tied, max(sizes), pass_cost(len(params), params.layout), reweighs, may_pool
        self.rounded_tries, self.last_error = _ROUNDED_TRIES, 0.0

        depth = min(_MOST_SECANTS, max(1, _STATE_VALUES // params.array.size)) if settings.accelerate else 1
        self.state = np.zeros((N_PLANES + 2 * depth, *params.array.shape))
        self.state[POINT] = Statistics.joined([start.statistics or start.point for start in starts]).array
        self.point = Statistics(self.state[POINT], params.layout)
        self.controls = np.zeros((len(starts), column.N_CONTROLS))
        self.controls[:, column.OBJECTIVE] = [start.previous_objective for start in starts]
        self.controls[:, column.MAX_STEPS] = [start.max_steps for start in starts]
        self.controls[:, column.TARGET] = [start.target for start in starts]
        self.controls[:, column.LEAST_GAIN] = [start.least_gain for start in starts]
        free_steps = settings.free_work / (rows.n_rows * pass_cost(1, params.layout) * np.array(sizes))
        self.controls[:, column.FREE_STEPS] = np.where(np.isfinite(self.controls[:, column.TARGET]), 0, free_steps)
        self.controls[:, column.LIKELIHOOD] = -np.inf
        self.controls[:, column.STEP_LENGTH] = 1.0
        self.history: list[Array] = []
        self.m_step.maximise(self.point, self.going[[start.params is None for start in starts]])

    def _read(self) -> tuple[Totals, float]:
        """One pass, and how far rounding may have moved its log-likelihoods from the last ones."""
        params, noise = self.m_step.params, self.settings.noise
        models = Models(params, self.m_step.factors(self.going), self.going, *self.constants)
        if noise is not None:
            models = models.beside(noise, 1 - np.add.reduceat(params.weights, self.spans[:, 1]))
        totals = self.e_step(self.rows, models, may_round=self.rounded_tries > 0).read(self.rows)
        if noise is not None:
            np.maximum(totals.noise_masses, LEAST_SHARE * self.mass, out=totals.noise_masses)
        error, self.last_error = max(totals.error, self.last_error), totals.error
        if not totals.error:
            self.rounded_tries -= 1
        # Exact arithmetic takes over once the gains are too small to see, unless only the number of steps counts.
        if error and self.settings.tolerance:
            gains = np.abs(totals.log_likelihoods - self.controls[:, column.LIKELIHOOD])[self.going[:, 0]]
            if (gains <= error).all():
                self.rounded_tries = 0
        return totals, error

    def run(self) -> list[Fit]:
        m_step, settings, state, controls = self.m_step, self.settings, self.state, self.controls
        planes, slack, scratch = (
            state.reshape(len(state), -1),
            settings.floor[:-1] + settings.ridge,
            np.empty((2, state.shape[2])),
        )
        stopping = settings.tolerance, settings.stops_on_change, settings.accelerate
        while True:
            totals, error = self._read()
            m_step.amend(totals.sums)
            objectives = totals.log_likelihoods + self.mass * m_step.penalty(self.going)
            objectives[m_step.singular] = -np.inf
            found = totals.sums.array, totals.sums.array.reshape(-1), totals.by_model, objectives, m_step.params.array
            n_going = advance(*found, self.going, controls, state, planes, slack, scratch, error, *stopping)
            self.history.append(controls[:, column.OBJECTIVE].copy())
            if settings.on_pass is not None:
                settings.on_pass(len(self.history) - 1, self.history[-1].max())
            if not n_going:
                return self._fits()
            self.going = self.going[:n_going]
            m_step.keep(controls[:, column.IS_ACCEPTED])
            m_step.maximise(self.point, self.going)
            controls[:, column.M_STEP_GAIN] = m_step.last_gains

    def _fits(self) -> list[Fit]:
        layout, traces = self.point.layout, np.array(self.history).T
        params, statistics = Parameters(self.state[BEST].copy(), layout), Statistics(self.state[IMAGE].copy(), layout)
        fits = []
        for (m, low, high), control in zip(self.spans.tolist(), self.controls.tolist(), strict=True):
            start, stop, n_steps = self.starts[m], Stop(control[column.STOP]), int(control[column.STEPS])
            # After a singular step, the next stage's top-ups can go on from the last parameters. Nothing else can.
            if stop is Stop.SINGULAR and (n_steps == 0 or not self.settings.tops_up):
                stop = Stop.FAILED
            fits.append(
                Fit(
                    start.family,
                    params[low:high],
                    statistics[low:high],
                    log_likelihood=control[column.LIKELIHOOD],
                    label_entropy=control[column.LABEL_ENTROPY],
                    log_evidence=-np.inf if stop is Stop.FAILED else control[column.LIKELIHOOD],
                    stop=stop,
                    trace=traces[m, : n_steps + 1],
                    tuning=start.tuning,
                )
            )
        return fits


def _batches(starts: Sequence[Start], costs: list[float], most_cost: float) -> list[list[int]]:
    """Group starts by layout, within limits on memory and on nanoseconds per row."""
    batches: list[list[int]] = []
    for full in True, False:
        values = cost = np.inf
        for i, start in enumerate(starts):
            if start.family.full == full:
                own_values = start.point.array.size * (N_PLANES + 2 * _MOST_SECANTS)
                values += own_values
                cost += costs[i]
                if values > _STATE_VALUES or cost > most_cost:
                    batches.append([])
                    values, cost = own_values, 0.0
                batches[-1].append(i)
    return batches


def run_em(rows: Rows, starts: Sequence[Start], settings: Settings) -> list[Fit]:
    """Run EM from every start, and return the fits in the same order."""
    if not starts:
        return []
    # On few rows the M-step counts as much as the pass, so threads take whole batches instead of blocks.
    costs = [pass_cost(start.k, start.family.layout) for start in starts]
    is_small = rows.in_memory and len(starts) > 1 and rows.n_rows * max(costs) < _SMALL_PASS
    work_each = min(max(rows.n_rows * sum(costs) / 3, _SMALL_PASS / 3), _SMALL_PASS) if is_small else np.inf
    batches = _batches(starts, costs, work_each / rows.n_rows)
    if not choose_e_step(rows).takes_batches:
        batches, is_small = [[i] for i in range(len(starts))], False
    fits: dict[int, Fit] = {}

    def run(batch: list[int]) -> dict[int, Fit]:
        return dict(zip(batch, _Loop(rows, [starts[i] for i in batch], settings).run(), strict=True))

    for_each(run, batches, fits.update, thread_count(rows.n_jobs) if is_small and len(batches) > 1 else 1)
    return [fits[i] for i in range(len(starts))]
