"""A block of rows on the device, and the launches that do its passes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from triton import cdiv, knobs, next_power_of_2

from gaussmix.gpu import kernels
from gaussmix.rows.block import Array, read_only

BUFFER_VALUES = 2**25  # the most log-densities, or partial sums, held at once
_TILE_BYTES = 8192  # per program, so that it stays in registers
_MOST_TILES = 64  # summed in the data's precision before float64 takes over


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **settings: Any) -> None:
    # Pipelining in stages takes more shared memory than consumer cards have. Triton 3.10 fuses only when asked.
    kernel[grid](*arguments, **settings, num_stages=1, enable_fp_fusion=True)


class DeviceBlock:
    """Stands in for a `Block`. Functions that know nothing of devices get a copy of its rows on the host."""

    has_gaps = False

    def __init__(self, tensor: torch.Tensor, frequencies: torch.Tensor | None, start: int) -> None:
        self.tensor, self.frequencies, self.start = tensor, frequencies, start
        self.n_rows, self.d = tensor.shape
        # The interpreter's cost is for each program, so it gets few and large ones.
        self.tile = 2**16 if knobs.runtime.interpret else _TILE_BYTES // tensor.element_size()
        self.precision = "tf32x3" if tensor.dtype == torch.float32 else "ieee"

    @property
    def device(self) -> DeviceBlock:
        return self

    @property
    def values(self) -> Array:
        return read_only(self.tensor.cpu().numpy())

    @cached_property
    def weights(self) -> Array | None:
        return None if self.frequencies is None else read_only(self.frequencies.cpu().numpy())

    def take(self, indices: Array) -> Array:
        return self.tensor[torch.as_tensor(indices, device=self.tensor.device)].double().cpu().numpy()

    def _empty(self, *shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=self.tensor.dtype, device=self.tensor.device)

    def _upload(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=self.tensor.dtype, device=self.tensor.device)

    def _table(self, factors: Array) -> torch.Tensor:
        """In float32 a mean is split in two, so that a large offset does not round it."""
        means = factors[:, 1 : 1 + self.d]
        rest = means - means.astype(np.float32) if self.tensor.dtype == torch.float32 else np.zeros_like(means)
        return self._upload(np.concatenate([factors[:, : 1 + self.d], rest, factors[:, 1 + self.d :]], axis=1))

    def _grouping(self, k: int) -> dict[str, int]:
        values = self.tile // 2  # A distance keeps a component's parameters in registers too.
        group = min(next_power_of_2(k), max(values // 64, 16))
        return {"GROUP": group, "ROWS": min(values // group, 1024)}

    def _e_step(self, table: torch.Tensor) -> Iterator[tuple[slice, torch.Tensor, torch.Tensor]]:
        """For each stretch of rows that fits the buffer: its log-densities, and what `normalise` finds."""
        (k, width), d, grouping = table.shape, self.d, self._grouping(len(table))
        length, full = max(BUFFER_VALUES // k // 1024, 1) * 1024, width > 1 + 3 * d
        for low in range(0, self.n_rows, length):
            X = self.tensor[low : low + length]
            n = len(X)
            logs, found, tiles = self._empty(k, n), self._empty(3, n), cdiv(n, grouping["ROWS"])
            if full and d > 8:
                columns = min(next_power_of_2(d), 32)
                rows = min(max(self.tile // columns, 64), 512)
                arguments = X, table, logs, n, d, k, width, rows, columns, self.precision
                launch(kernels.log_densities_by_dot, (cdiv(n, rows) * k,), *arguments)
            else:
                grid = tiles, cdiv(k, grouping["GROUP"])
                launch(kernels.log_densities, grid, X, table, logs, n, d, k, width, full, **grouping)
            launch(kernels.normalise, (tiles,), logs, found, n, k, **grouping)
            yield slice(low, low + n), logs, found

    def _model_sums(self, table: torch.Tensor, weights: torch.Tensor | None) -> torch.Tensor:
        """One model's packed sums and then its two totals, flat, in float64."""
        (k, width), d = table.shape, self.d
        full, columns = width > 1 + 3 * d, min(next_power_of_2(d), 64)
        columns = max(columns, 16) if full and d > 4 else columns
        rows = min(max(self.tile // (columns**2 if full and columns < 16 else columns), 32), 512)
        total = torch.zeros(k * (width - d) + 2, dtype=torch.float64, device=table.device)
        for stretch, logs, found in self._e_step(table):
            n, own = found.shape[1], None if weights is None else weights[stretch]
            share = rows * max(_MOST_TILES, cdiv(n * k * width, rows * BUFFER_VALUES))
            parts, patches = self._empty(cdiv(n, share), k * (width - d)).zero_(), cdiv(d, columns)
            launch(
                kernels.moments, (len(parts) * k, patches, patches if full else 1),
                self.tensor[stretch], own, table, logs, found, parts, n, d, k, width, width - d, share,
                full, own is not None, rows, columns, self.precision,
            )  # fmt: skip
            total[:-2] += parts.sum(dim=0, dtype=torch.float64)
            total[-2:] += (found[:2] if own is None else found[:2] * own).sum(dim=1, dtype=torch.float64)
        return total

    def accumulate(self, weights: Array | None, factors: Array, spans: Array, totals: tuple[Array, Array]) -> None:
        """As the CPU's `accumulate`. `weights`, if given, replace the block's own. It waits for the device once."""
        table = self._table(factors)
        frequencies = self.frequencies if weights is None else self._upload(weights)
        with self._current():
            results = torch.cat([self._model_sums(table[low:high], frequencies) for _, low, high in spans.tolist()])
        flat = results.cpu().numpy()
        for model, low, high in spans.tolist():
            sums, (peaks, doubt), flat = np.split(flat, np.add((high - low) * factors.shape[1], [0, 2]))
            totals[0][low:high] += sums.reshape(high - low, -1)
            totals[1][model] += peaks + doubt, doubt

    def score(self, factors: Array, responsibilities: bool = False) -> torch.Tensor:
        """The three lines of the CPU's `score`, or else the responsibilities, on the device."""
        result = self._empty(self.n_rows, len(factors)) if responsibilities else self._empty(3, self.n_rows)
        with self._current():
            for stretch, logs, (peak, doubt, label) in self._e_step(self._table(factors)):
                if responsibilities:
                    result[stretch] = logs.sub_(peak).sub_(doubt).exp_().T
                else:
                    result[:, stretch] = torch.stack([peak + doubt, label, torch.exp(-doubt)])
        return result

    def totals(self, factors: Array) -> tuple[float, float, float]:
        """As `Density.totals`."""
        log_density, _, probability = self.score(factors)
        lines = torch.stack([torch.ones_like(log_density), log_density, -probability.log()])
        return tuple(
            (lines if self.frequencies is None else lines * self.frequencies).sum(dim=1, dtype=torch.float64).tolist()
        )

    def farther_than(self, factors: Array, limit: float) -> tuple[Array, Array]:
        """As `Density.farther_than`. Only those rows' numbers leave the device."""
        log_density, labels, _ = self.score(factors)
        distances = 2 * (self._upload(factors[:, 0])[labels.long()] - log_density)
        is_far = distances > limit
        (far,) = torch.nonzero(is_far if self.frequencies is None else is_far & (self.frequencies > 0), as_tuple=True)
        return far.cpu().numpy(), distances[far].double().cpu().numpy()

    def kernel_sums(self, centres: Array, rates: Array) -> tuple[Array, float, int]:
        """The test functions' sums, the rows' total weight, and how many rows have any."""
        table = self._table(np.column_stack([np.zeros(len(centres)), centres, rates]))
        weights = self.frequencies
        (k, width), n, grouping = table.shape, self.n_rows, self._grouping(len(table))
        share = grouping["ROWS"] * max(_MOST_TILES, cdiv(n * k, grouping["ROWS"] * BUFFER_VALUES))
        parts = torch.empty((cdiv(n, share), k), dtype=torch.float64, device=table.device)
        with self._current():
            grid = len(parts), cdiv(k, grouping["GROUP"])
            arguments = self.tensor, weights, table, parts, n, self.d, k, width, share, weights is not None
            launch(kernels.kernel_sums, grid, *arguments, **grouping)
        sums = parts.sum(dim=0).cpu().numpy()
        return (
            (sums, n, n)
            if weights is None
            else (sums, float(weights.sum(dtype=torch.float64)), int(weights.count_nonzero()))
        )

    def _current(self) -> Any:
        """Triton launches on the current device, which need not be this block's."""
        return torch.cuda.device_of(self.tensor)
