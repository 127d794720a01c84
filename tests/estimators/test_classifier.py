import numpy as np
import pandas as pd
import pytest
from helpers import punched
from sklearn.datasets import load_digits, load_iris, load_wine, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score, train_test_split

from gaussmix import MixtureClassifier


def test_it_gives_mclusts_published_fit_of_iris():
    model = MixtureClassifier(1, prior=None).fit(*load_iris(return_X_y=True))
    assert model.covariance_type_ == "VEV" and model.log_likelihood_ == pytest.approx(-187.7097, abs=2e-3)


def test_one_tied_component_is_linear_discriminant_analysis():
    X, y = load_wine(return_X_y=True)
    model = MixtureClassifier(1, covariance_type="tied", prior=None).fit(X, y)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    np.testing.assert_allclose(model.class_prior_, expected.priors_)


@pytest.mark.parametrize(("load", "gain"), [(load_iris, -0.01), (load_wine, 0), (load_digits, 0.03)])
def test_real_tables_are_classified_as_well_as_by_a_linear_rule(load, gain):
    models = MixtureClassifier(random_state=0), LinearDiscriminantAnalysis()
    ours, linear = (cross_val_score(model, *load(return_X_y=True), cv=3).mean() for model in models)
    assert ours >= linear + gain


def test_a_curved_class_gets_several_components():
    X, y = make_moons(600, noise=0.1, random_state=0)
    model = MixtureClassifier(random_state=0).fit(X[:400], y[:400])
    assert min(own.n_components for own in model.mixtures_) > 1 and model.score(X[400:], y[400:]) > 0.99
    assert [own.n_components for own in MixtureClassifier(3, random_state=0).fit(X, y).mixtures_] == [3, 3]


def test_unlabelled_rows_help():
    (X, y), gains = load_wine(return_X_y=True), []
    for seed in range(8):
        known, others = train_test_split(np.arange(len(y)), train_size=0.1, stratify=y, random_state=seed)
        partial = np.where(np.isin(np.arange(len(y)), known), y, -1)
        alone, both = (MixtureClassifier(random_state=0).fit(*data) for data in ((X[known], y[known]), (X, partial)))
        gains.append(both.score(X[others], y[others]) - alone.score(X[others], y[others]))
    assert np.mean(gains) > 0.005 and both.classes_.tolist() == [0, 1, 2]


def test_names_gaps_and_awkward_classes():
    X, y = load_iris(return_X_y=True)
    labels = np.array(["a", "b", "c"], object)[y]
    labels[::7], labels[1] = -1, "lonely"
    X = punched(X, 0.1, 0)
    X[y == 0, 3], X[5] = np.nan, np.nan
    model = MixtureClassifier(random_state=0).fit(X, labels)
    assert model.classes_.tolist() == ["a", "b", "c", "lonely"]
    assert (model.predict(X) == np.array(["a", "b", "c"])[y]).mean() > 0.9
    np.testing.assert_allclose(model.predict_proba(X[5:6])[0], model.class_prior_)


def test_minus_one_is_a_class_beside_only_one_other():
    X, y = load_iris(return_X_y=True)
    assert MixtureClassifier(1).fit(X, np.where(y == 0, -1, 1)).predict(X[[0, 99]]).tolist() == [-1, 1]
    with pytest.raises(ValueError, match="at least two classes"):
        MixtureClassifier().fit(X, np.full(150, -1))


@pytest.mark.parametrize("blank", ["-1", -1, None, np.nan, pd.NA])
def test_every_way_to_leave_out_a_label(blank):
    X, y = load_iris(return_X_y=True)
    labels = pd.Series(np.array(["a", "b", "c"], object)[y], dtype=object)
    labels[::2] = blank
    assert MixtureClassifier(1).fit(X, labels).classes_.tolist() == ["a", "b", "c"]


def test_components_that_only_line_up_along_a_correlation_are_not_kept():
    rng = np.random.default_rng(0)
    X = np.r_[
        rng.normal(size=(70, 2)) @ rng.normal(size=(2, 25)) + 0.3 * rng.normal(size=(70, 25)), rng.normal(size=(70, 25))
    ]
    model = MixtureClassifier(random_state=0).fit(X, np.arange(140) // 70)
    assert [own.n_components for own in model.mixtures_] == [1, 1]
