import importlib.util

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.tools import best_time, row, start_at, timed
from gaussmix import GaussianMixture, Mixture, MomentMixture, metrics

SEEDS = range(20)
COLUMNS = 1, 2, 10, 30


def problem(d, seed, n=5000):
    rng = np.random.default_rng([11, d, seed])
    truth = Mixture.random(int(rng.integers(3, 11)), d, 3.5, rng)
    return truth, truth.sample(n, rng)[0], rng


def ratios(d, seed, n, with_noise=False):
    """Errors over that of EM started at the truth on the clean rows: clean, and with 20% junk added."""
    truth, X, rng = problem(d, seed, n)
    start, moments = start_at(truth, "spherical"), MomentMixture(truth.n_components, random_state=seed)
    best = metrics.parameter_distance(truth, GaussianMixture(**start).fit(X))
    junk = (X.max(axis=0) + X.min(axis=0)) / 2 + np.ptp(X, axis=0) * rng.uniform(-1.5, 1.5, (n // 5, d))
    spoilt = np.concatenate([X, junk])
    fits = [(moments, X), (moments, spoilt)] + [(GaussianMixture(**start, noise=True), spoilt)] * with_noise
    return [metrics.parameter_distance(truth, model.fit(rows)) / best for model, rows in fits]


def accuracy():
    """median parameter distance as a multiple of EM's on the clean rows; junk is added in a box 3x as wide"""
    row("rows", "d", "seeds", "clean", "20% junk", "EM with noise=True, 20% junk")
    for n, seeds in (5000, SEEDS), (50_000, SEEDS[:10]):
        for d in COLUMNS:
            row(f"{n:,}", d, len(seeds), *np.median([ratios(d, seed, n, True) for seed in seeds], axis=0))


def many_rows():
    """the same where the pilot is a small part of the rows; a ratio varies widely between seeds in few columns"""
    row("rows", "d", "seeds", "clean", "20% junk")
    for n, d, count in (10**6, 2, 5), (10**6, 10, 3), (10**6, 30, 1), (10**7, 2, 1), (10**7, 10, 1):
        row(f"{n:,}", d, count, *np.median([ratios(d, seed, n) for seed in range(count)], axis=0))


def choosing():
    """how often n_components="auto" finds the true number"""
    for d in COLUMNS:
        cases = (problem(d, seed) for seed in SEEDS[:10])
        right = [
            MomentMixture("auto", random_state=0).fit(X).n_components_ == truth.n_components for truth, X, _ in cases
        ]
        row(f"d = {d}", f"{sum(right)} of {len(right)}")


def table_results(path, kind):
    """For each 70/30 split: EM's ARI on the test rows, the moments', and their seconds. Nothing if they refuse it."""
    table = pd.read_csv(path).dropna()
    labels, X = table.pop("label").to_numpy(), table.to_numpy(float)
    for seed in range(3 if len(X) < 1000 else 1):
        train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) * 7 // 10])
        kept = X[:, X[train].std(axis=0) > 0]
        options = {"n_components": min(len(set(labels)), 12), "covariance_type": kind, "random_state": seed}
        try:
            seconds, moments = timed(MomentMixture(**options).fit, kept[train])
        except ValueError as error:
            if "limited to" in str(error):
                return
            raise
        fits = GaussianMixture(**options).fit(kept[train]), moments
        yield *(adjusted_rand_score(labels[test], fit.predict(kept[test])) for fit in fits), seconds


def tables(folder):
    """mean ARI on the unseen rows of the labelled tables that are within the size limit, with k given"""
    row("type", "tables", "EM", "moments", "slowest fit, s")
    for kind in "spherical", "diag", "full":
        found = [list(table_results(path, kind)) for path in sorted((folder / "labelled").glob("*.csv"))]
        found = [np.array(results) for results in found if results]
        means = np.mean([results[:, :2].mean(axis=0) for results in found], axis=0)
        row(kind, len(found), *means, max(results[:, 2].max() for results in found))


def peer():
    """gmm-recovery's default on 20,000 rows: medians of two seeds"""
    if not importlib.util.find_spec("gmm_recovery"):
        print("Skipped: gmm-recovery is not installed.")
        return
    from gmm_recovery import recover_gmm

    row("d", "gaussmix s", "gmm-recovery s", "ratio", "distance", "gmm-recovery's")
    for d in COLUMNS:
        results = []
        for seed in range(2):
            truth, X, _ = problem(d, seed, 20_000)
            default = MomentMixture(k := truth.n_components, random_state=0)
            ours, (theirs, found) = best_time(default.fit, X), timed(recover_gmm, X, k)
            fits = default, Mixture(found.mu, found.m, found.sigma**2)
            results.append([ours, theirs, theirs / ours, *(metrics.parameter_distance(truth, fit) for fit in fits)])
        row(d, *np.median(results, axis=0))


def scaling():
    """seconds for d = 8 and k = 8"""
    truth = Mixture.random(8, 8, 4, 0)
    for n in 10**5, 10**6, 10**7:
        row(f"{n:,} rows", timed(MomentMixture(8, random_state=0).fit, truth.sample(n, 0)[0])[0])


PARTS = accuracy, many_rows, choosing, tables, peer, scaling
