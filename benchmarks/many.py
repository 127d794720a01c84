import importlib.util
import tracemalloc

import numpy as np
import sklearn.mixture

from benchmarks.selection import r_seconds
from benchmarks.tools import best_time, read_set, row, timed
from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture


def data_sets(count, d, k, lengths=(50, 301)):
    rng = np.random.default_rng(1)
    truths = [Mixture.random(k, d, rng.uniform(1.5, 5), rng, covariance_type="full") for _ in range(count)]
    return truths, [truth.sample(rng.integers(*lengths), rng)[0] for truth in truths]


def _gmm_gpu_seconds(sets, k):
    if not importlib.util.find_spec("gmm_gpu") or len({len(X) for X in sets}) > 1:
        return "-"
    import torch
    from gmm_gpu.gmm import GMM

    rows = torch.tensor(np.array(sets), dtype=torch.float32)
    return best_time(lambda: GMM(k, device="cpu", random_seed=0).fit(rows))


def sets():
    """1,000 sets with k given, beside a loop of scikit-learn's and gmm-gpu (on the CPU, and for equal lengths only)"""
    row("rows, d, k", "gaussmix s", "scikit-learn s", "ratio", "gmm-gpu s", "nats gained: own rows", "new rows")
    for lengths, d, k in (
        ((50, 301), 1, 2),
        ((200, 201), 1, 2),
        ((50, 301), 1, 3),
        ((200, 201), 2, 3),
        ((50, 301), 5, 3),
    ):
        truths, Xs = data_sets(1000, d, k, lengths)
        model = GaussianMixture(k, random_state=0)
        ours, fits = best_time(model.fit_many, Xs, least_runs=4), model.fit_many(Xs)
        theirs, others = timed(lambda Xs, k: [sklearn.mixture.GaussianMixture(k).fit(X) for X in Xs], Xs, k)
        gains = [
            float(np.mean([a.logpdf(X).mean() - b.score(X) for a, b, X in zip(fits, others, rows, strict=True)]))
            for rows in (Xs, [truth.sample(1000, 0)[0] for truth in truths])
        ]
        row(f"{lengths[0]}-{lengths[1] - 1}, {d}, {k}", ours, theirs, theirs / ours, _gmm_gpu_seconds(Xs, k), *gains)


def against_a_loop():
    """the share of 300 sets whose BIC, or bound, is over 0.1 behind that of `fit`; and the same for another seed"""
    row("d", "model", "times as fast", "behind", "another seed")
    chooser = GaussianMixture([1, 2, 3], covariance_type="auto")
    for d, model in (1, GaussianMixture(2)), (5, GaussianMixture(3)), (1, chooser), (1, BayesianGaussianMixture(5)):
        Xs = data_sets(300, d, 3)[1]
        ours, fits = best_time(model.set_params(random_state=0).fit_many, Xs), model.fit_many(Xs)
        theirs, loop = timed(lambda model, Xs: [model.fit(X).mixture_ for X in Xs], model, Xs)
        again = [model.set_params(random_state=1).fit(X).mixture_ for X in Xs]
        first, *values = (
            np.array([own.fit_info.get("bic") or -2 * own.fit_info["lower_bound"] for own in found])
            for found in (loop, fits, again)
        )
        row(d, " ".join(repr(model).split()), theirs / ours, *(f"{(own > first + 0.1).mean():.1%}" for own in values))


def choosing():
    """k from 1 to 3 and the family, for 1,000 sets of 200 values (100 of two columns), beside a loop of Mclust()"""
    row("d", "gaussmix s", "mclust s", "ratio")
    for d, count in (1, 1000), (2, 100):
        Xs = data_sets(count, d, 2, (200, 201))[1]
        ours = best_time(GaussianMixture([1, 2, 3], covariance_type="auto", random_state=0).fit_many, Xs)
        call = f"for (i in 1:{count}) Mclust(X[(i - 1) * 200 + 1:200, ], G = 1:3, verbose = FALSE)"
        theirs = r_seconds(np.concatenate(Xs), call, limit=120)
        row(d, ours, theirs, theirs / ours)


def memory():
    """100,000 sets of 200 values"""
    X = np.random.default_rng(0).normal(size=(100_000, 200))
    X[:, :80] += 4
    tracemalloc.start()
    fits = GaussianMixture(2, random_state=0).fit_many(X)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"{len(fits):,} models take {kept / 1e6:.0f} MB, and the work {(peak - kept) / 1e6:.0f} MB more.")


def test_for_k(folder):
    """diabetes, VVV, 999 replicates, beside mclustBootstrapLRT"""
    X = read_set(folder, "diabetes")[0]
    for prior in "auto", None:
        model = GaussianMixture("auto", covariance_type="VVV", prior=prior, random_state=0)
        model.likelihood_ratio_tests(X, 9)
        seconds, tests = timed(model.likelihood_ratio_tests, X)
        row(prior, seconds, tests["statistic"].round(1), tests["p_value"])
    row("mclust", r_seconds(X, "mclustBootstrapLRT(X, 'VVV', verbose = FALSE)", limit=120))


def calibration():
    """how often the test rejects a true k at the 5% level, in 400 data sets of 150 rows, from 99 replicates"""
    row("d", "k", "rejected")
    for d, k in (1, 1), (1, 2), (2, 1), (2, 2):
        p_values = []
        for seed in range(400):
            X = Mixture.random(k, d, 4, seed, covariance_type="full").sample(150, seed)[0]
            p_values.append(GaussianMixture(k, random_state=seed).likelihood_ratio_tests(X, 99)["p_value"][0])
        row(d, k, f"{np.mean(np.array(p_values) <= 0.05):.1%}")


PARTS = sets, against_a_loop, choosing, memory, test_for_k, calibration
