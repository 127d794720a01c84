import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import sklearn.mixture

from benchmarks.tools import best_time, row, timed
from gaussmix import GaussianMixture, Mixture

FAITHFUL = Path(__file__).parent.parent / "examples/faithful.csv"


def whole():
    """default fits; the separation is in standard deviations, and 0 is one Gaussian with no groups"""
    row("n, d, k", "type", "separation", "gaussmix ms", "scikit-learn ms", "ratio", "nats gained")
    cases = [
        (300, 2, 2, "full", 5),
        (300, 4, 3, "full", 3),
        (500, 3, 5, "diag", 4),
        (100_000, 2, 5, "full", 5),
        (100_000, 10, 8, "diag", 5),
        (100_000, 5, 10, "spherical", 3),
        (100_000, 3, 4, "full", 0),
        (200_000, 20, 12, "full", 6),
        (200_000, 6, 20, "tied", 3),
        (1_000_000, 8, 16, "full", 4),
    ]
    for n, d, k, kind, separation in cases:
        X = Mixture.random(k if separation else 1, d, separation, 1, covariance_type=kind).sample(n, 0)[0]
        models = [
            make(k, covariance_type=kind, random_state=0) for make in (GaussianMixture, sklearn.mixture.GaussianMixture)
        ]
        ours, theirs = (best_time(model.fit, X) for model in models)
        gain = n * (models[0].score(X) - models[1].score(X))
        row(f"{n:,}, {d}, {k}", kind, separation, 1e3 * ours, 1e3 * theirs, theirs / ours, round(gain, 2))


def using():
    """how many times faster than scikit-learn each method is"""
    methods = "predict", "predict_proba", "score_samples"
    row("n, d, k", "type", *methods, "sample")
    for n, d, k in (1, 4, 3), (1_000_000, 2, 4), (200_000, 16, 16), (30_000, 100, 8):
        for kind in "diag", "full":
            mixture = Mixture.random(k, d, 4, 0, covariance_type=kind)
            theirs, ours, X = mixture.to_sklearn(), GaussianMixture(k, covariance_type=kind), mixture.sample(n, 0)[0]
            ours.fit(mixture.sample(300 * k + 50 * d, 0)[0])
            calls = [(name, X) for name in methods] + [("sample", n)]
            times = [
                [best_time(getattr(model, name), argument, seconds=0.25) for model in (theirs, ours)]
                for name, argument in calls
            ]
            row(f"{n:,}, {d}, {k}", kind, *(slow / quick for slow, quick in times))
    q = np.random.default_rng(0).random(10**6)
    print(f"ppf of a million points: {best_time(Mixture([0.7, 0.3], [0, 6], [1, 1]).ppf, q):.2f} s")


def command_line():
    """seconds for whole commands"""

    def run(arguments, environment=None):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)

    fit = ["-m", "gaussmix", "fit", FAITHFUL]
    commands = {
        "import sklearn.mixture": ["-c", "import sklearn.mixture"],
        "gaussmix --help": ["-m", "gaussmix", "--help"],
        "gaussmix fit -k 2 --covariance full": [*fit, "-k2", "--covariance=full"],
        "gaussmix fit": fit,
    }
    for name, arguments in commands.items():
        row(name, best_time(run, arguments, seconds=4))
        if "fit" in name:
            with tempfile.TemporaryDirectory() as empty:
                row(f"{name}, first run", timed(run, arguments, {**os.environ, "NUMBA_CACHE_DIR": empty})[0])


PARTS = whole, using, command_line
