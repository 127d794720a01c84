"""MomentMixture's streams and errors."""

import numpy as np
import pytest
from oracle import groups

from gaussmix import CoverageWarning, Mixture, MomentMixture, Sketch, metrics
from gaussmix.data.inputs import as_rows


def test_partial_fit_sketches_every_row():
    truth = Mixture.random(3, 2, 4, 0)
    X, fit = truth.sample(20_000, 0)[0], MomentMixture(3, random_state=0)
    for batch in np.split(X, [300, 1000, 9000, 9001]):
        fit.partial_fit(batch)
    np.testing.assert_allclose(fit.sketch_.moments, Sketch(fit.sketch_.centers, fit.sketch_.scales).update(X).moments)
    assert metrics.parameter_distance(truth, fit) < 0.003


def test_a_stream_that_moves_out_of_cover_is_reported():
    fit = MomentMixture(2, random_state=0).partial_fit(groups(0, [[0, 0], [6, 0]], [2500, 2500])[0])
    with pytest.warns(CoverageWarning, match="may not cover"):
        fit.partial_fit(groups(0, [[0, 60]], [1000])[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Sketch([0, 1], 1) + Sketch([0, 2], 1), "different test functions"),
        (lambda: Sketch([0, 1], [1, -1]), "positive"),
        (lambda: MomentMixture().fit_sketch(Sketch([0, 1], 1)), "empty"),
        (lambda: MomentMixture(2, test_functions=([0, 1], 1)).fit(np.arange(9)), "too few"),
        (lambda: MomentMixture(test_functions=([1e6] * 5, 1)).fit(np.arange(9)), "No test function is near"),
        (lambda: MomentMixture(test_functions="per_point").fit(np.arange(50_001)), "limited to 50,000 rows"),
        (lambda: MomentMixture(20, covariance_type="full").fit(np.zeros((99, 40))), "limited to"),
        (lambda: MomentMixture(solver="newton").fit(np.arange(9)), "solver must be"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("n", [1000, 10_000])
@pytest.mark.parametrize("functions", ["auto", "multiscale"])
def test_outliers_are_named_and_a_saved_model_keeps_them(n, functions, tmp_path):
    X = groups(0, [[0, 0], [6, 0]], [n // 2, n // 2])[0]
    X[: n // 10] = np.random.default_rng(0).uniform(-40, 40, (n // 10, 2))
    fit = MomentMixture(2, test_functions=functions, random_state=0).fit(X)
    is_out = fit.outlier_probability(X) > 0.5
    assert is_out[: n // 10].mean() > 0.9 and is_out[n // 10 :].mean() < 0.01
    fit.mixture_.save(tmp_path / "m.json")
    loaded = Mixture.load(tmp_path / "m.json")
    assert np.array_equal(loaded._with_noise.noise_probabilities(as_rows(X)), fit.outlier_probability(X))


def test_the_family_is_chosen_unless_the_procedure_is_the_published_one(faithful):
    assert MomentMixture(2, random_state=0).fit(faithful).covariance_type_ == "full"
    for published in {"solver": "alternating"}, {"test_functions": "per_point"}:
        assert MomentMixture(2, random_state=0, **published).fit(faithful).covariance_type_ == "spherical"


def test_a_wild_row_that_the_pilot_missed_is_named():
    X = groups(0, [[0, 0], [6, 0]], [3000, 3000])[0]
    sketch = Sketch.design(X[1::2], 2, random_state=0)
    X[0] = 1e6
    fit = MomentMixture(2).fit_sketch(sketch.update(X))
    assert np.flatnonzero(fit.outlier_probability(X) > 0.5).tolist() == [0]
