"""Bins, limits and windows, against SciPy."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import oracle
import pytest
from helpers import punched
from scipy import integrate, optimize, special

from gaussmix import DegenerateFitWarning, GaussianMixture, Mixture, plot
from gaussmix.kernels.intervals import accumulate_intervals
from gaussmix.kernels.tiles import NO_WEIGHTS

TRUTH = Mixture([0.6, 0.4], [[0, 0], [4, 3]], [[1, 0.5], [0.6, 1.5]])


def censored(X):
    """The first column in bins, and the second under a detection limit."""
    lows = np.column_stack([np.floor(X[:, 0] / 1.5) * 1.5, np.where(X[:, 1] < -0.2, -np.inf, X[:, 1])])
    return lows, np.column_stack([lows[:, 0] + 1.5, np.maximum(X[:, 1], -0.2)])


@pytest.mark.parametrize("low", [-1e3, -40, -25.1, -8, -0.3, 0, 2, 24.9, 25.1, 300])
@pytest.mark.parametrize("width", [1e-9, 1e-4, 1e-2, 1, 60, np.inf])
def test_probabilities_and_moments_are_accurate_far_into_the_tails(low, width):
    high, sums, totals = low + width, np.zeros((1, 3)), np.zeros((1, 3))
    factors, rows = Mixture([1], [0], [1])._density.factors, np.array([[[low]], [[high]]], float)
    rows.flags.writeable = False
    accumulate_intervals(*rows, NO_WEIGHTS, factors, np.array([[0, 0, 1]]), sums, totals)
    top = np.clip(0, low, high)  # Relative to the densest point, nothing underflows.
    reach = 40 / max(abs(top), 1)
    ends = max(low - top, -reach), min(high - top, reach)
    mass, first, second = (
        integrate.quad(
            lambda t, p=p: (top + t) ** p * np.exp(-t * (top + t / 2)),
            *ends,
            epsrel=1e-12,
            epsabs=1e-13 * min(width, 1),
        )[0]
        for p in range(3)
    )
    assert totals[0, 0] == pytest.approx(np.log(mass) - top**2 / 2 - np.log(2 * np.pi) / 2, rel=1e-10, abs=1e-10)
    np.testing.assert_allclose(sums[0], [1, first / mass, second / mass], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("case", ["bounds", "window", "window and gaps", "both"])
def test_the_fit_maximises_the_plain_likelihood(case):
    X, box = TRUTH.sample(900, 0)[0], np.array([[-1.5, -np.inf], [4.5, 4]])
    X = X if case == "bounds" else X[((box[0] < X) & (box[1] > X)).all(axis=1)]
    X[:, 1] = punched(X[:, 1], 0.2 * ("gaps" in case), 0)
    lows, highs = censored(X) if case in ("bounds", "both") else (X, X)
    box = np.array([[-np.inf] * 2, [np.inf] * 2]) if case == "bounds" else box

    def log_likelihood(p):
        mixture = Mixture(special.softmax([0, p[0]]), p[1:5].reshape(2, 2), np.exp(p[5:]).reshape(2, 2))
        seen = oracle.interval_likelihood(mixture, np.fmax(lows, box[0]), np.fmin(highs, box[1]))
        return np.log(seen / oracle.interval_likelihood(mixture, box[:1], box[1:])).sum()

    model = GaussianMixture(2, covariance_type="diag", prior=None, random_state=0).fit(lows, upper=highs, window=box)
    found = np.r_[np.diff(np.log(model.weights_)), model.means_.ravel(), np.log(model.covariances_).ravel()]
    assert model.log_likelihood_ == pytest.approx(log_likelihood(found), rel=1e-10)
    assert -optimize.minimize(lambda p: -log_likelihood(p), found).fun < model.log_likelihood_ + 1e-3
    assert model.bic(lows, upper=highs) == pytest.approx(model.selection_["bic"][0])
    assert (
        np.diff(model.set_params(init_params="kmeans").fit(lows, upper=highs, window=box).lower_bounds_).min() > -1e-12
    )


def test_equal_bounds_and_an_endless_window_give_the_ordinary_fit(faithful):
    model = GaussianMixture(2, random_state=0)
    plain = model.fit(faithful).mixture_
    assert model.fit(faithful, upper=faithful).mixture_ == model.fit(faithful, window=(None, np.inf)).mixture_ == plain


def test_wide_bins_do_not_widen_old_faithful(faithful):
    lows, model = np.floor(faithful[:, 1] / 10) * 10 - 0.5, GaussianMixture(2, covariance_type="E", random_state=0)
    exact, naive = (model.fit(X).covariances_[0].item() ** 0.5 for X in (faithful[:, 1], lows + 5))
    assert model.fit(lows, upper=lows + 10).covariances_[0].item() ** 0.5 == pytest.approx(exact, rel=0.05)
    assert naive > exact + 0.7


def test_a_cut_sample_grows_no_component_at_the_cut():
    X = Mixture([0.5, 0.5], [0, 5], [1, 1]).sample(20_000, 0)[0]
    X, model = X[X > -0.3], GaussianMixture("auto", covariance_type="auto", random_state=0)
    model.fit(X, window=(-0.3, None))
    np.testing.assert_allclose([model.weights_, model.means_.ravel()], [[0.5, 0.5], [0, 5]], atol=0.08)
    assert model.mixture_.fit_info["window_share"] == pytest.approx(len(X) / 20_000, abs=0.02)
    assert model.score(X) * len(X) == pytest.approx(model.log_likelihood_) and model.predict([-9]) == 0
    cut, whole = model.bootstrap(X, 99).standard_errors["means"].ravel()
    assert whole == pytest.approx(10_000**-0.5, rel=0.25) and cut > 2 * whole
    assert GaussianMixture(range(1, 9), random_state=0).fit(X[:4000]).n_components_ > 2


def test_auto_keeps_to_the_axis_aligned_families():
    lows, highs = censored(TRUTH.sample(300, 0)[0])
    model = GaussianMixture(2, covariance_type="auto", random_state=0).fit(lows, upper=highs)
    assert {name[2] for name in model.selection_["covariance_type"]} == {"I"}
    with pytest.raises(ValueError, match="axis-aligned covariance: 'diag'"):
        GaussianMixture(2).fit(lows, upper=highs)


@pytest.mark.parametrize(
    ("lows", "known", "message"),
    [
        ([1, 2, 3], {"upper": [2, 1, 4]}, "Row 1 .* from 2 to 1 is empty"),
        ([1, 2, np.inf], {"upper": [2, 3, np.inf]}, "Row 2 .* is empty"),
        ([1, 2, 3], {"upper": [2, 3, np.nan]}, "Row 2 .* one bound is missing"),
        ([1, 2, 3], {"upper": [2, 3]}, "upper has shape"),
        ([1, 2, 3], {"window": (0, 2.5)}, "Row 2 .* 3 is outside the window"),
        ([1, 2, 3], {"upper": [2, 3, 4], "window": (2, 9)}, "Row 0 .* outside the window"),
        ([1, 2, 3], {"window": (5, 0)}, "is not below its high end"),
        ([1, 2, 3], {"window": 5}, r"window must be \(low, high\)"),
    ],
)
def test_bad_bounds_are_named(lows, known, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().fit(lows, **known)


BINS = "from,to,count\n-inf,1,20\n1,2,140\n2,3,330\n3,5,490\n5,Inf,20\n"


def test_a_table_of_bins_on_the_command_line(cli):
    Path("bins.csv").write_text(BINS)
    options = "--upper from=to --weights count -k 1 -o m.json --report r.html"
    assert cli("fit", "bins.csv", *options.split())[0] == 0
    mixture = Mixture.load("m.json")
    np.testing.assert_allclose([mixture.means.item(), mixture.variances.item()], [3, 0.96], atol=0.04)
    first = cli("predict", "m.json", "bins.csv")[1].splitlines()[1]
    assert float(first.split(",")[-1]) == pytest.approx(np.log(mixture.cdf(1)))
    ax = plot.density(mixture, "bins.csv", sample_weight="count", upper={"from": "to"})
    heights, edges, _ = ax.patches[0].get_data()
    assert edges.tolist() == [1, 2, 3, 5] and heights == pytest.approx([0.14, 0.33, 0.245])
    plt.close("all")
    Path("bad.csv").write_text(BINS.replace("3,5,", "3,five,"))
    assert "line 5, column 'to'" in cli("fit", "bad.csv", "--upper", "from=to", "--weights", "count")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--window waiting=40:100 --covariance diag -k 2 --plot p.png", "which holds 99."),
        ("--window waiting=40: --log waiting --covariance diag -k 2", "which holds 99."),
        ("--window waiting=60:", "Row 1 (counting from 0), column 'waiting': 54 is outside"),
        ("--window waiting=60", "such as x=20:25"),
        ("--window wait=1:2", "not among the fitted columns"),
        ("--upper waiting", "such as low=high"),
        ("--window waiting=1:200 --method bayes", "--window cannot be used with --method bayes"),
        ("--window waiting=1:200 --test 9 --covariance diag", "cannot be used with errors, bounds or a window"),
    ],
)
def test_windows_on_the_command_line(cli, faithful_csv, options, message):
    assert message in "".join(cli("fit", faithful_csv, *options.split())[1:])


def test_a_group_beyond_a_limit_is_given_no_mean_or_width():
    X = Mixture([0.6, 0.4], [0, 5], [1, 1]).sample(500, 0)[0]
    lows, highs, model = np.where(X < 3, -np.inf, X), np.maximum(X, 3), GaussianMixture(2, random_state=0)
    with pytest.warns(DegenerateFitWarning, match="Component 0 lies beyond a limit"):
        model.fit(lows, upper=highs)
    errors = model.bootstrap(lows, 19, upper=highs).standard_errors
    assert (
        np.isnan(errors["means"]).ravel().tolist() == np.isnan(errors["covariances"]).ravel().tolist() == [True, False]
    )


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (np.arange(6), {"upper": np.arange(1, 7), "sample_weight": [0, 500, 0, 100, 200, 100]}, "than the bins"),
        (np.random.default_rng(0).normal(size=200), {"errors": 3}, "narrower than the errors"),
        (np.random.default_rng(0).exponential(size=500), {"window": (0, None)}, "extrapolations"),
    ],
)
def test_what_the_rows_cannot_tell_is_named(X, settings, message):
    with pytest.warns(DegenerateFitWarning, match=message):
        GaussianMixture(1 + ("upper" in settings), random_state=0).fit(X, **settings)


@pytest.mark.filterwarnings("ignore:.*extrapolations")
@pytest.mark.parametrize("seed", range(6))
def test_a_peak_on_a_slope_is_found(seed):
    truth, rng = Mixture([5 / 29, 24 / 29], [3, -2], [0.25, 6.25]), np.random.default_rng(seed)
    X = np.r_[rng.normal(3, 0.5, 500), rng.normal(-2, 2.5, 2400)]
    X = X[(X > 0) & (X < 6)]
    model = GaussianMixture("auto", random_state=0).fit(X, window=(0, 6))
    assert model.n_components_ == 2
    assert model.log_likelihood_ > (truth.logpdf(X) - np.log(np.diff(truth.cdf([0, 6])))).sum() - 0.5


@pytest.mark.filterwarnings("ignore:.*extrapolations")
def test_float32_rounding_moves_no_value_past_its_bound():
    X, model = np.array([0.7, 1.1, 2.3, 3.1]), GaussianMixture()
    np.testing.assert_allclose(model.fit(np.float32(X), upper=X).means_, [[1.8]], rtol=1e-6)
    assert model.fit(np.float32(X), window=(0.7, None)).converged_


def test_logs_of_concentrations_under_a_detection_limit(cli):
    values = np.exp(np.random.default_rng(0).normal(size=2000))
    rows = np.column_stack([np.where(values < 0.8, 0, values), np.maximum(values, 0.8)])
    np.savetxt("lab.csv", rows, delimiter=",", header="low,high", comments="")
    assert cli("fit", "lab.csv", "--upper", "low=high", "--log", "low", "-o", "m.json")[0] == 0
    mixture = Mixture.load("m.json")
    np.testing.assert_allclose([mixture.means.item(), mixture.variances.item()], [0, 1], atol=0.08)
