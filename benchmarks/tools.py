import time

import numpy as np

TYPES = ("spherical", "diag", "tied", "full")


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def best_time(function, *arguments, seconds=0.5, least_runs=2):
    """The least of as many runs as fit in `seconds`. The first may have to compile."""
    times = []
    while sum(times) < seconds or len(times) < least_runs:
        times.append(timed(function, *arguments)[0])
    return min(times)


def per_iteration(fit, first, extra):
    """The cost of `extra` more iterations, so that setting up is not counted."""
    return (best_time(fit, first + extra) - best_time(fit, first, seconds=0.25)) / extra


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def label(n, d, k):
    return f"{n:,}, {d}, {k}"


def row(*cells):
    """One line of a Markdown table."""
    texts = (f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}" for cell in cells if isinstance(cell, float))
    print("| " + " | ".join(next(texts) if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True)


def start_at(mixture, kind):
    spread = mixture.covariances[0] if kind == "tied" else mixture.covariances
    precisions = np.linalg.inv(spread) if kind in ("tied", "full") else 1 / spread
    start = {"weights_init": mixture.weights, "means_init": mixture.means, "precisions_init": precisions}
    return {"n_components": mixture.n_components, "covariance_type": kind, **start}


def read_set(folder, name):
    """A data set's features, and its published labels if it has any."""
    import pandas as pd

    table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
    return table.drop(columns="label", errors="ignore").to_numpy(float), table.get("label")
