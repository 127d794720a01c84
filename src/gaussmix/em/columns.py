"""What one column's values say about its scale and its rounding."""

from __future__ import annotations

import numpy as np

from gaussmix.rows.block import Array


def find_point_masses(distinct: Array, counts: Array) -> Array:
    if len(distinct) < 8:
        return np.zeros(len(distinct), bool)
    step, background = np.median(np.diff(distinct)), np.zeros(len(counts))
    for reach in 1, 2:
        # A neighbour many steps away says that the steps between were empty.
        between = np.maximum((distinct[reach:] - distinct[:-reach]) / step - 1, 1)
        background[reach:] = np.maximum(background[reach:], counts[:-reach] / between)
        background[:-reach] = np.maximum(background[:-reach], counts[reach:] / between)
    heaps = np.sort(counts[counts >= np.maximum(3 * background, max(8, 4 * np.median(counts)))])
    # Many heaps of like size are rounding too, of some of the rows.
    is_alone = len(heaps) - np.searchsorted(heaps, counts / 8) <= 3
    return is_alone & (counts >= np.maximum(8 * background, max(8, 4 * np.median(counts))))


def resolution(ordered: Array) -> tuple[int, float, float]:
    """A sorted column's number of distinct values, its smallest step, and the scale of its tightest cluster."""
    gaps = ordered[1:] - ordered[:-1]
    distinct = np.concatenate([ordered[:1], ordered[1:][gaps > 0]])
    if len(distinct) < 2:
        return 1, 0.0, 0.0
    # The shortest stretch that holds a fifth of the distinct values is half a standard deviation of a Gaussian.
    reach = max(len(distinct) // 5, min(len(distinct) // 2, 8))
    scale = (distinct[reach:] - distinct[:-reach]).min() * len(distinct) / (2.5 * reach)
    return len(distinct), (distinct[1:] - distinct[:-1]).min(), scale
