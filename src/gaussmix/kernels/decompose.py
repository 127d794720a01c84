"""The M-step of the families that tie some of volume, shape and orientation (Celeux and Govaert 1995).

Each is a constraint on volume and shape, applied to the variances along a set of axes. A component's frame holds
its fitted variances and then its axes, as rows. Every update starts from the last frames and improves on
them, so EM stays monotone even when the iteration is cut short.
"""

import math

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel, tight_loop
from gaussmix.kernels.constrain import EQUAL, IDENTITY, VARIABLE
from gaussmix.kernels.linalg import add_scaled, cholesky, copy, dot, fill


@helper
def _log_volume(variances: Array, d: int) -> float:
    """The mean log of the first d `variances`, which is log |Σ| / d."""
    result = 0.0
    for j in range(d):
        result += math.log(variances[j])
    return result / d


@helper
def _equal_shapes(model: Array, observed: Array, fitted: Array, free_volumes: bool, common: Array) -> None:
    """Fit variances λ_c A, by turns A = Σ_c w_c observed_c / λ_c and λ_c = mean(observed_c / A), or with λ_c = 1.

    The arrays are those of `_constrain_variances`.
    """
    d = len(common)
    for _ in range(500):
        fill(common, 0.0)
        for c in range(len(model)):
            relative = fitted[c, 0] / fitted[0, 0] if free_volumes else 1.0
            add_scaled(common, model[c, 0] / relative, observed[c], d)
        moved = 0.0
        for c in range(len(model)):
            size = 1.0
            if free_volumes:
                size = 0.0
                for j in range(d):
                    size += observed[c, j] / common[j] / d
                moved = max(moved, abs(size * common[0] / fitted[c, 0] - 1))
            for j in range(d):
                fitted[c, j] = size * common[j]
        if not moved > 1e-7:
            break


@helper
def _constrain_variances(volume: int, shape: int, model: Array, observed: Array, fitted: Array, common: Array) -> float:
    """Constrain the variances. Returns the log-likelihood per row, up to a constant.

    `model` is packed, for its weights. `observed` is (k, d), the first d columns of `fitted` get the result, and
    `common` is (d,) of scratch.
    """
    k, d = len(model), len(common)
    if shape == EQUAL:
        _equal_shapes(model, observed, fitted, volume == VARIABLE, common)
    else:
        pooled = 0.0
        for c in range(k):
            size = math.exp(_log_volume(observed[c], d)) if volume == EQUAL else 1.0
            pooled += model[c, 0] * size
            for j in range(d):
                fitted[c, j] = observed[c, j] / size
        if volume == EQUAL:
            for c in range(k):
                for j in range(d):
                    fitted[c, j] *= pooled
    likelihood = 0.0
    for c in range(k):
        likelihood -= 0.5 * d * model[c, 0] * _log_volume(fitted[c], d)
    return likelihood


@tight_loop
def _rotate_rows(matrix: Array, d: int, p: int, q: int, cos: float, sin: float) -> None:
    """A Givens rotation of rows p and q of a flat matrix."""
    upper, lower = matrix[p * d :], matrix[q * d :]
    for j in range(d):
        upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@helper
def _sweep(model: Array, frames: Array, rotated: Array, d: int, descending: bool) -> float:
    """Turn each pair of the axes that these components share to its best angle. Returns the largest sine.

    `rotated` has each one's flat covariance along the axes, which are those of the first of the `frames`. For one
    component with `descending`, this is Jacobi's eigenvalue method.
    """
    largest = 0.0
    for p in range(d):
        for q in range(p + 1, d):
            along = across = 0.0
            for c in range(len(model)):
                pull = 1.0 if descending else model[c, 0] * (1 / frames[c, q] - 1 / frames[c, p])
                along += pull * (rotated[c, p * d + p] - rotated[c, q * d + q])
                across += pull * 2 * rotated[c, p * d + q]
            if along >= 0 and abs(across) <= 1e-10 * along:
                continue
            radius = math.hypot(along, across)
            if not radius > 0:
                continue
            major = math.sqrt(0.5 + 0.5 * abs(along) / radius)
            minor = 0.5 * across / (radius * major)
            cos, sin = (major, minor) if along >= 0 else (minor, major)
            largest = max(largest, abs(sin))
            _rotate_rows(frames[0, d:], d, p, q, cos, sin)
            for c in range(len(model)):
                matrix = rotated[c]
                _rotate_rows(matrix, d, p, q, cos, sin)
                pp = matrix[p * d + p]
                pq = matrix[p * d + q]
                qp = matrix[q * d + p]
                qq = matrix[q * d + q]
                for j in range(d):
                    matrix[j * d + p], matrix[j * d + q] = matrix[p * d + j], matrix[q * d + j]
                matrix[p * d + p], matrix[q * d + q] = cos * pp + sin * pq, cos * qq - sin * qp
                matrix[p * d + q] = matrix[q * d + p] = cos * pq - sin * pp
    return largest


