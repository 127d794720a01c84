"""Mixture regression: the wait after an eruption of Old Faithful, given how long it lasted."""

from pathlib import Path

import numpy as np

from gaussmix import GaussianMixture

mixture = GaussianMixture(2, random_state=0).fit(Path(__file__).with_name("faithful.csv")).mixture_

# `impute` gives the conditional mean of many rows at once; `conditional` gives one row's whole distribution.
for minutes, expected in mixture.impute([[2.0, np.nan], [3.0, np.nan], [4.5, np.nan]]):
    low, high = mixture.conditional({"eruptions": minutes}).ppf([0.05, 0.95])
    print(f"After {minutes} minutes, expect to wait {expected:.0f} (90% between {low:.0f} and {high:.0f}).")
