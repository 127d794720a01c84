"""Sharing the first fit's compiling between cores.

numba compiles one function at a time in a process. So other processes fill its disk cache with the kernels that
a fit needs last, while this one compiles those that it needs first. If they fail, only time is lost.
"""

import atexit
import contextlib
import os
import subprocess
import sys
from importlib import import_module

from numba import boolean, float64, intp, types

_LINE, _TABLE, _SPANS = float64[::1], float64[:, ::1], intp[:, ::1]
_BLOCK, _WEIGHTS = (types.Array(float64, ndim, "C", readonly=True) for ndim in (2, 1))

FIRST_KERNELS = "partition._group_moments", "partition._kmeans"  # Every fit begins with one of these.
_MODELS = _BLOCK, _WEIGHTS, _TABLE, types.none
# For each process, its kernels and their arguments' types.
SHARES = (
    {
        "sums._accumulate": (
            *_MODELS,
            _SPANS,
            boolean[::1],
            *[_TABLE] * 4,
            intp,
            *[float64] * 2,
            *[_TABLE] * 7,
            intp[::1],
        ),
        "scores._score": (*_MODELS, boolean, *[_TABLE] * 3, intp, float64, *[_TABLE] * 5),
    },
    {
        "advance.advance": (
            *(_TABLE, _LINE, _TABLE, _LINE, _TABLE, _SPANS, _TABLE, float64[:, :, ::1], _TABLE, _LINE, _TABLE),
            *[float64] * 3,
            *[boolean] * 2,
        ),
    },
)

_workers: dict[str, subprocess.Popen[bytes]] = {}


def _stop(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()  # numba replaces its files whole, so nothing is left half-written.
    worker.wait()


def start() -> None:
    if _workers or (os.cpu_count() or 1) < 2 or getattr(sys, "frozen", False) or not sys.executable:
        return
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    for number, share in enumerate(SHARES):
        command, null = [sys.executable, "-P", "-m", __name__, str(number)], subprocess.DEVNULL
        with contextlib.suppress(OSError):
            worker = subprocess.Popen(command, stdin=null, stdout=null, stderr=null, env=environment)
            atexit.register(_stop, worker)
            _workers.update(dict.fromkeys(share, worker))


def wait_for(name: str) -> None:
    if name in _workers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            _workers[name].wait(timeout=60)


if __name__ == "__main__":
    for name, arguments in SHARES[int(sys.argv[1])].items():
        module, function = name.split(".")
        getattr(import_module(f"{__package__}.{module}"), function).compile(arguments)
