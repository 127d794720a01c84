"""Encodings, dialects, workbooks and folders: every line is used or reported, and output lines up with input."""

import csv
import io
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from gaussmix import FileNotice, GaussianMixture, Mixture
from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.reader import Files

FRAME = pd.read_csv(ROOT / "examples/faithful.csv")
NOTES = ["x", "", "a, b", "a; b", 'say "hi"', '12" pipe', '"', "two\nlines", "café €", "tab\there", " padded "]


def values(path, **options):
    return Files([path], TextOptions(**options)).choose().rows().values


@pytest.fixture
def predict(cli):
    def run(*data):
        Mixture([0.5, 0.5], [[2], [4]], [1, 1], ["eruptions"]).save("model.json")
        status, out, err = cli("predict", "model.json", *data)
        assert status == 0, err
        return pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False), err

    return run


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    width=st.integers(1, 4),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    has_notes=st.booleans(),
    by_pandas=st.booleans(),
)
def test_any_dialect_gives_the_numbers_written(
    seed, width, delimiter, ending, quoting, encoding, has_notes, by_pandas, predict
):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([12, 90, 1300]))
    X = (rng.normal(3, 5, (n, width)) * 10.0 ** rng.integers(3, size=width)).round(2)
    X[1:][rng.random((n - 1, width)) < rng.choice([0, 0.1])] = np.nan
    frame = pd.DataFrame(X, columns=["eruptions", "durée", "b c", "Preis (€)"][:width])
    if has_notes:
        notes = [note for note in NOTES if "\n" in ending or "\n" not in note]  # Otherwise csv would not quote it.
        frame.insert(rng.integers(width + 1), "note", ["x", *rng.choice(notes, n - 1)])
    dialect = {"lineterminator": ending, "quoting": quoting}
    if by_pandas:
        mark = "," if delimiter != "," and seed % 2 and frame.shape[1] > 1 else "."
        frame.to_csv("t.csv", sep=delimiter, decimal=mark, index=False, encoding=encoding, **dialect)
    else:
        with Path("t.csv").open("w", newline="", encoding=encoding) as file:
            rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
            csv.writer(file, delimiter=delimiter, **dialect).writerows([list(frame), *rows])
    files = Files(["t.csv"]).choose()
    assert files.names == tuple(frame.drop(columns="note", errors="ignore"))
    np.testing.assert_array_equal(files.rows().values, X)
    written, _ = predict("t.csv")
    assert (written.component != "").tolist() == np.isfinite(X[:, 0]).tolist()
    if has_notes:
        assert written.note.str.strip().tolist() == frame.note.str.strip().tolist()


@pytest.mark.parametrize("row", [5, 2500])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(row, tmp_path):
    notes = ['"' if i in (row, row + 100) else "x" for i in range(2720)]
    lines = [f"{a},{b},{note}\n" for (a, b), note in zip(np.tile(FRAME, (10, 1)), notes, strict=True)]
    (tmp_path / "t.csv").write_text("a,b,note\n" + "".join(lines))
    with pytest.raises(ValueError, match=f"line {row + 2}: a quote opens"):
        values(tmp_path / "t.csv")


@pytest.mark.parametrize("title", ['"two\nlines"', '"unclosed\n'])
def test_skipped_lines_may_hold_anything(title, tmp_path):
    (tmp_path / "t.csv").write_text(f"{title}\n{FRAME.to_csv(index=False)}")
    assert np.array_equal(values(tmp_path / "t.csv", skip=2), FRAME)


def test_odd_cells_come_back_as_they_were(predict):
    cells = ["  padded", '5" pipe', "12 Main St,\n5, London", *"abcdefgh"]
    rows = (f'{i}.5,"{cell}"' if "\n" in cell else f"{i}.5,{cell}" for i, cell in enumerate(cells))
    Path("t.csv").write_text("eruptions,note\n" + "\n".join(rows))
    assert predict("t.csv")[0].note.tolist() == cells


def test_files_of_different_types_keep_their_cells(predict):
    pd.DataFrame({"eruptions": [2.0], "t": [2**60 + 1]}).to_parquet("a.parquet")
    pd.DataFrame({"eruptions": [4.0], "t": [0.5]}).to_parquet("b.parquet")
    assert predict("a.parquet", "b.parquet")[0].t.tolist() == [str(2**60 + 1), "0.5"]


def test_whole_measurements_are_not_taken_for_row_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("a,,NO\n" + "".join(f"{i}.5,{i % 3},{7 * i}\n" for i in range(20)) + "inf,1,3\n")
    found = values(tmp_path / "t.csv", missing=("inf",))
    assert found.shape == (21, 3) and np.isnan(found[-1, 0])


