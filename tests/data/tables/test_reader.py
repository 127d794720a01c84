"""Files as people save them give the clean file's numbers, or a message that says what is wrong."""

import csv
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

from gaussmix import FileNotice, GaussianMixture, Mixture
from gaussmix.data.tables import reader
from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.reader import Files

CLEAN = (ROOT / "examples/faithful.csv").read_text()
HEADER, *BODY = CLEAN.splitlines()


def lines(header, body):
    return "\n".join([*header, *body]) + "\n"


def read(tmp_path, content, **options):
    path = tmp_path / "data[1]'s.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    files = Files([path], TextOptions(**options)).choose()
    return files, files.rows().values


NAMED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": lines([], ["".join(f"{cell:>12}" for cell in line.split(",")) for line in CLEAN.splitlines()]),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas, spaces": CLEAN.replace(",", " ").replace(".", ","),
    "decimal commas, quoted": lines([HEADER], ['"{}",{}'.format(*line.split(",")).replace(".", ",") for line in BODY]),
    "all quoted": lines([], ['"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()]),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "crlf and then cr": CLEAN.replace("\n", "\r").replace("\r", "\r\n", 50),
    "crlf title": "Old Faithful\r\n" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "two odd quotes": lines(
        [f"{HEADER},note"], [line + (',"12\\" pipe"' if i in (5, 200) else ",x") for i, line in enumerate(BODY)]
    ),
    "quotes in the title": '"Old" Faithful\n' + CLEAN,
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "customer ids": lines(["CustomerID," + HEADER], [f"{7 * i + 1000},{line}" for i, line in enumerate(BODY)]),
    "a count by any name": lines([HEADER + ",subject"], [f"{line},{i + 1}" for i, line in enumerate(BODY)]),
    "an index that repeats": lines(["," + HEADER], [f"{i % 100},{line}" for i, line in enumerate(BODY)]),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Old Faithful, August 1985\nExported 2020-01-02\n\n" + CLEAN,
    "title with a comma": "Old Faithful, Yellowstone National Park\n" + CLEAN,
    "padded title": "Old Faithful,\n,\n" + CLEAN,
    "units": lines([HEADER, "min,min"], BODY),
    "empty rows": lines(["", HEADER, ""], [*BODY[:9], "", ",", "  ", *BODY[9:], "", ","]),
    "padded cells": CLEAN.replace(",", " ,  ").replace("\n", " \n "),
    "mixed line endings": CLEAN.replace("0\n", "0\r\n"),
    "trailing commas below the header": lines([HEADER], [line + "," for line in BODY]),
    "settings above": "Temperature,25\nSite,north\n" + CLEAN,
    "empty first rows": lines([f"id,{HEADER},note", "p,NA,NA,x", "q,,,y"], [f"r,{line},z" for line in BODY]),
    "optional notes": lines([f"{HEADER},note", BODY[0] + ",rain"], BODY[1:]),
    "lists in a text column": lines(
        ["t\teruptions\twaiting"], ["1,22,333,4,55\t" + line.replace(",", "\t") for line in BODY]
    ),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "pandas index": lines(["," + HEADER], [f"{i},{line}" for i, line in enumerate(BODY)]),
    "R write.csv": lines(['"",' + HEADER], [f'"{i + 1}",{line}' for i, line in enumerate(BODY)]),
    "R write.table": lines(
        ['"eruptions" "waiting"'], [f'"{i + 1}" {line.replace(",", " ")}' for i, line in enumerate(BODY)]
    ),
    "text and codes": lines([f"note,{HEADER},site"], [f'"a, b\nc",{line},{i % 9:03}' for i, line in enumerate(BODY)]),
}


@pytest.mark.parametrize("form", NAMED)
def test_every_form_gives_the_clean_numbers(form, tmp_path, faithful):
    files, values = read(tmp_path, NAMED[form])
    assert files.names == ("eruptions", "waiting")
    assert np.array_equal(values[~np.isnan(values).all(axis=1)], faithful)


@pytest.mark.parametrize("form", ["clean", "tabs", "spaces", "decimal commas", "aligned"])
def test_a_header_is_optional(form, tmp_path, faithful):
    files, values = read(tmp_path, NAMED[form].split("\n", 1)[1])
    assert files.names is None and np.array_equal(values, faithful)


@pytest.mark.parametrize("mark", ".,")
def test_one_column(mark, tmp_path, faithful):
    files, values = read(
        tmp_path, lines(["My data", "", "x"], [line.split(",")[0].replace(".", mark) for line in BODY])
    )
    assert files.names == ("x",) and np.array_equal(values, faithful[:, :1])


def test_missing_cells_and_grouped_digits(tmp_path):
    _, values = read(tmp_path, 'a,b\nNA,"1,200.5"\n1, n/a\n,−3\n-999,4\n2,#N/A\n', missing=("-999",))
    np.testing.assert_equal(values.T, [[np.nan, 1, np.nan, np.nan, 2], [1200.5, np.nan, -3, 4, np.nan]])


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("3.5,oops", "column 'waiting': 'oops' is not a finite number"),
        ("inf,70", "column 'eruptions': 'inf'"),
        ("ERR,ERR", "column 'eruptions': 'ERR'"),
        ("<0.5,<0.1", "column 'eruptions': '<0.5'"),
        ('"3.5,70', "never closes"),
        ("3,5,,70", "this line has more than 2"),
        ("3.5", "2 columns, but this line has 1"),
        ("3,5,70", "this line has more than 2"),
    ],
)
@pytest.mark.parametrize("row", [0, 2500])
def test_a_stray_cell_anywhere_is_an_error_with_its_place(large, bad, message, row, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "IN_MEMORY_BYTES", 0 if large else 10**9)
    body = BODY * 10
    body[row] = bad
    with pytest.raises(ValueError, match=f"line {row + 5}\\b.*{message}"):
        read(tmp_path, lines(["Title", "", HEADER, ""], body))


