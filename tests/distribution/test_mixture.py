"""The distribution and its file."""

import json
import pickle

import numpy as np
import pytest
from helpers import FIXTURES, kinds
from hypothesis import given
from hypothesis import strategies as st
from oracle import matrices
from scipy.stats import norm

from gaussmix import GaussianMixture, Mixture, MomentMixture, Sketch, metrics

TWO = Mixture([0.7, 0.3], [0, 6], [1, 1])


def test_reference_values():
    assert TWO.cdf(1) == pytest.approx(0.588941, abs=5e-7)
    assert TWO.ppf(0.95) == pytest.approx(6.967422, abs=5e-7)
    assert TWO.sf(26) == pytest.approx(0.3 * norm.sf(20), rel=1e-12, abs=0)
    assert TWO.cdf(-20) == pytest.approx(0.7 * norm.cdf(-20), rel=1e-12, abs=0)
    np.testing.assert_equal(TWO.ppf([[0, 1], [np.nan, 2]]), [[-np.inf, np.inf], [np.nan, np.nan]])
    np.testing.assert_allclose([TWO.mean().item(), TWO.cov().item()], [1.8, 1 + 0.21 * 36])


@given(seed=st.integers(0, 999), k=st.integers(1, 6), spread=st.sampled_from([0.1, 5, 1e3]))
def test_ppf_inverts_cdf_in_both_tails(seed, k, spread):
    rng = np.random.default_rng(seed)
    mixture = Mixture(rng.dirichlet([0.5] * k), spread * rng.normal(size=k), 10 ** rng.uniform(-4, 4, k))
    q = np.concatenate([rng.random(200), 10 ** -rng.uniform(0, 290, 100), np.cumsum(mixture.weights)[:-1] * 0.999999])
    np.testing.assert_allclose(mixture.cdf(mixture.ppf(q)), q, rtol=1e-8)
    upper = 1 - 10 ** -rng.uniform(1, 15, 50)
    np.testing.assert_allclose(mixture.sf(mixture.ppf(upper)), 1 - upper, rtol=1e-8)


@kinds
def test_samples_are_independent_and_have_the_right_moments(kind):
    mixture = Mixture.random(3, 3, 3, 0, covariance_type=kind)
    X, labels = mixture.sample(200_000, 0)
    np.testing.assert_allclose(X.mean(axis=0), mixture.mean(), atol=0.03)
    np.testing.assert_allclose(np.cov(X.T), mixture.cov(), atol=0.08)
    np.testing.assert_allclose([np.cov(X[labels == c].T) for c in range(3)], matrices(mixture), atol=0.04)
    np.testing.assert_allclose(np.bincount(labels[:2000]) / 2000, mixture.weights, atol=0.05)
    assert np.array_equal(mixture.sample(5, 1)[0], mixture.sample(5, 1)[0]) and mixture.sample(0)[0].shape == (0, 3)


@kinds
@pytest.mark.parametrize("d", [1, 2])
def test_a_long_sample_never_repeats_itself_and_ignores_the_number_of_threads(kind, d):
    X = Mixture.random(3, d, 4, 0, covariance_type=kind).sample(600, 0)[0]
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    (rows, labels), other = (model.set_params(n_jobs=n_jobs).sample(300_000) for n_jobs in (1, 3))
    assert np.array_equal(rows, other[0]) and np.array_equal(labels, other[1])
    assert len(np.unique(rows)) == rows.size and abs(np.corrcoef(labels[1:], labels[:-1])[0, 1]) < 0.01
    np.testing.assert_allclose([rows[labels == c].var(axis=0) for c in range(3)], model.mixture_.variances, rtol=0.03)


@kinds
def test_conditional_times_marginal_is_the_joint(kind):
    plain = Mixture.random(4, 4, 2, 0, covariance_type=kind)
    mixture = Mixture(plain.weights, plain.means, plain.covariances, list("abcd"))
    for x in mixture.sample(5, 0)[0] * [[1], [1], [1], [5], [40]]:
        rest = mixture.conditional({"d": x[3], 1: x[1]})
        assert rest.feature_names == ("a", "c")
        assert rest.logpdf([x[[0, 2]]]) + mixture.marginal(["d", "b"]).logpdf([x[[3, 1]]]) == pytest.approx(
            mixture.logpdf([x])
        )


