"""Measurement errors, against the textbook's formulas."""

import dask.array as da
import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import codes, punched
from scipy.special import logsumexp, softmax

from gaussmix import GaussianMixture, Mixture, MomentMixture


def observed(truth, n, are_matrices=False, size=0.8):
    """Rows, their errors as `fit` takes them, and the same as covariances."""
    rng, d = np.random.default_rng(0), truth.n_features
    roots = size * (rng.normal(size=(n, d, d)) / d**0.5 if are_matrices else 2 * rng.random((n, d, 1)) * np.eye(d))
    X, covariances = truth.sample(n, 1)[0] + np.matvec(roots, rng.normal(size=(n, d))), roots @ roots.mT
    return X, covariances if are_matrices else np.einsum("nii->ni", roots), covariances


@pytest.mark.parametrize("are_matrices", [False, True])
@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize(("d", "gaps"), [(1, 0), (2, 0), (3, 0.3), (9, 0.2)])
def test_a_step_and_the_scores_match_the_formulas(d, gaps, kind, are_matrices):
    truth = Mixture.random(3, d, 2, 0, covariance_type=kind)
    X, errors, covariances = observed(truth, 70, are_matrices)
    X[:, 1:] = punched(X[:, 1:], gaps, 0)
    settings = {**oracle.start_at(truth, kind), "reg_covar": 0, "solver": "em", "tol": 0, "max_iter": 1}
    with pytest.warns(UserWarning, match="did not converge|degenerate|not determined"):
        model = GaussianMixture(**settings).fit(X, errors=errors)
    weights, means, spreads = oracle.deconvolution_step(truth, X, covariances)
    np.testing.assert_allclose(model.weights_, weights, rtol=1e-9)
    np.testing.assert_allclose(model.means_, means, atol=1e-9)
    np.testing.assert_allclose(
        model.covariances_, spreads if kind == "full" else np.einsum("kii->ki", spreads), atol=1e-9
    )
    logs = oracle.log_densities_with_errors(model.mixture_, X, covariances)
    np.testing.assert_allclose(model.score_samples(X, errors=errors), logsumexp(logs, axis=1), rtol=1e-10)
    np.testing.assert_allclose(model.predict_proba(X, errors=errors), softmax(logs, axis=1), atol=1e-10)
    assert model.bic(X, errors=errors) == pytest.approx(model.selection_["bic"][0])


@codes
def test_the_likelihood_never_falls_in_any_family(code):
    X, errors, _ = observed(Mixture.random(2, 3, 3, 0, covariance_type="full"), 300)
    model = GaussianMixture(2, covariance_type=code, init_params="kmeans", prior=None, random_state=0)
    assert np.diff(model.fit(X, errors=errors).lower_bounds_).min() > -1e-10


def test_the_true_widths_and_k_come_back_where_a_plain_fit_is_too_wide():
    truth = Mixture([0.6, 0.4], [[0, 0], [4, 1]], [[[0.3, 0.2], [0.2, 0.3]], [[0.2, 0], [0, 0.5]]])
    X, errors, _ = observed(truth, 30_000, size=0.6)
    model = GaussianMixture([1, 2, 3], random_state=0).fit(X, errors=errors)
    np.testing.assert_allclose(model.covariances_, truth.covariances, atol=0.025)
    assert (GaussianMixture(2, random_state=0).fit(X).mixture_.variances > truth.variances + 0.3).all()


def test_a_thin_relation_keeps_its_slope():
    X, errors, _ = observed(Mixture([1], [[0, 0]], [[[1, -8], [-8, 64.01]]]), 21, size=0.1)
    default, plain = (GaussianMixture(prior=prior).fit(X.round(2), errors=errors) for prior in ("auto", None))
    assert default.mixture_ == plain.mixture_ and not default.mixture_.fit_info["rounded_columns"]


def test_no_errors_give_the_ordinary_fit_and_infinite_ones_are_gaps(faithful):
    model, gappy = GaussianMixture(2, random_state=0), punched(faithful, 0.1, 0)
    for X, errors in (faithful, 0), (faithful, np.zeros((272, 2, 2))), (gappy, np.where(np.isnan(gappy), np.inf, 0)):
        assert model.fit(faithful, errors=errors).mixture_ == model.fit(X).mixture_
    np.testing.assert_allclose(model.fit(faithful, errors=1e-6).means_, model.fit(faithful).means_, rtol=1e-4)


