"""A histogram whose bins follow the data's own: its rounding, or its intervals. An exact value has equal bounds."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from gaussmix.arrays import Array
from gaussmix.plot.style import GREY

_MOST_ROWS = 0.75  # A grid that holds this share is not refined for the rest.
_MOST_COMMON = 30  # values, from which the grid is found


def _grid(column: Array) -> tuple[float, float]:
    """A point of the grid that most values were rounded to, and its step. A few may have come from other units."""
    values, counts = np.unique(column, return_counts=True)
    common, step = values[np.argsort(-counts, kind="stable")[:_MOST_COMMON]], np.inf

    def on_grid(points: Array, step: float) -> Array:
        return np.abs(((points - common[0]) / step + 0.5) % 1 - 0.5) < 0.01 if step < np.inf else points == common[0]

    for count in range(2, len(common) + 1):
        finer = np.diff(np.sort(common[:count])).min()
        if on_grid(common[:count], finer).all() and (finer > step / 1.01 or on_grid(column, step).mean() < _MOST_ROWS):
            step = finer
    is_sound = step < np.inf and on_grid(column, step).mean() > 0.5
    return common[0], step if is_sound else np.diff(values).min(initial=np.inf)


def bin_edges(
    lows: Array,
    highs: Array,
    mass: float,
    span: tuple[float, float],
    deviation: float,
    most: int,
    cuts: Sequence[float],
) -> Array:
    """The rows' own bins, if all are in a few. Otherwise fine enough for the components, and whole steps wide.

    Without steps, an edge falls on the first of the `cuts` or on a detection limit.
    """
    (low, high), ends = span, np.unique([lows, highs])
    ends, exact = ends[np.isfinite(ends)], lows[lows == highs]
    if not len(exact) and 1 < len(ends) <= 4 * most:
        return ends
    width = max(min(2.5 * deviation / mass**0.25, (high - low) / 12), (high - low) / min(most, 3 * mass**0.5))
    point, step = _grid(exact) if len(exact) else (0.0, 0.0)
    if (high - low) / 1000 < step < high - low:
        width = step * max(1, round(width / step))
        low = point - step / 2 - width * np.ceil((point - low) / width)
    elif len(cuts := [*cuts, *highs[np.isinf(lows)][:1], *lows[np.isinf(highs)][:1]]):
        low = cuts[0] - width * np.ceil((cuts[0] - low) / width)
    return low + width * np.arange(int((high - low) / width) + 2)


def draw_histogram(ax: Axes, lows: Array, highs: Array, shares: Array, edges: Array, with_open_ends: bool) -> float:
    """A closed interval's share is spread evenly over it, and an open one is marked. Returns the greatest height."""
    is_exact, is_closed = lows == highs, (lows < highs) & np.isfinite(highs - lows)
    masses = np.histogram(lows[is_exact], edges, weights=shares[is_exact])[0]
    if is_closed.any():
        low, width, own = lows[is_closed], (highs - lows)[is_closed], shares[is_closed]
        masses = masses + np.diff([own @ np.clip((edge - low) / width, 0, 1) for edge in edges])
    heights = masses / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color="#dcdcdc", label="data")
    if not is_exact.any():
        ax.vlines(edges[1:-1], 0, np.minimum(heights[1:], heights[:-1]), color="white", linewidth=0.8, zorder=1)
    for is_open, limits, shape, side in (np.isinf(lows), highs, "<", "below"), (np.isinf(highs), lows, ">", "above"):
        if with_open_ends and is_open.any():
            places, label = np.unique(limits[is_open]), f"{shares[is_open].sum() / shares.sum():.1%} {side} a limit"
            ax.plot(places, np.zeros(len(places)), shape, color=GREY, clip_on=False, label=label)
    return heights.max()
