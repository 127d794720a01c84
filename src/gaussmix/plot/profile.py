"""The profile plot of a latent profile analysis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.distribution.mixture import as_mixture
from gaussmix.plot.mixtures import most_telling
from gaussmix.plot.style import GREY, colour, component_label, legend, marker, panel, wrapped
from gaussmix.text.describe import column_names

_MOST_COLUMNS = 30
_ONE_SCALE = 3  # The columns share their units if no range of ±2 standard deviations is so much shorter than all.


def profiles(model: Any, ax: Axes | None = None, *, columns: Any = None, standardise: bool | None = None) -> Axes:
    """Draw each component's means across the columns, with bars of one standard deviation.

    Parameters
    ----------
    model : Mixture or fitted estimator
        The mixture to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.
    columns : sequence of int or str, default=None
        The columns, by index or name. None takes all of up to 30, or else the 30 that part the components best.
    standardise : bool, default=None
        Whether to show each column in standard deviations from its overall mean. None does so unless the columns
        have about one scale.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    mixture, ax = as_mixture(model), panel(ax)
    chosen = most_telling(mixture, _MOST_COLUMNS) if columns is None else mixture._positions(columns)
    if not chosen:
        raise ValueError("Name at least one column.")
    means, deviations, k = mixture.means[:, chosen], np.sqrt(mixture.variances[:, chosen]), mixture.n_components
    centres = mixture.weights @ means
    spreads = np.sqrt(mixture.weights @ (deviations**2 + (means - centres) ** 2))
    if standardise is None:
        standardise = bool(np.ptp([centres - 2 * spreads, centres + 2 * spreads]) > _ONE_SCALE * 4 * spreads.min())
    if standardise:
        means, deviations = (means - centres) / spreads, deviations / spreads
        ax.axhline(0, color=GREY, linewidth=0.8)
    places, is_crowded = np.arange(len(chosen)), k * len(chosen) > 60
    for c, shift in enumerate((np.arange(k) - (k - 1) / 2) * min(0.07, 0.5 / k)):
        style: dict[str, Any] = {"color": colour(c), "marker": marker(c), "markersize": 3.5 if is_crowded else 6}
        ax.plot(
            places + shift, means[c], linewidth=1 if is_crowded else 1.8, label=component_label(mixture, c), **style
        )
        low, high = means[c] - deviations[c], means[c] + deviations[c]
        ax.vlines(places + shift, low, high, color=colour(c), alpha=0.25 if is_crowded else 0.5, linewidth=1.2)
    names, is_level = column_names(mixture), len(chosen) <= 5
    labels = [wrapped(names[j], 55 // len(chosen) if is_level else 30) for j in chosen]
    tilt: dict[str, Any] = {} if is_level else {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, labels, parse_math=False, fontsize="small" if len(chosen) < 18 else "x-small", **tilt)
    ax.set_xlim(-0.5, len(chosen) - 0.5)
    ax.set_ylabel("standardised mean ± standard deviation" if standardise else "mean ± standard deviation")
    if len(chosen) < mixture.n_features and columns is None:
        ax.set_title(f"The {len(chosen)} of {mixture.n_features} columns that part the components best", size="small")
    legend(ax)
    return ax
