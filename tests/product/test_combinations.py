"""Features work together: seeded draws of awkward rows, weights, gaps, noise, families and estimators."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import punched
from oracle import TYPES

from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture
from gaussmix.parameters.families import CODES


def awkward_rows(rng):
    n, d = rng.choice([3, 12, 40, 300, 9000], p=[0.1, 0.2, 0.3, 0.3, 0.1]), rng.choice([1, 2, 3, 9])
    X = Mixture.random(3, d, 5, rng).sample(n, rng)[0]
    X = [X, X.round(), np.exp(X / 3), (X > 0) * 1.0, X * 10.0 ** rng.integers(-6, 7, d) + 1e3][rng.integers(5)]
    if rng.random() < 0.2:
        X[:, -1] = X[:, 0] if rng.random() < 0.5 else 7
    if rng.random() < 0.5:
        X[rng.integers(n, size=rng.integers(1, 4)), rng.integers(d)] = rng.choice([-999, 1e6, 1e15])
    if rng.random() < 0.3:
        X[3:] = punched(X[3:], 0.25, rng)
    weights = [None, None, rng.integers(0, 4, n) + (np.arange(n) < 3), rng.random(n) + 0.7][rng.integers(4)]
    return X.astype(np.float32) if rng.random() < 0.15 else X, weights


def estimator(rng, X):
    k, start, seed = int(rng.integers(1, 4)), rng.choice(["auto", "auto", "auto", "kmeans"]), int(rng.integers(99))
    if (which := rng.random()) < 0.35:
        kind = str(rng.choice(TYPES))
        return BayesianGaussianMixture(
            min(3 * k, 3 if len(X) < 20 else 9), covariance_type=kind, init_params=start, random_state=seed
        )
    if which < 0.45:
        return GaussianMixture(prior=Mixture.random(4, X.shape[1], 3, seed, covariance_type=str(rng.choice(TYPES))))
    noise, k = ["auto", True][rng.integers(2)], k if rng.random() < 0.8 else "auto"
    return GaussianMixture(k, covariance_type=rng.choice(CODES), noise=noise, init_params=start, random_state=seed)


@pytest.mark.parametrize("seed", [*range(120), 748])
def test_any_combination_gives_a_sound_model(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X, weights = awkward_rows(rng)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = estimator(rng, X).fit(X, sample_weight=weights)
    assert model.weights_.sum() == pytest.approx(1, abs=1e-5) and 0 <= model.outlier_fraction_ <= 1
    assert np.isfinite(model.score_samples(X)).all() and np.isfinite(model.outlier_probability(X)).all()
    if hasattr(model, "log_likelihood_") and X.dtype == np.float64:
        total = model.score(X, sample_weight=weights) * model.mixture_.fit_info["total_weight"]
        assert model.log_likelihood_ == pytest.approx(total, rel=1e-5, abs=1e-3)
    model.mixture_.save(tmp_path / "model.json")
    assert Mixture.load(tmp_path / "model.json") == model.mixture_ and "component" in model.summary()


def in_another_source(rng, X, folder):
    table = pd.DataFrame(X).add_prefix("x")
    table.to_parquet(folder / "rows.parquet")
    np.save(folder / "rows.npy", X)
    sources = table, np.ma.masked_invalid(X), folder / "rows.parquet", folder / "rows.npy"
    return [*sources, da.from_array(X, chunks=(70, -1))][rng.integers(5)]


@pytest.mark.parametrize("seed", range(48))
def test_any_combination_gives_the_same_fit_from_any_source(seed, tmp_path):
    rng = np.random.default_rng(seed)
    truth = Mixture.random(2, int(rng.choice([1, 2, 4])), 7, rng, covariance_type="full")
    X = truth.sample(200, rng)[0]
    X = punched(X, 0.1, rng) if rng.random() < 0.4 else X
    weights = rng.integers(0, 4, len(X)) if rng.random() < 0.4 else None
    settings = {"covariance_type": rng.choice(CODES), "noise": ["auto", True, False][rng.integers(3)]}
    settings |= [{}, {"prior": None}, {"prior_strength": 5}][rng.integers(3)]
    is_fixed = rng.random() < 0.5
    settings |= {"means_init": truth.means, "fixed": {"means": [0]}} if is_fixed else {}
    own, other = (
        GaussianMixture(2, random_state=seed, **settings).fit(rows, sample_weight=weights)
        for rows in (X, in_another_source(rng, X, tmp_path))
    )
    assert other.log_likelihood_ == pytest.approx(own.log_likelihood_, abs=0.01)
    np.testing.assert_allclose(other.means_, truth.means, atol=0.6)
    assert not is_fixed or (other.means_[0] == truth.means[0]).all()


def something_known(rng, X):
    """Rows, and what `fit` is told of them."""
    X, steps = np.float64(X), np.fmax(np.nanquantile(X, 0.7, axis=0) - np.nanquantile(X, 0.3, axis=0), 1e-3)
    cut = np.nanquantile(X, 0.2, axis=0)
    match rng.integers(5):
        case 0:
            return X, {"errors": steps * rng.random(X.shape) * (rng.random(X.shape) < 0.8)}
        case 1:
            roots = steps[:, None] * rng.normal(size=(len(X), X.shape[1], X.shape[1])) / 3
            return X, {"errors": roots @ roots.mT}
        case 2:
            return np.floor(X / steps) * steps, {"upper": np.floor(X / steps + 1) * steps}
        case 3:
            return np.where(cut > X, -np.inf, X), {"upper": np.maximum(X, cut)}
    return np.where(cut > X, 2 * cut - X, X), {"window": (cut, None)}


@pytest.mark.parametrize("seed", range(80))
def test_what_is_known_of_rows_combines_or_is_refused_by_name(seed):
    rng = np.random.default_rng(seed)
    X, weights = awkward_rows(rng)
    X, known = something_known(rng, X[:400])
    weights, k = None if weights is None else weights[:400], int(rng.integers(1, 4))
    settings = {"covariance_type": rng.choice(CODES if "errors" in known or seed % 5 == 0 else CODES[:6])}
    settings |= [
        {},
        {"prior": None},
        {"noise": True},
        {"means_init": np.nan_to_num(X[:k], neginf=0), "fixed": {"means": [0]}},
    ][seed % 4]
    source = da.from_array(X, chunks=(150, -1)) if seed % 9 == 1 else X
    model = GaussianMixture(k, random_state=seed, max_iter=30 if source is not X else 300, **settings)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if "errors" not in known and (
            settings.get("noise") or (X.shape[1] > 1 and settings["covariance_type"][2] != "I")
        ):
            with pytest.raises(ValueError, match=r"axis-aligned|cannot have a noise component"):
                model.fit(source, sample_weight=weights, **known)
            return
        model.fit(source, sample_weight=weights, **known)
    known.pop("window", None)
    total = model.score(X, sample_weight=weights, **known) * model.mixture_.fit_info["total_weight"]
    assert model.log_likelihood_ == pytest.approx(total, rel=1e-5, abs=1e-3)
    np.testing.assert_allclose(model.predict_proba(X, **known).sum(axis=1), 1)
