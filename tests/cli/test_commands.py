"""The commands."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import WINE

from gaussmix import GaussianMixture, Mixture


def test_fit_with_no_options_chooses_the_model(cli, faithful_csv):
    status, out, err = cli("fit", faithful_csv)
    assert status == 0 and "3 components, covariance EEE" in out and "Runners-up" in out
    assert "Using eruptions, waiting." in err


def test_fit_show_sample_and_predict(cli, faithful_csv, faithful):
    _, printed, _ = cli("fit", faithful_csv, "-k", 2, "--covariance", "full", "-o", "m.json")
    assert "Log-likelihood -1130.264" in printed and "2.036 ± 0.263" in printed
    assert cli("show", "m.json")[1] == printed
    assert cli("show", "m.json", "--json")[1] == Path("m.json").read_text()
    mixture = Mixture.load("m.json")
    assert np.array_equal(mixture.means, GaussianMixture(2, random_state=0).fit(faithful).means_)
    for name in "s.csv", "s.parquet", "s.tsv.gz":
        assert cli("sample", "m.json", "-n", 50, "--seed", 1, "-o", name)[0] == 0
        table = pd.read_csv(io.StringIO(cli("predict", "m.json", name)[1]))
        np.testing.assert_allclose(table[["eruptions", "waiting"]], mixture.sample(50, 1)[0])
        np.testing.assert_allclose(table["log_density"], mixture.logpdf(table[["eruptions", "waiting"]]))


def test_weights_columns_and_ranges(cli, faithful):
    values, counts = np.unique(faithful[:, 1], return_counts=True)
    pd.DataFrame({"waiting": values, "n": counts, "other": 1}).to_csv("binned.csv", index=False)
    _, out, err = cli(
        "fit", "binned.csv", "--weights", "n", "--exclude", "other", "-k", "1-2", "--covariance", "v", "--json"
    )
    assert json.loads(out)["fit"]["log_likelihood"] == pytest.approx(
        GaussianMixture(2).fit(faithful[:, 1]).log_likelihood_, abs=1e-3
    )
    assert "edge of the range" in err


def test_the_method_of_moments(cli):
    X = np.concatenate(
        [Mixture.random(3, 2, 5, 0).sample(2700, 0)[0], np.random.default_rng(0).uniform(-40, 40, (300, 2))]
    )
    np.save("x.npy", X)
    out = cli("fit", "x.npy", "--method", "moments", "--bootstrap", 20)[1]
    assert "3 components, covariance spherical" in out and "95% interval" in out
    assert float(re.search(r"Outliers: (.*)%", out)[1]) == pytest.approx(10, abs=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit nothing.csv", "No such file: nothing.csv"),
        ("fit x.csv -k 0", "-k takes"),
        ("fit x.csv -k 999", "fewer components"),
        ("fit x.csv --covariance round", "Unknown covariance type"),
        ("fit x.csv --columns wait", "Did you mean 'waiting'"),
        ("fit x.csv --exclude eruptions,waiting", "No column of numbers"),
        ("fit x.csv --method guess", "--method must be"),
        ("fit x.csv --colour", "No such option"),
        ("fit x.csv -o x.csv", "already an input"),
        ("fit x.csv -o no/m.json", "no folder"),
        ("fit x.csv --plot fit.doc", ".png"),
        ("fit empty.csv", "empty"),
        ("fit words.csv", "no column of numbers"),
        ("fit x.csv other.csv", "other.csv"),
        ("fit broken.parquet", "broken.parquet"),
        ("show x.csv", "not a gaussmix mixture file"),
        ("predict m.json other.csv", "no column 'waiting'"),
        ("predict m.json x.csv -o out.xlsx", ".parquet"),
        ("sample m.json -n 0", "-n"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, cli, faithful_csv):
    files = {
        "x.csv": faithful_csv.read_text(),
        "empty.csv": "",
        "words.csv": "a,b\nc,d\n",
        "other.csv": "eruptions\n1\n2\n",
        "broken.parquet": "PAR1...",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    Mixture([1], [[0, 0]], [1], ["eruptions", "waiting"]).save("m.json")
    status, out, err = cli(*arguments.split())
    assert status != 0 and out == ""
    assert err.splitlines()[-1].startswith("gaussmix: error: ") and message in err.splitlines()[-1]
    assert Path("x.csv").read_text() == files["x.csv"]


def test_a_failed_predict_leaves_the_earlier_output(cli):
    Mixture([1], [0], [1], ["a"]).save("m.json")
    Path("x.csv").write_text("a\n1\n2\n3\nfour\n")
    Path("out.csv").write_text("earlier")
    assert cli("predict", "m.json", "x.csv", "-o", "out.csv")[0] == 1
    assert Path("out.csv").read_text() == "earlier" and len(list(Path().iterdir())) == 3


def test_the_command_line_imports_only_what_it_needs(faithful_csv):
    code = (
        "import sys; from gaussmix.cli.main import run\n"
        "run(['--help']); assert 'numpy' not in sys.modules\n"
        "assert run(['fit', sys.argv[1], '-k', '2', '--covariance', 'full']) == 0\n"
        "assert not {'sklearn', 'matplotlib', 'torch', 'dask', 'pandas'} & set(sys.modules), sorted(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, faithful_csv], capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize(("surplus", "accepted"), [(",", True), (',""', True), (",NA", False), (",7", False)])
def test_fit_and_predict_agree_about_a_long_row_far_down(cli, surplus, accepted):
    lines = [f"{a:.3f},{b:.3f}" for a, b in np.random.default_rng(0).normal(size=(3000, 2))]
    Path("clean.csv").write_text("\n".join(["a,b", *lines]))
    lines[2500] += surplus
    Path("long.csv").write_text("\n".join(["a,b", *lines]))
    cli("fit", "clean.csv", "-k", 1, "-o", "model.json")
    for command in ("fit", "-k", 1), ("predict", "model.json"):
        status, output, notices = cli(*command, "long.csv")
        assert (status, output) == cli(*command, "clean.csv")[:2] if accepted else status and "line 2502" in notices


def test_the_command_line_says_when_it_steadied(cli):
    np.save("wine.npy", WINE)
    command = "fit", "wine.npy", "-k", 3, "--covariance", "full"
    assert "covariances were drawn toward their average" in cli(*command)[1]
    assert json.loads(cli(*command, "--prior", "none", "--json")[1])["fit"]["prior_strength"] == 0
    assert "--prior takes auto, none or a model file" in cli(*command, "--prior", "off")[2]
