"""Triton kernels. They compute in the data's precision, always on differences from a component's mean.

A component is a row of `factors`: its log-peak, its mean, the rest of the mean that the first part could not
hold, and its inverse factor (d values, or d × d). Log-densities go through a buffer of bounded size, with one
line for each component.

Every kernel's `X` is (n, d), and its `factors` is (k, width), with width = 1 + 3d or 1 + 2d + d². A program takes ROWS
rows at a time, and GROUP components or COLUMNS columns. PRECISION is the `input_precision` of `tl.dot`.
"""

import triton
import triton.language as tl


@triton.jit
def _centred(x: tl.tensor, component: tl.tensor, columns: tl.tensor, mask: tl.tensor, d: int) -> tl.tensor:
    high = tl.load(component + 1 + columns, mask, other=0.0)
    return (x - high) - tl.load(component + 1 + d + columns, mask, other=0.0)


@triton.jit
def _distances(
    X: tl.tensor,
    factors: tl.tensor,
    rows: tl.tensor,
    n: int,
    components: tl.tensor,
    k: int,
    d: int,
    width: int,
    FULL: tl.constexpr,
) -> tl.tensor:
    """Squared distances as [components, rows], a column at a time."""
    own = factors + components[:, None] * width
    row = X + rows[None, :] * d
    live = components[:, None] < k
    present = rows[None, :] < n
    total = tl.zeros((components.shape[0], rows.shape[0]), X.dtype.element_ty)
    for a in range(d):
        if FULL:
            z = tl.zeros_like(total)
            for j in range(a + 1):
                z += _centred(tl.load(row + j, present, other=0.0), own, j, live, d) * tl.load(
                    own + 1 + 2 * d + a * d + j, live, other=0.0
                )
        else:
            z = _centred(tl.load(row + a, present, other=0.0), own, a, live, d) * tl.load(
                own + 1 + 2 * d + a, live, other=0.0
            )
        total += z * z
    return total


@triton.jit
def _tile(X: tl.tensor, component: tl.tensor, rows: tl.tensor, n: int, columns: tl.tensor, d: int) -> tl.tensor:
    """Some columns of some rows less a component's mean, and 0 beyond the edges."""
    inside = (rows[:, None] < n) & (columns[None, :] < d)
    x = tl.load(X + rows[:, None] * d + columns[None, :], inside, other=0.0)
    return tl.where(inside, _centred(x, component, columns[None, :], columns[None, :] < d, d), 0.0)


@triton.jit
def log_densities(
    X: tl.tensor, factors: tl.tensor, out: tl.tensor, n: int, d: int, k: int, width: int,
    FULL: tl.constexpr, ROWS: tl.constexpr, GROUP: tl.constexpr,
) -> None:  # fmt: skip
    """Each row's weighted log-density under each component.

    X, factors: (n, d) and (k, width), which has matrices if FULL
    out: (k, n); the result
    The grid is (n / ROWS, k / GROUP).
    """
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    components = tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    distances = _distances(X, factors, rows, n, components, k, d, width, FULL)
    peaks = tl.load(factors + components * width, components < k, other=0.0)
    inside = (components[:, None] < k) & (rows[None, :] < n)
    tl.store(out + components[:, None] * n + rows[None, :], peaks[:, None] - 0.5 * tl.minimum(distances, 1e37), inside)


