"""The sign of life during long work."""

import io
import sys
import threading

import pytest

from gaussmix import GaussianMixture, progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.was_written = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        self.was_written.set()
        return super().write(text)


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.0)


def test_a_terminal_gets_one_line_that_is_wiped(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.Progress("Sketching"):
        assert terminal.was_written.wait(30)
    *_, line, blank, end = terminal.getvalue().split("\r")
    assert line.startswith("gaussmix: Sketching") and (blank, end) == (" " * len(line), "")


def test_a_fit_shows_progress_on_a_terminal_only(monkeypatch, iris):
    for stream in Terminal(), io.StringIO():
        monkeypatch.setattr(sys, "stderr", stream)
        GaussianMixture("auto", covariance_type="auto").fit(iris)
        assert ("gaussmix: " in stream.getvalue()) == stream.isatty()
