"""What all the pictures share."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette, then colours from Paul Tol's muted one. Both suit colour-blind readers.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#44AA99")
INK, GREY = "#222222", "#8a8a8a"


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def new_figure(width: float, height: float) -> Any:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def panel(ax: Axes | None) -> Axes:
    ax = new_figure(7, 4.6).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, **settings: Any) -> None:
    """Beside the panel, where it covers nothing."""
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small", **settings)
