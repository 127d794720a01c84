"""The EM loop. It climbs from many starts at once, so that they share each pass over the rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaussmix.em.batch import Batch
from gaussmix.em.records import Fit, Rules, Start
from gaussmix.kernels import advance as step
from gaussmix.model.density import pass_cost
from gaussmix.model.precision import float32_noise, suits_float32
from gaussmix.rows.base import Rows
from gaussmix.rows.threads import for_each, thread_count

_MOST_SECANTS = 8
_STATE_VALUES = 2**24  # per batch, which bounds the memory that many or large models take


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
