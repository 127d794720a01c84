"""Rows on the device: a caller's tensor as it is, or host rows, moved once if they fit and streamed if not."""

from __future__ import annotations

import functools
import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from triton import knobs

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.base import LocalRows, Sample, Survey
from gaussmix.data.rows.block import NO_EXTRAS, Block

BLOCK_VALUES = 2**27


def find_device(name: str) -> torch.device:
    if knobs.runtime.interpret:  # Triton's interpreter runs the kernels on the host, for testing.
        return torch.device("cpu")
    if not torch.cuda.is_available() or (torch.device(name).index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"PyTorch {torch.__version__} finds no CUDA device {name!r}. Check the driver with nvidia-smi and that "
            "this is a CUDA build of PyTorch, or use the CPU."
        )
    # The current device belongs to a thread, and uploads happen on others.
    index = torch.device(name).index
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


def free_bytes(device: torch.device) -> float:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else np.inf


class DeviceBlock:
    """Stands in for a `Block`. Functions that know nothing of devices get a copy of its rows on the host."""

    has_gaps = False  # No pass is made over a source that has any.
    extras = NO_EXTRAS

    def __init__(self, tensor: torch.Tensor, frequencies: torch.Tensor | None, start: int) -> None:
        self.tensor, self.frequencies, self.start = tensor, frequencies, start
        self.n_rows = len(tensor)

    @property
    def values(self) -> Array:
        return read_only(self.tensor.cpu().numpy())

    @functools.cached_property
    def weights(self) -> Array | None:
        return None if self.frequencies is None else read_only(self.frequencies.cpu().numpy())

    @property
    def mass(self) -> float:
        return float(self.n_rows if self.frequencies is None else self.frequencies.sum(dtype=torch.float64))

    @property
    def n_used(self) -> int:
        return int(self.n_rows if self.frequencies is None else self.frequencies.count_nonzero())

    def extent(self) -> Array:
        counted = self.tensor if self.frequencies is None else self.tensor[self.frequencies > 0]
        if not len(counted):
            return np.full((2, counted.shape[1]), np.nan)
        return torch.stack(torch.aminmax(counted, dim=0)).double().cpu().numpy()

    def take(self, indices: Array) -> Array:
        return self.tensor[torch.as_tensor(indices, device=self.tensor.device)].double().cpu().numpy()


class DeviceRows(LocalRows):
    on_device = True

    @abstractmethod
    def each_block(self, use: Callable[[DeviceBlock], object]) -> None: ...

    def visit(self, function: Callable[[Any], Any], deliver: Callable[[Any], object], cost: float) -> None:
        self.each_block(lambda block: deliver(function(block)))


