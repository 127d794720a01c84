"""Drawing a mixture and a sample of its rows in one panel."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from gaussmix.arrays import Array
from gaussmix.data.known import Known, checked_window
from gaussmix.data.rows.array import ArrayRows
from gaussmix.data.rows.extras import rows_of
from gaussmix.distribution.mixture import Mixture, as_mixture
from gaussmix.plot.histogram import bin_edges, draw_histogram
from gaussmix.plot.style import GREY, INK, MARKERS, PALETTE, colour, component_label, dashes, marker, wrapped
from gaussmix.text.describe import column_names

_UNSURE = 0.8  # A row is uncertain when its likeliest component has less probability than this.
_MOST_BOXES = 500
RADIUS = 2  # of the ellipses, in standard deviations


class Scene:
    """A mixture, and a sample of its rows with their components."""

    def __init__(self, model: Any, X: Any, sample_weight: Any, most: int, upper: Any = None) -> None:
        self.mixture = mixture = as_mixture(model)
        self.names, self.window = (
            column_names(mixture),
            checked_window(mixture._fit.get("window"), mixture.n_features, None),
        )
        self.values, self.weights = np.empty((0, mixture.n_features)), np.empty(0)
        self.labels, self.certainty = np.empty(0, int), np.empty(0)
        self.is_outlier, self.bounds = np.empty(0, bool), None
        if X is not None:
            rows = mixture._rows(X, sample_weight, known=Known(upper=upper))
            self.names = self.names if mixture.feature_names or not rows.names else list(rows.names)
            rng = np.random.default_rng(0)
            sample = rows.sample(most, rng)
            order = rng.permutation(len(sample.values))  # So that no component is drawn over the others.
            self.values, self.weights = sample.values[order], sample.weights[order]
            self.bounds = sample.extras["bounds"][order] if "bounds" in sample.extras else None
            shares = mixture.responsibilities(rows_of(sample, rows))[order]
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
        lows, highs = (column, column) if self.bounds is None else self.bounds[seen, :, j].T
        if weights.sum() > 40 or (lows < highs).any():
            edges = bin_edges(
                lows,
                highs,
                weights.sum(),
                (low, high),
                float(np.median(deviations)),
                30 if compact else 200,
                self._cuts(j),
            )
            # Under a window, the rows are only part of what the curve describes.
            shares = weights / weights.sum() * self._share_within_window(marginal, j)
            top = draw_histogram(ax, lows, highs, shares, edges, with_open_ends=not compact)
        if 0 < len(exact := column[lows == highs]) <= 500 and not compact:
            ax.plot(
                exact, np.zeros(len(exact)), "|", color=INK, alpha=0.5, markersize=14, label=None if top else "data"
            )
        for i, end in enumerate(self._cuts(j)):
            ax.axvline(end, color=GREY, linewidth=1, label=None if i else "window")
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

    def _cuts(self, j: int) -> list[float]:
        return [] if self.window is None else [end for end in self.window[:, j] if np.isfinite(end)]

    def _share_within_window(self, marginal: Mixture, j: int) -> float:
        return 1.0 if self.window is None else float(np.diff(marginal.cdf(self.window[:, j]))[0])

    def _draw_bins(self, ax: Axes, x: int, y: int) -> None:
        """Each distinct bin's outline; a line, if it is exact in one column. An open end runs to the edge."""
        assert self.bounds is not None
        boxes = np.unique(np.nan_to_num(self.bounds[:, :, [x, y]], nan=np.inf), axis=0)
        boxes = np.clip(boxes, *np.transpose([self.span(x, 2 * RADIUS), self.span(y, 2 * RADIUS)]))
        if len(boxes := boxes[(boxes[:, 0] < boxes[:, 1]).any(axis=1)]) <= _MOST_BOXES:
            corners = np.stack([boxes[:, [0, 1, 1, 0, 0], 0], boxes[:, [0, 0, 1, 1, 0], 1]], axis=2)
            ax.add_collection(LineCollection(list(corners), colors="#cccccc", linewidths=0.6, zorder=0))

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
        if self.bounds is not None:
            self._draw_bins(ax, x, y)
        for line, j in (ax.axvline, x), (ax.axhline, y):
            for end in self._cuts(j):
                line(end, color=GREY, linewidth=1)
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


def ellipses(pair: Mixture) -> list[Array]:
    angles = np.linspace(0, 2 * np.pi, 61)
    circle = RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return list(pair.means[:, None] + circle @ np.linalg.cholesky(pair._matrices()).mT)
