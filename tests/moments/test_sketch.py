"""Sketches add up, and can be saved."""

import copy

import numpy as np
import pytest

from gaussmix import Mixture, MomentMixture, Sketch, metrics


def test_shards_add_up_and_refit_without_the_data(tmp_path):
    truth = Mixture.random(4, 3, 4, 0)
    X = truth.sample(9000, 0)[0]
    empty = Sketch.design(X[:2000], 6, 0)
    whole, merged = (
        copy.copy(empty).update(X),
        sum(copy.copy(empty).update(shard) for shard in np.split(X, [0, 1, 4000])),
    )
    np.testing.assert_allclose(merged.moments, whole.moments, rtol=1e-12)
    assert (empty.n_samples, merged.n_samples) == (0, 9000)
    merged.save(tmp_path / "s.json")
    loaded = Sketch.load(tmp_path / "s.json")
    assert np.array_equal(loaded.moments, merged.moments) and (loaded + merged).n_samples == 18000
    bare = Sketch(empty.centers, empty.scales).update(X)
    for sketch, asked in (loaded, 4), (loaded, "auto"), (bare, 4):
        assert metrics.recovery_rate(truth, fit := MomentMixture(asked, random_state=0).fit_sketch(sketch)) == 1
        assert fit.n_components_ == 4


def test_a_refused_update_changes_nothing():
    sketch = Sketch([[0, 0]], 1).update([[0, 0]])
    with pytest.raises(ValueError, match="missing values"):
        sketch.update([[1, 1], [np.nan, 0]])
    assert sketch.n_samples == 1 and sketch.moments[0] == 1


def test_a_saved_sketch_gives_the_same_fit(tmp_path):
    X = Mixture.random(3, 2, 4, 0).sample(6000, 0)[0]
    X[:600] = np.random.default_rng(0).uniform(-40, 40, (600, 2))
    fit = MomentMixture(3, random_state=0).fit(X)
    fit.sketch_.save(tmp_path / "s.json")
    again = MomentMixture(3).fit_sketch(Sketch.load(tmp_path / "s.json"))
    np.testing.assert_allclose(again.score_samples(X), fit.score_samples(X))
