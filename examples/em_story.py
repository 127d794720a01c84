"""Handcraft a mixture of four, sample 100 points, and watch 50 textbook EM steps fit three components."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gaussmix import GaussianMixture, Mixture, plot

truth = Mixture([0.1, 0.4, 0.2, 0.3], [-4, 0, 4, 5], np.square([1, 1.4, 1.2, 1]))
x = truth.sample(100, random_state=3)[0][:, 0]

# The first three points as means, each as wide as the whole sample.
start = Mixture(np.full(3, 1 / 3), x[:3], np.full(3, x.var()))
model = GaussianMixture(
    3,
    covariance_type="spherical",
    weights_init=start.weights,
    means_init=start.means,
    precisions_init=1 / start.covariances,
    solver="em",
    tol=0,
    max_iter=50,
)
with warnings.catch_warnings():
    warnings.simplefilter("ignore", ConvergenceWarning)  # It stops at 50 steps on purpose.
    model.fit(x)
print(f"Log-likelihood: {start.logpdf(x).sum():.1f} at the start, {model.log_likelihood_:.1f} after 50 steps.")

figure, panels = plt.subplots(2, 2, figsize=(13, 7), layout="constrained")
plot.density(truth, x, ax=panels[0, 0]).set_title("The truth")
plot.density(start, x, ax=panels[0, 1], truth=truth).set_title("The start")
plot.density(model, x, ax=panels[1, 0], truth=truth).set_title("The fit")
plot.convergence(model, ax=panels[1, 1]).set_title("The trace")
figure.savefig("em_story.png")
