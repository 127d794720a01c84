"""Dask frames whose order changes each time they are computed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from gaussmix import GaussianMixture


def reordered(how):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 4000)
    frame = pd.DataFrame({"x": x, "w": 1.0 + 99 * (x > 8), "key": rng.integers(500, size=4000)})
    lazy, keys = dd.from_pandas(frame, npartitions=8), dd.from_pandas(pd.DataFrame({"key": range(500)}), npartitions=7)
    ways = {"shuffle": lambda: lazy.shuffle("key"), "set_index": lambda: lazy.set_index("key")}
    return frame, ways.get(how, lambda: lazy.merge(keys, on="key"))()[["x", "w"]]


@pytest.mark.parametrize("how", ["shuffle", "set_index", "merge"])
def test_a_reordered_dask_frame_keeps_its_weights_and_predictions_on_their_rows(how):
    frame, lazy = reordered(how)
    for rows, weights in (lazy, "w"), (lazy[["x"]], lazy.w):
        model = GaussianMixture(random_state=0).fit(rows, sample_weight=weights)
        assert model.means_.item() == pytest.approx(np.average(frame.x, weights=frame.w))
    scored = lazy.assign(score=model.score_samples(lazy[["x"]])).compute()
    np.testing.assert_allclose(scored.score, model.score_samples(scored[["x"]]))
    assert len(model.fit_predict(lazy, sample_weight="w").compute()) == 4000
    assert model.predict_proba(lazy[["x"]]).compute().shape == (4000, 1)


def test_separate_weights_for_a_reordered_frame_are_refused():
    frame, lazy = reordered("shuffle")
    rows, unshuffled = lazy[["x"]], dd.from_pandas(frame.w, npartitions=8)
    pairs = [(rows, frame.w.to_numpy()), (rows, unshuffled), (rows.values, lazy.w.values), (rows.values, frame.w)]
    for rows, weights in pairs:
        with pytest.raises(ValueError, match="order changes each time"):
            GaussianMixture().fit(rows, sample_weight=weights)
