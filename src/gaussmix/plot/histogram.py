"""A histogram whose bins follow the data's own: its rounding, or its intervals. An exact value has equal bounds."""

import numpy as np
from matplotlib.axes import Axes

from gaussmix.arrays import Array
from gaussmix.plot.style import GREY

_MOST = 0.75  # of the rows, whose values settle the grid


def _grid(column: Array) -> tuple[float, float]:
    """A point of the grid that most values were rounded to, and its step. A few may have come from other units."""
    values, counts = np.unique(column, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    mode, common = values[order[0]], values[order[: 1 + np.searchsorted(counts[order].cumsum(), _MOST * len(column))]]
    if len(common) > 1:
        steps = (common - mode) / (step := np.diff(np.sort(common)).min())
        if np.allclose(steps, steps.round(), rtol=0, atol=0.01):
            return mode, step
    return mode, np.diff(values).min(initial=np.inf)


def bin_edges(lows: Array, highs: Array, mass: float, span: tuple[float, float], deviation: float, most: int) -> Array:
    """The rows' own bins, if all are in a few. Otherwise fine enough for the components, and whole steps wide."""
    (low, high), ends = span, np.unique([lows, highs])
    ends, exact = ends[np.isfinite(ends)], lows[lows == highs]
    if not len(exact) and 1 < len(ends) <= 4 * most:
        return ends
    width = max(min(2.5 * deviation / mass**0.25, (high - low) / 12), (high - low) / min(most, 3 * mass**0.5))
    point, step = _grid(exact) if len(exact) else (0.0, 0.0)
    if (high - low) / 1000 < step < high - low:
        width = step * max(1, round(width / step))
        low = point - step / 2 - width * np.ceil((point - low) / width)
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
