"""The warnings and errors that fits raise."""

from pathlib import Path

# A container's memory limit, in cgroups version 2 and version 1
_LIMIT_FILES = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


class DegenerateFitWarning(UserWarning):
    """A component rests on too few rows, or on one value of a rounded column."""


class RangeEdgeWarning(UserWarning):
    """The chosen number of components is at the edge of the range that was tried."""


class CoverageWarning(UserWarning):
    """The data lies where the model or the sketch does not describe it."""


class NotConverged(UserWarning):
    """The estimators raise this as scikit-learn's ConvergenceWarning."""


def range_edge_warnings(k: int, counts: list[int] | None) -> list[Warning]:
    if counts is None or len(counts) == 1 or not (k == counts[-1] or k == counts[0] > 1):
        return []
    edge = "largest" if k == counts[-1] else "smallest"
    return [
        RangeEdgeWarning(
            f"The best number of components, {k}, is at the edge of the range: it is the {edge} one tried. Widen the "
            "range."
        )
    ]


class TooLargeError(MemoryError, ValueError):
    """The request cannot fit in memory."""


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
