"""Threads, forks, memory, interrupts and read-only installs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

from gaussmix import GaussianMixture, Mixture, MomentMixture
from gaussmix.data.rows.threads import thread_count

X = Mixture.random(5, 4, 3, 0, covariance_type="full").sample(60_000, 0)[0]


def fit(n_jobs=2):
    return GaussianMixture(5, random_state=0, n_jobs=n_jobs).fit(X).mixture_


def test_results_do_not_depend_on_the_number_of_threads(iris):
    assert fit(1) == fit(2) == fit(5)
    for model, rows in (
        (GaussianMixture("auto", covariance_type="auto"), iris),
        (MomentMixture(5, covariance_type="full"), X),
    ):
        one, three = (model.set_params(random_state=0, n_jobs=n_jobs).fit(rows).mixture_ for n_jobs in (1, 3))
        assert one == three


def test_fits_run_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit, [2] * 4)) == {fit()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_run_after_a_fork():
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit).get(60) == expected


def test_thread_limits_are_respected(monkeypatch):
    with threadpoolctl.threadpool_limits(1):
        assert thread_count(None) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_kernels_work_with_nowhere_to_cache():
    code = (
        "import numba.core.caching as caching\n"
        "caching.CacheImpl._locator_classes = []\n"  # What numba finds when every folder is read-only.
        "from gaussmix import Mixture\n"
        "print(round(Mixture([1], [0], [1]).logpdf(0), 6))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "-0.918939\n" and "compiling" in done.stderr


def test_ctrl_c_stops_a_fit_that_would_not_end(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores the signal.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    before = fit()
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        GaussianMixture(40, init_params="random_from_data", tol=0, max_iter=10**9, n_jobs=2).fit(X)
    time.sleep(0.2)
    assert fit() == before


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame])
def test_the_input_is_never_copied_whole(layout):
    big = layout(Mixture.random(16, 8, 9, 0).sample(1_500_000, 0)[0])
    model = GaussianMixture(16, covariance_type="diag", random_state=0, n_jobs=2)
    model.fit(big).score(big)  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(big).score(big)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_500_000 * 8 * 8 / 4
