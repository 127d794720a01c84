import numpy as np
import pandas as pd
import sklearn.mixture

from benchmarks.tools import best_time, geometric_mean, label, per_iteration, row, timed
from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture

MAKERS = BayesianGaussianMixture, sklearn.mixture.BayesianGaussianMixture


def _compare(name, X, k, kind="full"):
    models = [make(n_components=k, covariance_type=kind, random_state=0) for make in MAKERS]
    quick, slow = best_time(models[0].fit, X, seconds=0.1), best_time(models[1].fit, X, seconds=0.1, least_runs=1)
    gain = float(models[0].lower_bound_ - np.squeeze(models[1].lower_bound_))
    row(name, label(*X.shape, k), kind, models[0].n_components_, quick, slow, slow / quick, f"{gain:z.2f}")
    return slow / quick


def planted():
    """how often exactly the true components are kept, of 15"""
    n_right = 0
    for seed in range(100):
        rng = np.random.default_rng([3, seed])
        d, n = round(30 ** rng.random()), round(500 * 2000 ** rng.random() ** 2)
        k, kind = rng.integers(2, 7), ("full", "diag", "spherical", "tied")[seed % 4]
        X = Mixture.random(k, d, 6, rng, covariance_type=kind).sample(n, rng)[0]
        if (found := BayesianGaussianMixture(15, covariance_type=kind, random_state=seed).fit(X).n_components_) != k:
            row(label(n, d, k), kind, f"found {found}")
        n_right += found == k
    print(f"{n_right} of 100")


def small_tables(folder):
    """the labelled tables of up to 1,000 rows and 40 columns, whole and their first columns"""
    row("data", "n, d, k", "type", "in use", "gaussmix s", "scikit-learn s", "ratio", "bound gained")
    tables = {path.stem: pd.read_csv(path).dropna().drop(columns="label") for path in sorted(folder.glob("labelled/*"))}
    ratios = [
        _compare(name, part.to_numpy(float), 10)
        for name, table in tables.items()
        if len(table) <= 1000 and table.shape[1] <= 40
        for part in (table.loc[:, table.std() > 0], table.iloc[:, :1])
    ]
    print(f"Geometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


def large(folder):
    """from 50,000 rows up"""
    diamonds = pd.read_csv(folder / "messy/diamonds.csv.gz")
    row("data", "n, d, k", "type", "in use", "gaussmix s", "scikit-learn s", "ratio", "bound gained")
    _compare("three groups", Mixture.random(3, 2, 6, 0).sample(50_000, 0)[0], 15)
    for name in "price", "depth":
        _compare(f"diamonds' {name}", diamonds[[name]].to_numpy(float), 10)
    _compare("diamonds", diamonds.to_numpy(float), 10)
    with np.load(folder / "speech.npz") as speech:
        _compare("speech", speech["train"][:50_000, :13].astype(float), 15, "diag")


def iteration():
    """one step, against one of plain EM, and of EM with noise"""
    row("n, d, k", "type", "EM ms", "Bayes over EM", "noise over EM")
    for n, d, k, kind in (1_000_000, 2, 8, "diag"), (200_000, 8, 16, "full"), (50_000, 39, 64, "diag"):
        X = Mixture.random(k, d, 2, 0, covariance_type=kind).sample(n, 0)[0]
        settings = {"covariance_type": kind, "tol": 0, "reg_covar": 1e-6, "solver": "em", "warm_start": True}
        start = {"init_params": "kmeans", "max_iter": 1, "random_state": 0}
        models = GaussianMixture(k), BayesianGaussianMixture(k), GaussianMixture(k, noise=True)
        plain, *others = (
            per_iteration(lambda steps, model=model, X=X: model.set_params(max_iter=steps).fit(X), 1, 20)
            for model in (model.set_params(**settings, **start).fit(X) for model in models)
        )
        row(label(n, d, k), kind, 1e3 * plain, *(other / plain for other in others))


def normaliser(folder):
    """RDT's ClusterBasedNormalizer on the diamonds' prices, if RDT is installed"""
    try:
        from rdt.transformers import ClusterBasedNormalizer
    except ImportError:
        return print("Skipped: it needs rdt.")
    table = pd.read_csv(folder / "messy/diamonds.csv.gz")[["price"]].astype(float)
    for make in MAKERS[0], *MAKERS:  # The first compiles.
        sklearn.mixture.BayesianGaussianMixture, transformer = make, ClusterBasedNormalizer()
        seconds = timed(transformer.fit, table, "price")[0]
        error = (transformer.reverse_transform(transformer.transform(table)) - table).abs().price.median()
        row(make.__module__, seconds, f"{transformer.valid_component_indicator.sum()} components", f"error {error:.1g}")
    return None


def speakers(folder):
    """test utterances given to the right speaker, by 64 diagonal components from 500 rows of each"""
    with np.load(folder / "speech.npz") as file:
        speech = dict(file)
    train, test, rng = speech["train"].astype(float), speech["test"].astype(float), np.random.default_rng(0)
    background = GaussianMixture(64, covariance_type="diag", random_state=0).fit(train).mixture_
    _, firsts, utterances = np.unique(speech["test_utterance"], return_index=True, return_inverse=True)
    names = np.unique(speech["train_speaker"])
    own = [train[speech["train_speaker"] == name] for name in names]
    for how, parts in ("first", [rows[:500] for rows in own]), ("random", [rng.permutation(r)[:500] for r in own]):
        for title, model in {
            "adapted": GaussianMixture(prior=background),
            "means adapted": GaussianMixture(prior=background, fixed={"weights": True, "covariances": True}),
            "alone": GaussianMixture(64, covariance_type="diag", random_state=0),
            "alone, k chosen": GaussianMixture("auto", covariance_type="diag", random_state=0),
        }.items():
            scores = [np.bincount(utterances, model.fit(part).score_samples(test)) for part in parts]
            row(f"{how} rows", title, np.mean(names[np.argmax(scores, axis=0)] == speech["test_speaker"][firsts]))


PARTS = planted, small_tables, large, iteration, normaliser, speakers
