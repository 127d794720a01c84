"""The information criteria. Lower is better."""

import math


def bic_penalty(n_parameters: float, n: float) -> float:
    """What BIC adds to −2 log-likelihood for this many parameters on n rows (Schwarz 1978)."""
    return n_parameters * math.log(n)


def criteria(log_likelihood: float, label_entropy: float, n_parameters: int, n: float) -> dict[str, float]:
    """`label_entropy` is −Σ log of each row's largest responsibility (Biernacki, Celeux and Govaert 2000)."""
    bic = bic_penalty(n_parameters, n) - 2 * log_likelihood
    return {"bic": bic, "aic": 2 * n_parameters - 2 * log_likelihood, "icl": bic + 2 * label_entropy}
