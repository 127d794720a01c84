"""scikit-learn's own tests and checks, run against our classes."""

import inspect

import numpy as np
import pytest
import sklearn.mixture
from oracle import TYPES
from sklearn.mixture.tests import test_bayesian_mixture as their_bayesian
from sklearn.mixture.tests import test_gaussian_mixture as theirs
from sklearn.mixture.tests import test_mixture as theirs_shared
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture, MixtureClassifier, MomentMixture

pytestmark = pytest.mark.filterwarnings("ignore")

NOT_PUBLIC = ("_estimate_", "_compute_", "_check_", "._initialize", "._set_parameters", "_calculate_prec", "array_api")
EXPECTED_FAILURES = {
    "test_check_weights": "It expects a message with the largest and the smallest weight swapped.",
    "test_gaussian_mixture_setting_best_params": "A component on one row with reg_covar=0 is singular; "
    "scikit-learn passes by rounding luck.",
}


class WithTheirDefaults(GaussianMixture):
    def __init__(self, n_components=1, **settings):
        super().__init__(
            n_components,
            **{"tol": 1e-3, "reg_covar": 1e-6, "max_iter": 100, "init_params": "kmeans", "solver": "em", **settings},
        )

    @classmethod
    def _get_param_names(cls):
        return GaussianMixture._get_param_names()


WithTheirDefaults.__name__ = "GaussianMixture"


def public_cases(module):
    for name, function in vars(module).items():
        if (
            not name.startswith("test_")
            or any(word in inspect.getsource(function).partition("(")[2] for word in NOT_PUBLIC)
            or "array_api" in name
        ):
            continue
        cases = [{}]
        for mark in getattr(function, "pytestmark", []):
            if mark.name == "parametrize":
                keys = [key.strip() for key in mark.args[0].split(",")]
                rows = [values if len(keys) > 1 else [values] for values in mark.args[1]]
                cases = [{**case, **dict(zip(keys, row, strict=True))} for case in cases for row in rows]
        wanted = inspect.signature(function).parameters
        for key, values in {"global_dtype": [np.float64, np.float32], "global_random_seed": [42]}.items():
            cases = [{**case, key: value} for case in cases for value in values] if key in wanted else cases
        marks = [pytest.mark.xfail(reason=EXPECTED_FAILURES[name], strict=True)] if name in EXPECTED_FAILURES else []
        yield from (pytest.param(function, case, id=f"{name}-{i}", marks=marks) for i, case in enumerate(cases))


@pytest.mark.parametrize(("function", "arguments"), list(public_cases(theirs)))
def test_their_public_mixture_tests(function, arguments, monkeypatch):
    monkeypatch.setattr(theirs, "GaussianMixture", WithTheirDefaults)
    function(**arguments)


@pytest.mark.parametrize(("function", "arguments"), list(public_cases(their_bayesian)))
def test_their_public_bayesian_tests_with_our_defaults(function, arguments, monkeypatch):
    monkeypatch.setattr(their_bayesian, "BayesianGaussianMixture", BayesianGaussianMixture)
    function(**arguments)


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("name", [name for name in vars(theirs_shared) if name.startswith("test_")])
def test_their_shared_mixture_tests(name, estimator):
    getattr(theirs_shared, name)(estimator())


def failing_checks(estimator):
    reasons = {"check_fit1d": "A 1-D input is n scalar observations."}
    if isinstance(estimator, MomentMixture):
        reasons["check_estimators_nan_inf"] = "It refuses to fit gaps, but predicts from a row's observed columns."
    return reasons


@parametrize_with_checks(
    [GaussianMixture(), GaussianMixture(2), BayesianGaussianMixture(), MomentMixture(), MixtureClassifier()],
    expected_failed_checks=failing_checks,
)
def test_estimator_checks(estimator, check, request):
    if estimator.n_components == 2 and "sample_weight_equivalence" in request.node.name:
        reason = "With 15 rows in 30 columns no optimum is the best, so two searches may or may not agree."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
    check(estimator)


def test_column_name_checks():
    check_dataframe_column_names_consistency("GaussianMixture", GaussianMixture())


def test_pipeline_and_grid_search(faithful):
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2]}).fit(faithful)
    assert search.best_params_ == {"gaussianmixture__n_components": 2}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("d", [1, 3])
def test_conversion_both_ways(kind, d, iris):
    X = iris[:, :d]
    original = sklearn.mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    mixture = Mixture.from_sklearn(original)
    np.testing.assert_allclose(mixture.logpdf(X), original.score_samples(X), atol=1e-9)
    np.testing.assert_allclose(mixture.to_sklearn().predict_proba(X), original.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", TYPES)
def test_predictions_follow_parameters_set_by_hand(kind, iris):
    source = sklearn.mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(iris)
    for spread in "covariances_", "precisions_cholesky_":
        for model in GaussianMixture(3, covariance_type=kind), GaussianMixture(3, covariance_type=kind).fit(-iris):
            for name in "weights_", "means_", spread:
                setattr(model, name, getattr(source, name).copy())
            assert model.bic(iris) == pytest.approx(source.bic(iris))
            model.means_ += 1
            np.testing.assert_allclose(model.score_samples(iris + 1), source.score_samples(iris), atol=1e-8)
