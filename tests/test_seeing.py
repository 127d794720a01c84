"""Plots, the report, and the bootstrap."""

import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from oracle import TYPES, start_at

from gaussmix import GaussianMixture, Mixture, MomentMixture, plot

HOSTILE = ["<script>alert(1)</script>", r"$\a$", "[red]x[/red]\x1b[2J"]


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


def test_one_column_shows_the_mixture_its_components_and_the_truth():
    mixture, truth = Mixture([0.3, 0.7], [0, 4], [1, 2]), Mixture([1], [3], [5])
    ax = plot.density(mixture, mixture.sample(200, 0)[0], truth=truth)
    curves = {line.get_label(): line.get_data() for line in ax.lines}
    x, total = curves["mixture"]
    np.testing.assert_allclose(total, mixture.pdf(x))
    np.testing.assert_allclose(curves["component 0"][1], 0.3 * Mixture([1], [0], [1]).pdf(x))
    np.testing.assert_allclose(curves["truth"][1], truth.pdf(x))
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_two_columns_show_a_sample_of_points_and_two_sigma_ellipses():
    mixture, (_, given) = Mixture.random(50, 2, 4, 0, covariance_type="full"), plt.subplots()
    assert plot.density(mixture, mixture.sample(300_000, 0)[0], ax=given) is given
    sure, unsure, outlines = given.collections
    assert len(sure.get_offsets()) + len(unsure.get_offsets()) == 5000
    for outline, mean, covariance in zip(outlines.get_segments(), mixture.means, mixture.covariances, strict=True):
        np.testing.assert_allclose((((outline - mean) @ np.linalg.inv(covariance)) * (outline - mean)).sum(axis=1), 4)


@pytest.mark.parametrize(("d", "panels"), [(1, 1), (2, 3), (4, 10), (20, 36)])
def test_pairs_draws_with_gaps_and_nothing_is_cut_off(d, panels):
    mixture = Mixture.random(3, d, 3, 0)
    X = mixture.sample(300, 0)[0]
    X[::7, 0] = np.nan
    figure = plot.pairs(mixture, X)
    figure.canvas.draw()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches
    assert len(figure.axes) == panels and page.contains(*drawn.min) and page.contains(*drawn.max)


def test_selection_rings_the_winner_and_convergence_shows_the_trace(faithful):
    model = GaussianMixture(range(1, 6), covariance_type=["tied", "diag"], random_state=0).fit(faithful)
    (ring,) = (line for line in plot.selection(model).lines if line.get_label().startswith("chosen"))
    np.testing.assert_allclose(ring.get_xydata(), [[3, model.bic(faithful)]])
    assert list(plot.convergence(model).lines[0].get_ydata()) == model.lower_bounds_
    moments = MomentMixture(2, covariance_type="full", random_state=0).fit(faithful)
    assert list(plot.convergence(moments).lines[0].get_ydata()) == moments.loss_history_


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
    assert [attributes["src"][:14] for tag, attributes in report.tags if tag == "img"] == ["data:image/png"] * 3
    assert re.search(r"edge of the range.*Runners-up.*gaussmix fit '<img>.csv' -k 1-2", report.text, re.DOTALL)


def coverage(truth, make, n, runs):
    hits = {"weights": [], "means": [], "covariances": []}
    for seed in range(runs):
        X = truth.sample(n, seed)[0]
        for part, (low, high) in make(seed).fit(X).bootstrap(X, 99).intervals().items():
            hits[part].append((low <= getattr(truth, part)) & (getattr(truth, part) <= high))
    return [np.mean(hit) for hit in hits.values()]


def test_intervals_cover_the_truth():
    truth = Mixture([0.3, 0.3, 0.4], [[0, 0], [4, 1], [8, 0]], [[1, 2], [1, 0.5], [1, 1]])
    rates = coverage(truth, lambda seed: GaussianMixture(**start_at(truth, "diag"), random_state=seed), 1000, 200)
    assert min(rates) >= 0.92 and max(rates) <= 0.98


@pytest.mark.parametrize("kind", TYPES)
def test_standard_errors_of_far_groups_are_the_textbook_ones(kind):
    truth = Mixture.random(2, 2, 20, 0, covariance_type=kind)
    X = truth.sample(2000, 0)[0]
    for estimator in [GaussianMixture] + [MomentMixture] * (kind != "tied"):
        model = estimator(2, covariance_type=kind, random_state=0).fit(X)
        errors = model.bootstrap(X, 200).standard_errors
        np.testing.assert_allclose(errors["means"], np.sqrt(truth.variances / truth.weights[:, None] / 2000), rtol=0.25)
        np.testing.assert_allclose(errors["weights"], np.sqrt(truth.weights.prod() / 2000), rtol=0.2)
        assert errors["covariances"].shape == model.covariances_.shape and "standard error" in model.summary()


def test_frequencies_count_as_rows_in_the_bootstrap(faithful):
    values, counts = np.unique(faithful[:, 1], return_counts=True)
    model = GaussianMixture(2, random_state=0).fit(faithful[:, 1])
    binned, plain = model.bootstrap(values, 500, counts), model.bootstrap(faithful[:, 1], 500)
    np.testing.assert_allclose(binned.standard_errors["means"], plain.standard_errors["means"], rtol=0.15)


def test_the_bootstrap_refuses_other_rows(faithful):
    model = GaussianMixture(2, random_state=0).fit(faithful)
    for X, weights in (faithful + 1, None), (faithful, np.full(272, 2)):
        with pytest.raises(ValueError, match="not the rows that were fitted"):
            model.bootstrap(X, sample_weight=weights)
