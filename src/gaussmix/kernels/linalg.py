"""Small dense algebra on flat row-major matrices, where a LAPACK call would cost more than the work."""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel, tight_loop
from gaussmix.kernels.packed import diagonal_step
from gaussmix.parameters.layout import Factors, Parameters, spans_of

LOG_2PI = math.log(2 * math.pi)
# A conditional variance below this share of the column's variance is mostly rounding error.
RELATIVE_FLOOR = 1e-11
_LAPACK_COLUMNS = 128  # from which LAPACK's blocked Cholesky is the faster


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

    `covariance` and `lower` are flat or (d,). A column whose variance, given the columns before it, is below a positive
    `floor` (d,) is raised to it in `covariance`. The diagonal of `lower` holds reciprocals.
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
def _factorise(params: Array, spans: Array, tied: Array, floors: Array, factors: Array, singular: Array) -> None:
    """See `factorise`.

    params: packed; a variance below the floor is raised in place
    tied: (models,), whose components have one covariance
    floors: (models, d)
    factors: packed; the result. It must start with zeros above the diagonals.
    singular: (models,); the result
    """
    d = floors.shape[1]
    log_determinant = 0.0
    for m in range(len(spans)):
        singular[spans[m, 0]] = False
        for c in range(spans[m, 1], spans[m, 2]):
            if tied[spans[m, 0]] and c > spans[m, 1]:
                copy(params[c, 1 + d :], params[c - 1, 1 + d :])
                copy(factors[c], factors[c - 1])
            else:
                log_determinant = cholesky(params[c, 1 + d :], floors[spans[m, 0]], factors[c, 1 + d :])
                if not abs(log_determinant) < math.inf:
                    singular[spans[m, 0]], log_determinant = True, 0.0
                    fill(factors[c], 0.0)
                    for j in range(d):
                        factors[c, 1 + d + j * diagonal_step(params.shape[1], d)] = 1.0
                elif diagonal_step(params.shape[1], d) > 1:
                    invert_lower(factors[c, 1 + d :], d)
            factors[c, 0] = math.log(params[c, 0]) - 0.5 * (d * LOG_2PI + log_determinant)
            copy(factors[c, 1 : 1 + d], params[c, 1 : 1 + d])


def _factorise_by_lapack(params: Parameters, tied: bool, floor: Array, factors: Factors) -> bool:
    """One model. Returns False if a covariance is singular or meets the floor, which LAPACK cannot raise it to."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    for c in range(1 if tied else len(params)):
        upper, has_failed = dpotrf(params.covariances[c].T)  # The transpose is in Fortran's order.
        if has_failed or not (upper.diagonal() ** 2 > np.maximum(floor, RELATIVE_FLOOR * params.variances[c])).all():
            return False
        factors.whiteners[c] = dtrtri(upper, overwrite_c=True)[0].T
    if tied:
        params.covariances[1:] = params.covariances[0]
        factors.whiteners[1:] = factors.whiteners[0]
    with np.errstate(divide="ignore"):  # A weight may be 0.
        log_weights = np.log(params.weights)
    factors.log_peaks[:] = log_weights - 0.5 * len(floor) * LOG_2PI + np.log(factors.inverse_deviations).sum(axis=1)
    factors.means[:] = params.means
    return True


def factorise(params: Parameters, spans: Array, tied: Array, floors: Array, factors: Factors, singular: Array) -> None:
    """Fill the `factors` of the models in `spans`, raising each variance given the columns before it to its floor.

    `floors` is (models, d). `tied` (models,) says whose components have one covariance. `singular` (models,) is set
    where a covariance is not positive definite, and that model's factors are then finite but meaningless.
    """
    if params.layout.full and params.layout.d >= _LAPACK_COLUMNS:
        for m, low, high in spans.tolist():
            singular[m] = not _factorise_by_lapack(params[low:high], tied[m], floors[m], factors[low:high])
        spans = spans[singular[spans[:, 0]]]
    _factorise(params.array, spans, tied, floors, factors.array, singular)


def _factorise_one(params: Parameters, tied: bool, floor: Array) -> tuple[Factors, bool]:
    """`floor` is (d,), or (k, d) for components that are not tied."""
    floors = np.array(floor, ndmin=2)
    spans = spans_of(np.ones(len(floors), np.intp)) if len(floors) > 1 else np.array([[0, 0, len(params)]])
    factors, singular = Factors.zeros(len(params), params.layout), np.zeros(len(spans), bool)
    factorise(params, spans, np.full(len(spans), tied), floors, factors, singular)
    return factors, bool(singular.any())


def factors_of(params: Parameters, floor: Array) -> Factors:
    """Of any components, raised to `floor`, which is (d,) or (k, d)."""
    return _factorise_one(params.copy(), False, floor)[0]


def whiteners(covariances: Array, floor: Array) -> tuple[Array, Array]:
    """The inverse Cholesky factors and the log-determinants of (k, d) or (k, d, d) covariances, raised to `floor`."""
    k, d = covariances.shape[:2]
    if covariances.ndim == 2:
        covariances = np.maximum(covariances, floor)
        return covariances**-0.5, np.log(covariances).sum(axis=1)
    factors, _ = _factorise_one(Parameters.of(np.ones(k), np.zeros((k, d)), covariances), False, floor)
    return factors.whiteners, -2 * np.log(factors.inverse_deviations).sum(axis=1)


def precision_diagonals(inverses: Array) -> Array:
    """From (k, d) or (k, d, d) inverse Cholesky factors: for each column, one over its variance given the others."""
    return inverses**2 if inverses.ndim == 2 else np.einsum("kij,kij->kj", inverses, inverses)


def try_factorising(params: Parameters, tied: bool = False) -> Factors | None:
    """The factors of one model, or None if it is singular."""
    factors, is_singular = _factorise_one(params, tied, np.zeros(params.layout.d))
    return None if is_singular else factors
