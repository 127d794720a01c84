"""Extras stay with their rows, whatever the source and however the rows are read."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from gaussmix.data.inputs import as_rows
from gaussmix.data.rows.extras import RowsWithExtras
from gaussmix.data.tables.rows import FileRows

N = 3000
SHAPES = {"exposure": (), "bounds": (2,), "errors": (2, 2)}
NUMBERS = np.arange(float(N))  # The first column, by which a row is known wherever it turns up.
VALUES = np.column_stack([NUMBERS, np.where(NUMBERS % 11 == 0, np.nan, -NUMBERS)])
EXTRAS = {
    "exposure": np.where(NUMBERS % 7 == 0, np.nan, NUMBERS + 0.5),
    "bounds": NUMBERS[:, None] + [-1, 1],
    "errors": NUMBERS[:, None, None] + [[0.125, 0.25], [0.375, 0.625]],
}
WIDE = np.column_stack([VALUES, *(extra.reshape(N, -1) for extra in EXTRAS.values())])
WEIGHTS = NUMBERS % 4


@pytest.fixture(params=["array", "parquet", "csv", "dask"])
def form(request):
    return request.param


@pytest.fixture
def make(form, tmp_path, monkeypatch):
    """Makes rows with extras from a wide table, in a source of several blocks."""
    monkeypatch.setattr("gaussmix.data.tables.reader.IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("gaussmix.data.tables.pieces._PIECE_VALUES", 9000)

    def make(wide=WIDE, weights=None):
        if form in ("array", "dask"):
            source = as_rows(wide if form == "array" else da.from_array(wide, ((1, 0, 999, 2000), 4)), weights)
        else:
            frame, path = pd.DataFrame(wide, columns=list("abcdefghi")), tmp_path / f"rows.{form}"
            if form == "csv":
                frame.to_csv(path, index=False)
            else:
                frame.to_parquet(path, row_group_size=700, index=False)
            source = as_rows(path, weights, like=(list(frame), 9))
            assert isinstance(source, FileRows)
        return RowsWithExtras(source, SHAPES)

    return make


weightings = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


def numbers_of(part, extras=EXTRAS):
    """The numbers of the rows in a block or a sample, once their values and extras are checked."""
    numbers = part.values[:, 0].astype(int)
    np.testing.assert_array_equal(part.values, VALUES[numbers], strict=True)
    assert list(part.extras) == list(SHAPES)
    for name, extra in part.extras.items():
        np.testing.assert_array_equal(extra, extras[name][numbers], strict=True)
        assert extra.flags.c_contiguous and not extra.flags.writeable
    return numbers


@weightings
def test_reduce(make, weights):
    rows = make(weights=weights)
    (blocks,) = rows.reduce(lambda block: ([block],), 1e5)
    assert len(blocks) > 1 and (rows.n_rows, rows.n_columns) == (N, 2) and rows.names in (None, ("a", "b"))
    np.testing.assert_array_equal(np.concatenate(list(map(numbers_of, blocks))), NUMBERS)
    assert all(block.start == block.values[0, 0] for block in blocks)
    if weights is not None:
        np.testing.assert_array_equal(np.concatenate([block.weights for block in blocks]), weights)


@weightings
@pytest.mark.parametrize("name", SHAPES)
def test_map(make, weights, name):
    expected = EXTRAS[name].reshape(N, -1)
    found = make(weights=weights).map(
        lambda block: block.extras[name].reshape(block.n_rows, -1), 1e5, expected.shape[1:], np.float64
    )
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def test_map_gives_a_matrix_for_each_row(make):
    found = make().map(lambda block: block.extras["errors"], 1e5, (2, 2), np.float64)
    np.testing.assert_array_equal(np.asarray(found), EXTRAS["errors"], strict=True)


@weightings
def test_extras_may_be_infinite_except_in_a_file(make, form, weights):
    wide = WIDE.copy()
    wide[::2, 3], wide[::3, 4] = -np.inf, np.inf
    if form in ("parquet", "csv"):
        with pytest.raises(ValueError, match="finite"):
            _ = make(wide, weights).survey
        return
    rows, extras = make(wide, weights), EXTRAS | {"bounds": wide[:, 3:5]}
    assert rows.reduce(lambda block: (len(numbers_of(block, extras)),), 1e5) == (N,)
    found = rows.map(lambda block: block.extras["bounds"], 1e5, (2,), np.float64)
    np.testing.assert_array_equal(np.asarray(found), extras["bounds"])
    for size in 500, N:
        assert len(numbers_of(rows.sample(size, np.random.default_rng(0)), extras)) == min(size, rows.survey.n_used)


@weightings
def test_a_sample_of_all_the_rows(make, weights):
    sample = make(weights=weights).sample(N, np.random.default_rng(0))
    counted = np.ones(N) if weights is None else weights
    assert sample.is_complete
    np.testing.assert_array_equal(numbers_of(sample), np.flatnonzero(counted))
    np.testing.assert_array_equal(sample.weights, counted[counted > 0])


@weightings
def test_samples_of_some_of_the_rows(make, weights):
    rows, rng = make(weights=weights), np.random.default_rng(0)
    for size in 600, 100:  # A file or Dask serves the second from a sample that it kept.
        sample = rows.sample(size, rng)
        numbers = numbers_of(sample)
        assert len(numbers) == size and not sample.is_complete and (sample.weights == 1).all()
        assert numbers.mean() == pytest.approx(N / 2, rel=0.02)
        assert weights is None or weights[numbers].all()


@weightings
def test_only_values_count_as_gaps_and_blank_rows_take_their_extras_with_them(make, weights):
    wide = WIDE.copy()
    wide[1::5, :2] = np.nan
    rows = make(wide, weights)
    assert (rows.survey.n_blank, rows.survey.n_partial) == (N // 5, np.sum((NUMBERS % 11 == 0) & (NUMBERS % 5 != 1)))
    for size in 500, N:
        assert (numbers_of(rows.sample(size, np.random.default_rng(0))) % 5 != 1).all()


def test_an_infinite_value_is_still_refused(make):
    wide = WIDE.copy()
    wide[2500, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinity, first in row 2500, column 1|(row 2501|line 2502), column 'b'"):
        make(wide).require_observations()


@pytest.mark.parametrize("shape", [(3, 3), (10,)])
def test_extras_must_leave_a_column_of_values(shape):
    with pytest.raises(ValueError, match="has only 9"):
        RowsWithExtras(as_rows(WIDE), {"errors": shape})
