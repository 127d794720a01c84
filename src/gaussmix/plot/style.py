"""What all the pictures share."""

import re
from typing import Any

from matplotlib.axes import Axes

from gaussmix.distribution.mixture import Mixture

# Okabe and Ito's palette, then colours from Paul Tol's muted one. Both suit colour-blind readers.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#44AA99")
INK, GREY = "#222222", "#8a8a8a"
MARKERS, _DASHES = "o^s", (":", "--", "-.")  # for each round of the palette
_KEY_LINES = 17  # that fit beside a panel


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def marker(index: int) -> str:
    return MARKERS[index // len(PALETTE) % len(MARKERS)]


def dashes(index: int) -> str:
    return _DASHES[index // len(PALETTE) % len(_DASHES)]


def component_label(mixture: Mixture, c: int, with_share: bool = True) -> str | None:
    """Its entry in a key. With many components it is short, and once their styles repeat there is none."""
    (peaks, groups), k = mixture._modes, mixture.n_components
    group = f", group {groups[c]}" if 1 < len(peaks) < k else ""
    share = f" ({mixture.weights[c]:.0%})" if with_share else ""
    if k <= len(PALETTE):
        return f"component {c}{share}{group}"
    return f"{c}{share}" if k <= len(PALETTE) * len(MARKERS) else None


def wrapped(name: str, width: int) -> str:
    name, lines = name if len(name) <= 3 * width else name[: 3 * width - 1] + "…", [""]
    for word in re.findall(rf"[^\s_./]{{1,{width}}}[\s_./]*|.", name):
        lines[-1:] = [lines[-1], word] if lines[-1] and len(lines[-1] + word) > width + 1 else [lines[-1] + word]
    return "\n".join(lines)


def key_columns(n_entries: int) -> dict[str, Any]:
    return {"ncols": -(-n_entries // _KEY_LINES), "columnspacing": 0.6, "handletextpad": 0.4}


def new_figure(width: float, height: float) -> Any:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def panel(ax: Axes | None) -> Axes:
    ax = new_figure(7, 4.6).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, handles: list[Any] | None = None) -> None:
    """Beside the panel, where it covers nothing."""
    if handles := ax.get_legend_handles_labels()[0] if handles is None else handles:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), **key_columns(len(handles))}
        ax.legend(handles=handles, frameon=False, fontsize="small", **place)
