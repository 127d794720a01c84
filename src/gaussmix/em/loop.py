"""The EM loop. It runs from many starts at once, so that they share each pass over the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.threads import for_each, thread_count
from gaussmix.em.batch import SOUND, Fits, Starts
from gaussmix.em.mstep.choice import make_m_step
from gaussmix.em.mstep.likelihood import TO_THE_END, Cycles
from gaussmix.em.records import Fit, Settings, Start, Stop
from gaussmix.estep.base import Models, Totals
from gaussmix.estep.choice import choose_e_step
from gaussmix.kernels import controls as column
from gaussmix.kernels.acceleration import BEST, IMAGE, N_PLANES, POINT
from gaussmix.kernels.advance import advance
from gaussmix.parameters.layout import Parameters, Statistics, pass_cost
from gaussmix.parameters.noise import LEAST_SHARE, Noise

_MOST_SECANTS = 8
_SMALL_PASS = 1e6  # nanoseconds
_STATE_VALUES = 2**24  # per batch, which bounds the memory that many or large models take
_ROUNDED_TRIES = 3  # A first step is often too long for rounded arithmetic, so it may be declined more than once.


def _cycles(settings: Settings, mass: float | Array) -> Cycles:
    """Textbook steps iterate an M-step to the end. Otherwise a few cycles do, since the next step goes on."""
    if not settings.accelerate:
        return TO_THE_END
    return Cycles(float(np.min(0.01 * settings.tolerance / (1 if settings.stops_on_change else mass))), 3)


def _with_room_for(noise: Noise, starts: Starts) -> Starts:
    """A start whose weights leave the noise nothing is scaled to leave it the first guess."""
    lineup, statistics, params = starts.lineup, starts.statistics.copy(), starts.params.copy()
    lacks_room = lineup.total(params.weights) >= 1 - LEAST_SHARE / 2
    for weights in statistics.weights, params.weights:
        weights *= lineup.each(np.where(lacks_room, (1 - noise.share) / lineup.total(weights), 1.0))
    return starts._replace(statistics=statistics, params=params)


class _Loop:
    """One batch of models. `kernels.acceleration` explains the state, and `kernels.controls` the rest."""

    def __init__(self, rows: Rows, starts: Starts, settings: Settings) -> None:
        starts = starts if settings.noise is None else _with_room_for(settings.noise, starts)
        self.rows, self.starts, self.settings, self.lineup = rows, starts, settings, starts.lineup
        lineup, mass = starts.lineup, rows.survey.mass
        self.masses, self.e_step, self.going = lineup.of_set(mass), choose_e_step(rows), lineup.spans.copy()
        self.m_step = make_m_step(starts, settings, _cycles(settings, mass), mass)
        params, sizes = self.m_step.params, lineup.sizes

        tied = lineup.of_family(lambda family: family.code == "EEE")
        reweighs = [] if starts.reweighs is None else starts.reweighs.tolist()
        may_pool = settings.may_pool and settings.noise is None and bool(tied.all() and sizes.min() > 1)
        self.constants = tied, int(sizes.max()), pass_cost(len(params), params.layout), reweighs, may_pool, lineup.sets
        self.rounded_tries, self.last_error = _ROUNDED_TRIES, 0.0

        depth = min(_MOST_SECANTS, max(1, _STATE_VALUES // params.array.size)) if settings.accelerate else 1
        self.state = np.zeros((N_PLANES + 2 * depth, *params.array.shape))
        self.state[POINT] = starts.statistics.array
        self.point = Statistics(self.state[POINT], params.layout)
        self.controls = np.zeros((len(lineup), column.N_CONTROLS))
        self.controls[:, column.OBJECTIVE] = starts.previous_objectives
        self.controls[:, column.MAX_STEPS] = starts.max_steps
        self.controls[:, column.TOLERANCE] = lineup.of_set(settings.tolerance)
        self.controls[:, column.TARGET] = starts.targets
        self.controls[:, column.LEAST_GAIN] = starts.least_gains
        free_steps = settings.free_work / (rows.n_rows * pass_cost(1, params.layout) * sizes)
        self.controls[:, column.FREE_STEPS] = np.where(np.isfinite(starts.targets), 0, free_steps)
        self.controls[:, column.LIKELIHOOD] = -np.inf
        self.controls[:, column.STEP_LENGTH] = 1.0
        self.history: list[Array] = []
        self.m_step.maximise(self.point, self.going[~starts.has_params])

    def _read(self) -> tuple[Totals, float]:
        """One pass, and how far rounding may have moved its log-likelihoods from the last ones."""
        params, noise = self.m_step.params, self.settings.noise
        models = Models(params, self.m_step.factors(self.going), self.going, *self.constants)
        if noise is not None:
            models = models.beside(noise, 1 - self.lineup.total(params.weights))
        totals = self.e_step(self.rows, models, may_round=self.rounded_tries > 0).read(self.rows)
        if noise is not None:
            np.maximum(totals.noise_masses, LEAST_SHARE * self.masses, out=totals.noise_masses)
        error, self.last_error = max(totals.error, self.last_error), totals.error
        if not totals.error:
            self.rounded_tries -= 1
        # Exact arithmetic takes over once the gains are too small to see, unless only the number of steps counts.
        if error and self.settings.tolerance:
            gains = np.abs(totals.log_likelihoods - self.controls[:, column.LIKELIHOOD])[self.going[:, 0]]
            if (gains <= error).all():
                self.rounded_tries = 0
        return totals, error

    def run(self) -> Fits:
        m_step, settings, state, controls = self.m_step, self.settings, self.state, self.controls
        planes, slacks, scratch = (
            state.reshape(len(state), -1),
            self.lineup.of_set(settings.floor[..., :-1] + settings.ridge, 1),
            np.empty((2, state.shape[2])),
        )
        stopping = settings.stops_on_change, settings.accelerate
        while True:
            totals, error = self._read()
            m_step.amend(totals.sums)
            objectives = totals.log_likelihoods + self.masses * m_step.penalty(self.going)
            objectives[m_step.singular] = -np.inf
            found = totals.sums.array, totals.sums.array.reshape(-1), totals.by_model, objectives, m_step.params.array
            n_going = advance(*found, self.going, controls, state, planes, slacks, scratch, error, *stopping)
            self.history.append(controls[:, column.OBJECTIVE].copy())
            if settings.on_pass is not None:
                settings.on_pass(len(self.history) - 1, self.history[-1].max())
            if not n_going:
                return self._fits()
            self.going = self.going[:n_going]
            m_step.keep(controls[:, column.IS_ACCEPTED])
            m_step.maximise(self.point, self.going)
            controls[:, column.M_STEP_GAIN] = m_step.last_gains

    def _fits(self) -> Fits:
        lineup, controls, count = self.lineup, self.controls.T, len(self.lineup)
        stops, n_steps = controls[column.STOP].astype(np.intp), controls[column.STEPS].astype(np.intp)
        # After a singular step, the next stage's top-ups can go on from the last parameters. Nothing else can.
        has_failed = (stops == Stop.SINGULAR.value) & ((n_steps == 0) | (not self.settings.tops_up))
        traces = zip(np.array(self.history).T, n_steps.tolist(), strict=True)
        return Fits(
            lineup,
            Parameters(self.state[BEST].copy(), lineup.layout),
            Statistics(self.state[IMAGE].copy(), lineup.layout),
            log_likelihoods=controls[column.LIKELIHOOD],
            label_entropies=controls[column.LABEL_ENTROPY],
            log_evidences=np.where(has_failed, -np.inf, controls[column.LIKELIHOOD]),
            objectives=controls[column.OBJECTIVE],
            stops=np.where(has_failed, Stop.FAILED.value, stops),
            n_steps=n_steps,
            traces=np.fromiter((trace[: steps + 1] for trace, steps in traces), object, count),
            tunings=self.starts.tunings,
            rounding_costs=np.zeros(count),
            degeneracies=np.full(lineup.n_components, SOUND),
            is_tuned=np.ones(count, bool),
            n_stages=np.ones(count, np.intp),
        )


def climb(rows: Rows, starts: Starts, settings: Settings) -> Fits:
    """Run EM from every start of one batch."""
    return _Loop(rows, starts, settings).run()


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


def in_batches(rows: Rows, starts: Sequence[Start], function: Callable[[Starts], Fits]) -> list[Fit]:
    """Call `function` on batches of any starts, and return the fits in the starts' order."""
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
        return dict(zip(batch, function(Starts.of([starts[i] for i in batch])).as_list(), strict=True))

    for_each(run, batches, fits.update, thread_count(rows.n_jobs) if is_small and len(batches) > 1 else 1)
    return [fits[i] for i in range(len(starts))]


def run_em(rows: Rows, starts: Sequence[Start], settings: Settings) -> list[Fit]:
    return in_batches(rows, starts, lambda batch: climb(rows, batch, settings))
