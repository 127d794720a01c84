"""Launching the Triton kernels on one block of rows: tile sizes, buffers and grids."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from triton import cdiv, knobs, next_power_of_2

from gaussmix.arrays import Array
from gaussmix.kernels import cuda as kernels
from gaussmix.parameters.layout import Factors

BUFFER_VALUES = 2**25  # the most log-densities, or partial sums, held at once
_TILE_BYTES = 8192  # per program, so that it stays in registers
_MOST_TILES = 64  # summed in the data's precision before float64 takes over


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: Any) -> None:
    # Pipelining in stages takes more shared memory than consumer cards have. Triton 3.10 fuses only when asked.
    kernel[grid](*arguments, **settings, num_stages=1, enable_fp_fusion=True)


def _add_noise(found: torch.Tensor, level: float | None) -> None:
    """Count the noise in what `normalise` found, and put its responsibility in place of the labels."""
    if level is None:
        found[2] = 0.0
        return
    peak = found[0].clamp(min=level)
    found[1] = torch.logaddexp(found[0] - peak + found[1], level - peak)
    found[0], found[2] = peak, torch.exp(level - peak - found[1])


class Launches:
    """`tensor` is (n, d) and contiguous. `weights` is (n,) of the same type, or None."""

    def __init__(self, tensor: torch.Tensor, weights: torch.Tensor | None) -> None:
        self.tensor, self.weights = tensor, weights
        self.n_rows, self.d = tensor.shape
        # The interpreter's cost is for each program, so it gets few and large ones.
        self.tile = 2**16 if knobs.runtime.interpret else _TILE_BYTES // tensor.element_size()
        self.precision = "tf32x3" if tensor.dtype == torch.float32 else "ieee"

    def _empty(self, *shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=self.tensor.dtype, device=self.tensor.device)

    def upload(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=self.tensor.dtype, device=self.tensor.device)

    def _upload_factors(self, factors: Factors) -> torch.Tensor:
        """A row for each component: log peak, mean, what float32 rounds off the mean, and whitener."""
        means = factors.means
        rest = means - means.astype(np.float32) if self.tensor.dtype == torch.float32 else np.zeros_like(means)
        whiteners = factors.whiteners.reshape(len(factors), -1)
        return self.upload(np.column_stack([factors.log_peaks, means, rest, whiteners]))

    def _grouping(self, k: int) -> dict[str, int]:
        values = self.tile // 2  # A distance keeps a component's parameters in registers too.
        group = min(next_power_of_2(k), max(values // 64, 16))
        return {"GROUP": group, "ROWS": min(values // group, 1024)}

    def _e_step(self, factors: torch.Tensor) -> Iterator[tuple[slice, torch.Tensor, torch.Tensor]]:
        """For each stretch of rows that fits the buffer: its log-densities, and what `normalise` finds."""
        (k, width), d, grouping = factors.shape, self.d, self._grouping(len(factors))
        length, full = max(BUFFER_VALUES // k // 1024, 1) * 1024, width > 1 + 3 * d
        for low in range(0, self.n_rows, length):
            X = self.tensor[low : low + length]
            n = len(X)
            logs, found, tiles = self._empty(k, n), self._empty(3, n), cdiv(n, grouping["ROWS"])
            if full and d > 8:
                columns = min(next_power_of_2(d), 32)
                rows = min(max(self.tile // columns, 64), 512)
                arguments = X, factors, logs, n, d, k, width, rows, columns, self.precision
                launch(kernels.log_densities_by_dot, (cdiv(n, rows) * k,), *arguments)
            else:
                grid = tiles, cdiv(k, grouping["GROUP"])
                launch(kernels.log_densities, grid, X, factors, logs, n, d, k, width, full, **grouping)
            launch(kernels.normalise, (tiles,), logs, found, n, k, **grouping)
            yield slice(low, low + n), logs, found

    def _model_sums(
        self, factors: torch.Tensor, weights: torch.Tensor | None, noise_level: float | None
    ) -> torch.Tensor:
        """One model's packed sums and then its three totals, flat, in float64."""
        (k, width), d = factors.shape, self.d
        full, columns = width > 1 + 3 * d, min(next_power_of_2(d), 64)
        columns = max(columns, 16) if full and d > 4 else columns
        rows = min(max(self.tile // (columns**2 if full and columns < 16 else columns), 32), 512)
        total = torch.zeros(k * (width - d) + 3, dtype=torch.float64, device=factors.device)
        for stretch, logs, found in self._e_step(factors):
            n, own = found.shape[1], None if weights is None else weights[stretch]
            _add_noise(found, noise_level)
            share = rows * max(_MOST_TILES, cdiv(n * k * width, rows * BUFFER_VALUES))
            parts, patches = self._empty(cdiv(n, share), k * (width - d)).zero_(), cdiv(d, columns)
            launch(
                kernels.sums, (len(parts) * k, patches, patches if full else 1),
                self.tensor[stretch], own, factors, logs, found, parts, n, d, k, width, width - d, share,
                full, own is not None, rows, columns, self.precision,
            )  # fmt: skip
            total[:-3] += parts.sum(dim=0, dtype=torch.float64)
            total[-3:] += (found if own is None else found * own).sum(dim=1, dtype=torch.float64)
        return total

    def accumulate(self, factors: Factors, spans: Array, noise_levels: Array | None = None) -> tuple[Array, Array]:
        """The packed sums, and each span's row of `Totals.by_model`. It waits for the device once."""
        uploaded, levels = (
            self._upload_factors(factors),
            dict(enumerate([] if noise_levels is None else noise_levels.tolist())),
        )
        with self._current():
            results = torch.cat(
                [self._model_sums(uploaded[low:high], self.weights, levels.get(m)) for m, low, high in spans.tolist()]
            )
        flat = results.cpu().numpy()
        sums, totals = np.zeros(factors.array.shape), []
        for _, low, high in spans.tolist():
            own, (peaks, label_entropy, noise), flat = np.split(flat, np.add(sums[low:high].size, [0, 3]))
            sums[low:high] = own.reshape(high - low, -1)
            totals.append((peaks + label_entropy, label_entropy, noise))
        return sums, np.array(totals)

    def score(self, factors: Factors, with_responsibilities: bool) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The three lines of the CPU's `score` and, if asked, the (n, k) responsibilities."""
        lines = self._empty(3, self.n_rows)
        responsibilities = self._empty(self.n_rows, len(factors)) if with_responsibilities else None
        with self._current():
            for stretch, logs, (peak, label_entropy, label) in self._e_step(self._upload_factors(factors)):
                lines[:, stretch] = torch.stack([peak + label_entropy, label, torch.exp(-label_entropy)])
                if responsibilities is not None:
                    responsibilities[stretch] = logs.sub_(peak).sub_(label_entropy).exp_().T
        return lines, responsibilities

    def kernel_sums(self, functions: Factors) -> Array:
        """The sum over the rows of each test function, given as a diagonal Gaussian with a peak of 1."""
        uploaded, weights = self._upload_factors(functions), self.weights
        (k, width), n, grouping = uploaded.shape, self.n_rows, self._grouping(len(uploaded))
        share = grouping["ROWS"] * max(_MOST_TILES, cdiv(n * k, grouping["ROWS"] * BUFFER_VALUES))
        parts = torch.empty((cdiv(n, share), k), dtype=torch.float64, device=uploaded.device)
        with self._current():
            grid = len(parts), cdiv(k, grouping["GROUP"])
            arguments = self.tensor, weights, uploaded, parts, n, self.d, k, width, share, weights is not None
            launch(kernels.kernel_sums, grid, *arguments, **grouping)
        return parts.sum(dim=0).cpu().numpy()

    def _current(self) -> Any:
        """Triton launches on the current device, which need not be this block's."""
        return torch.cuda.device_of(self.tensor)