@helper
def _to_axes(covariance: Array, axes: Array, rotated: Array, product: Array) -> None:
    """rotated = axes · covariance · axesᵀ, all flat. `product` is (d,) of scratch."""
    d = len(product)
    for a in range(d):
        fill(product, 0.0)
        for j in range(d):
            add_scaled(product, axes[a * d + j], covariance[j * d :], d)
        for b in range(a + 1):
            rotated[b * d + a] = rotated[a * d + b] = dot(product, axes[b * d :], d)


@helper
def _floor_along(axes: Array, floor: Array, least: Array) -> None:
    """least = diag(axes · diag(floor) · axesᵀ), with `axes` flat and the others (d,)."""
    d = len(floor)
    for a in range(d):
        bound = 0.0
        for j in range(d):
            bound += floor[j] * axes[a * d + j] * axes[a * d + j]
        least[a] = bound


@helper
def _from_axes(variances: Array, axes: Array, covariance: Array, d: int) -> None:
    """covariance = axesᵀ · diag(variances) · axes, with the matrices flat."""
    fill(covariance, 0.0)
    for a in range(d):
        for j in range(d):
            add_scaled(covariance[a * d :], variances[j] * axes[j * d + a], axes[j * d :], d)
        for b in range(a):
            covariance[b * d + a] = covariance[a * d + b]


@kernel
def decompose(
    params: Array,
    spans: Array,
    constraints: Array,
    floors: Array,
    all_frames: Array,
    rotated: Array,
    observed: Array,
    scratch: Array,
    tolerance: float,
    most_cycles: int,
    last_gains: Array,
) -> None:
    """Constrain, in place, the sample covariances that `constrain` left in `params`.

    params: packed
    constraints: (models, 3), each one's volume, shape and orientation
    floors: (models, d), the least variance of each column
    all_frames: (k, d + d²), or (k, d) in the diagonal layout; updated. Shared axes are in a model's first frame.
    rotated, observed, scratch: (most, width), (most, d) and (d,) of scratch, for the most components of any model
    tolerance, most_cycles: shared axes are turned until a cycle gains less than this per row, or this many times
    last_gains: (models,), which gets the last cycle's gain
    """
    d = floors.shape[1]
    for m in range(len(spans)):
        constraint, floor = constraints[spans[m, 0]], floors[spans[m, 0]]
        volume, shape, orientation = constraint[0], constraint[1], constraint[2]
        if shape == IDENTITY or (volume == shape and orientation in (IDENTITY, shape)):
            continue
        model, frames = params[spans[m, 1] : spans[m, 2]], all_frames[spans[m, 1] : spans[m, 2]]
        k = len(model)
        if orientation == IDENTITY:
            for c in range(k):
                copy(observed[c], model[c, 1 + d :])
            _constrain_variances(volume, shape, model, observed, frames, scratch)
            for c in range(k):
                copy(model[c, 1 + d :], frames[c, :d])
            continue
        if shape == VARIABLE and orientation == VARIABLE:  # Only the volumes are tied, which needs no axes.
            pooled = 0.0
            for c in range(k):
                observed[c, 0] = math.exp(cholesky(model[c, 1 + d :], floor, rotated[c]) / d)
                pooled += model[c, 0] * observed[c, 0]
            for c in range(k):
                scale = math.exp(math.log(pooled) - math.log(observed[c, 0]))  # A reordered quotient can overflow.
                for j in range(1 + d, model.shape[1]):
                    model[c, j] *= scale
            continue
        is_free = orientation == VARIABLE
        for c in range(k):
            _to_axes(model[c, 1 + d :], frames[c if is_free else 0, d:], rotated[c], scratch)
            if is_free:
                for _ in range(30):
                    # Jacobi's method converges quadratically: after sines below 1e-3, about 1e-6 is left.
                    if _sweep(model[c : c + 1], frames[c : c + 1], rotated[c : c + 1], d, is_free) < 1e-3:
                        break
        likelihood, gain = -math.inf, 0.0
        n_cycles = most_cycles if orientation == EQUAL else 0
        for cycle in range(1 + n_cycles):  # Cycle 0 only fits the variances to the axes as they are.
            if cycle > 0:
                _sweep(model, frames, rotated, d, is_free)
            for c in range(k):
                if c == 0 or is_free:
                    _floor_along(frames[c, d:], floor, scratch)
                for j in range(d):
                    observed[c, j] = max(rotated[c, j * (d + 1)], scratch[j])
            previous, likelihood = likelihood, _constrain_variances(volume, shape, model, observed, frames, scratch)
            if cycle > 0:
                gain = likelihood - previous
                if not gain > tolerance:
                    break
        last_gains[spans[m, 0]] = max(gain, 0.0)
        for c in range(k):
            _from_axes(frames[c], frames[c if is_free else 0, d:], model[c, 1 + d :], d)
