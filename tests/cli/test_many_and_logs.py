"""--by, --each-column, --log, --table, --test and --probabilities."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES

from gaussmix import GaussianMixture, Mixture


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.fixture
def sites(cli, faithful):
    table = pd.DataFrame(faithful, columns=["eruptions", "waiting"])
    table["site"] = ["=north", "site 10", "site 9"] * 90 + ["lonely", None]
    table.to_csv("sites.csv", index=False)
    return table


def test_groups_get_a_tidy_table_and_their_own_predictions(cli, sites):
    status, out, notices = cli("fit", "sites.csv", "--by", "site", "-k", 2, "--covariance", "full", "-o", "m.json")
    table = read(out)
    assert status == 0 and "Could not fit 1 data set: 'lonely'" in notices and "1 row with no site" in notices
    assert table.site.unique().tolist() == ["'=north", "lonely", "site 9", "site 10"]
    assert table.note[table.site == "lonely"].item().startswith("Not fitted") and cli("show", "m.json")[1] == out
    own = sites[sites.site == "site 9"].drop(columns="site")
    expected = GaussianMixture(2, random_state=0).fit(own)
    np.testing.assert_allclose(table[table.site == "site 9"].mean_waiting, expected.means_[:, 1], rtol=1e-4)
    predicted = read(cli("predict", "m.json", "sites.csv")[1])
    assert predicted.component[own.index].tolist() == expected.predict(own).tolist()
    assert predicted.component.isna().tolist() == [False] * 270 + [True] * 2


def test_each_column_within_each_group(cli, sites):
    assert cli("fit", "sites.csv", "--by", "site", "--each-column", "-k", 2, "-o", "m.json", "--table", "t.pq")[0] == 0
    table = pd.read_parquet("t.pq").dropna(subset="weight")
    assert table.groupby(["site", "column"]).weight.sum().tolist() == pytest.approx([1] * 6)
    assert "=north" in table.site.tolist()
    predicted = read(cli("predict", "m.json", "sites.csv", "--probabilities")[1])[:270]
    assert (predicted.eruptions_component == (predicted.eruptions > 2.9)).mean() > 0.97
    np.testing.assert_allclose(predicted.waiting_probability_0 + predicted.waiting_probability_1, 1)


def test_bayes_for_each_column_and_a_saved_file_of_version_1(cli, faithful_csv):
    table = read(cli("fit", faithful_csv, "--each-column", "--method", "bayes")[1])
    assert table[table.column == "waiting"]["mean"].round().tolist() == [80, 55]
    predicted = read(cli("predict", FIXTURES / "mixtures-v1.json", faithful_csv)[1])
    assert predicted.waiting_component[:2].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit sites.csv --by sight", "no column 'sight'"),
        ("fit sites.csv --by site --report r.html", "--report cannot be used with --by"),
        ("fit sites.csv --each-column --method moments", "--each-column cannot be used with --method moments"),
        ("fit sites.csv --by site -k 200", "Could not fit 4 data sets"),
        ("fit sites.csv --method bayes --test 9", "--test cannot be used"),
        ("fit sites.csv --table t.png", "--table takes a name that ends in"),
        ("fit sites.csv --log site", "not among the fitted columns"),
        (f"sample {FIXTURES / 'mixtures-v1.json'}", "holds many models"),
    ],
)
def test_mistakes_are_named(cli, sites, arguments, message):
    status, out, notices = cli(*arguments.split())
    assert status == 1 and not out and message in notices


def test_logs_are_hinted_fitted_and_undone(cli):
    logs = Mixture([1], [[3, 10]], [[2, 1]]).sample(500, 0)[0]
    pd.DataFrame({"income": np.exp(logs[:, 0]), "age": logs[:, 1]}).to_csv("d.csv", index=False)
    assert "Try --log income\n" in cli("fit", "d.csv", "-k", 1)[2]
    assert "Hint" not in cli("fit", "d.csv", "-k", 1, "--log", "income", "-o", "m.json")[2]
    mixture = Mixture.load("m.json")
    assert mixture.feature_names == ("log(income)", "age") and np.allclose(mixture.means, logs.mean(axis=0))
    np.testing.assert_allclose(read(cli("predict", "m.json", "d.csv")[1]).log_density, mixture.logpdf(logs))
    assert np.log(read(cli("sample", "m.json", "--seed", 0)[1]).income).mean() == pytest.approx(3, abs=0.3)
    Path("zero.csv").write_text("income,age\n5,1\n0,2\n")
    assert "line 3, column 'income': '0' is not above 0" in cli("predict", "m.json", "zero.csv")[2]


def test_the_table_the_tests_and_the_classes(cli, faithful_csv, faithful):
    options = "-k 1-3 --covariance full,diag --test 19 --table t.csv -o m.json --report r.html"
    status, out, _ = cli("fit", faithful_csv, *options.split())
    table, r = pd.read_csv("t.csv"), Mixture.load("m.json").responsibilities(faithful)
    assert status == 0 and len(table) == 6 and table.lrt_p_value.notna().tolist() == [False, True, True] + [False] * 3
    assert table.lrt_statistic[1] == pytest.approx(2 * np.diff(table.log_likelihood)[0], abs=0.01)
    own = r[r.argmax(axis=1) == 0]
    assert ["0", str(len(own)), f"{len(own) / 272:.1%}", *(f"{p:.3f}" for p in own.mean(axis=0))] in map(
        str.split, out.splitlines()
    )
    page = Path("r.html").read_text("utf-8")
    order = ["prefers one with 2 components", "<img", "Profiles", "Classes", "1 against 2", "SABIC", "Convergence"]
    assert sorted(order, key=page.index) == order
    predicted = read(cli("predict", "m.json", faithful_csv, "--probabilities")[1])
    np.testing.assert_allclose(predicted[["probability_0", "probability_1"]], r)


def test_groups_match_however_a_program_wrote_their_numbers(cli, sites):
    table = sites.assign(site=np.arange(272) % 2)
    table.to_csv("whole.csv", index=False)
    table.assign(site=table.site.where(table.index > 0)).to_parquet("floats.parquet")
    cli("fit", "whole.csv", "--by", "site", "-k", 2, "-o", "m.json")
    assert read(cli("predict", "m.json", "floats.parquet")[1]).component.isna().sum() == 1
    status, _, notices = cli("predict", "m.json", "sites.csv")
    assert status == 1 and "No site in sites.csv has a model" in notices


def test_bayes_takes_few_rows_and_few_values(cli):
    pd.DataFrame({"site": ["a"] * 5 + ["b"] * 60, "x": [1, 2, 3, 5, 9] + [10, 20] * 30}).to_csv("d.csv", index=False)
    status, out, notices = cli("fit", "d.csv", "--by", "site", "--method", "bayes")
    assert (
        status == 0
        and "Warning" not in notices
        and read(out).groupby("site").weight.sum().tolist() == pytest.approx([1, 1])
    )
