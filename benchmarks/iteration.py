import importlib.util
import multiprocessing
import time
import warnings

import numpy as np
import sklearn.mixture

from benchmarks.tools import TYPES, best_time, geometric_mean, label, per_iteration, row, start_at
from gaussmix import GaussianMixture, Mixture

PEER_SECONDS = 30


def problem(n, d, k, kind):
    truth = Mixture.random(k, d, 4, 0, covariance_type=kind)
    return truth, truth.sample(n, 0)[0]


def time_estimator(make, truth, X, kind, extra, **settings):
    start = start_at(truth, kind)

    def fit(steps):
        make(**start, tol=0, reg_covar=1e-6, max_iter=steps, **settings).fit(X)

    return per_iteration(fit, 1, extra)


def time_gmmx(truth, X, kind):
    import gmmx
    import jax

    jax.config.update("jax_enable_x64", False)
    rows = jax.numpy.asarray(X, "float32")
    start = gmmx.GaussianMixtureModelJax.from_squeezed(
        *(np.float32(part) for part in (truth.means, truth.covariances, truth.weights)), covariance_type=kind
    )

    def fit(steps):
        return float(gmmx.EMFitter(max_iter=steps, tol=0).fit(rows, start).log_likelihood)

    fit(1), fit(3)  # compiling
    return per_iteration(fit, 1, 2)


def time_pomegranate(truth, X, kind, device="cpu", dtype="float64"):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    rows = torch.tensor(X, dtype=getattr(torch, dtype), device=device)

    def fit(steps):
        parts = zip(*(torch.tensor(part, dtype=rows.dtype) for part in (truth.means, truth.covariances)), strict=True)
        normals = [Normal(mean, spread, covariance_type=kind) for mean, spread in parts]
        return GeneralMixtureModel(normals, max_iter=steps, tol=-np.inf).to(device).fit(rows).priors.cpu()

    return per_iteration(fit, 1, 2)


def _peer(name, shape, kind):
    warnings.simplefilter("ignore")
    return 1e3 * globals()[f"time_{name}"](*problem(*shape, kind), kind)


def peer_milliseconds(name, shape, kind):
    """In a process of its own, which can be stopped and whose threads do not linger."""
    if kind not in ("diag", "full") or not importlib.util.find_spec(name):
        return "-"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_peer, (name, shape, kind)).get(PEER_SECONDS)
        except multiprocessing.TimeoutError:
            return "no answer"


def machine_limits():
    square, long = np.ones((1500, 1500)), np.ones(2**25)
    peak, bandwidth = 2 * 1500**3 / best_time(np.matmul, square, square), long.nbytes / best_time(np.dot, long, long)
    print(f"dgemm peak {peak / 1e9:.0f} GFLOP/s; memory {bandwidth / 1e9:.0f} GB/s")
    return peak, bandwidth


def least_flops(n, d, k, kind):
    """What every row needs whatever its responsibilities: the distances, and about 30 operations for each exp."""
    return n * (k * (30 + (d * (d + 4) if kind == "full" else 4 * d)) + 2 * d * d * (kind == "tied"))


def compare(cells, peers):
    peak, bandwidth = machine_limits()
    time.sleep(1)  # BLAS threads spin for a while after their last call.
    row("n, d, k", "type", "gaussmix ms", "scikit-learn ms", "ratio", "float32 gain", "of peak", "of memory", *peers)
    ratios = []
    for shape, kind in cells:
        truth, X = problem(*shape, kind)
        ours, single = (
            time_estimator(GaussianMixture, truth, rows, kind, 12, solver="em") for rows in (X, X.astype(np.float32))
        )
        # This start costs scikit-learn nothing. It is overridden by the given values in any case.
        theirs = time_estimator(sklearn.mixture.GaussianMixture, truth, X, kind, 3, init_params="random_from_data")
        ratios.append(theirs / ours)
        shares = f"{least_flops(*shape, kind) / ours / peak:.0%}", f"{X.nbytes / ours / bandwidth:.0%}"
        others = (peer_milliseconds(name, shape, kind) for name in peers)
        row(label(*shape), kind, 1e3 * ours, 1e3 * theirs, ratios[-1], ours / single, *shares, *others)
    print(f"Geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


STANDARD = (1_000_000, 2, 8), (200_000, 8, 16), (100_000, 16, 32), (50_000, 39, 64), (20_000, 128, 16)


def standard():
    """five shapes, diagonal and full, in float64 (gmmx: float32)"""
    compare([(shape, kind) for shape in STANDARD for kind in ("diag", "full")], ["gmmx", "pomegranate"])


def others():
    """the other two types, and shapes at the extremes"""
    extremes = (500_000, 1, 2), (30_000, 3, 256), (100_000, 24, 3), (8000, 256, 4)
    cells = [(shape, kind) for shape in STANDARD for kind in ("spherical", "tied")]
    cells += [(shape, kind) for shape in extremes for kind in TYPES]
    compare(cells + [(shape, kind) for shape in [(20_000, 256, 32), (10_000, 100, 256)] for kind in TYPES[:2]], [])


PARTS = standard, others
