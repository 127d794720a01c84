import numpy as np
import pandas as pd
import sklearn.mixture
from sklearn.datasets import load_sample_images, make_blobs
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.metrics import adjusted_rand_score

from benchmarks.tools import geometric_mean, row, start_at, timed
from gaussmix import GaussianMixture

RIDGES = 1e-4, 1e-3, 1e-2, 0.05, 0.2
MOST_COMPONENTS = 12
WIDEST_FULL = 100  # columns


def _jittered(rows, table, rng):
    """Rows spread evenly over their rounding, so that a spike on a recorded value earns nothing."""
    steps = np.zeros(table.shape[1])
    for j, values in enumerate(map(np.unique, table.T)):
        if 1 < len(values) < 0.9 * len(table):
            steps[j] = np.quantile(np.diff(values), 0.1, method="lower")
    return rows + steps * rng.uniform(-0.5, 0.5, rows.shape)


def _scores(X, labels, kind, seed, makers):
    """For each maker of models: its regret for each column, its ARI and its seconds."""
    rng, k = np.random.default_rng(seed), min(len(set(labels)), MOST_COMPONENTS)
    train, test = np.split(rng.permutation(len(X)), [len(X) * 7 // 10])
    X = X[:, X[train].std(axis=0) > 0]
    unseen, scale = _jittered(X[test], X, rng), X[train].std(axis=0)
    peers = (
        sklearn.mixture.GaussianMixture(k, covariance_type=kind.replace("auto", "full"), reg_covar=r, random_state=seed)
        for r in RIDGES
    )
    best = max(peer.fit(X[train] / scale).score(unseen / scale) for peer in peers) - np.log(scale).sum()
    for make in makers:
        seconds, model = timed(make(k, covariance_type=kind, random_state=seed).fit, X[train])
        yield (
            (best - model.score(unseen)) / X.shape[1],
            adjusted_rand_score(labels[test], model.predict(X[test])),
            seconds,
        )


def unseen_rows(folder):
    """every table in the folder's `labelled`, split 70/30, with k its number of classes"""
    tables = [pd.read_csv(path).dropna() for path in sorted((folder / "labelled").glob("*.csv"))]
    tables = [(table.drop(columns="label").to_numpy(float), table["label"].to_numpy()) for table in tables]
    GaussianMixture(2, covariance_type="auto").fit(tables[0][0])  # compiling
    row("type", "fit", "tables", "regret over 0.1", "mean ARI", "ms (geometric mean)")
    for kind in "full", "diag", "auto":
        makers = {
            "gaussmix": GaussianMixture,
            "gaussmix, prior=None": lambda k, **settings: GaussianMixture(k, prior=None, **settings),
            **({} if kind == "auto" else {"scikit-learn": sklearn.mixture.GaussianMixture}),
        }
        results = [
            np.array([list(_scores(X, y, kind, seed, makers.values())) for seed in range(3 if len(X) < 1000 else 1)])
            for X, y in tables
            if kind == "diag" or X.shape[1] <= WIDEST_FULL
        ]
        for i, name in enumerate(makers):
            regrets, seconds = (np.array([np.median(splits[:, i, j]) for splits in results]) for j in (0, 2))
            ari = np.mean([splits[:, i, 1].mean() for splits in results])
            row(kind, name, len(results), (regrets > 0.1).sum(), ari, 1e3 * geometric_mean(seconds))


def _patches():
    """8 × 8 grey patches less their means, without the last pixel, which the others determine."""
    rng = np.random.default_rng(0)
    greys = [image.mean(axis=2) for image in load_sample_images().images]
    parts = [extract_patches_2d(grey, (8, 8), max_patches=40_000, random_state=0) for grey in greys]
    patches = np.concatenate(parts).reshape(-1, 64)
    patches += rng.uniform(-0.5, 0.5, patches.shape)
    return np.split(rng.permutation(patches - patches.mean(axis=1, keepdims=True))[:, :-1], [60_000])


def _speech(folder):
    with np.load(folder / "speech.npz") as speech:
        return speech["train"].astype(float), speech["test"].astype(float)


def speech_and_patches(folder):
    """default fits, with the mean log-density of unseen rows"""
    row("data", "k", "type", "gaussmix s", "log-density", "scikit-learn s", "log-density", "ratio")
    for name, (train, test) in ("speech", _speech(folder)), ("patches", _patches()):
        for k, kind in (64, "diag"), (32, "full"):
            GaussianMixture(k, covariance_type=kind, max_iter=2).fit(train)  # compiling
            (quick, ours), (slow, theirs) = (
                timed(make(k, covariance_type=kind, random_state=0).fit, train)
                for make in (GaussianMixture, sklearn.mixture.GaussianMixture)
            )
            row(name, k, kind, quick, f"{ours.score(test):.2f}", slow, f"{theirs.score(test):.2f}", slow / quick)


def many_components(folder):
    """diagonal fits to speech, beside one iteration of scikit-learn's"""
    train, test = _speech(folder)
    GaussianMixture(128, covariance_type="diag", max_iter=2).fit(train)  # compiling
    row("k", "default s", "log-density", "max_iter=6, noise=False s", "log-density", "one scikit-learn iteration s")
    for k in 512, 2048:
        cells = []
        for settings in {}, {"max_iter": 6, "noise": False}:
            seconds, model = timed(GaussianMixture(k, covariance_type="diag", random_state=0, **settings).fit, train)
            cells += [seconds, f"{model.score(test):.2f}"]
        # This start costs scikit-learn nothing. It is overridden by the given values in any case.
        start = {**start_at(model.mixture_, "diag"), "init_params": "random_from_data", "tol": 0}
        one, three = (timed(sklearn.mixture.GaussianMixture(**start, max_iter=steps).fit, train)[0] for steps in (1, 3))
        row(k, *cells, (three - one) / 2)


def loop_over_k():
    """k from 1 to 49 on 300 rows of four groups"""
    X = make_blobs(300, 2, centers=4, random_state=0)[0]
    row("type", "gaussmix s", "scikit-learn s")
    for kind in "full", "diag":
        makers = GaussianMixture, sklearn.mixture.GaussianMixture
        times = [[timed(make(k, covariance_type=kind).fit, X)[0] for k in range(1, 50)] for make in makers]
        row(kind, *map(sum, times))


PARTS = unseen_rows, speech_and_patches, many_components, loop_over_k
