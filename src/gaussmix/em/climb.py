"""The EM loop. It climbs from many starts at once, so that they share each pass over the rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gaussmix.em.batch import Batch
from gaussmix.em.mstep.choice import make_m_step
from gaussmix.em.mstep.likelihood import TO_THE_END
from gaussmix.em.records import Fit, Rules, Start
from gaussmix.kernels import advance as step
from gaussmix.model.density import pass_cost
from gaussmix.model.precision import float32_noise, suits_float32
from gaussmix.rows.base import Rows
from gaussmix.rows.block import Array
from gaussmix.rows.threads import for_each, thread_count

_MOST_SECANTS = 8
_SMALL_PASS = 1e6  # nanoseconds
_STATE_VALUES = 2**24  # per batch, which bounds the memory that many or large models take


class _Climb:
    """One batch of models on their way up. `kernels.advance` explains the state and the controls."""

    def __init__(self, rows: Rows, starts: Sequence[Start], rules: Rules) -> None:
        self.rows, self.starts, self.rules, self.mass = rows, starts, rules, rows.survey.mass
        self.batch = batch = Batch(starts, rules)
        # Textbook steps turn shared axes to the end. Otherwise a few cycles do, since the next step goes on.
        turning = (0.01 * rules.tolerance / (1 if rules.per_row else self.mass), 3) if rules.accelerate else TO_THE_END
        self.m_step = m_step = make_m_step(starts, rules, turning)
        self.going = batch.spans.copy()
        depth = min(_MOST_SECANTS, max(1, _STATE_VALUES // m_step.params.size)) if rules.accelerate else 1
        self.state = np.zeros((step.N_PLANES + 2 * depth, *m_step.params.shape))
        self.controls = np.zeros((len(starts), step.N_CONTROLS))
        given = [(start.previous, -np.inf, start.max_steps, start.target, 1.0) for start in starts]
        self.controls[:, [step.OBJECTIVE, step.LIKELIHOOD, step.MAX_STEPS, step.TARGET, step.TRUST]] = given
        self.history: list[Array] = []
        # A first step is often too long for float32, so it may be refused more than once.
        self.float32_tries = 3 if suits_float32(rows, batch.cost) and 1e-6 < self.mass / rows.n_rows < 1e6 else 0
        self.state[step.POINT] = m_step.params
        m_step.maximise(self.state[step.POINT], self.going[[not start.exact for start in starts]])

    def _read(self) -> tuple[Array, Array, float]:
        """One pass: the sums, the likelihoods, and how far rounding may have moved those since the last."""
        batch, was_float32 = self.batch, self.batch.was_float32
        factors = self.m_step.factors(self.going)
        sums, likelihoods = batch.read(self.rows, self.going, self.m_step.params, factors, self.float32_tries > 0)
        self.float32_tries -= not batch.was_float32
        if self.rules.held is not None:
            self.rules.held.pin_means(sums)
        if not (was_float32 or batch.was_float32):
            return sums, likelihoods, self.mass * self.rows.rounding
        noise = float32_noise(likelihoods[:, 0], self.mass, batch.d)
        gains = np.abs(likelihoods[:, 0] - self.controls[:, step.LIKELIHOOD])[self.going[:, 0]]
        # float64 takes over once the gains are too small to see, unless the number of steps is all that counts.
        if self.rules.tolerance and (gains <= noise).all():
            self.float32_tries = 0
        return sums, likelihoods, noise

    def run(self) -> list[Fit]:
        m_step, rules, state, controls = self.m_step, self.rules, self.state, self.controls
        scratch = state.reshape(len(state), -1), rules.floor[:-1] + rules.ridge, np.empty((2, state.shape[2]))
        stopping = rules.tolerance, rules.haste, rules.per_row, rules.accelerate
        while True:
            sums, likelihoods, noise = self._read()
            objectives = np.where(m_step.singular, -np.inf, likelihoods[:, 0] + self.mass * m_step.penalty(self.going))
            found = sums, sums.reshape(-1), likelihoods, objectives
            n_going = step.advance(*found, m_step.params, self.going, controls, state, *scratch, noise, *stopping)
            self.history.append(controls[:, step.OBJECTIVE].copy())
            if rules.on_pass is not None:
                rules.on_pass(len(self.history) - 1, self.history[-1].max())
            if not n_going:
                return self._fits()
            self.going = self.going[:n_going]
            m_step.settle(controls[:, step.ACCEPTED])
            m_step.maximise(state[step.POINT], self.going)
            controls[:, step.UNSETTLED] = m_step.unsettled

    def _fits(self) -> list[Fit]:
        traces, best, images = np.array(self.history).T, self.state[step.BEST].copy(), self.state[step.IMAGE].copy()
        # After a singular step, the next leg's top-ups can go on from the last parameters. Nothing else can.
        has_failed = (self.controls[:, [step.ACCEPTED, step.LEAPT]] == 0).all(axis=1) & (not self.rules.tops_up)
        self.controls[has_failed, step.LIKELIHOOD] = -np.inf
        outcomes = self.controls[:, [step.LIKELIHOOD, step.DOUBT, step.CONVERGED, step.STEPS]].tolist()
        fits = []
        for m, low, high in self.batch.spans.tolist():
            likelihood, doubt, converged, steps = outcomes[m]
            start, trace = self.starts[m], traces[m, : int(steps) + 1]
            found = best[low:high], images[low:high], likelihood, doubt, converged > 0, trace
            fits.append(Fit(start.family, *found, start.tuning))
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
    works = [rows.n_rows * pass_cost(*start.packed.shape) for start in starts]
    small = rows.in_memory and len(starts) > 1 and max(works) < _SMALL_PASS
    work_each = min(max(sum(works) / 3, _SMALL_PASS / 3), _SMALL_PASS) if small else np.inf
    batches = _batches(starts, work_each / rows.n_rows)
    fits: dict[int, Fit] = {}

    def run(batch: list[int]) -> dict[int, Fit]:
        return dict(zip(batch, _Climb(rows, [starts[i] for i in batch], rules).run(), strict=True))

    for_each(run, batches, fits.update, thread_count(rows.n_jobs) if small and len(batches) > 1 else 1)
    return [fits[i] for i in range(len(starts))]