@triton.jit
def log_densities_by_dot(
    X: tl.tensor, factors: tl.tensor, out: tl.tensor, n: int, d: int, k: int, width: int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """As `log_densities`, for wide full covariances, on the tensor cores. Patches above the diagonal are skipped.

    X, factors: (n, d) and (k, 1 + 2d + d²)
    out: (k, n); the result
    The grid is (n / ROWS × k,).
    """
    c, rows = tl.program_id(0) % k, tl.program_id(0) // k * ROWS + tl.arange(0, ROWS)
    component, lanes = factors + c * width, tl.arange(0, COLUMNS)
    distances = tl.zeros((ROWS,), X.dtype.element_ty)
    for a in range(0, d, COLUMNS):
        z = tl.zeros((ROWS, COLUMNS), X.dtype.element_ty)
        for b in range(0, a + 1, COLUMNS):
            inside = (a + lanes[None, :] < d) & (b + lanes[:, None] < d)
            factor = tl.load(component + 1 + 2 * d + (a + lanes[None, :]) * d + b + lanes[:, None], inside, other=0.0)
            z = tl.dot(
                _tile(X, component, rows, n, b + lanes, d), factor, z, input_precision=PRECISION, out_dtype=z.dtype
            )
        distances += tl.sum(z * z, axis=1)
    tl.store(out + c * n + rows, tl.load(component) - 0.5 * tl.minimum(distances, 1e37), rows < n)


@triton.jit
def normalise(logs: tl.tensor, found: tl.tensor, n: int, k: int, ROWS: tl.constexpr, GROUP: tl.constexpr) -> None:
    """Each row's log-sum-exp over the components, in two parts.

    logs: (k, n), the log-densities
    found: (3, n), which gets each row's largest log-density, the log of the sum relative to it, and its component
    The grid is (n / ROWS,).
    """
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    peak = tl.full((ROWS,), -3e38, logs.dtype.element_ty)
    mass, label = tl.zeros_like(peak), tl.zeros((ROWS,), tl.int32)
    for first in range(0, k, GROUP):
        components = first + tl.arange(0, GROUP)
        inside = (components[:, None] < k) & (rows[None, :] < n)
        values = tl.load(logs + components[:, None] * n + rows[None, :], inside, other=-3e38)
        largest, where = tl.max(values, axis=0, return_indices=True)
        label = tl.where(largest > peak, first + where, label)
        higher = tl.maximum(peak, largest)
        mass = mass * tl.exp(peak - higher) + tl.sum(tl.exp(values - higher[None, :]), axis=0)
        peak = higher
    tl.store(found + rows, peak, rows < n)
    tl.store(found + n + rows, tl.log(tl.maximum(mass, 1.0)), rows < n)
    tl.store(found + 2 * n + rows, label, rows < n)


@triton.jit
def sums(
    X: tl.tensor, weights: tl.tensor, factors: tl.tensor, logs: tl.tensor, found: tl.tensor, out: tl.tensor,
    n: int, d: int, k: int, width: int, out_width: int, share: int,
    FULL: tl.constexpr, WEIGHTED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """One component's packed sums over `share` rows, for one patch of columns.

    X, weights, factors: (n, d), (n,) if WEIGHTED, and (k, width)
    logs, found: (k, n) and (3, n); see `normalise`
    out: (n / share, k, out_width), which gets each part's packed sums. Nothing is written above a diagonal.
    The grid is (n / share × k, d / COLUMNS, d / COLUMNS if FULL else 1).
    """
    # Components vary fastest, so that they find the rows in the cache.
    c, part, lanes = tl.program_id(0) % k, tl.program_id(0) // k, tl.arange(0, COLUMNS)
    a = tl.program_id(1) * COLUMNS
    b = tl.program_id(2) * COLUMNS if FULL else a
    if b > a:
        return
    component = factors + c * width
    dtype: tl.constexpr = X.dtype.element_ty
    # Sums stay spread over the rows until the end: reducing across threads is the dear part.
    count, first = tl.zeros((ROWS,), dtype), tl.zeros((ROWS, COLUMNS), dtype)
    if not FULL:
        second = tl.zeros((ROWS, COLUMNS), dtype)
    elif COLUMNS < 16:
        second = tl.zeros((ROWS, COLUMNS, COLUMNS), dtype)
    else:
        second = tl.zeros((COLUMNS, COLUMNS), dtype)
    for start in range(part * share, tl.minimum((part + 1) * share, n), ROWS):
        rows = start + tl.arange(0, ROWS)
        present = rows < n
        relative = tl.load(logs + c * n + rows, present, other=-1e4) - tl.load(found + rows, present, other=0.0)
        r = tl.exp(relative - tl.load(found + n + rows, present, other=0.0))
        if WEIGHTED:
            r *= tl.load(weights + rows, present, other=0.0)
        centred = _tile(X, component, rows, n, a + lanes, d)
        weighted = centred * r[:, None]
        count += r
        first += weighted
        if not FULL:
            second += weighted * centred
        elif COLUMNS < 16:
            second += weighted[:, :, None] * _tile(X, component, rows, n, b + lanes, d)[:, None, :]
        else:
            other = _tile(X, component, rows, n, b + lanes, d)
            second = tl.dot(tl.trans(weighted), other, second, input_precision=PRECISION, out_dtype=dtype)
    sums = out + (part * k + c).to(tl.int64) * out_width
    if a == 0:
        tl.store(sums, tl.sum(count))
    if a == b:
        tl.store(sums + 1 + a + lanes, tl.sum(first, axis=0), a + lanes < d)
    if FULL:
        patch = tl.sum(second, axis=0) if COLUMNS < 16 else second
        inside = (a + lanes[:, None] < d) & (b + lanes[None, :] <= a + lanes[:, None])
        tl.store(sums + 1 + d + (a + lanes[:, None]) * d + b + lanes[None, :], patch, inside)
    else:
        tl.store(sums + 1 + d + a + lanes, tl.sum(second, axis=0), a + lanes < d)


@triton.jit
def kernel_sums(
    X: tl.tensor, weights: tl.tensor, factors: tl.tensor, out: tl.tensor,
    n: int, d: int, k: int, width: int, share: int,
    WEIGHTED: tl.constexpr, ROWS: tl.constexpr, GROUP: tl.constexpr,
) -> None:  # fmt: skip
    """The sums of a group of test functions over `share` rows.

    X, weights: (n, d), and (n,) if WEIGHTED
    factors: (k, 1 + 3d), the test functions; the log peaks are not read
    out: (n / share, k) in float64, which gets each part's sums
    The grid is (n / share, k / GROUP).
    """
    part, functions = tl.program_id(0), tl.program_id(1) * GROUP + tl.arange(0, GROUP)
    total = tl.zeros((GROUP, ROWS), X.dtype.element_ty)
    for start in range(part * share, tl.minimum((part + 1) * share, n), ROWS):
        rows = start + tl.arange(0, ROWS)
        weight = tl.load(weights + rows, rows < n, other=0.0) if WEIGHTED else tl.where(rows < n, 1.0, 0.0)
        total += tl.exp(-0.5 * _distances(X, factors, rows, n, functions, k, d, width, False)) * weight[None, :]
    tl.store(out + part * k + functions, tl.sum(total.to(tl.float64), axis=1), functions < k)
