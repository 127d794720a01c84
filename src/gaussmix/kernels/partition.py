"""Hard partitions of rows, for starts and splits: greedy k-means++ and the statistics of labelled groups."""

import math

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel
from gaussmix.kernels.compiler.simd import WIDE, if_greater, load, store, total, zeros
from gaussmix.kernels.densities import plain_distance
from gaussmix.kernels.linalg import add_scaled, copy, dot, fill
from gaussmix.parameters.layout import Layout, Statistics

_LEAST_FALL = 0.006  # of one column's share of the cost, below which Lloyd's steps stop
_WEIGHT, _NEAREST, _LABEL, _N_LINES = range(4)


@helper
def _draw(lines: Array, n: int, mass: float, uniform: float, by_distance: bool) -> int:
    """A row drawn in proportion to its weight, times its squared distance to the centres so far."""
    left = uniform * mass
    for start in range(0, n, WIDE):
        odds = load(lines, _WEIGHT, start)
        if by_distance:
            odds *= load(lines, _NEAREST, start)
        if total(odds) > left:
            for i in range(start, min(start + WIDE, n)):
                left -= lines[_WEIGHT, i] * (lines[_NEAREST, i] if by_distance else 1.0)
                if left < 0:
                    return i
        else:
            left -= total(odds)
    return int(uniform * n)


@helper
def _try_centre(points: Array, n: int, centre: Array, label: int, lines: Array) -> float:
    """The weighted sum of squared distances with one more centre, which is kept unless `label` is negative."""
    cost = zeros(lines)
    for i in range(0, n, WIDE):
        distance, nearest = plain_distance(points, i, centre), load(lines, _NEAREST, i)
        least = if_greater(nearest, distance, distance, nearest)
        cost += least * load(lines, _WEIGHT, i)
        if label >= 0:
            store(lines, _LABEL, i, if_greater(nearest, distance, label, load(lines, _LABEL, i)))
            store(lines, _NEAREST, i, least)
    return total(cost)


@helper
def _seed_along_widest(rows: Array, weights: Array, mass: float, steps: int, first: int, centres: Array) -> None:
    """Two centres either side of the rows' mean, along their principal axis, by the power method from row `first`.

    In many columns, Lloyd's steps from two random rows seldom find that axis.
    """
    d = rows.shape[1]
    mean, axis, image = centres[0, :d], centres[1, :d], centres[2, :d]
    fill(mean, 0.0)
    for i in range(len(rows)):
        add_scaled(mean, weights[i] / mass, rows[i], d)
    copy(axis, rows[first])
    add_scaled(axis, -1.0, mean, d)
    for _ in range(steps):
        length, level = math.sqrt(dot(axis, axis, d)), dot(mean, axis, d)
        fill(image, 0.0)
        for i in range(len(rows)):
            add_scaled(image, weights[i] / mass * (dot(rows[i], axis, d) - level), rows[i], d)
        # The image of a unit vector is about a variance long, and its root is the step from the mean.
        size = math.sqrt(length * math.sqrt(dot(image, image, d)))
        for a in range(d):
            axis[a] = image[a] / size if size > 0 else 0.0
    for a in range(d):
        mean[a], axis[a] = mean[a] - axis[a], mean[a] + axis[a]


