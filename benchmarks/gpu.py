import multiprocessing
import os
import warnings

import numpy as np

from benchmarks.iteration import problem, time_gmmx
from benchmarks.tools import per_iteration, row, start_at
from gaussmix import GaussianMixture

PEER_SECONDS = 120


def time_ours(truth, X, kind, make=GaussianMixture, **settings):
    import torch

    rows, start = torch.tensor(X, dtype=torch.float32, device="cuda"), start_at(truth, kind)
    if make is not GaussianMixture:
        start.update({name: torch.tensor(start[name]).to(rows) for name in start if name.endswith("_init")})

    def fit(steps):
        make(**start, tol=0, reg_covar=1e-6, max_iter=steps, **settings).fit(rows)
        torch.cuda.synchronize()

    fit(1)  # compiling
    return per_iteration(fit, 1, 10)


def time_sklearn(truth, X, kind):
    import sklearn.mixture

    with sklearn.config_context(array_api_dispatch=True):
        return time_ours(truth, X, kind, sklearn.mixture.GaussianMixture, init_params="random")


def time_pomegranate(truth, X, kind):
    from benchmarks import iteration

    return iteration.time_pomegranate(truth, X, kind, "cuda", "float32")


def _run(function, shape, kind, settings):
    warnings.simplefilter("ignore")
    return 1e3 * function(*problem(*shape, kind), kind, **settings)


def milliseconds(function, shape, kind, **settings):
    """In a process of its own, which gives the device's memory back and can be stopped."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_run, (function, shape, kind, settings)).get(PEER_SECONDS)
        except Exception as error:  # A peer that is absent, too slow or out of memory.
            return type(error).__name__


def iterations():
    """ms per EM iteration in float32, and how far the fitted means are from the CPU's"""
    import torch

    if not torch.cuda.is_available():
        print("Skipped: PyTorch finds no GPU.")
        return
    os.environ.update(SCIPY_ARRAY_API="1", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    print(torch.cuda.get_device_name())
    row("n, d, k", "type", "gaussmix", "gmmx", "pomegranate", "scikit-learn", "largest difference in σ")
    for shape in (10**7, 2, 8), (2 * 10**6, 16, 32), (10**6, 64, 256):
        for kind in "diag", "full":
            truth, X = problem(*shape, kind)
            settings = {**start_at(truth, kind), "solver": "em", "tol": 0, "max_iter": 3}
            cpu, gpu = (
                GaussianMixture(**settings, device=device).fit(np.float32(X)).mixture_ for device in ("cpu", "cuda")
            )
            peers = (milliseconds(peer, shape, kind) for peer in (time_gmmx, time_pomegranate, time_sklearn))
            difference = (np.abs(gpu.means - cpu.means) / np.sqrt(cpu.variances)).max()
            row(shape, kind, milliseconds(time_ours, shape, kind, solver="em"), *peers, difference)


PARTS = (iterations,)