class TensorRows(DeviceRows):
    """A CUDA tensor or a CuPy array. Contiguous float32 or float64 data is never copied."""

    def __init__(self, X: Any, weights: Any = None) -> None:
        if isinstance(X, torch.Tensor):
            self.library, tensor = torch, X.detach().as_subclass(torch.Tensor)
        else:
            # The class that defines the protocol is the library's own, where X's may be a user's subclass.
            owner = next(cls for cls in type(X).__mro__ if "__dlpack__" in vars(cls))
            self.library = sys.modules[owner.__module__.partition(".")[0]]
            is_reversed = min(getattr(X, "strides", None) or [0]) < 0  # PyTorch would abort the process.
            tensor = torch.from_dlpack(X.copy() if is_reversed else X)
        if tensor.ndim not in (1, 2) or not tensor.numel() or tensor.is_complex():
            raise ValueError(
                f"Expected rows of real numbers, but the tensor is {tensor.dtype} with shape {tuple(tensor.shape)}."
            )
        self.tensor = tensor.reshape(len(tensor), -1)
        self.n_rows, self.n_columns = self.tensor.shape
        self.dtype = np.float32 if tensor.is_floating_point() and tensor.element_size() <= 4 else np.float64
        self.weights = None if weights is None else torch.as_tensor(weights, device=tensor.device).detach()
        self.weighted = weights is not None
        if self.weights is not None and self.weights.shape != (self.n_rows,):
            raise ValueError(
                f"sample_weight has shape {tuple(self.weights.shape)}, but the data has {self.n_rows} rows."
            )

    def each_block(self, use: Callable[[DeviceBlock], object]) -> None:
        length, dtype = max(BLOCK_VALUES // self.n_columns, 1), getattr(torch, self.dtype.__name__)
        for start in range(0, self.n_rows, length):
            values, weights = (
                None if whole is None else whole[start : start + length].to(dtype).contiguous()
                for whole in (self.tensor, self.weights)
            )
            assert values is not None
            use(DeviceBlock(values, weights, start))

    @functools.cached_property
    def survey(self) -> Survey:
        """Rows with gaps are only detected, not counted."""
        self.has_gaps = False
        masses: list[tuple[int, float]] = []
        used: list[int] = []

        def count(block: DeviceBlock) -> None:
            weights = block.frequencies
            has_sound_weights = weights is None or (weights.isfinite() & (weights >= 0)).all()
            if not (has_sound_weights and block.tensor.isfinite().all()):
                # A block on the host raises the error for an infinity or a bad weight, with its place.
                self.has_gaps = Block(block.values, block.weights, block.start).has_gaps or self.has_gaps
            masses.append((block.start, block.mass))
            used.append(block.n_used)

        self.each_block(count)
        return Survey(sum(mass for _, mass in masses), sum(used), 0, 0, np.full(self.n_columns, sum(used)), masses)

    def take(self, indices: Array) -> Array:
        return DeviceBlock(self.tensor, None, 0).take(indices)

    def map(self, function: Callable[[Any], Any], cost: float, shape: tuple[int, ...], dtype: Any) -> Any:
        """The result stays on the device, as the caller's kind of array."""
        result = torch.empty(
            (self.n_rows, *shape), dtype=getattr(torch, np.dtype(dtype).name), device=self.tensor.device
        )
        self.each_block(
            lambda block: result[block.start : block.start + block.n_rows].copy_(torch.as_tensor(function(block)))
        )
        return result if self.library is torch else self.library.from_dlpack(result)


class MovedRows(DeviceRows):
    """Host rows whose passes run on the device. Results come back as NumPy arrays."""

    def __init__(self, source: LocalRows, device: torch.device) -> None:
        self.source, self.target = source, device
        self.n_rows, self.n_columns, self.names = source.n_rows, source.n_columns, source.names
        self.dtype, self.n_jobs, self.weighted = source.dtype, source.n_jobs, source.weighted
        self._kept: list[DeviceBlock] | None = None

    def each_block(self, use: Callable[[DeviceBlock], object]) -> None:
        if self._kept is not None:
            for block in self._kept:
                use(block)
            return
        fits = self.n_rows * (self.n_columns + 1) * np.dtype(self.dtype).itemsize < 0.6 * free_bytes(self.target)
        waiting: list[Block] = []
        kept = []

        def upload(parts: list[Any]) -> torch.Tensor:
            return torch.from_numpy(np.concatenate(parts, dtype=self.dtype)).to(self.target)

        def gather(block: Block) -> None:
            waiting.append(block)
            end = block.start + block.n_rows
            if end == self.n_rows or (end - waiting[0].start) * self.n_columns >= BLOCK_VALUES // 4:
                weights = upload([part.weights for part in waiting]) if self.weighted else None
                moved = DeviceBlock(upload([part.values for part in waiting]), weights, waiting[0].start)
                waiting.clear()
                use(moved)
                if fits:
                    kept.append(moved)

        self.source.visit(lambda block: block, gather, 1.0)
        self._kept = kept if fits else None

    @functools.cached_property
    def survey(self) -> Survey:
        survey = self.source.survey
        self.has_gaps = self.source.has_gaps
        return survey

    def take(self, indices: Array) -> Array:
        return self.source.take(indices)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.source.sample(size, rng)

    def fill(self, result: Array, function: Callable[[Any], Any], cost: float) -> None:
        super().fill(result, lambda block: torch.as_tensor(function(block)).cpu().numpy(), cost)
