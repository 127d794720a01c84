"""Between two passes: accept or reject each model's step, decide whether it is done, and pick its next point.

A point is a packed array of moments (weights, means, sample covariances), which the M-step turns into
parameters. Extrapolating moments rather than parameters keeps every trial inside its covariance family.
"""

import math

from gaussmix.kernels.jit import Array, helper, kernel
from gaussmix.kernels.linalg import add_scaled, cholesky, copy, dot, fill
from gaussmix.kernels.packed import diagonal_step

WEIGHT_FLOOR = 1e-12

# Columns of `control`, one row per model.
(
    OBJECTIVE,  # of the last accepted parameters: their log-likelihood plus their penalty
    LIKELIHOOD,
    DOUBT,  # minus the log-probability of their likeliest labelling
    STEPS,
    MAX_STEPS,
    TARGET,  # a model that cannot reach this objective is abandoned
    BASELINE,  # the target, or without one the first objective
    CONVERGED,
    ACCEPTED,
    LEAPT,  # whether the point being tried is an extrapolation
    UNSETTLED,  # the gain per row of an iterative M-step's last cycle
    TRUST,
    SLOWNESS,  # 1 / (1 − rate) of the slowest mode seen lately
    DEPTH,
    N_CONTROLS,
) = range(15)

# Planes of `state`, each shaped like the parameters. Pairs of secants follow them.
POINT, BEST, IMAGE, RESIDUAL, METRIC, N_PLANES = range(6)


@helper
def to_moments(sums: Array, params: Array, d: int) -> float:
    """Turn sums about the old means into moments, in place. Returns the total weight."""
    mass = 0.0
    for c in range(len(sums)):
        mass += sums[c, 0]
    for c in range(len(sums)):
        row, count = sums[c], sums[c, 0]
        if count < 1e-200:
            copy(row, params[c])
        else:
            for i in range(len(row)):
                row[i] /= count
            shift, spread = row[1 : 1 + d], row[1 + d :]
            for a in range(d):
                if len(spread) == d:
                    spread[a] = max(spread[a] - shift[a] * shift[a], 0.0)
                else:
                    for b in range(a + 1):
                        spread[b * d + a] = spread[a * d + b] = spread[a * d + b] - shift[a] * shift[b]
            add_scaled(shift, 1.0, params[c, 1:], d)
        row[0] = max(count / mass, WEIGHT_FLOOR)
    return mass


@helper
def _set_metric(moments: Array, params: Array, metric: Array, d: int) -> None:
    """Scales that make a step's squared length about twice the likelihood it moves per row."""
    step = diagonal_step(moments.shape[1], d)
    for c in range(len(moments)):
        root = math.sqrt(moments[c, 0])
        metric[c, 0] = 1 / root
        scale = metric[c, 1 : 1 + d]
        for a in range(d):
            scale[a] = root / math.sqrt(max(moments[c, 1 + d + a * step], params[c, 1 + d + a * step]))
        for a in range(d):
            first = a if step == 1 else 0
            for b in range(first, first + (1 if step == 1 else d)):
                metric[c, 1 + d + a * (step - 1) + b] = scale[a] * scale[b] * math.sqrt(0.5) / root


@helper
def _is_feasible(point: Array, plain: Array, slack: Array, scratch: Array) -> bool:
    """Whether an extrapolated point is a mixture, with no weight or variance much below the plain step's."""
    d = len(slack)
    step = diagonal_step(point.shape[1], d)
    spread, lower, no_floor = scratch[0, 1 + d :], scratch[1, 1 + d :], scratch[1, :d]
    fill(no_floor, 0.0)
    for c in range(len(point)):
        if not point[c, 0] > 0.3 * plain[c, 0]:
            return False
        copy(spread, point[c, 1 + d :])
        for a in range(d):
            spread[a * step] += slack[a]
            if not spread[a * step] >= 0.3 * plain[c, 1 + d + a * step]:
                return False
        if step > 1 and math.isnan(cholesky(spread, no_floor, lower)):
            return False
    return True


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
                if gap > 0.02:
                    break
            if 1e-16 < gap <= 0.02:
                return True
    return False


