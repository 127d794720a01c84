"""A tenth of the rows are junk. Plain EM spends a component on them; a noise component and moments do not."""

import matplotlib.pyplot as plt
import numpy as np

from gaussmix import GaussianMixture, Mixture, MomentMixture, metrics, plot

truth = Mixture.random(4, 2, separation=5, random_state=0)
junk = np.random.default_rng(0).uniform(-30, 30, (500, 2))
X = np.concatenate([truth.sample(4500, random_state=0)[0], junk])

em = GaussianMixture(4, covariance_type="spherical", random_state=0).fit(X)
noise = GaussianMixture(4, covariance_type="spherical", noise=True, random_state=0).fit(X)
moments = MomentMixture(4, random_state=0).fit(X)

figure, panels = plt.subplots(1, 3, figsize=(18, 4.6), layout="constrained")
for ax, name, model in zip(panels, ["EM", "EM with noise", "Moments"], [em, noise, moments], strict=True):
    print(f"{name}: distance from the truth {metrics.parameter_distance(truth, model):.4f}")
    plot.density(model, X, ax=ax, truth=truth).set_title(name)
print(f"Outliers: {moments.outlier_fraction_:.0%}")
figure.savefig("junk_rows.png")
