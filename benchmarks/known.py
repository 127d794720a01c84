import importlib.util

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

from benchmarks.tools import best_time, label, per_iteration, read_set, row, start_at, timed
from gaussmix import GaussianMixture, Mixture, MixtureClassifier


def _astroml_seconds(truth, X, covariances):
    if not importlib.util.find_spec("astroML"):
        return np.nan
    from astroML.density_estimation import XDGMM

    model = XDGMM(truth.n_components)

    def step():
        model.alpha, model.mu, model.V = truth.weights, truth.means, truth.covariances
        model._EMstep(X, covariances)
        model.logL(X, covariances)  # as each iteration of its `fit` does

    return best_time(step, least_runs=1)


def _iteration(truth, X, kind, **known):
    settings = {**start_at(truth, kind), "tol": 0, "reg_covar": 1e-6, "solver": "em"}
    return per_iteration(lambda steps: GaussianMixture(**settings, max_iter=steps).fit(X, **known), 1, 20)


def errors():
    """ms per iteration with a covariance for each row's errors, beside astroML's XDGMM"""
    row("n, d, k", "gaussmix", "astroML", "ratio")
    for n, d, k in (50_000, 2, 6), (50_000, 4, 6), (20_000, 8, 10):
        rng, truth = np.random.default_rng(0), Mixture.random(k, d, 4, 0, covariance_type="full")
        roots = 0.3 * rng.normal(size=(n, d, d))
        X, covariances = truth.sample(n, 0)[0] + np.matvec(roots, rng.normal(size=(n, d))), roots @ roots.mT
        ours, theirs = _iteration(truth, X, "full", errors=covariances), _astroml_seconds(truth, X, covariances)
        row(label(n, d, k), 1e3 * ours, 1e3 * theirs, theirs / ours)


def whole_fits():
    """seconds for a default fit of 3 diagonal components to 100,000 rows of 2 columns"""
    X = Mixture.random(3, 2, 4, 0).sample(100_000, 0)[0]
    cut = np.quantile(X, 0.2, axis=0)
    cases = {
        "plain": (X, {}),
        "errors": (X, {"errors": 0.3}),
        "bins": (np.floor(X), {"upper": np.floor(X) + 1}),
        "limits": (np.where(cut > X, -np.inf, X), {"upper": np.maximum(X, cut)}),
        "window": (X[(cut < X).all(axis=1)], {"window": (cut, np.inf)}),
    }
    model = GaussianMixture(3, covariance_type="diag", random_state=0)
    for name, (values, known) in cases.items():
        row(name, best_time(lambda values, known: model.fit(values, **known), values, known))


def published(folder):
    """the Tully-Fisher slopes, from the galaxies that have each band, and Pearson's crabs as bins"""
    galaxies = pd.read_csv(folder / "tully_fisher.csv")
    for band, slope in zip("BVRIH", (-8.04, -8.86, -8.79, -9.26, -11.03), strict=True):
        own = galaxies.dropna(subset=band)
        model = GaussianMixture().fit(own[["logW20", band]], errors=own[["logW20_err", f"{band}_err"]])
        axis = np.linalg.eigh(model.covariances_[0])[1][:, 1]
        row(band, f"{axis[1] / axis[0]:.2f}", str(slope))
    model = GaussianMixture(2, random_state=0)
    model.fit(folder / "pearson_crabs_binned.csv", sample_weight="count", upper={"lower": "upper"})
    print(f"Crabs: {model.log_likelihood_:.6f} and {model.weights_[0]:.5f}, against -2952.695902 and 0.45276")


def _labelled(folder, name):
    X, y = read_set(folder / "labelled", name)
    is_whole = ~np.isnan(X).any(axis=1)
    return X[is_whole], pd.factorize(y)[0][is_whole]


def classifier(folder):
    """four-fold accuracy, beside linear discriminant analysis"""
    row("table", "gaussmix", "s for each fold", "linear")
    found, folds = [], StratifiedKFold(4, shuffle=True, random_state=1)
    for name in sorted({path.stem for path in (folder / "labelled").glob("*.csv")} - {"glass", "tissues", "yeast"}):
        X, y = _labelled(folder, name)
        seconds, ours = timed(lambda X, y: cross_val_score(MixtureClassifier(random_state=0), X, y, cv=folds), X, y)
        found.append((ours.mean(), seconds / 4, cross_val_score(LinearDiscriminantAnalysis(), X, y, cv=folds).mean()))
        row(name, *found[-1])
    row("mean", *np.mean(found, axis=0))


def few_labels(folder):
    """accuracy on the other rows with a tenth of the labels, in 20 splits"""
    row("table", "labelled rows alone", "with the unlabelled")
    for name in "iris", "wine", "penguins":
        (X, y), found = _labelled(folder, name), []
        for seed in range(20):
            known, others = train_test_split(np.arange(len(y)), train_size=0.1, stratify=y, random_state=seed)
            partial = np.where(np.isin(np.arange(len(y)), known), y, -1)
            fits = (MixtureClassifier(random_state=0).fit(*data) for data in ((X[known], y[known]), (X, partial)))
            found.append([fit.score(X[others], y[others]) for fit in fits])
        row(name, *(f"{accuracy:.4f}" for accuracy in np.mean(found, axis=0)))


PARTS = errors, whole_fits, published, classifier, few_labels
