"""What the plots draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from gaussmix import GaussianMixture, Mixture, MomentMixture, plot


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
    *points, outlines = given.collections
    assert sum(len(part.get_offsets()) for part in points) == 5000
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


@pytest.mark.parametrize(("units", "is_standardised"), [([1, 1, 1], False), ([1, 1000, 1], True)])
def test_profiles_show_each_components_means(units, is_standardised):
    mixture = Mixture([0.5, 0.5], np.array([[1, 2, 3], [3, 4, 2]]) * units, np.ones((2, 3)) * np.square(units))
    ax = plot.profiles(mixture)
    drawn = [line.get_ydata() for line in ax.lines if line.get_label().startswith("component")]
    expected = (mixture.means - mixture.mean()) / np.sqrt(np.diag(mixture.cov())) if is_standardised else mixture.means
    np.testing.assert_allclose(drawn, expected)
    assert ("standardised" in ax.get_ylabel()) == is_standardised


def test_25_components_have_a_key_with_no_style_twice():
    mixture = Mixture.random(25, 2, 5, 0)
    for ax in plot.density(mixture), plot.profiles(mixture):
        assert len({(handle.get_color(), handle.get_marker()) for handle in ax.get_legend().legend_handles}) == 25


def test_bins_follow_the_rounding_of_most_rows():
    heights = np.random.default_rng(0).normal(68, 4, 5000)
    heights = np.r_[heights[:4500].round(), (heights[4500:] * 2.54).round() / 2.54]
    ax = plot.density(Mixture([1], [68], [4]), heights)
    np.testing.assert_allclose(ax.patches[0].get_data().edges % 1, 0.5)
