"""Running work on threads, with results delivered in order whatever their number."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any

_state = threading.local()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="gaussmix")  # Threads start on demand.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@functools.cache
def _machine() -> tuple[int, list[Any]]:
    """The cores that affinity and container quotas allow, and the loaded thread pools."""
    import joblib
    import threadpoolctl

    return joblib.cpu_count(), threadpoolctl.ThreadpoolController().lib_controllers


def one_library_thread() -> Any:
    """A context in which this thread's OpenMP code runs serially."""
    import threadpoolctl

    return threadpoolctl.threadpool_limits(1, user_api="openmp")


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a number of threads, or -1 for all cores; got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores, libraries = _machine()
    if n_jobs is not None:
        return max(1, cores + 1 + n_jobs)
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    limits = [cores, int(wanted) if wanted.isdecimal() else cores, *(library.num_threads for library in libraries)]
    return min(limit for limit in limits if limit)


def for_each[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], deliver: Callable[[Result], object], n_threads: int
) -> None:
    """Call `deliver(function(item))` for each item, the deliveries one at a time and in order.

    The calling thread works too, so it sees Ctrl-C between items. Calls from inside `function` run serially.
    """
    if n_threads == 1 or getattr(_state, "busy", False):
        for item in items:
            deliver(function(item))
        return
    queue, taking, delivering = enumerate(items), threading.Lock(), threading.Lock()
    waiting: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}
    due = 0

    def work() -> None:
        nonlocal due
        index, _state.busy = -1, True
        try:
            while not failures:
                with taking:
                    taken = next(queue, None)
                if taken is None:
                    return
                index, item = taken
                waiting[index] = function(item)
                with delivering:
                    while due in waiting:
                        deliver(waiting.pop(due))
                        due += 1
        except BaseException as error:
            failures[index] = error
            if not isinstance(error, Exception):
                raise
        finally:
            _state.busy = False

    helpers = [_pool().submit(work) for _ in range(n_threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if failures:
        raise failures[min(failures)]
