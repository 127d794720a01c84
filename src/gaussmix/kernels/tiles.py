"""Cutting a block into tiles. A tile is transposed, so that vector lanes run over rows for any d."""

import threading
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper
from gaussmix.kernels.compiler.simd import NARROW, STRIP, WIDE, lanes, transpose_square
from gaussmix.parameters.layout import Layout

TILE = 256
PANEL = TILE + 5  # rows; not a power of two, for the cache's sake
NO_WEIGHTS = np.empty(0)
NO_WEIGHTS.flags.writeable = False
_SLACK = 2 * WIDE  # how far a vector can reach beyond its first element

_thread = threading.local()


class Workspace(NamedTuple):
    """One thread's scratch memory."""

    tile: Array  # a line for each column, with an entry for each of the tile's rows
    lines: Array  # likewise, for each component
    per_row: Array  # a few more such lines; the first has the rows' weights
    group: Array  # one vector of rows, for each column
    ending: Array  # a block's last rows, with room for vectors to overrun them
    panels: Array  # rows less a mean, cut into strips
    columns: Array  # a few lines with an entry for each column
    chosen: Array  # row numbers


def aligned(rows: int, columns: int, dtype: np.dtype) -> Array:
    memory = np.zeros(rows * columns + _SLACK, dtype)
    start = -memory.ctypes.data % 64 // dtype.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


def workspace(block: Array, k: int) -> Workspace:
    """This thread's scratch for k components of such rows."""
    d, dtype, old = block.shape[1], block.dtype, getattr(_thread, "workspace", None)
    if old is not None and len(old.group) == d and old.tile.dtype == dtype and len(old.lines) >= k:
        return old
    strip = STRIP * 8 // dtype.itemsize
    stride = TILE + strip  # Not a power of two, or a tile's lines would evict each other from the cache.
    _thread.workspace = Workspace(
        tile=aligned(d + strip, stride, dtype),
        lines=aligned(max(k, 16), stride, dtype),
        per_row=aligned(40, stride, dtype),
        group=aligned(d, WIDE * 8 // dtype.itemsize, dtype),
        ending=aligned(TILE + _SLACK, d, dtype),
        panels=aligned((d // strip + 2) * PANEL, strip, dtype),
        columns=aligned(2 + NARROW, (d // _SLACK + 2) * _SLACK, dtype),
        chosen=np.zeros(TILE, np.intp),
    )
    return _thread.workspace


def tile_length(block: Array, layout: Layout, k: int) -> int:
    """Fewer rows if d or k is large, so that a tile stays in the cache. Full sums gain more from long tiles."""
    if layout.full:
        return TILE
    return min(TILE, max(2**19 // (max(block.shape[1], k) * block.itemsize) // 64, 1) * 64)


@helper
def load_tile(
    block: Array, weights: Array, first: int, length: int, ending: Array, tile: Array, per_row: Array
) -> tuple[Array, int]:
    """Load the tile that starts at row `first`. Returns its rows, and their number padded to whole vectors.

    Padding repeats the last row, with weight 0. `block` is (n, d), `weights` is (n,) or empty, and the other arrays
    are a `Workspace`'s.
    """
    rows, wide, narrow = block[first:], lanes(tile, WIDE), lanes(tile, NARROW)
    d, count = block.shape[1], min(length, len(rows))
    padded = (count + wide - 1) // wide * wide
    if (len(rows) - padded) * d < wide:  # Vectors must not run off the end of the block.
        for i in range(padded):
            for j in range(d):
                ending[i, j] = rows[min(i, count - 1), j]
        rows = ending
    for i in range(0, padded, narrow):
        for j in range(0, d, narrow):
            transpose_square(rows, i, j, tile)
    for i in range(padded):
        per_row[0, i] = 0.0 if i >= count else weights[first + i] if len(weights) > 0 else 1.0
    return rows, padded
