"""How kernels are compiled.

Kernels are serial, release the GIL and allocate nothing: callers own the threads and the memory.
"""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[Any]

_OPTIONS = {
    "error_model": "numpy",
    # Not full fastmath, which assumes that NaN and infinity never occur.
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
    # Without reference counts a slice is free, and compiling is much quicker.
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the result on disk if there is anywhere to."""
    try:
        return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # A read-only install with a read-only home.
        return numba.njit(function, nogil=True, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that is small enough to belong inside its callers' loops."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


class _CompileNotice(event.Listener):
    """Explains the wait the first time that a kernel is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith(__package__):
            self.said = True
            logging.getLogger("gaussmix").warning("gaussmix is compiling for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
