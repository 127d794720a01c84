"""Drawing a mixture and a sample of its rows in one panel."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from gaussmix.arrays import Array
from gaussmix.data.rows.array import ArrayRows
from gaussmix.distribution.mixture import Mixture, as_mixture
from gaussmix.plot.style import GREY, INK, MARKERS, PALETTE, colour, component_label, dashes, marker, wrapped
from gaussmix.text.describe import column_names

_UNSURE = 0.8  # A row is uncertain when its likeliest component has less probability than this.
_MOST = 0.75  # of the rows, whose values settle the grid of a histogram
RADIUS = 2  # of the ellipses, in standard deviations


class Scene:
    """A mixture, and a sample of its rows with their components."""

    def __init__(self, model: Any, X: Any, sample_weight: Any, most: int) -> None:
        self.mixture = mixture = as_mixture(model)
        self.names = column_names(mixture)
        self.values, self.weights = np.empty((0, mixture.n_features)), np.empty(0)
        self.labels, self.certainty = np.empty(0, int), np.empty(0)
        self.is_outlier = np.empty(0, bool)
        if X is not None:
            rows = mixture._rows(X, sample_weight)
            self.names = self.names if mixture.feature_names or not rows.names else list(rows.names)
            rng = np.random.default_rng(0)
            sample = rows.sample(most, rng)
            order = rng.permutation(len(sample.values))  # So that no component is drawn over the others.
            self.values, self.weights = sample.values[order], sample.weights[order]
            shares = mixture.responsibilities(self.values)
            self.labels, self.certainty = shares.argmax(axis=1), shares.max(axis=1)
            self.is_outlier = mixture._with_noise.noise_probabilities(ArrayRows(self.values)) > 0.5

    def label(self, j: int, width: int = 60) -> str:
        return wrapped(self.names[j], width)

    def span(self, j: int, reach: float) -> tuple[float, float]:
        """The components and the rows, short of wild values that would squash everything else."""
        mixture, column = self.mixture, self.values[:, j][~np.isnan(self.values[:, j])]
        heavy = mixture.weights >= min(0.003, mixture.weights.max())
        means, deviations = mixture.means[heavy, j], np.sqrt(mixture.variances[heavy, j])
        low, high = (means - reach * deviations).min(), (means + reach * deviations).max()
        near = np.append(column, mixture.means[:, j])
        near = near[np.abs(near - (low + high) / 2) <= 2.5 * (high - low)]
        low, high = min(low, near.min()), max(high, near.max())
        return low - 0.04 * (high - low), high + 0.04 * (high - low)

    def note_hidden(self, ax: Axes, spans: dict[int, tuple[float, float]]) -> None:
        hidden = np.any(
            [(self.values[:, j] < low) | (self.values[:, j] > high) for j, (low, high) in spans.items()], axis=0
        )
        if hidden.any():
            ax.set_title(
                f"{hidden.sum():,} of {len(hidden):,} rows out of view", loc="right", fontsize="x-small", color=GREY
            )

    def draw_curves(self, ax: Axes, j: int, truth: Mixture | None = None, compact: bool = False) -> None:
        marginal, (low, high) = self.mixture.marginal([j]), self.span(j, 3.5)
        deviations = np.sqrt(marginal.variances)
        if truth is not None:
            low, high = min(low, truth.ppf(5e-4)), max(high, truth.ppf(1 - 5e-4))
        grid = np.unique(np.append(np.linspace(low, high, 400), marginal.means + deviations * np.linspace(-4, 4, 33)))
        grid = grid[(grid >= low) & (grid <= high)]
        seen, top = ~np.isnan(self.values[:, j]), 0.0
        column, weights, noise = self.values[seen, j], self.weights[seen], self.mixture._noise
        if weights.sum() > 40:
            edges = _bin_edges(column, weights.sum(), low, high, float(np.median(deviations)), 30 if compact else 200)
            heights = np.histogram(column, edges, weights=weights)[0] / weights.sum() / np.diff(edges)
            ax.stairs(heights, edges, fill=True, color="#dcdcdc", label="data")
            top = heights.max()
        if 0 < len(column) <= 500 and not compact:
            ax.plot(
                column, np.zeros(len(column)), "|", color=INK, alpha=0.5, markersize=14, label=None if top else "data"
            )
        if truth is not None:
            ax.plot(grid, truth.pdf(grid), color=GREY, linewidth=2.5, alpha=0.7, label="truth")
        total = marginal.pdf(grid) * (1 - noise.share if noise else 1)
        flat = noise.share * np.exp(-noise.log_widths[j] - noise.depth) if noise else 0.0
        if flat > 0.002 * total.max():
            ax.axhline(flat, color=GREY, linestyle="--", linewidth=1, label="outliers")
        elif self.is_outlier.any() and not compact:
            ax.plot(self.values[self.is_outlier, j], np.zeros(self.is_outlier.sum()), "x", color=GREY, label="outlier")
        ax.plot(grid, total + flat, color=INK, linewidth=1 if compact else 1.5, label="mixture")
        for c, curve in enumerate((marginal.responsibilities(grid) * total[:, None]).T):
            style: dict[str, Any] = {"color": colour(c), "linewidth": 1.3 if compact else 2}
            ax.plot(grid, curve, dashes(c), label=component_label(self.mixture, c, with_share=False), **style)
        ax.set_xlim(low, high)
        # A point mass runs off the top instead of flattening the rest.
        broad = deviations[:, 0] > (high - low) / 2000
        peak = marginal.pdf(marginal.means[broad]).max() if broad.any() and not broad.all() else total.max()
        ax.set_ylim(
            0,
            1.08
            * max(
                top, peak if broad.all() else min(2 * peak, total.max()), 0 if truth is None else truth.pdf(grid).max()
            ),
        )

    def draw_points(self, ax: Axes, x: int, y: int, size: float) -> None:
        colours, unsure = to_rgba_array(PALETTE)[self.labels % len(PALETTE)], self.certainty < _UNSURE
        across, up = self.values[:, x], self.values[:, y]
        size *= np.clip((300 / max(len(colours), 1)) ** 0.5, 0.2, 1)
        outliers, sure, unsure = self.is_outlier, ~unsure & ~self.is_outlier, unsure & ~self.is_outlier
        if outliers.any():
            ax.scatter(across[outliers], up[outliers], s=1.3 * size, c=GREY, marker="x", linewidths=size**0.5 / 4)
        for i, shape in enumerate(MARKERS[: -(-self.mixture.n_components // len(PALETTE))]):
            is_own = self.labels // len(PALETTE) % len(MARKERS) == i
            own = is_own & sure
            ax.scatter(across[own], up[own], s=size, c=colours[own], marker=shape, alpha=0.65, linewidths=0)
            own, ring = is_own & unsure, {"edgecolors": INK, "linewidths": size**0.5 / 6}
            ax.scatter(across[own], up[own], s=1.3 * size, c=colours[own], marker=shape, **ring)
        outlines = ellipses(self.mixture.marginal([x, y]))
        ax.add_collection(LineCollection(outlines, colors=[colour(c) for c in range(len(outlines))], linewidths=1.2))
        ax.set(xlim=self.span(x, RADIUS), ylim=self.span(y, RADIUS))

    def handles(self, ax: Axes) -> list[Any]:
        labels = (component_label(self.mixture, c) for c in range(self.mixture.n_components))
        found = [ax.plot([], [], marker(c), color=colour(c), label=label)[0] for c, label in enumerate(labels) if label]
        if self.is_outlier.any():
            found += ax.plot([], [], "x", color=GREY, label="outlier")
        if (self.certainty[~self.is_outlier] < _UNSURE).any():
            found += ax.plot(
                [], [], "o", color=INK, markerfacecolor="white", label=f"uncertain row\n(under {_UNSURE:.0%})"
            )
        return found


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


def _bin_edges(column: Array, mass: float, low: float, high: float, deviation: float, most: int) -> Array:
    """Bins fine enough for the components, and a whole number of the column's rounding steps wide."""
    width = max(min(2.5 * deviation / mass**0.25, (high - low) / 12), (high - low) / min(most, 3 * mass**0.5))
    point, step = _grid(column)
    if (high - low) / 1000 < step < high - low:
        width = step * max(1, round(width / step))
        low = point - step / 2 - width * np.ceil((point - low) / width)
    return low + width * np.arange(int((high - low) / width) + 2)


def ellipses(pair: Mixture) -> list[Array]:
    angles = np.linspace(0, 2 * np.pi, 61)
    circle = RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return list(pair.means[:, None] + circle @ np.linalg.cholesky(pair._matrices()).mT)