def test_numbers_that_a_workbook_holds_as_text_are_not_guessed(tmp_path):
    pd.DataFrame({"a": [1.5, 2.25, 3], "b": ["10,130", "15,640", "2,500"]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match="10,130"):
        values(tmp_path / "t.xlsx")
    assert values(tmp_path / "t.xlsx", decimal=",")[0].tolist() == [1.5, 10.13]


def test_any_codec_can_be_named(tmp_path):
    FRAME.set_axis(["время", "ожидание"], axis=1).to_csv(path := tmp_path / "t.csv", index=False, encoding="cp1251")
    assert Files([path], TextOptions(encoding="cp1251")).choose().names == ("время", "ожидание")
    for name, message in ("utf-8", "is not utf-8 text"), ("klingon", "name of a Python codec"):
        with pytest.raises(ValueError, match=message):
            values(path, encoding=name)


def test_a_workbook_gives_its_first_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        FRAME.assign(day=pd.Timestamp("1985-08-01")).to_excel(book, sheet_name="geyser", startrow=2)
        FRAME[:9].to_excel(book, sheet_name="other")
    assert np.array_equal(values(path), FRAME) and "Read 'geyser', the first sheet" in Files([path]).notes[0]


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("t.csv", FRAME.to_feather, "Feather"),
        ("t.dta", FRAME.to_stata, "Stata"),
        ("t.sav", lambda path: path.write_bytes(b"$FL2@(#) IBM SPSS"), "SPSS"),
        ("t.zip", FRAME.to_csv, "zip"),
    ],
)
def test_other_formats_are_named(name, save, message, tmp_path):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        values(tmp_path / name)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.npy"])
def test_a_missing_code_is_a_number_in_any_format(name, tmp_path):
    frame, path = FRAME.astype("float32").mask(FRAME == 96, -999).mask(FRAME == 94, -99.9), tmp_path / name
    {".csv": frame.to_csv, ".parquet": frame.to_parquet}.get(path.suffix, lambda path: np.save(path, frame))(path)
    assert np.isnan(values(path, missing=("-999", "-99.9"))).sum() == 2


def test_blank_lines_of_one_column_are_rows(predict):
    Path("~t.csv").write_text("eruptions\n" + "".join("\n" if i % 10 == 3 else f"{i / 7}\n" for i in range(50)))
    assert (predict("~t.csv")[0].component == "").tolist() == [i % 10 == 3 for i in range(50)]


def test_saved_indexes_are_not_fitted(tmp_path):
    repeated = pd.concat([FRAME[:100], FRAME[100:].reset_index(drop=True)])
    repeated.to_parquet(tmp_path / "a.parquet")
    repeated.set_axis(pd.Index(np.arange(272) / 3, name="time")).to_parquet(tmp_path / "b.parquet")
    dd.from_pandas(repeated, 1, sort=False).to_parquet(tmp_path / "c")
    for name in "a.parquet", "b.parquet", "c":
        assert np.array_equal(values(tmp_path / name), FRAME)


def test_every_fitted_column_is_named_and_doubtful_ones_are_pointed_out(cli):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 15))).add_prefix("x")
    frame.assign(when=[1999, 2008] * 30, label=[1, 2, 3] * 20).to_csv("t.csv", index=False)
    _, _, err = cli("fit", "t.csv", "-k", 1, "--covariance", "diag")
    assert "x14, when, label." in err and "when (years?), label (labels or codes?)" in err
    with pytest.warns(FileNotice, match="labels or codes"):
        GaussianMixture(covariance_type="diag").fit("t.csv")


def test_a_folder_is_read_as_its_writer_means_it(predict):
    for i, part in enumerate(np.array_split(np.arange(272), 12)):
        folder = Path("parts", "site=" + ("A", "b%2Fc")[i > 0])
        folder.mkdir(parents=True, exist_ok=True)
        FRAME.iloc[part].to_parquet(folder / f"part.{i}.parquet", index=False)
    Path("parts/_temporary").mkdir()
    FRAME.to_parquet("parts/_temporary/part.0.parquet")
    written, _ = predict("parts")
    assert np.array_equal(values("parts"), FRAME) and np.array_equal(values("parts/site*/*.parquet"), FRAME)
    assert written.site.tolist() == ["A"] * 23 + ["b/c"] * 249
    assert written.eruptions.astype(float).tolist() == FRAME.eruptions.tolist()


def test_a_parquet_file_of_one_large_row_group(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(130_000, 256))).add_prefix("x")
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert np.array_equal(values(path), frame)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_text_that_a_spreadsheet_would_run_stays_text(name, predict, cli):
    run, kept = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =x"], ["-5", "-1.5e3", "+7%", "@home", "007", "-", "a=b", "-inf"]
    frame = pd.DataFrame({"eruptions": -1.5, "=name": run + kept})
    frame.to_csv(name, index=False) if name == "t.csv" else frame.to_parquet(name)
    written, err = predict(name)
    assert written["'=name"].tolist() == ["'" + cell for cell in run] + kept and err.count("apostrophe") == 1
    assert set(written.eruptions) == {"-1.5"}
    assert "apostrophe" not in cli("predict", "model.json", name, "-o", "out.parquet")[2]
    assert pd.read_parquet("out.parquet")["=name"].tolist() == run + kept
