"""The HTML report."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import gaussmix
from gaussmix import Mixture

HOSTILE = ["<script>alert(1)</script>", r"$\a$", "[red]x[/red]\x1b[2J"]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


@pytest.mark.parametrize("d", [2, 3])
def test_names_stay_text_in_plots_the_report_and_the_terminal(d, cli, iris):
    pd.DataFrame(iris[:, :d], columns=HOSTILE[:d]).to_csv("<img>.csv", index=False)
    status, out, _ = cli(
        "fit", "<img>.csv", "-k", "1-2", "--covariance", "full", "--report", "r.html", "--plot", "p.svg", "-o", "m.json"
    )
    assert status == 0 and all(name.split("\x1b")[0] in out for name in HOSTILE[:d]) and "\x1b" not in out
    assert r"$\a$" in Path("p.svg").read_text()
    for page in Page(Path("r.html").read_text()), Page(Mixture.load("m.json")._repr_html_()):
        assert HOSTILE[0] in page.text and "script" not in dict(page.tags)
    report = Page(Path("r.html").read_text())
    assert [attributes["src"][:14] for tag, attributes in report.tags if tag == "img"] == ["data:image/png"] * 4
    assert re.search(r"edge of the range.*Runners-up.*gaussmix fit '<img>.csv' -k 1-2", report.text, re.DOTALL)


@pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture", "MomentMixture"])
def test_every_estimator_writes_a_report(name, faithful, tmp_path):
    model = getattr(gaussmix, name)(2, random_state=0).fit(faithful)
    if name == "GaussianMixture":
        model.likelihood_ratio_tests(faithful, 9)
    model.report(faithful, tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text("utf-8")
    assert "Classes" in page and f"{name}(" in page and ("2 against 3" in page) == (name == "GaussianMixture")


def test_a_report_does_not_replace_the_data(faithful, tmp_path):
    pd.DataFrame(faithful, columns=["a", "b"]).to_csv(path := tmp_path / "own.csv", index=False)
    with pytest.raises(ValueError, match="not an HTML page"):
        gaussmix.GaussianMixture().fit(path).report(path, path)
    assert path.read_text().startswith("a,b")
