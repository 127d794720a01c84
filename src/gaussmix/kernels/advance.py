"""Between two passes: accept or reject each model's step, ask whether it is done, and set its next point."""

import math

from gaussmix.arrays import Array
from gaussmix.kernels.acceleration import BEST, METRIC, record_image, set_metric, set_next_point
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.controls import (
    CONVERGED,
    DEPTH,
    IS_ACCEPTED,
    IS_EXTRAPOLATED,
    IS_LAST_STEP,
    LABEL_ENTROPY,
    LIKELIHOOD,
    MAX_STEPS,
    OBJECTIVE,
    OUT_OF_STEPS,
    RUNNING,
    SINGULAR,
    SLOWNESS,
    STEP_LENGTH,
    STEPS,
    STOP,
    TOLERANCE,
)
from gaussmix.kernels.linalg import copy
from gaussmix.kernels.statistics import to_statistics
from gaussmix.kernels.stopping import stop_on_change, stop_on_remaining_gain

_WORTH_ACCELERATING = 1.5  # a slowness; below it each plain step removes two thirds of the error


@kernel
def advance(
    sums: Array,
    flat_sums: Array,
    by_model: Array,
    objectives: Array,
    params: Array,
    spans: Array,
    controls: Array,
    state: Array,
    planes: Array,
    slacks: Array,
    scratch: Array,
    error: float,
    stops_on_change: bool,
    accelerate: bool,
) -> int:
    """Digest one pass. Moves the models that go on to the front of `spans`, and returns their number.

    sums, flat_sums: the pass's packed sums, and the same memory flat; they are overwritten
    by_model: (models, 3), the pass's log-likelihoods, label entropies and weights of noise
    objectives: (models,), the log-likelihoods plus the penalties
    params: packed, what the pass was made with
    controls: (models, N_CONTROLS); see `controls`
    state, planes: (planes, k, width), and the same memory as (planes, k × width); see `acceleration`
    slacks: (models, d), what the M-step will add to each variance
    scratch: (2, width)
    error: how far rounding may have moved an objective. An extrapolation is kept unless it loses more.
    The rest are the fields of `Settings`.
    """
    d, width, n_going = slacks.shape[1], sums.shape[1], 0
    for m in range(len(spans)):
        model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
        low, high = start * width, stop * width
        control, objective = controls[model], objectives[model]
        reason, depth, slack, tolerance = RUNNING, 0, slacks[model], control[TOLERANCE]
        has_fallen = not objective - control[OBJECTIVE] >= -error
        if abs(objective) < math.inf and not (has_fallen and control[IS_EXTRAPOLATED]):
            control[IS_ACCEPTED] = 1
            mass = to_statistics(sums[start:stop], params[start:stop], d, by_model[model, 2])
            for c in range(start, stop):
                copy(state[BEST, c], params[c])
            if control[DEPTH] == 0:
                set_metric(sums[start:stop], params[start:stop], state[METRIC, start:stop], d)
            step_gain = mass * record_image(flat_sums[low:high], planes, low, high, control)
            if stops_on_change:
                reason = stop_on_change(control, objective, tolerance * mass)
            else:
                reason = stop_on_remaining_gain(control, params[start:stop], d, objective, step_gain, mass, tolerance)
            if control[IS_EXTRAPOLATED]:
                control[STEP_LENGTH] = min(1.0, 2 * control[STEP_LENGTH])
            if accelerate and not control[IS_LAST_STEP] and control[SLOWNESS] > _WORTH_ACCELERATING:
                depth = int(control[DEPTH])
            control[OBJECTIVE] = objective
            control[LIKELIHOOD] = by_model[model, 0]
            control[LABEL_ENTROPY] = by_model[model, 1]
        elif control[IS_EXTRAPOLATED]:  # Fall back on the plain step.
            control[IS_ACCEPTED] = 0
            control[STEP_LENGTH] *= 0.25
            control[DEPTH] = 0
        else:
            control[IS_ACCEPTED] = 0
            reason = SINGULAR
        if control[STEPS] >= control[MAX_STEPS] and reason != CONVERGED and reason != SINGULAR:
            reason = OUT_OF_STEPS
        control[STOP] = reason
        if reason == RUNNING:
            set_next_point(state, planes, start, stop, depth, control, slack, flat_sums[low:high], scratch)
            control[STEPS] += 1
            spans[n_going, 0], spans[n_going, 1], spans[n_going, 2] = model, start, stop
            n_going += 1
    return n_going
