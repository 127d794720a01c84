"""scikit-learn's four named starts, drawn as it draws them, so that the same seed gives the same start."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gaussmix.kernels.packed import width
from gaussmix.kernels.partition import group_moments
from gaussmix.rows.block import Array, read_only
from gaussmix.rows.threads import one_library_thread

NAMED_STARTS = ("kmeans", "k-means++", "random", "random_from_data")


class NamedStart:
    def __init__(self, name: str, random_state: Any) -> None:
        if isinstance(random_state, np.random.Generator):
            random_state = int(random_state.integers(2**32))
        self.name, self.random_state = name, check_random_state(random_state)

    def __call__(self, values: Array, weights: Array, k: int, full: bool) -> Array:
        from sklearn.cluster import KMeans, kmeans_plusplus

        (n, d), state = values.shape, self.random_state
        moments = np.zeros((k, width(d, full)))
        if self.name == "kmeans":
            # One thread gives the same labels on any machine, and is safe after a fork.
            with one_library_thread():
                labels = KMeans(k, n_init=1, random_state=state).fit(values, sample_weight=weights).labels_
            moments = group_moments(values, weights, labels.astype(np.intp), k, width(d, full))
            moments[moments[:, 0] == 0, : 1 + d] = 1e-12, *values[0]
        elif self.name == "random":
            shares = state.uniform(size=(n, k))
            shares *= (weights / shares.sum(axis=1))[:, None]
            for c in range(k):
                moments[c] = group_moments(values, read_only(shares[:, c]), np.zeros(n, np.intp), 1, width(d, full))
            moments[:, 0] = shares.sum(axis=0) / weights.sum()
        else:
            if self.name == "k-means++":
                seeds = kmeans_plusplus(values, k, sample_weight=weights, random_state=state)[1]
            else:
                seeds = state.choice(n, size=k, replace=False)
            moments[:, 0], moments[:, 1 : 1 + d] = 1 / k, values[seeds]
        return moments