@kernel
def _kmeans(
    values: Array,
    weights: Array,
    order: Array,
    bounds: Array,
    metrics: Array,
    uniforms: Array,
    most_steps: int,
    power_steps: int,
    scaled: Array,
    points: Array,
    lines: Array,
    centres: Array,
    labels: Array,
) -> None:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007) and then Lloyd's steps, in each group of rows.

    values, weights: (n, d) and (n,)
    order, bounds: (n,) and (groups + 1,); group g has the rows order[bounds[g] : bounds[g + 1]]
    metrics: (1 or groups, d or d²), scales or a flat lower-triangular whitening
    uniforms: (groups or fewer, k, trials), the random numbers that draw the candidates for each centre; they repeat
    power_steps: if not 0, k is 2 and the centres start along the group's principal axis instead
    scaled, points: (m, d) and (d, m + WIDE) of scratch, for up to m rows in the metric and their transpose
    lines: (3, m + WIDE) of scratch, for each row's weight, least squared distance and label
    centres: (k + 1, d + 1) of scratch, with each one's weight last
    labels: (n,), which gets group × k + the row's part
    """
    d, k = values.shape[1], uniforms.shape[1]
    for group in range(len(bounds) - 1):
        members, metric = order[bounds[group] : bounds[group + 1]], metrics[group % len(metrics)]
        n, mass, draws = len(members), 0.0, uniforms[group % len(uniforms)]
        if n == 0:
            continue
        fill(lines[_WEIGHT, n : n + WIDE], 0.0)
        for i in range(n):
            row = scaled[i]
            copy(row, values[members[i]])
            add_scaled(row, -1.0, values[members[0]], d)
            for a in range(d - 1, -1, -1):
                points[a, i] = row[a] = row[a] * metric[a] if len(metric) == d else dot(row, metric[a * d :], a + 1)
            lines[_WEIGHT, i] = weights[members[i]]
            mass += weights[members[i]]
        fill(lines[_NEAREST, : n + WIDE], math.inf)
        cost = mass
        if power_steps > 0:
            _seed_along_widest(scaled[:n], lines[_WEIGHT], mass, power_steps, int(draws[0, 0] * n), centres)
            for c in range(k):
                cost = _try_centre(points, n, centres[c, :d], c, lines)
        else:
            for c in range(k):
                best, least = 0, math.inf
                for trial in range(uniforms.shape[2] if c > 0 else 1):
                    seed = _draw(lines, n, cost, draws[c, trial], c > 0)
                    trial_cost = _try_centre(points, n, scaled[seed], -1 - trial, lines)
                    if trial_cost < least:
                        best, least = seed, trial_cost
                cost = _try_centre(points, n, scaled[best], c, lines)
        for _ in range(most_steps):
            for c in range(k):
                fill(centres[c], 0.0)
            for i in range(n):
                centre = centres[int(lines[_LABEL, i])]
                add_scaled(centre, lines[_WEIGHT, i], scaled[i], d)
                centre[d] += lines[_WEIGHT, i]
            fill(lines[_NEAREST, : n + WIDE], math.inf)
            previous = cost
            for c in range(k):
                if centres[c, d] > 0:
                    for a in range(d):
                        centres[c, a] /= centres[c, d]
                    cost = _try_centre(points, n, centres[c, :d], c, lines)
            if cost > (1 - _LEAST_FALL / d) * previous:
                break
        for i in range(n):
            labels[members[i]] = group * k + int(lines[_LABEL, i])


def kmeans(
    values: Array,
    weights: Array,
    k: int,
    metrics: Array,
    rng: np.random.Generator,
    groups: Array | None = None,
    n_groups: int = 1,
    trials: int | None = None,
    most_steps: int = 10,
    power_steps: int = 0,
    period: int | None = None,
) -> Array:
    """Cut each group of rows into k parts, labelled from group × k on.

    `metrics` has one row for all groups or one for each: d scales, or a flat lower-triangular whitening.
    Groups that are `period` apart get the same random numbers.
    """
    n, d = values.shape
    if groups is None:
        order, bounds = np.arange(n), np.array([0, n])
    else:
        order = np.argsort(groups, kind="stable")
        bounds = np.searchsorted(groups[order], np.arange(n_groups + 1))
    uniforms = rng.random((period or n_groups, k, trials or 2 + int(math.log(k))))
    labels = np.empty(n, np.intp)
    most = n if groups is None else int((bounds[1:] - bounds[:-1]).max())
    scratch = (
        np.empty((most, d)),
        np.zeros((d, most + WIDE)),
        np.zeros((_N_LINES, most + WIDE)),
        np.empty((k + 1, d + 1)),
    )
    _kmeans(
        values,
        weights,
        order,
        bounds,
        np.ascontiguousarray(metrics),
        uniforms,
        most_steps,
        power_steps,
        *scratch,
        labels,
    )
    return labels


@kernel
def _group_statistics(values: Array, weights: Array, labels: Array, centred: Array, statistics: Array) -> None:
    """Each group's share, mean and covariance, by Welford's updates.

    values, weights, labels: (n, d), (n,) and (n,)
    centred: (d,) of scratch
    statistics: packed; the result, which must start at zero
    """
    d, mass = values.shape[1], 0.0
    for i in range(len(values)):
        # A running mean is exact for equal values, at any offset.
        row = statistics[labels[i]]
        row[0] += weights[i]
        mass += weights[i]
        share = weights[i] / row[0]
        for a in range(d):
            centred[a] = values[i, a] - row[1 + a]
        add_scaled(row[1:], share, centred, d)
        spread, weight = row[1 + d :], weights[i] * (1 - share)
        for a in range(d):
            if len(spread) == d:
                spread[a] += weight * centred[a] * centred[a]
            else:
                add_scaled(spread[a * d :], weight * centred[a], centred, a + 1)
    for c in range(len(statistics)):
        spread = statistics[c, 1 + d :]
        if statistics[c, 0] > 0:
            for j in range(len(spread)):
                spread[j] /= statistics[c, 0]
        if len(spread) > d:
            for a in range(d):
                for b in range(a):
                    spread[b * d + a] = spread[a * d + b]
        statistics[c, 0] /= mass


def group_statistics(values: Array, weights: Array, labels: Array, k: int, layout: Layout) -> Statistics:
    """The statistics of k labelled groups of rows with positive weights. An empty group is all zeros."""
    statistics = Statistics.zeros(k, layout)
    _group_statistics(values, weights, labels, np.empty(layout.d), statistics.array)
    return statistics
