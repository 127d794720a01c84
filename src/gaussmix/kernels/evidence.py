"""The marginal likelihood of scatter matrices under an inverse-Wishart prior, and the strength that maximises it.

With ν pseudo-rows and covariances in blocks of q columns (d for matrices, 1 for variances), the prior has ν + q + 1
degrees of freedom and the target as its mean. Each scatter comes as its eigenvalues relative to the target.
"""

import math

from gaussmix.arrays import Array
from gaussmix.kernels.compiler.jit import helper, kernel

_WEAKEST = 1e-24  # pseudo-rows; it lets components differ in spread by any factor that float64 can hold
_COARSE = math.log(8.0)  # between the strengths that are tried first
_HALVINGS = 8  # of that interval, which leaves 1%


@helper
def _log_evidence(eigenvalues: Array, dofs: Array, block: int, log_strength: float) -> float:
    """Less the terms that do not depend on the strength: −(log |target| + d log π) / 2 for each degree of freedom."""
    strength, d = math.exp(log_strength), eigenvalues.shape[1]
    prior_dof, total = strength + block + 1, 0.0
    for j in range(block):
        total -= len(dofs) * math.lgamma((prior_dof - j) / 2)
        for c in range(len(dofs)):
            total += math.lgamma((prior_dof + dofs[c] - j) / 2)
    total *= d / block
    for c in range(len(dofs)):
        total -= d * dofs[c] / 2 * log_strength
        product, logs, scale = 1.0, 0.0, 1 / strength
        for j in range(d):  # One logarithm for many factors, since they are most of the work.
            product *= 1 + eigenvalues[c, j] * scale
            if product > 1e100:
                product, logs = 1.0, logs + math.log(product)
        total -= (prior_dof + dofs[c]) / 2 * (logs + math.log(product))
    return total


@kernel
def best_strengths(eigenvalues: Array, dofs: Array, spans: Array, block: int, bounds: Array, found: Array) -> None:
    """Find the strength of each model's prior that has the most evidence.

    eigenvalues: (k, d), of each scatter relative to the target
    dofs: (k,), each scatter's degrees of freedom
    block: q, which is d or 1
    bounds: (len(spans), 2), the least and the greatest strength, in the order of `spans`
    found: (len(spans), 2), which gets the best strength and the log-evidence there
    """
    for m in range(len(spans)):
        own, own_dofs = eigenvalues[spans[m, 1] : spans[m, 2]], dofs[spans[m, 1] : spans[m, 2]]
        low, high = math.log(max(bounds[m, 0], _WEAKEST)), math.log(bounds[m, 1])
        best, value = high, _log_evidence(own, own_dofs, block, high)
        while best - _COARSE >= low:
            trial = _log_evidence(own, own_dofs, block, best - _COARSE)
            if not trial > value:
                break
            best, value = best - _COARSE, trial
        for halving in range(2 * _HALVINGS):  # down and then up, by each step
            direction = -1 if halving % 2 == 0 else 1
            point = best + direction * _COARSE / (2 << halving // 2)
            trial = _log_evidence(own, own_dofs, block, point) if low <= point <= high else -math.inf
            if trial > value:
                best, value = point, trial
        found[m, 0], found[m, 1] = math.exp(best), value
