"""Pictures of a mixture and its data."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from gaussmix.arrays import Array
from gaussmix.distribution.mixture import Mixture, as_mixture
from gaussmix.plot.scene import RADIUS, Scene, ellipses
from gaussmix.plot.style import GREY, INK, key_columns, legend, new_figure, panel

_MOST_POINTS, _MOST_IN_HISTOGRAM = 5000, 100_000
_MOST_PAIRED = 13


def density(
    model: Any,
    X: Any = None,
    ax: Axes | None = None,
    *,
    truth: Any = None,
    columns: Any = None,
    sample_weight: Any = None,
    upper: Any = None,
) -> Axes:
    """Draw a mixture and its data in one or two columns.

    One column shows the mixture, its weighted components dotted, and a histogram (ticks, for few rows). Two show the
    rows, and each component's 2σ ellipse.

    Parameters
    ----------
    model : Mixture or fitted estimator
        The mixture to draw.
    X : array_like or table or path, default=None
        Rows to draw with the model. Large data is sampled.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    truth : Mixture or fitted estimator, default=None
        Another mixture to compare with, drawn in grey.
    columns : int, str or a sequence of them, default=None
        One or two columns, by index or name. None takes the first two, or the only one.
    sample_weight : array_like of shape (n,) or str, default=None
        Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
    upper : array_like or dict, default=None
        Upper bounds, as for `GaussianMixture.fit`. Bins are then drawn as bins.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    mixture = as_mixture(model)
    chosen = mixture._positions(range(min(2, mixture.n_features)) if columns is None else columns)
    if len(chosen) not in (1, 2):
        raise ValueError(f"density draws one or two columns, not {len(chosen)}. Use plot.pairs for more.")
    scene = Scene(mixture, X, sample_weight, _MOST_POINTS if len(chosen) == 2 else _MOST_IN_HISTOGRAM, upper)
    truth, ax = None if truth is None else as_mixture(truth).marginal(chosen), panel(ax)
    ax.set_xlabel(scene.label(chosen[0]), parse_math=False)
    if len(chosen) == 1:
        scene.draw_curves(ax, chosen[0], truth)
        ax.set_ylabel("density")
        legend(ax)
    else:
        scene.draw_points(ax, chosen[0], chosen[1], 18)
        ax.set_ylabel(scene.label(chosen[1], 40), parse_math=False)
        handles = scene.handles(ax)
        for c, mean in enumerate(mixture.means[:, chosen]):
            halo = [withStroke(linewidth=2.5, foreground="white")]
            ax.text(
                mean[0],
                mean[1],
                str(c),
                ha="center",
                va="center",
                fontsize="small",
                color=INK,
                path_effects=halo,
                clip_on=True,
            )
        if truth is not None:
            ax.add_collection(LineCollection(ellipses(truth), colors=GREY, linestyles="--", linewidths=1.2))
            handles += ax.plot([], [], "--", color=GREY, label="truth")
        legend(ax, handles)
    scene.note_hidden(ax, dict(zip(chosen, (ax.get_xlim(), ax.get_ylim()), strict=False)))
    return ax


def separations(mixture: Mixture) -> Array:
    """For each column, the variance between the components over that within them."""
    return mixture.weights @ (mixture.means - mixture.mean()) ** 2 / (mixture.weights @ mixture.variances)


def most_telling(mixture: Mixture, count: int) -> list[int]:
    return sorted(np.argsort(-separations(mixture), kind="stable")[:count].tolist())


def pairs(
    model: Any,
    X: Any = None,
    *,
    columns: Any = None,
    sample_weight: Any = None,
    upper: Any = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw every pair of columns, with each column's density on the diagonal.

    A row is ringed as uncertain if its likeliest component has a probability under 0.8.

    Parameters
    ----------
    model : Mixture or fitted estimator
        The mixture to draw.
    X : array_like or table or path, default=None
        Rows to draw with the model. Large data is sampled.
    columns : sequence of int or str, default=None
        The columns, by index or name. None takes all of up to 13, or else the 8 that part the components best.
    sample_weight : array_like of shape (n,) or str, default=None
        Frequencies: a row of weight 2 counts as two rows. For files and Dask frames it may name a column.
    upper : array_like or dict, default=None
        Upper bounds, as for `GaussianMixture.fit`. Bins are then drawn as bins.
    figure : matplotlib.figure.Figure, default=None
        An empty figure to draw on, which is resized. None makes a new one.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.
    """
    mixture = as_mixture(model)
    d = mixture.n_features
    chosen = most_telling(mixture, d if d <= _MOST_PAIRED else 8) if columns is None else mixture._positions(columns)
    m = len(chosen)
    scene = Scene(mixture, X, sample_weight, _MOST_POINTS if m <= 5 else 1500, upper)
    side = max(5.0, min(2.1 * m, 1.15 * m + 4))
    figure = new_figure(side, side) if figure is None else figure
    figure.set_size_inches(side, side)
    if m == 1:
        figure.set_size_inches(7, 4.6)
        density(mixture, X, figure.add_subplot(), columns=chosen, sample_weight=sample_weight, upper=upper)
        return figure
    figure.set_layout_engine("none")  # Fixed margins: solving a layout for 91 panels takes seconds.
    grid = figure.add_gridspec(
        m, m, left=1.15 / side, bottom=0.95 / side, right=1 - 0.2 / side, top=1 - 0.35 / side, wspace=0.08, hspace=0.08
    )
    letters = int(11 * (side - 1.4) / m)
    for row, y in enumerate(chosen):
        for column, x in enumerate(chosen[: row + 1]):
            ax = panel(figure.add_subplot(grid[row, column]))
            if x == y:
                scene.draw_curves(ax, x, compact=True)
                ax.set(yticks=[], xlim=scene.span(x, RADIUS))
                ax.spines["left"].set_visible(False)
            else:
                scene.draw_points(ax, x, y, 14 if m <= 5 else 7)
                ax.yaxis.set_major_locator(MaxNLocator(3))
            ax.xaxis.set_major_locator(MaxNLocator(3))
            ax.tick_params(labelsize="x-small", labelleft=column == 0, labelbottom=row == m - 1)
            for axis, outer, j in (ax.xaxis, row == m - 1, x), (ax.yaxis, column == 0 and row > 0, y):
                axis.get_offset_text().set(visible=outer, fontsize="xx-small")
                if outer:
                    axis.set_label_text(scene.label(j, letters), parse_math=False, fontsize="small")
    if handles := scene.handles(ax):
        size = "x-small" if m < 3 or (m < 5 and len(handles) > 12) else "medium"
        figure.legend(handles=handles, loc="upper right", frameon=False, fontsize=size, **key_columns(len(handles)))
    if m < d and columns is None:
        figure.suptitle(f"The {m} of {d} columns that part the components best", fontsize="medium")
    scene.note_hidden(figure.axes[0], {j: scene.span(j, RADIUS) for j in chosen})
    return figure
