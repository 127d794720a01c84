import shutil
import subprocess
import tempfile

import numpy as np
import pandas as pd
import sklearn.mixture
from sklearn.datasets import load_breast_cancer

from benchmarks.tools import best_time, read_set, row, timed
from gaussmix import GaussianMixture, Mixture

R_LIMIT = 20  # seconds


def r_seconds(X, call, setup="NULL -> unused", limit=R_LIMIT):
    """How long R takes over a call on the matrix X: NaN without R, and infinity past the limit."""
    if not shutil.which("Rscript"):
        return np.nan
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, X, delimiter=",")
        load = f"library(mclust); X <- as.matrix(read.csv('{file.name}', header = FALSE))"
        code = f"{load}; {setup}; cat(system.time({call})[3])"
        try:
            done = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True, check=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return np.inf
        return float(done.stdout)


def _grid(X):
    model = GaussianMixture(range(1, 10), covariance_type="auto", prior=None, random_state=0)
    return best_time(model.fit, X, seconds=1), model


def grid(folder):
    """every family with 1 to 9 components"""
    _grid(np.random.default_rng(0).random((200, 2)))
    row("data", "gaussmix s", "mclust s", "ratio", "cells over 0.5 nats short", "choice", "BIC gained", "fewest rows")
    for name, cells in (
        pd.read_csv(folder / "mclust_reference.csv").dropna(subset="loglik").groupby("dataset", sort=False)
    ):
        X = read_set(folder, name)[0]
        (ours, model), theirs = (
            _grid(X),
            r_seconds(X, "Mclust(X, verbose = FALSE)", "invisible(Mclust(X, G = 2, verbose = FALSE))"),
        )
        both = cells.merge(
            pd.DataFrame(model.selection_), left_on=["model", "k"], right_on=["covariance_type", "n_components"]
        )
        assert len(both) == len(cells) and (both["n_params"] == both["n_parameters"]).all()
        short = f"{(both['log_likelihood'] < both['loglik'] - 0.5).sum()} of {len(cells)}"
        gained = round(-cells["bic"].max() - model.bic(X), 1)
        row(
            name,
            ours,
            theirs,
            theirs / ours,
            short,
            f"{model.covariance_type_}, {model.n_components_}",
            gained,
            round(len(X) * model.weights_.min()),
        )


def tables(folder):
    """everything automatic, on the complete rows of each labelled and messy table"""
    row("data", "n, d", "gaussmix s", "mclust s", "ratio", "choice")
    for path in sorted([*folder.glob("labelled/*"), *folder.glob("messy/*")]):
        table = pd.read_csv(path).drop(columns="label", errors="ignore").select_dtypes("number").dropna()
        X = table.loc[:, table.std() > 0].to_numpy(float)
        model = GaussianMixture("auto", covariance_type="auto", random_state=0)
        ours, theirs = best_time(model.fit, X, seconds=0.2, least_runs=1), r_seconds(X, "Mclust(X, verbose = FALSE)")
        row(path.name, X.shape, ours, theirs, theirs / ours, f"{model.covariance_type_}, {model.n_components_}")


def wide():
    """the breast cancer data (569 × 30): our 14 families against mclust's 12 that finish"""
    X = load_breast_cancer().data
    twelve = "setdiff(mclust.options('emModelNames'), c('EVE', 'VVE'))"
    row(
        "gaussmix s",
        _grid(X)[0],
        "mclust s",
        r_seconds(X, f"Mclust(X, modelNames = {twelve}, verbose = FALSE)", "1 -> unused"),
    )


def many_groups(folder):
    """n_components="auto", with every family"""
    for name in "d31", "a3":
        seconds, model = timed(
            GaussianMixture("auto", covariance_type="auto", random_state=0).fit, read_set(folder, name)[0]
        )
        row(name, model.n_components_, model.covariance_type_, f"{seconds:.1f} s")


def many_rows():
    """1M × 10 rows from 12 full components, against a loop of scikit-learn's default fits over k = 1 to 12"""
    X = Mixture.random(12, 10, 5, 0, covariance_type="full").sample(10**6, 0)[0]
    ours, model = timed(GaussianMixture("auto", covariance_type="auto", random_state=0).fit, X)
    row(model.n_components_, model.covariance_type_, "gaussmix s", ours)
    theirs = sum(timed(sklearn.mixture.GaussianMixture(k, random_state=0).fit, X)[0] for k in range(1, 13))
    row("scikit-learn s", theirs, "ratio", theirs / ours)


def bootstrap(folder):
    """999 replicates on Old Faithful"""
    X = read_set(folder, "faithful")[0]
    for code, k in ("VVV", 2), ("EEE", 3):
        ours = best_time(GaussianMixture(k, covariance_type=code, random_state=0).fit(X).bootstrap, X, seconds=1)
        theirs = r_seconds(
            X, "MclustBootstrap(m, nboot = 999, verbose = FALSE)", f"m <- Mclust(X, {k}, '{code}', verbose = FALSE)"
        )
        row(code, k, "gaussmix s", ours, "mclust s", theirs, "ratio", theirs / ours)


PARTS = grid, tables, wide, many_groups, many_rows, bootstrap
