import functools

import numpy as np
import sklearn.mixture

from benchmarks.tools import TYPES, geometric_mean, read_set, row, start_at, timed
from gaussmix import GaussianMixture, Mixture, metrics

likeliest = functools.partial(GaussianMixture, prior=None)  # Only likelihoods are compared here.
LABELLED = "s1", "s2", "a1", "a3", "unbalance", "d31"


def random_mixtures():
    """200 fits, each against EM started at the truth"""
    short = []
    for seed in range(200):
        rng = np.random.default_rng([7, seed])
        d, k = (round(np.exp(rng.uniform(np.log(low), np.log(50)))) for low in (1, 2))
        kind, separation = TYPES[seed % 4], rng.uniform(3, 6)
        even = Mixture.random(k, d, separation, rng, covariance_type=kind)
        truth = Mixture(0.2 / k + 0.8 * rng.dirichlet([2] * k), even.means, even.covariances)
        X = truth.sample(max(1000, round((30 + 3 * d * (kind == "full")) / truth.weights.min())), rng)[0]
        best = likeliest(**start_at(truth, kind)).fit(X).log_likelihood_
        if (gap := best - likeliest(k, covariance_type=kind, random_state=seed).fit(X).log_likelihood_) > 1:
            short.append(seed)
            row(f"{len(X):,}, {d}, {k}", kind, f"separation {separation:.1f}", f"{gap:.1f} nats short")
    print(f"{200 - len(short)} of 200 end within one nat.")


def _public(folder, names, restarts):
    row("data", "type", "misplaced in 10 seeds", "worst nats over scikit-learn", "gaussmix s", "ratio")
    ratios = []
    for name in names:
        X, labels = read_set(folder, name)
        centres = None if labels is None else np.array([X[labels == label].mean(axis=0) for label in labels.unique()])
        k = 9 if centres is None else len(centres)
        for kind in "spherical", "diag", "full":
            peer = sklearn.mixture.GaussianMixture(k, covariance_type=kind, n_init=restarts, tol=1e-6, random_state=0)
            theirs = timed(peer.fit, X)[0]
            times, fits = zip(
                *(timed(likeliest(k, covariance_type=kind, random_state=seed).fit, X) for seed in range(10)),
                strict=True,
            )
            misplaced = "-" if centres is None else sum(metrics.centroid_index(centres, fit) for fit in fits)
            worst = min(fit.log_likelihood_ for fit in fits) - len(X) * peer.score(X)
            ratios.append(theirs / np.median(times))
            row(name, kind, misplaced, round(worst, 1), np.median(times), ratios[-1])
    print(f"Geometric mean {geometric_mean(ratios):.0f}x")


def public_sets(folder):
    """10 seeds each, against scikit-learn with n_init=10 and tol=1e-6"""
    _public(folder, [*LABELLED, "s3", "s4", "gvhd_control"], 10)


def birch1(folder):
    """100,000 rows and 100 groups, against scikit-learn with tol=1e-6 and, to save an hour, one start"""
    _public(folder, ["birch1"], 1)


def crabs(folder):
    """the weight of the lower component of Pearson's crabs, for 10 seeds"""
    bins = read_set(folder, "pearson_crabs_binned")[0]
    middles = bins[0, 1] + (bins[1, 1] - bins[0, 1]) * (np.arange(len(bins)) - 0.5)
    row(
        *(
            GaussianMixture(2, random_state=seed).fit(middles, sample_weight=bins[:, 2]).weights_[0]
            for seed in range(10)
        )
    )


PARTS = random_mixtures, public_sets, birch1, crabs
