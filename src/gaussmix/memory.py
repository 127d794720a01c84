"""Refusing a request that cannot fit in memory."""

from pathlib import Path

# A container's memory limit, in cgroups version 2 and version 1
_LIMIT_FILES = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The request cannot fit in memory, or would take hours."""


def _available_bytes() -> float:
    import psutil

    texts = (path.read_text().strip() for path in _LIMIT_FILES if path.is_file())
    allowed = (int(text) - psutil.Process().memory_info().rss for text in texts if text.isdecimal())
    return max(min([psutil.virtual_memory().available, *allowed]), 0)


def require_memory(n_bytes: float, task: str, cure: str) -> None:
    if n_bytes >= 2**28 and n_bytes > (limit := _available_bytes()):
        raise TooLargeError(
            f"{task} needs about {n_bytes / 1e9:,.1f} GB of memory, and the limit here is the "
            f"{limit / 1e9:,.1f} GB that is available. {cure}."
        )
