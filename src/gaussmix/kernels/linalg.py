"""Small dense algebra on flat row-major matrices, where a LAPACK call would cost more than the work."""

import math

import numpy as np

from gaussmix.kernels.jit import Array, helper, kernel, tight_loop
from gaussmix.kernels.packed import diagonal_step, diagonals, pack, unpack

LOG_2PI = math.log(2 * math.pi)
# A conditional variance below this share of the column's variance is mostly rounding error.
RELATIVE_FLOOR = 1e-11


@tight_loop
def dot(a: Array, b: Array, n: int) -> float:
    result = 0.0
    for i in range(n):
        result += a[i] * b[i]
    return result


@tight_loop
def add_scaled(target: Array, scale: float, source: Array, n: int) -> None:
    for i in range(n):
        target[i] += scale * source[i]


@tight_loop
def copy(target: Array, source: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@tight_loop
def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@helper
def cholesky(covariance: Array, floor: Array, lower: Array) -> float:
    """Factorise a covariance in either layout, and return its log-determinant (NaN if it is singular).

    A column whose variance, given the columns before it, is below a positive `floor` is raised to it in
    `covariance`. The diagonal of `lower` holds reciprocals.
    """
    d = len(floor)
    step = diagonal_step(1 + d + len(covariance), d)
    log_determinant = 0.0
    for i in range(d):
        pivot = covariance[i * step]
        least = floor[i]
        if step > 1:
            row = lower[i * d :]
            for j in range(i):
                row[j] = (covariance[i * d + j] - dot(row, lower[j * d :], j)) * lower[j * step]
            if least > 0:
                least = max(least, RELATIVE_FLOOR * pivot)
            pivot -= dot(row, row, i)
        if pivot < least:
            covariance[i * step] += least - pivot
            pivot = least
        if not pivot > 0:
            return math.nan
        lower[i * step] = 1 / math.sqrt(pivot)
        log_determinant += math.log(pivot)
    return log_determinant


@helper
def invert_lower(lower: Array, d: int) -> None:
    """Turn a full factor from `cholesky` into its inverse, in place."""
    for i in range(d):
        row = lower[i * d :]
        for j in range(i):
            scale = -row[j] * row[i]
            row[j] = 0.0
            add_scaled(row, scale, lower[j * d :], j + 1)


@kernel
def factorise(params: Array, spans: Array, tied: Array, floor: Array, factors: Array, singular: Array) -> None:
    """Fill `factors` with [log of the density's peak times the weight, mean, inverse Cholesky factor].

    Row m of `spans` is (index, first component, end) of a model, and `tied[index]` says that its
    components have one covariance. `singular[index]` is set if a covariance is not positive definite, and the
    model's factors are then finite but meaningless.
    """
    d = len(floor)
    log_determinant = 0.0
    for m in range(len(spans)):
        singular[spans[m, 0]] = False
        for c in range(spans[m, 1], spans[m, 2]):
            if tied[spans[m, 0]] and c > spans[m, 1]:
                copy(params[c, 1 + d :], params[c - 1, 1 + d :])
                copy(factors[c], factors[c - 1])
            else:
                log_determinant = cholesky(params[c, 1 + d :], floor, factors[c, 1 + d :])
                if not abs(log_determinant) < math.inf:
                    singular[spans[m, 0]], log_determinant = True, 0.0
                    fill(factors[c], 0.0)
                    for j in range(d):
                        factors[c, 1 + d + j * diagonal_step(params.shape[1], d)] = 1.0
                elif diagonal_step(params.shape[1], d) > 1:
                    invert_lower(factors[c, 1 + d :], d)
            factors[c, 0] = math.log(params[c, 0]) - 0.5 * (d * LOG_2PI + log_determinant)
            copy(factors[c, 1 : 1 + d], params[c, 1 : 1 + d])


def whiteners(covariances: Array, floor: Array) -> tuple[Array, Array]:
    """The inverse Cholesky factors and the log-determinants of (k, d) or (k, d, d) covariances, raised to `floor`."""
    k, d = covariances.shape[:2]
    if covariances.ndim == 2:
        covariances = np.maximum(covariances, floor)
        return covariances**-0.5, np.log(covariances).sum(axis=1)
    packed = pack(np.ones(k), np.zeros((k, d)), covariances)
    factors = np.zeros(packed.shape)
    factorise(packed, np.array([[0, 0, k]]), np.array([False]), floor, factors, np.zeros(1, bool))
    return unpack(factors, d)[2], -2 * np.log(diagonals(factors, d)).sum(axis=1)


def precision_diagonals(inverses: Array) -> Array:
    """From (k, d) or (k, d, d) inverse Cholesky factors: for each column, one over its variance given the others."""
    return inverses**2 if inverses.ndim == 2 else np.einsum("kij,kij->kj", inverses, inverses)


def try_factorising(params: Array, d: int, tied: bool = False) -> Array | None:
    """The factors of one model, or None if it is singular."""
    factors, singular = np.zeros(params.shape), np.zeros(1, bool)
    factorise(params, np.array([[0, 0, len(params)]]), np.array([tied]), np.zeros(d), factors, singular)
    return None if singular[0] else factors
