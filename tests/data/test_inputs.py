"""Data as it comes: containers, nulls and columns."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fit
from oracle import log_density

from gaussmix import GaussianMixture


def test_every_container_gives_the_same_fit(faithful, tmp_path):
    columns = {"a": faithful[:, 0], "b": faithful[:, 1].astype(int)}
    np.save(tmp_path / "x.npy", faithful)
    expected = fit(faithful).means_
    arrays = (
        faithful.tolist(),
        np.asfortranarray(faithful),
        faithful.repeat(2, axis=1)[:, ::2],
        faithful.astype(">f8"),
        np.load(tmp_path / "x.npy", mmap_mode="r"),
    )
    for X in arrays:
        assert np.array_equal(fit(X).means_, expected)
    for X in pd.DataFrame(columns), pl.DataFrame(columns), pl.LazyFrame(columns), pa.table(columns):
        model = fit(X)
        assert np.array_equal(model.means_, expected) and model.feature_names_in_.tolist() == ["a", "b"]


def test_one_dimensional_input_is_scalar_observations(faithful):
    expected = fit(faithful[:, :1])
    for x in faithful[:, 0], list(faithful[:, 0]), pd.Series(faithful[:, 0]), pl.Series(faithful[:, 0]):
        assert np.array_equal(fit(x).predict(x), expected.predict(faithful[:, :1]))


def test_every_kind_of_null_is_a_gap(faithful):
    X = np.where(np.random.default_rng(0).random(faithful.shape) < 0.2, np.nan, faithful)
    expected = fit(X)
    masked = np.ma.masked_equal(np.nan_to_num(X, nan=-999), -999)
    nullable = pd.DataFrame(X, columns=["a", "b"]).astype({"a": "Float64", "b": "Int64"})
    for other in masked, nullable, pl.from_pandas(nullable), pa.Table.from_pandas(nullable):
        assert np.array_equal(fit(other).means_, expected.means_)
    info = expected.mixture_.fit_info
    assert info["n_blank_rows"] == np.isnan(X).all(axis=1).sum() == 272 - info["n_rows"] > 0
    assert expected.log_likelihood_ == pytest.approx(log_density(expected.mixture_, X).sum())
    assert expected.bic(X) == pytest.approx(expected.bic(X[~np.isnan(X).all(axis=1)]))


def test_wrong_columns_are_refused_at_predict_time(faithful):
    frame = pd.DataFrame(faithful, columns=["a", "b"])
    model = fit(frame)
    cases = (
        (frame[["b", "a"]], "same order"),
        (frame.rename(columns={"b": "c"}), "missing:\n- b"),
        (faithful[:, :1], "1 features"),
        ([[0, np.inf]], "infinity"),
    )
    for X, message in cases:
        for method in model.predict, model.score, model.mixture_.logpdf:
            with pytest.raises(ValueError, match=message):
                method(X)


def test_an_object_column_may_have_gaps_but_no_text():
    frame = pd.DataFrame({"a": pd.Series([1, None, Decimal(3), pd.NA], dtype=object)})
    assert GaussianMixture().fit(frame).means_.item() == pytest.approx(2)
    with pytest.raises(ValueError, match="Column 'a' holds"):
        GaussianMixture().fit(frame.fillna("007"))