def test_conditionals_and_marginals_match_monte_carlo():
    mixture = Mixture.random(3, 2, 2, 0, covariance_type="full")
    X = mixture.sample(500_000, 0)[0]
    near, conditional = X[np.abs(X[:, 0] - 0.5) < 0.05, 1], mixture.conditional({0: 0.5})
    np.testing.assert_allclose(conditional.cdf(np.quantile(near, [0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], atol=0.015)
    np.testing.assert_allclose(mixture.marginal(1).ppf([0.05, 0.6]), np.quantile(X[:, 1], [0.05, 0.6]), atol=0.02)


def test_a_mixture_is_immutable():
    means = np.array([0.0, 6.0])
    mixture = Mixture([0.7, 0.3], means, [1, 1])
    means[0] = 5
    copied = pickle.loads(pickle.dumps(mixture))
    assert copied == mixture == TWO and hash(copied) == hash(TWO)
    with pytest.raises(ValueError, match="read-only"):
        copied.means[0] = 1
    with pytest.raises(AttributeError):
        mixture.weights = [0.5, 0.5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Mixture([0.5, 0.6], [0, 1], [1, 1]), "sum to 1"),
        (lambda: Mixture([1], [0, 1], [1]), "means must have shape"),
        (lambda: Mixture([1], [[0, 1]], [[1, 1, 1]]), "covariances must have shape"),
        (lambda: Mixture([1], [0], [-1]), "positive"),
        (lambda: Mixture([1], [np.nan], [1]), "finite"),
        (lambda: Mixture([1], [[0, 0]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: Mixture([1], [[0, 0]], [[[1, 0.5], [0, 1]]]), "symmetric"),
        (lambda: Mixture([1], [[0, 0]], [1], ["a", "a"]), "different strings"),
        (lambda: Mixture([1], [[0, 0]], [1]).cdf(0), "marginal"),
        (lambda: TWO.marginal("x"), "no column 'x'"),
        (lambda: TWO.conditional({0: 1}), "at least one column free"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@kinds
def test_files_round_trip_exactly(kind, tmp_path):
    plain = Mixture.random(3, 2, 3, 0, covariance_type=kind)
    mixture = Mixture(plain.weights, plain.means, plain.covariances, ["é", '"'])
    mixture.save(tmp_path / "m.json")
    loaded = Mixture.load(tmp_path / "m.json")
    assert loaded == mixture and loaded.covariances.shape == mixture.covariances.shape


def test_version_1_files_open(faithful):
    mixture = Mixture.load(FIXTURES / "mixture-v1.json")
    assert mixture.feature_names == ("eruptions", "waiting") and mixture.fit_info["n_rows"] == 272
    assert mixture.logpdf([[3.6, 79]])[0] == pytest.approx(-4.6368, abs=1e-4)
    sketch = Sketch.load(FIXTURES / "sketch-v1.json")
    assert sketch.n_samples == 272
    np.testing.assert_allclose(sketch.moments, Sketch(sketch.centers, sketch.scales).update(faithful).moments)
    assert metrics.centroid_index(mixture, MomentMixture(2, covariance_type="full").fit_sketch(sketch)) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "newer.*Upgrade"),
        ({"noise": {"share": 2, "log_widths": [0, 0], "depth": 0}}, "damaged.*noise"),
        ({"version": None}, "damaged"),
        ({"format": "other"}, "not a gaussmix mixture"),
        ({"weights": [0.5, 0.6]}, "damaged.*sum to 1"),
        ({"means": "none"}, "damaged"),
        ({"fit": 3}, "damaged"),
    ],
)
def test_damaged_and_newer_files_are_refused(change, message, tmp_path):
    text = (FIXTURES / "mixture-v1.json").read_text()
    (tmp_path / "changed.json").write_text(json.dumps(json.loads(text) | change))
    (tmp_path / "cut.json").write_text(text[:200])
    with pytest.raises(ValueError, match=f"changed.json.*{message}"):
        Mixture.load(tmp_path / "changed.json")
    with pytest.raises(ValueError, match=r"cut\.json.*damaged"):
        Mixture.load(tmp_path / "cut.json")


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "m.json"
    TWO.save(path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*m\.json"):
        Mixture([1], [0], [1]).save(path)
    assert Mixture.load(path) == TWO and list(tmp_path.iterdir()) == [path]


def test_reference_responsibilities():
    shares = Mixture([0.5, 0.5], [0, 10], [1, 1]).responsibilities([5, 4])
    assert shares[0].tolist() == [0.5, 0.5]
    assert shares[1, 0] == pytest.approx(0.9999546021312976, abs=1e-9)
