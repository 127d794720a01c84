"""Anderson acceleration of the EM map (Walker and Ni 2011), for one model at a time.

The map takes sufficient statistics through an M-step and a pass to new statistics. Extrapolating those, and not the
parameters, keeps every trial inside its covariance family.

`state` is (planes, k, width), with each plane packed, and `planes` is the same memory as (planes, k × width). A
model's part of a flat plane runs from `low` to `high`. `control` is its row of `controls`.
"""

import math

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper
from gaussmix.kernels.controls import DEPTH, IS_EXTRAPOLATED, SLOWNESS, STEP_LENGTH, STEPS
from gaussmix.kernels.linalg import add_scaled, cholesky, copy, dot, fill
from gaussmix.kernels.packed import diagonal_step
from gaussmix.parameters.noise import LEAST_SHARE as LEAST_NOISE

(
    POINT,  # the statistics for the next M-step
    BEST,  # the last accepted parameters
    IMAGE,  # the statistics under them
    RESIDUAL,  # the image less the point that it came from
    METRIC,  # the scales in which steps are measured
    N_PLANES,  # Pairs of planes follow, one for each secant: the change in the residual, and that in the image.
) = range(6)

_LEAST_SHARE = 0.3  # of the plain step's weight or variance, which an extrapolation must leave
_BACKTRACKS, _SHORTENING = 5, 0.3  # for an extrapolation that leaves less


@helper
def set_metric(statistics: Array, params: Array, metric: Array, d: int) -> None:
    """Scales that make a step's squared length about twice the likelihood it moves per row. All arrays are packed.

    From the Fisher information: 1 / √w for a weight, √w / σ for a mean, and √(w / 2) / σσ′ for a covariance.
    """
    step = diagonal_step(statistics.shape[1], d)
    for c in range(len(statistics)):
        root = math.sqrt(statistics[c, 0])
        metric[c, 0] = 1 / root
        scale = metric[c, 1 : 1 + d]
        for a in range(d):
            scale[a] = root / math.sqrt(max(statistics[c, 1 + d + a * step], params[c, 1 + d + a * step]))
        for a in range(d):
            first = a if step == 1 else 0
            for b in range(first, first + (1 if step == 1 else d)):
                metric[c, 1 + d + a * (step - 1) + b] = scale[a] * scale[b] * math.sqrt(0.5) / root


@helper
def _is_feasible(point: Array, plain: Array, slack: Array, scratch: Array) -> bool:
    """Whether an extrapolated point is a mixture, with no weight or variance much below the plain step's.

    `point` and `plain` are packed, `slack` is (d,) and `scratch` is (2, width).
    """
    d = len(slack)
    step = diagonal_step(point.shape[1], d)
    spread, lower, no_floor = scratch[0, 1 + d :], scratch[1, 1 + d :], scratch[1, :d]
    fill(no_floor, 0.0)
    noise = plain_noise = 1.0
    for c in range(len(point)):
        noise, plain_noise = noise - point[c, 0], plain_noise - plain[c, 0]
    if plain_noise > LEAST_NOISE / 2 and not noise > max(_LEAST_SHARE * plain_noise, 0.9 * LEAST_NOISE):
        return False
    for c in range(len(point)):
        if not point[c, 0] > _LEAST_SHARE * plain[c, 0]:
            return False
        copy(spread, point[c, 1 + d :])
        for a in range(d):
            spread[a * step] += slack[a]
            if not spread[a * step] >= _LEAST_SHARE * plain[c, 1 + d + a * step]:
                return False
        if step > 1 and math.isnan(cholesky(spread, no_floor, lower)):
            return False
    return True


@helper
def record_image(image: Array, planes: Array, low: int, high: int, control: Array) -> float:
    """Store a new image of the EM map and the secant that it gives. Returns the residual's squared length.

    All arrays are flat. Secants are kept orthonormal, so Anderson's least squares is a few dot products.
    """
    n, depth, most = high - low, int(control[DEPTH]), (len(planes) - N_PLANES) // 2
    point, old_image = planes[POINT, low:high], planes[IMAGE, low:high]
    residual, metric = planes[RESIDUAL, low:high], planes[METRIC, low:high]
    slot = N_PLANES + 2 * min(depth, most - 1)
    change, shift = planes[slot, low:high], planes[slot + 1, low:high]
    moved = 0.0
    for i in range(n):
        new = image[i] - point[i]
        change[i] = (new - residual[i]) * metric[i]
        shift[i] = image[i] - old_image[i]
        travel = shift[i] * metric[i] - change[i]
        moved += travel * travel
        residual[i], old_image[i], point[i] = new, image[i], new * metric[i]
    if control[STEPS] >= 2:
        length = dot(change, change, n)
        if length > 0:
            control[SLOWNESS] = max(0.9 * control[SLOWNESS], math.sqrt(moved / length))
        for older in range(N_PLANES, slot, 2):
            overlap = dot(change, planes[older, low:high], n)
            add_scaled(change, -overlap, planes[older, low:high], n)
            add_scaled(shift, -overlap, planes[older + 1, low:high], n)
        novel = dot(change, change, n)
        if novel > 1e-10 * length:
            scale = 1 / math.sqrt(novel)
            for i in range(n):
                change[i] *= scale
                shift[i] *= scale
            control[DEPTH] = depth + 1
        else:
            control[DEPTH] = 0
    return dot(point, point, n)


@helper
def _extrapolation(planes: Array, low: int, high: int, depth: int, jump: Array) -> None:
    """Fill `jump` with what to add to the plain step. POINT holds the scaled residual, as `record_image` left it."""
    n = high - low
    scaled, metric = planes[POINT, low:high], planes[METRIC, low:high]
    fill(jump, 0.0)
    for slot in range(N_PLANES, N_PLANES + 2 * depth, 2):
        add_scaled(jump, -dot(scaled, planes[slot, low:high], n), planes[slot + 1, low:high], n)
    uphill = 0.0
    for i in range(n):
        uphill += scaled[i] * (scaled[i] + jump[i] * metric[i])
    if uphill < 0:  # The fixed point that it aims for is a saddle: go as far the other way.
        add_scaled(jump, -2.0, jump, n)


@helper
def set_next_point(
    state: Array,
    planes: Array,
    start: int,
    stop: int,
    depth: int,
    control: Array,
    slack: Array,
    jump: Array,
    scratch: Array,
) -> None:
    """Set POINT for components `start` to `stop`: extrapolated from `depth` secants, or the plain step with none.

    `slack` (d,) is what the M-step will add to each variance. `jump` (flat) and `scratch` (2, width) are overwritten.
    """
    low, high = start * state.shape[2], stop * state.shape[2]
    point, plain = planes[POINT, low:high], planes[IMAGE, low:high]
    if depth > 0:
        _extrapolation(planes, low, high, depth, jump)
    if N_PLANES + 2 * control[DEPTH] >= len(planes):  # There is no room for another secant, so start again.
        control[DEPTH] = 0
    copy(point, plain)
    control[IS_EXTRAPOLATED] = 0
    length = control[STEP_LENGTH]
    if depth == 0:
        return
    for _ in range(_BACKTRACKS):
        add_scaled(point, length, jump, high - low)
        if _is_feasible(state[POINT, start:stop], state[IMAGE, start:stop], slack, scratch):
            control[IS_EXTRAPOLATED] = 1
            break
        copy(point, plain)
        length *= _SHORTENING
