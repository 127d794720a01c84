import importlib.util
import multiprocessing
import warnings

import numpy as np
import sklearn.mixture

from benchmarks.tools import TYPES, best_time, geometric_mean, per_iteration, row, start_at
from gaussmix import GaussianMixture, Mixture

PEER_SECONDS = 45


def problem(n, d, k, kind):
    truth = Mixture.random(k, d, 4, 0, covariance_type=kind)
    return truth, truth.sample(n, 0)[0]


def time_estimator(make, truth, X, kind, extra, **settings):
    def fit(steps):
        make(**start_at(truth, kind), tol=0, reg_covar=1e-6, max_iter=steps, **settings).fit(X)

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


def compare(cells, peers):
    square = np.ones((1500, 1500))
    peak = 2 * 1500**3 / best_time(np.matmul, square, square)
    print(f"dgemm peak: {peak / 1e9:.0f} GFLOP/s")
    row("n, d, k", "type", "gaussmix ms", "scikit-learn ms", "ratio", "share of peak", *peers)
    ratios = []
    for (n, d, k), kind in cells:
        truth, X = problem(n, d, k, kind)
        GaussianMixture(**start_at(truth, kind), max_iter=1).fit(X)
        ours = time_estimator(GaussianMixture, truth, X, kind, 12, solver="em")
        theirs = time_estimator(sklearn.mixture.GaussianMixture, truth, X, kind, 2)
        # Only what every row needs for every component: its distance, and about 30 operations for exp.
        flops = n * (k * (30 + (d * (d + 4) if kind == "full" else 4 * d)) + d * d * (kind == "tied"))
        ratios.append(theirs / ours)
        others = (peer_milliseconds(name, (n, d, k), kind) for name in peers)
        row(f"{n:,}, {d}, {k}", kind, 1e3 * ours, 1e3 * theirs, ratios[-1], f"{flops / ours / peak:.0%}", *others)
    print(f"Geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


STANDARD = (1_000_000, 2, 8), (200_000, 8, 16), (100_000, 16, 32), (50_000, 39, 64), (20_000, 128, 16)


def standard():
    """five shapes, diagonal and full, in float64 (gmmx: float32)"""
    compare([(shape, kind) for shape in STANDARD for kind in ("diag", "full")], ["gmmx", "pomegranate"])


def others():
    """the other two types, and shapes at the extremes"""
    extremes = (500_000, 1, 2), (30_000, 3, 256), (100_000, 24, 3), (8000, 256, 4)
    cells = [(shape, kind) for shape in STANDARD for kind in ("spherical", "tied")]
    compare(cells + [(shape, kind) for shape in extremes for kind in TYPES], [])


PARTS = standard, others
