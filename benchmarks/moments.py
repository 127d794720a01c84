import importlib.util

import numpy as np

from benchmarks.tools import best_time, row, start_at, timed
from gaussmix import GaussianMixture, Mixture, MomentMixture, metrics

SEEDS = range(60)


def problem(d, seed, n=5000):
    rng = np.random.default_rng([11, d, seed])
    truth = Mixture.random(int(rng.integers(3, 11)), d, 3.5, rng)
    return truth, truth.sample(n, rng)[0], rng


def accuracy():
    """parameter distance as a multiple of clean-data EM's from the truth; junk replaces rows, in a box 3x as wide"""
    row("d", "junk", "median ratio", "worst ratio", "EM's median ratio", "worst outlier_fraction_ error")
    for d in 1, 2, 10, 30:
        for junk in 0, 0.05, 0.1, 0.2:
            results = []
            for seed in SEEDS:
                truth, X, rng = problem(d, seed)
                em = GaussianMixture(**start_at(truth, "spherical"))
                best, count = metrics.parameter_distance(truth, em.fit(X)), round(junk * len(X))
                X[:count] = (X.max(axis=0) + X.min(axis=0)) / 2 + np.ptp(X, axis=0) * rng.uniform(-1.5, 1.5, (count, d))
                fit = MomentMixture(truth.n_components, random_state=seed).fit(X)
                distances = (metrics.parameter_distance(truth, model) / best for model in (fit, em.fit(X)))
                results.append((*distances, abs(fit.outlier_fraction_ - junk)))
            ours, theirs, errors = np.transpose(results)
            row(d, f"{junk:.0%}", np.median(ours), ours.max(), np.median(theirs), round(errors.max(), 3))


def choosing():
    """how often n_components="auto" finds the true number"""
    for d in 1, 2, 10, 30:
        cases = (problem(d, seed) for seed in SEEDS)
        right = sum(
            MomentMixture("auto", random_state=0).fit(X).n_components_ == truth.n_components for truth, X, _ in cases
        )
        row(f"d = {d}", f"{right} of {len(SEEDS)}")


def peer():
    """gmm-recovery's default on 20,000 rows: medians of two seeds"""
    if not importlib.util.find_spec("gmm_recovery"):
        print("Skipped: gmm-recovery is not installed.")
        return
    from gmm_recovery import recover_gmm

    row("d", "gaussmix s", "gmm-recovery s", "ratio", "distance", "published procedure's", "gmm-recovery's")
    for d in 1, 2, 10, 30:
        results = []
        for seed in range(2):
            truth, X, _ = problem(d, seed, 20_000)
            default = MomentMixture(k := truth.n_components, random_state=0)
            published = MomentMixture(k, test_functions="per_point", solver="alternating", random_state=0).fit(X)
            ours, (theirs, found) = best_time(default.fit, X), timed(recover_gmm, X, k)
            fits = default, published, Mixture(found.mu, found.m, found.sigma**2)
            results.append([ours, theirs, theirs / ours, *(metrics.parameter_distance(truth, fit) for fit in fits)])
        row(d, *np.median(results, axis=0))


def scaling():
    """seconds for d = 8 and k = 8"""
    truth = Mixture.random(8, 8, 4, 0)
    for n in 10**5, 10**6, 10**7:
        row(f"{n:,} rows", timed(MomentMixture(8, random_state=0).fit, truth.sample(n, 0)[0])[0])


PARTS = accuracy, choosing, peer, scaling
