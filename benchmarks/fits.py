import os
import subprocess
import sys
import tempfile
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import sklearn.mixture
from sklearn.datasets import load_iris, load_sample_image, load_wine, make_blobs, make_swiss_roll

from benchmarks.tools import best_time, label, row, start_at, timed
from gaussmix import GaussianMixture, Mixture

FAITHFUL = Path(__file__).parent.parent / "examples/faithful.csv"
METHODS = "predict", "predict_proba", "score_samples"


def _compare_fits(cases, seeds):
    row("n, d, k", "type", "data", "gaussmix ms", "scikit-learn ms", "ratio", "least nats gained")
    for name, X, k, kind in cases:
        ours, theirs = (
            [make(k, covariance_type=kind, random_state=seed) for seed in range(seeds)]
            for make in (GaussianMixture, sklearn.mixture.GaussianMixture)
        )
        quick, slow = (np.median([best_time(m.fit, X, seconds=0.1) for m in models]) for models in (ours, theirs))
        gain = len(X) * min(a.score(X) - b.score(X) for a, b in zip(ours, theirs, strict=True))
        row(label(*X.shape, k), kind, name, 1e3 * quick, 1e3 * slow, slow / quick, f"{gain:z.1f}")


def _drawn(n, d, k, kind, separation):
    X = Mixture.random(k, d, separation, 11, covariance_type=kind).sample(n, 0)[0]
    return f"separation {separation}", X, k, kind


def _blobs(n, d, k, kind):
    return "make_blobs", make_blobs(n, d, centers=k, random_state=11)[0], k, kind


def small():
    """default fits to a few hundred rows: the median of five seeds"""
    faithful = np.loadtxt(FAITHFUL, delimiter=",", skiprows=1)
    real = [("Old Faithful", faithful, 2, "full"), ("iris", load_iris().data, 3, "full")]
    drawn = (200, 1, 2, "full", 4), (300, 4, 3, "full", 3), (500, 3, 5, "diag", 4), (400, 12, 4, "tied", 4)
    model = (300, 2, 3, "full"), (600, 6, 8, "spherical")
    _compare_fits([*real, *starmap(_drawn, drawn), *starmap(_blobs, model), ("wine", load_wine().data, 3, "diag")], 5)


def large():
    """default fits from 100,000 rows up"""
    drawn = [
        (100_000, 1, 3, "full", 4),
        (100_000, 10, 8, "diag", 5),
        (100_000, 5, 10, "spherical", 3),
        (200_000, 20, 12, "full", 6),
        (200_000, 6, 20, "tied", 3),
        (1_000_000, 8, 16, "full", 4),
    ]
    model = (100_000, 2, 6, "full"), (100_000, 64, 10, "diag"), (1_000_000, 3, 8, "diag")
    _compare_fits(chain(starmap(_drawn, drawn), starmap(_blobs, model)), 1)


def overlapping():
    """default fits where groups overlap or are not Gaussian, and the search is at its longest"""
    drawn = (100_000, 3, 4, "full", 0.5), (100_000, 9, 6, "full", 1.5), (200_000, 5, 12, "diag", 2)
    model = (100_000, 2, 12, "diag"), (100_000, 2, 20, "full")
    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    pixels = pixels + np.random.default_rng(0).random(pixels.shape)
    roll = make_swiss_roll(100_000, noise=0.5, random_state=11)[0]
    others = ("a photograph's colours", pixels, 8, "full"), ("make_swiss_roll", roll, 10, "full")
    _compare_fits(chain(starmap(_drawn, drawn), starmap(_blobs, model), others), 1)


def using():
    """how many times faster than scikit-learn each method is"""
    row("n, d, k", "type", "predict", "predict_proba", "score_samples", "Mixture.logpdf", "sample")
    for n, d, k in (1, 4, 3), (1_000_000, 1, 3), (1_000_000, 2, 4), (200_000, 16, 16), (30_000, 100, 8):
        for kind in "diag", "full":
            mixture = Mixture.random(k, d, 4, 0, covariance_type=kind)
            theirs, X = mixture.to_sklearn(), mixture.sample(n, 0)[0]
            ours = GaussianMixture(**start_at(mixture, kind), max_iter=0).fit(mixture.sample(300 * k, 0)[0])
            pairs = [(getattr(theirs, name), getattr(ours, name), X) for name in METHODS]
            pairs += [(theirs.score_samples, mixture.logpdf, X), (theirs.sample, ours.sample, n)]
            ratios = (best_time(a, x, seconds=0.25) / best_time(b, x, seconds=0.4) for a, b, x in pairs)
            row(label(n, d, k), kind, *ratios)
    q = np.random.default_rng(0).random(10**6)
    print(f"ppf of a million points: {best_time(Mixture([0.7, 0.3], [0, 6], [1, 1]).ppf, q):.2f} s")


def command_line():
    """seconds for whole commands: the median of seven turns"""

    def run(arguments, environment=None):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)

    fit = ["-m", "gaussmix", "fit", FAITHFUL]
    commands = {
        "import sklearn.mixture": ["-c", "import sklearn.mixture"],
        "gaussmix --help": ["-m", "gaussmix", "--help"],
        "gaussmix fit -k 2 --covariance full": [*fit, "-k2", "--covariance=full"],
        "gaussmix fit": fit,
    }
    turns = [[timed(run, arguments)[0] for arguments in commands.values()] for _ in range(7)]
    for (name, arguments), seconds in zip(commands.items(), np.median(turns, axis=0), strict=True):
        row(name, seconds)
        if "fit" in name:
            with tempfile.TemporaryDirectory() as empty:
                row(f"{name}, first run", timed(run, arguments, {**os.environ, "NUMBA_CACHE_DIR": empty})[0])


PARTS = small, large, overlapping, using, command_line
