"""When one model's EM should stop. `control` is its row of `controls`."""

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper
from gaussmix.kernels.controls import (
    CONVERGED,
    FREE_STEPS,
    IS_EXTRAPOLATED,
    IS_LAST_STEP,
    LEAST_GAIN,
    M_STEP_GAIN,
    MAX_STEPS,
    OBJECTIVE,
    OUT_OF_REACH,
    RUNNING,
    SLOW,
    SLOWNESS,
    STEPS,
    TARGET,
)
from gaussmix.kernels.packed import diagonal_step

_TWINS = 0.02  # the most squared difference between twins, in standard deviations and relative variances
_LEAST_SLOWNESS, _UNKNOWN_SLOWNESS = 4.0, 1e4  # The rate is underestimated early, and unknown before the third pass.
_M_STEP_CYCLES = 20  # what an iterative M-step may still gain, in multiples of its last cycle's gain
_OPTIMISM = 4  # A target is out of reach beyond this multiple of the gain that seems to remain.


@helper
def _has_twins(params: Array, d: int) -> bool:
    """Whether two components nearly coincide. EM leaves such a saddle so slowly that it looks converged."""
    step = diagonal_step(params.shape[1], d)
    for c in range(len(params)):
        for other in range(c):
            gap = 0.0
            for a in range(d):
                variance = params[c, 1 + d + a * step]
                shift = params[c, 1 + a] - params[other, 1 + a]
                stretch = params[other, 1 + d + a * step] / variance - 1
                gap += shift * shift / variance + stretch * stretch
                if gap > _TWINS:
                    break
            if 1e-16 < gap <= _TWINS:
                return True
    return False


@helper
def stop_on_change(control: Array, objective: float, tolerance: float) -> int:
    """scikit-learn's rule: stop one step after the objective changes by less than `tolerance`."""
    if control[IS_LAST_STEP]:
        return CONVERGED
    if control[STEPS] < control[MAX_STEPS] and abs(objective - control[OBJECTIVE]) < tolerance:
        control[IS_LAST_STEP] = 1
    return RUNNING


@helper
def stop_on_remaining_gain(
    control: Array,
    params: Array,
    d: int,
    objective: float,
    step_gain: float,
    mass: float,
    tolerance: float,
) -> int:
    """Stop when the gain that remains is below `tolerance`, or cannot reach the target, or comes too slowly.

    Gains fall geometrically, so about `step_gain` / (1 − rate) remains (Böhning et al. 1994). `params` is packed.
    """
    steps, gain = control[STEPS], objective - control[OBJECTIVE]
    if steps == 0:
        # Where one pass uses up the free work, a start that is nearly there is not worth a second.
        is_dear = control[FREE_STEPS] > 0 and control[FREE_STEPS] < 1
        return SLOW if is_dear and step_gain < control[LEAST_GAIN] else RUNNING
    slowness = max(control[SLOWNESS], _LEAST_SLOWNESS) if steps >= 2 else _UNKNOWN_SLOWNESS
    remaining = step_gain * slowness + _M_STEP_CYCLES * mass * control[M_STEP_GAIN]
    is_stalled = gain <= 0 and not control[IS_EXTRAPOLATED]
    if remaining < tolerance and (is_stalled or not _has_twins(params, d)):
        return CONVERGED
    is_slow = abs(gain) < control[LEAST_GAIN] and (steps == 1 or step_gain < control[LEAST_GAIN])
    if is_slow and steps > control[FREE_STEPS]:
        return SLOW
    if steps < 2:
        return RUNNING
    if objective + _OPTIMISM * (remaining + gain) < control[TARGET]:
        return OUT_OF_REACH
    return RUNNING