@pytest.mark.parametrize(
    ("content", "message", "option", "first_row"),
    [
        (lines(["0,1"], BODY), "--header or --no-header", {"header": True}, [3.6, 79]),
        ('a,b\n"1,200",3\n"2,500",4\n', "--decimal", {"decimal": "."}, [1200, 3]),
        (lines(["450,550"], BODY), "--header or --no-header", {"header": True}, [3.6, 79]),
        ("a\n1,5\n2,5\n", "--decimal , .* or --delimiter ,", {"decimal": ","}, [1.5]),
        ("3,600\n1,800\n", "--decimal , .* or --delimiter ,", {"decimal": ","}, [3.6]),
        ("a\tb\n7.900\t3\n950\t4\n", "'7.900'.*--decimal", {"decimal": ","}, [7900, 3]),
    ],
)
def test_an_ambiguous_form_names_the_option_that_settles_it(content, message, option, first_row, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)
    assert read(tmp_path, content, **option)[1][0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n,a,b\n" + "x,1.5,2\n" * 9 + "Total,13.5,18\n", "holds the totals"),
        ("a;b\n1.5;2.5\n3.5;4.5\n1,234;2.5\n", "line 4, column 'a': '1,234'"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "2 names, but the rows have 4"),
        ("name,a\nx,1,234\ny,2,345\n", "2 names, but the rows have 3"),
        ("sepal length sepal width\n1.5 2\n3 4\n", "4 names, but the rows have 2"),
        ("n,a,b\n" + "x,1.5,2\n" * 9 + "Total,13.5,\n", "holds the totals"),
        ("a,b,t\n" + "1.5,2,x\n" * 9 + '1,2,"x\n3,4\nNA,NA,y"\n', "line 11: a quote opens"),
        ('a,b,"t\n1,2,5"\n' + "1.5,2,x\n" * 9, "line 1: a quote opens"),
        (gzip.compress(CLEAN.encode())[:200] + bytes(400), "Cannot read"),
        ("a,b\n", "no rows"),
    ],
)
def test_a_table_that_does_not_add_up_is_refused(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("header", ["Na,K", "m,s", "a,a"])
def test_odd_names_are_still_names(header, tmp_path, faithful):
    files, values = read(tmp_path, lines([header], BODY))
    assert files.tables[0].headings == header.split(",") and np.array_equal(values, faithful)


def test_paths_work_in_python_and_say_what_was_left_out(tmp_path, faithful):
    (tmp_path / "x.csv").write_text(NAMED["pandas index"])
    with pytest.warns(FileNotice, match=r"Left out column1 \(row numbers\). Using eruptions, waiting"):
        model = GaussianMixture(2, random_state=0).fit(tmp_path / "x.csv")
    assert np.array_equal(model.predict(str(tmp_path / "*.csv")), model.predict(faithful))


def test_every_format_gives_the_same_model(cli, faithful_csv, faithful):
    pd.read_csv(faithful_csv).assign(kind="x").to_parquet("x.parquet")
    np.save("x.npy", faithful)
    Path("a.csv").write_text(lines([HEADER], BODY[:100]))
    pd.read_csv(faithful_csv)[100:][["waiting", "eruptions"]].to_csv("b.csv", index=False)
    sources = [faithful_csv], ["x.parquet"], ["x.npy"], ["[ab].csv"]
    models = [json.loads(cli("fit", *data, "-k", 2, "--covariance", "full", "--json")[1]) for data in sources]
    command = [sys.executable, "-m", "gaussmix", "fit", "-", "-k2", "--covariance=full", "--json"]
    models.append(json.loads(subprocess.run(command, input=CLEAN, capture_output=True, text=True, check=True).stdout))
    assert all(model["means"] == models[0]["means"] for model in models)


def test_predict_matches_by_name_and_keeps_every_row_and_cell(cli, faithful_csv):
    cli("fit", faithful_csv, "-k", 2, "-o", "m.json")
    rows = [["007", "79", 'a, "b"\nc', "3.60", "x"], ["008", "NA", "NA", "1.8", ""], ["009", "", "", "", "y"]]
    header = ["id", "waiting", 'it\'s "odd"; --', "eruptions", "component"]
    with Path("new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    status, out, err = cli("predict", "m.json", "new.csv")
    written = list(csv.reader(io.StringIO(out)))
    assert status == 0 and [row[:5] for row in written] == [header, *rows]
    assert [row[5] for row in written] == ["component_new", "1", "0", ""] and "1 row with nothing observed" in err
    assert float(written[2][7]) == pytest.approx(Mixture.load("m.json").marginal("eruptions").logpdf(1.8))
    cli("predict", "m.json", "new.csv", "-o", "out.parquet")
    table = pd.read_parquet("out.parquet")
    assert table["id"].tolist() == ["007", "008", "009"] and table["eruptions"][0] == 3.6
