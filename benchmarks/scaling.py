import io
import tempfile
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.tools import row, start_at, timed
from gaussmix import GaussianMixture, Mixture, MomentMixture, Sketch, metrics, plot
from gaussmix.cli.main import run

USUAL = 20_000, 4, 4
LARGER = {"n": (200_000, 4, 4), "d": (20_000, 40, 4), "k": (20_000, 4, 40)}


class Case:
    def __init__(self, n, d, k, folder):
        self.n, self.d, self.k, self.folder = n, d, k, Path(folder)
        self.truth = Mixture.random(k, d, 6, 3, covariance_type="full")
        self.X = self.truth.sample(n, 0)[0]
        self.round = Mixture.random(k, d, 6, 3).sample(n, 0)[0]
        self.gappy = np.where(np.random.default_rng(0).random((n, d)) < 0.1, np.nan, self.X)
        self.fitted = GaussianMixture(**start_at(self.truth, "full")).fit(self.X)
        self.truth.save(self.folder / "model.json")
        np.savetxt(self.folder / "data.csv", self.X, "%.6f", ",")

    def fit(self, X, kind):
        return GaussianMixture(self.k, covariance_type=kind, random_state=0).fit(X)

    def stream(self):
        model = GaussianMixture(self.k, random_state=0)
        for batch in np.split(self.X, self.n // 2000):
            model.partial_fit(batch)

    def compare(self):
        return metrics.parameter_distance(self.truth, self.fitted), metrics.jensen_shannon(self.truth, self.fitted)

    def show_and_save(self):
        self.truth.save(self.folder / "model.json")
        return self.fitted.summary(), Mixture.load(self.folder / "model.json")

    def command(self, line):
        with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()):
            assert run(line.format(folder=self.folder, out=self.folder / "out.csv", k=self.k, n=self.n).split()) == 0

    @cached_property
    def line(self):
        return self.truth.marginal(0)


def drawn(figure):
    figure.savefig(io.BytesIO())


# Each with what its mathematics needs. A search needs a sample that grows with k, which adds a term in k².
FEATURES = {
    "fit, diag": ("n d k", lambda c: c.fit(c.round, "diag")),
    "fit, full": ("n d² k", lambda c: c.fit(c.X, "full")),
    "fit, VEV": ("n d² k", lambda c: c.fit(c.X, "VEV")),
    "fit, 10% missing": ("n d³ k", lambda c: c.fit(c.gappy, "full")),
    "choosing k": ("n d² k²", lambda c: GaussianMixture("auto", random_state=0).fit(c.X)),
    "choosing the family": ("n d² k", lambda c: c.fit(c.X, "auto")),
    "partial_fit": ("n d² k", Case.stream),
    "bootstrap": ("n d² k", lambda c: c.fitted.bootstrap(c.X, 30)),
    "predict_proba": ("n d² k", lambda c: c.fitted.predict_proba(c.X)),
    "impute": ("n d³ k", lambda c: c.truth.impute(c.gappy)),
    "sample": ("n d²", lambda c: c.truth.sample(c.n)),
    "conditional": ("d³ k", lambda c: c.truth.conditional({0: 0.0})),
    "cdf and ppf": ("n k", lambda c: c.line.ppf(c.line.cdf(c.X[:, 0]))),
    "Sketch.update": ("n d", lambda c: Sketch(c.X[:300], 2.0).update(c.X)),
    "MomentMixture": ("n d² k + d³ k³", lambda c: MomentMixture(c.k, random_state=0).fit(c.round)),
    "metrics": ("d³ k²", Case.compare),
    "summary, save, load": ("d² k", Case.show_and_save),
    "plot.density": ("k", lambda c: drawn(plot.density(c.truth, c.X, Figure().add_subplot()).figure)),
    "plot.pairs": ("d² k", lambda c: drawn(plot.pairs(c.truth, c.X, figure=Figure()))),
    "gaussmix fit": ("n d² k", lambda c: c.command("fit {folder}/data.csv -k {k} --covariance full")),
    "gaussmix predict": ("n d² k", lambda c: c.command("predict {folder}/model.json {folder}/data.csv -o {out}")),
    "gaussmix sample": ("n d²", lambda c: c.command("sample {folder}/model.json -n {n} -o {out}")),
}


def cost(feature, case):
    """Seconds, and the peak bytes that Python and NumPy allocate. Tracing is slow, so it has a run of its own."""
    tracemalloc.start()
    feature(case)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([timed(feature, case)[0], peak])


def growth():
    """from 20,000 rows, 4 columns and 4 components: the factor in time / in memory at ten times each"""
    row("feature", "needs", "ms", "MB", *LARGER)
    with tempfile.TemporaryDirectory() as root:
        cases = [Case(*shape, tempfile.mkdtemp(dir=root)) for shape in (USUAL, *LARGER.values())]
        for name, (needs, feature) in FEATURES.items():
            feature(cases[0])
            usual, *larger = (cost(feature, case) for case in cases)
            row(name, needs, 1e3 * usual[0], usual[1] / 1e6, *("{:.1f} / {:.1f}".format(*(c / usual)) for c in larger))


PARTS = (growth,)
