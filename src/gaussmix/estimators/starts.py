"""scikit-learn's four named starts, drawn as it draws them, so that the same seed gives the same start."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gaussmix.arrays import Array, read_only
from gaussmix.data.rows.threads import one_library_thread
from gaussmix.kernels.partition import group_statistics
from gaussmix.kernels.statistics import WEIGHT_FLOOR
from gaussmix.parameters.layout import Layout, Statistics

NAMED_STARTS = ("kmeans", "k-means++", "random", "random_from_data")


class NamedStart:
    def __init__(self, name: str, random_state: Any, counts_seeds: bool = False) -> None:
        """With `counts_seeds`, a seed's weight is its one row's share, which a posterior needs to know."""
        self.counts_seeds = counts_seeds
        if isinstance(random_state, np.random.Generator):
            random_state = int(random_state.integers(2**32))
        self.name, self.random_state = name, check_random_state(random_state)

    def __call__(self, values: Array, weights: Array, k: int, full: bool) -> Statistics:
        from sklearn.cluster import KMeans, kmeans_plusplus

        (n, d), state = values.shape, self.random_state
        layout = Layout.of(d, full)
        statistics = Statistics.zeros(k, layout)
        if self.name == "kmeans":
            # One thread gives the same labels on any machine, and is safe after a fork.
            with one_library_thread():
                labels = KMeans(k, n_init=1, random_state=state).fit(values, sample_weight=weights).labels_
            statistics = group_statistics(values, weights, labels.astype(np.intp), k, layout)
            is_empty = statistics.weights == 0
            statistics.weights[is_empty], statistics.means[is_empty] = WEIGHT_FLOOR, values[0]
        elif self.name == "random":
            shares = state.uniform(size=(n, k))
            shares *= (weights / shares.sum(axis=1))[:, None]
            for c in range(k):
                statistics[[c]] = group_statistics(values, read_only(shares[:, c]), np.zeros(n, np.intp), 1, layout)
            statistics.weights[:] = shares.sum(axis=0) / weights.sum()
        else:
            if self.name == "k-means++":
                seeds = kmeans_plusplus(values, k, sample_weight=weights, random_state=state)[1]
            else:
                seeds = state.choice(n, size=k, replace=False)
            statistics.weights[:], statistics.means[:] = 1 / (weights.sum() if self.counts_seeds else k), values[seeds]
        return statistics
