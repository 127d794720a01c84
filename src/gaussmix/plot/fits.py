"""Pictures of how a fit went."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gaussmix.plot.style import INK, colour, legend, panel

_MARKERS = "os^vD<>"
_OBJECTIVES = {"em": "mean log-likelihood, with any penalty", "bayes": "bound on the log-evidence", "moments": "loss"}


def _fitted(estimator: Any, name: str) -> Any:
    if not hasattr(estimator, name):
        raise ValueError(f"This {type(estimator).__name__} has no {name}. Pass a fitted GaussianMixture.")
    return getattr(estimator, name)


def draw_selection(selection: dict[str, Any], criterion: str, winner: tuple[str, int], ax: Axes | None) -> Axes:
    ax = panel(ax)
    names, counts, values = selection["covariance_type"], selection["n_components"], selection[criterion]
    doubtful = selection["degenerate"] | ~selection["converged"]
    families = list(dict.fromkeys(names))
    for i, name in enumerate(families):
        own = names == name
        style: dict[str, Any] = {"color": colour(i), "marker": _MARKERS[i % len(_MARKERS)], "markersize": 4}
        shown = np.where(selection["degenerate"], np.nan, values)
        ax.plot(counts[own], shown[own], linewidth=2 if name == winner[0] else 0.9, label=name, **style)
        ax.plot(counts[own & doubtful], values[own & doubtful], linestyle="", markerfacecolor="white", **style)
    if doubtful.any():
        ax.plot([], [], "o", color=INK, markerfacecolor="white", markersize=4, label="degenerate or\nnot converged")
    best = values[(names == winner[0]) & (counts == winner[1])][0]
    ax.plot(
        winner[1],
        best,
        "o",
        color=INK,
        markerfacecolor="none",
        markersize=13,
        label=f"chosen: {winner[0]}, {winner[1]}",
    )
    # The worst models would flatten the part that matters.
    sound = values[~selection["degenerate"]]
    if len(families) > 2 and len(sound) > 20 and (top := 2 * np.quantile(sound, 0.75) - best) > best:
        ax.set_ylim(min(best, sound.min()) - 0.06 * (top - best), min(top, sound.max() + 0.06 * (top - best)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="components", ylabel=f"{criterion.upper()} (lower is better)")
    legend(ax)
    return ax


def selection(estimator: Any, ax: Axes | None = None) -> Axes:
    """Draw the criterion against the number of components, for each covariance family, with the winner ringed.

    Parameters
    ----------
    estimator : GaussianMixture
        A fitted estimator. Its degenerate and unconverged models get hollow markers.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    tried = _fitted(estimator, "selection_")
    return draw_selection(tried, estimator.criterion, (estimator.covariance_type_, estimator.n_components_), ax)


def draw_trace(trace: Any, method: str, ax: Axes | None) -> Axes:
    ax, is_loss = panel(ax), method == "moments"
    ax.plot(trace, color=colour(0), marker="o" if len(trace) <= 60 else "", markersize=3)
    if is_loss and min(trace) > 0 and max(trace) > 100 * min(trace):
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
        # A start that was already the optimum must look flat, not show its rounding as a climb.
        if len(trace) and np.ptp(trace) < (least := 0.01 * max(trace) if is_loss else 1e-3):
            ax.set_ylim(min(trace) - least / 2, max(trace) + least / 2)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="iteration", ylabel=_OBJECTIVES[method])
    return ax


def convergence(estimator: Any, ax: Axes | None = None) -> Axes:
    """Draw EM's objective, the variational bound, or a moment fit's loss, at each iteration.

    Parameters
    ----------
    estimator : GaussianMixture, BayesianGaussianMixture or MomentMixture
        A fitted estimator, whose `lower_bounds_` or `loss_history_` is drawn.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if hasattr(estimator, "loss_history_"):
        return draw_trace(estimator.loss_history_, "moments", ax)
    return draw_trace(
        _fitted(estimator, "lower_bounds_"), "bayes" if hasattr(estimator, "mean_precision_") else "em", ax
    )