@helper
def _record(image: Array, planes: Array, low: int, high: int, control: Array) -> float:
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
def _anderson_leap(planes: Array, low: int, high: int, depth: int, leap: Array) -> None:
    """The leap beyond the plain step. POINT holds the scaled residual, as `_record` left it."""
    n = high - low
    scaled, metric = planes[POINT, low:high], planes[METRIC, low:high]
    fill(leap, 0.0)
    for slot in range(N_PLANES, N_PLANES + 2 * depth, 2):
        add_scaled(leap, -dot(scaled, planes[slot, low:high], n), planes[slot + 1, low:high], n)
    uphill = 0.0
    for i in range(n):
        uphill += scaled[i] * (scaled[i] + leap[i] * metric[i])
    if uphill < 0:  # The fixed point that it aims for is a saddle: go as far the other way.
        add_scaled(leap, -2.0, leap, n)


@kernel
def advance(
    sums: Array,
    flat_sums: Array,
    likelihoods: Array,
    objectives: Array,
    params: Array,
    spans: Array,
    controls: Array,
    state: Array,
    planes: Array,
    slack: Array,
    scratch: Array,
    noise: float,
    tolerance: float,
    haste: float,
    per_row: bool,
    accelerate: bool,
) -> int:
    """Digest one pass. Moves the models that go on to the front of `spans`, and returns their number.

    `flat_sums` and `planes` are flat views of `sums` and `state`. With `per_row`, `tolerance` is scikit-learn's
    bound on the change per row; otherwise it bounds the total gain that remains. A model also stops, not
    converged, once a step gains less than `haste` times what it has won. A leap is kept unless the objective
    falls by more than `noise`. A plain step is kept unless its objective is not finite, which ends the climb.
    """
    d, width, going = len(slack), sums.shape[1], 0
    for m in range(len(spans)):
        model, start, stop = spans[m, 0], spans[m, 1], spans[m, 2]
        low, high, control = start * width, stop * width, controls[model]
        steps, objective = control[STEPS], objectives[model]
        gain = objective - control[OBJECTIVE]
        leap_depth, done = 0, steps >= control[MAX_STEPS]
        control[ACCEPTED] = abs(objective) < math.inf and (gain >= -noise or not control[LEAPT])
        if not control[ACCEPTED]:
            if control[LEAPT]:
                control[TRUST] *= 0.25
                control[DEPTH] = 0
            else:
                control[CONVERGED], done = False, True
        else:
            mass = to_moments(sums[start:stop], params[start:stop], d)
            for c in range(start, stop):
                copy(state[BEST, c], params[c])
            if control[DEPTH] == 0:
                _set_metric(sums[start:stop], params[start:stop], state[METRIC, start:stop], d)
            step_gain = mass * _record(flat_sums[low:high], planes, low, high, control)
            slowness = max(control[SLOWNESS], 4.0) if steps >= 2 else 1e4
            remaining = step_gain * slowness + 20 * mass * control[UNSETTLED]
            if per_row:
                # scikit-learn takes one more M-step after the change that was small enough.
                done = done or control[CONVERGED] > 0
                if not done and abs(gain) < tolerance * mass:
                    control[CONVERGED] = True
            elif steps >= 1:
                is_stalled = gain <= 0 and not control[LEAPT]
                if remaining < tolerance and (is_stalled or not _has_twins(params[start:stop], d)):
                    control[CONVERGED] = done = True
                elif steps >= 2:
                    lead = objective - control[BASELINE]
                    hopeless = objective + 4 * (remaining + gain) < control[TARGET]
                    done = done or hopeless or (haste > 0 and step_gain + gain < haste * lead)
            else:
                control[BASELINE] = control[TARGET] if control[TARGET] > -math.inf else objective
            if control[LEAPT]:
                control[TRUST] = min(1.0, 2 * control[TRUST])
            if accelerate and not control[CONVERGED] and control[SLOWNESS] > 1.5:
                leap_depth = int(control[DEPTH])
            control[OBJECTIVE] = objective
            control[LIKELIHOOD], control[DOUBT] = likelihoods[model, 0], likelihoods[model, 1]
        if done:
            continue
        point, leap = planes[POINT, low:high], flat_sums[low:high]
        if leap_depth:
            _anderson_leap(planes, low, high, leap_depth, leap)
        if 2 * control[DEPTH] >= len(planes) - N_PLANES:
            control[DEPTH] = 0
        copy(point, planes[IMAGE, low:high])
        control[LEAPT] = False
        reach = control[TRUST]
        for _ in range(5 if leap_depth else 0):
            add_scaled(point, reach, leap, high - low)
            if _is_feasible(state[POINT, start:stop], state[IMAGE, start:stop], slack, scratch):
                control[LEAPT] = True
                break
            copy(point, planes[IMAGE, low:high])
            reach *= 0.3
        control[STEPS] = steps + 1
        spans[going, 0], spans[going, 1], spans[going, 2] = model, start, stop
        going += 1
    return going