def test_files_dask_and_the_command_line_agree_with_arrays(cli, monkeypatch):
    X, errors, _ = observed(Mixture.random(2, 2, 5, 0), 400)
    errors[:, 1] = 0
    pd.DataFrame({"x": X[:, 0], "x_err": errors[:, 0], "y": X[:, 1]}).to_csv("d.csv", index=False)
    model = GaussianMixture(2, random_state=0)
    expected, scores = model.fit(X, errors=errors).means_, model.score_samples(X, errors=errors)
    np.testing.assert_allclose(model.fit(da.from_array(X, 150), errors=errors).means_, expected, atol=1e-3)
    np.testing.assert_allclose(model.score_samples(da.from_array(X, 150), errors=errors).compute(), scores, atol=1e-3)
    for limit in 2**29, 0:
        monkeypatch.setattr("gaussmix.data.tables.reader.IN_MEMORY_BYTES", limit)
        np.testing.assert_allclose(model.fit("d.csv", errors={"x": "x_err"}).means_, expected, atol=1e-3)
        options = "-k 2 --covariance full --errors x=x_err -o m.json --report r.html --bootstrap 9"
        assert "true values" in cli("fit", "d.csv", *options.split())[1]
        cli("predict", "m.json", "d.csv", "-o", "p.csv")
        np.testing.assert_allclose(pd.read_csv("p.csv").log_density, scores, atol=1e-2)


def test_the_bootstrap_allows_for_the_errors():
    X, errors, _ = observed(Mixture([1], [0], [1]), 2000, size=1.0)
    model = GaussianMixture(random_state=0).fit(X, errors=errors)
    expected = (1 / (model.covariances_.item() + errors**2)).sum() ** -0.5
    assert model.bootstrap(X, 299, errors=errors).standard_errors["means"].item() == pytest.approx(expected, rel=0.15)
    with pytest.raises(ValueError, match="not the rows that were fitted"):
        model.bootstrap(X)


def spoilt(shape, place, value):
    errors = np.ones(shape) * (np.eye(2) if len(shape) == 3 else 1)
    errors[place] = value
    return errors


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"errors": spoilt((272, 2), (7, 1), -1)}, "Row 7 .* column 1: the error is -1"),
        ({"errors": spoilt((272, 2), (9, 0), np.nan)}, "Row 9 .* has no error"),
        ({"errors": spoilt((272, 2, 2), (3, 0, 1), 0.5)}, "Row 3 .* not a covariance"),
        ({"errors": spoilt((272, 2, 2), (4, [0, 1], [1, 0]), 2)}, "Row 4 .* not a covariance"),
        ({"errors": np.ones((271, 2))}, r"shape \(271, 2\), but needs \(272, 2\)"),
        ({"errors": {"x": "x_err"}}, "only of files"),
        ({"errors": 1, "window": (0, 100)}, "errors cannot be used with window"),
    ],
)
def test_bad_errors_are_named(faithful, known, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().fit(faithful, **known)


def test_what_would_ignore_errors_refuses_them(faithful):
    with pytest.raises(ValueError, match="partial_fit cannot go on"):
        GaussianMixture().fit(faithful, errors=0.1).partial_fit(faithful)
    with pytest.raises(ValueError, match="not supported on the GPU"):
        GaussianMixture(device="cuda").fit(faithful, errors=0.1)
    with pytest.raises(ValueError, match="cannot use errors"):
        MomentMixture(2, random_state=0).fit(faithful).bootstrap(faithful, 9, errors=0.1)


def test_labels_say_whose_errors_are_whose(faithful):
    table, model = pd.DataFrame(faithful, columns=["x", "y"]), GaussianMixture()
    expected = model.fit(table, errors=[0.1, 3]).mixture_
    for errors in pd.Series({"y": 3, "x": 0.1}), table.assign(x=0.1, y=3)[["y", "x"]]:
        assert model.fit(table, errors=errors).mixture_ == expected
    assert model.fit(table.assign(ey=3, ex=0.1), errors={"x": "ex", "y": "ey"}).mixture_ == expected
    np.testing.assert_allclose(
        model.fit(da.from_array(faithful), errors=[0.1, 3]).covariances_, expected.covariances, rtol=1e-4
    )
