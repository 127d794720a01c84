"""A sign of life during long work, on a terminal or in a notebook. Elsewhere it is silent."""

import sys
import threading
import time
from typing import Any, Self

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.25


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


class Progress:
    """One line on standard error, which appears once the work has taken a while and is wiped at the end."""

    def __init__(self, text: str = "Reading", is_wanted: bool = True) -> None:
        self.is_visible = is_wanted and (_in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty()))
        self._text, self._passes = text, 0
        self._has_ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> Self:
        if self.is_visible:
            self._ticker.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._has_ended.set()
        if self.is_visible:
            self._ticker.join()

    def show(self, text: str) -> None:
        self._text = text

    def on_pass(self, stage: str, step: int, likelihood: float) -> None:
        self._passes += 1
        self._text = f"{stage}: pass {self._passes:,}"

    def _tick(self) -> None:
        """On a thread of its own, so that the time runs on through a long read or a long pass."""
        began, width, wait = time.monotonic(), 0, _QUIET_SECONDS
        while not self._has_ended.wait(wait):
            line = f"gaussmix: {self._text} ({time.monotonic() - began:.0f} s)"
            width, wait = max(width, len(line)), _REFRESH_SECONDS
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
