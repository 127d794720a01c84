"""The information criteria. Lower is better. Each takes numbers, or arrays of them."""

import math
from typing import Any

import numpy as np


def bic_penalty(n_parameters: float, n: Any) -> Any:
    """What BIC adds to −2 log-likelihood for this many parameters on n rows (Schwarz 1978)."""
    return n_parameters * (np.log(n) if isinstance(n, np.ndarray) else math.log(n))


def criteria(log_likelihood: Any, label_entropy: Any, n_parameters: int, n: Any) -> dict[str, Any]:
    """`label_entropy` is −Σ log of each row's largest responsibility (Biernacki, Celeux and Govaert 2000)."""
    bic = bic_penalty(n_parameters, n) - 2 * log_likelihood
    return {"bic": bic, "aic": 2 * n_parameters - 2 * log_likelihood, "icl": bic + 2 * label_entropy}


def reported_criteria(log_likelihood: float, n_parameters: int, n: float) -> dict[str, float]:
    """Those that papers report beside the others: Bozdogan's (1987) consistent AIC and Sclove's (1987) adjusted BIC."""
    return {
        "caic": bic_penalty(n_parameters, n) + n_parameters - 2 * log_likelihood,
        "sabic": bic_penalty(n_parameters, (n + 2) / 24) - 2 * log_likelihood,
    }
