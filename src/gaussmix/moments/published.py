"""The two published ways to choose test functions."""

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Rows
from gaussmix.moments.guide import draw_pilot, pilot_size

MOST_POINTS = 50_000


def _nearest_neighbour_distance(values: Array) -> float:
    """The median, over at most 1,000 of the distinct rows."""
    from scipy.spatial import KDTree

    distinct = np.unique(values, axis=0)
    if len(distinct) < 2:
        raise ValueError("All the rows are equal, so no scale can be taken from their distances.")
    return float(np.median(KDTree(distinct).query(distinct[:: 1 + len(distinct) // 1000], k=2)[0][:, 1]))


def published_design(
    rows: Rows,
    strategy: str,
    count: int | None,
    k: int,
    bandwidth: float | None,
    jitter: float,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Centres and scales by the "per_point" or the "multiscale" strategy."""
    d = rows.n_columns
    if strategy == "per_point" and rows.n_rows > MOST_POINTS:
        raise ValueError(
            f"test_functions='per_point' costs n², so it is limited to {MOST_POINTS:,} rows; the data has "
            f"{rows.n_rows:,}. Use test_functions='auto' or 'multiscale'."
        )
    count = count or max(300, 6 * k * (d + 2))
    values = draw_pilot(rows, MOST_POINTS if strategy == "per_point" else max(count, pilot_size(k)), rng).values
    if bandwidth is None:
        # Neighbours close in as n^(−1/d). Undo that, or in few columns each function sees only its own row.
        bandwidth = max(0.6, 0.7 * (len(values) / (3 * k)) ** (1 / d))
    scale = bandwidth * _nearest_neighbour_distance(values)
    scales = np.full(len(values), scale)
    if strategy == "multiscale":
        values = values[rng.choice(len(values), count, replace=count > len(values))]
        scales = scale * np.resize([0.3, 1, 3], count)
    return values + rng.normal(0, jitter * scale, values.shape), scales
