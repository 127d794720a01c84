"""How cleanly a model sorts rows into classes. A row's class is its likeliest component."""

import math
from typing import NamedTuple

import numpy as np

from gaussmix.arrays import Array
from gaussmix.data.rows.base import Summary
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.estep.base import EStep


class Classes(NamedTuple):
    counts: Array  # (k,), the weight of each class's rows
    entropy: float  # −Σ r ln r, over the rows and the components
    posteriors: Array  # (k, k), for each class the sums of its rows' responsibilities; empty unless asked for

    @property
    def relative_entropy(self) -> float:
        """1 if every row's class is certain, and 0 if the rows say nothing (Ramaswamy et al. 1993)."""
        k = len(self.counts)
        return 1 - self.entropy / (self.counts.sum() * math.log(k)) if k > 1 else 1.0


def classify(e_step: EStep, with_posteriors: bool, block: Block) -> Summary:
    scores, weights = e_step.score(block, with_responsibilities=True), counted_weights(block)
    labels, shares = scores.labels.astype(np.intp), scores.responsibilities
    assert shares is not None
    k, weighted = shares.shape[1], shares if block.weights is None and not block.has_gaps else shares * weights[:, None]
    posteriors = np.transpose([np.bincount(labels, own, k) for own in weighted.T]) if with_posteriors else np.zeros(0)
    return np.bincount(labels, weights, k), -np.einsum("ik,ik", weighted, np.log(shares + 1e-300)), posteriors
