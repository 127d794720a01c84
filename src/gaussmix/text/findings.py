"""Tables of what only a fit to rows can tell: the classes, the tests, and every model that was tried."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.text.describe import Section

_CRITERIA = {"aic": "AIC", "bic": "BIC", "caic": "CAIC", "sabic": "SABIC", "icl": "ICL"}


def classes_section(counts: Array, posteriors: Array) -> Section:
    """`posteriors` has, for each class, the sums of its rows' responsibilities: for each component, or for its own."""
    rows = [
        [str(c), f"{size:,.0f}", f"{size / counts.sum():.1%}", *(f"{p / size:.3f}" if size else "" for p in own)]
        for c, (size, own) in enumerate(zip(counts, posteriors, strict=True))
    ]
    title = "Classes: the rows that each component is likeliest for, and their mean probabilities"
    names = [f"p({c})" for c in range(len(counts))] if posteriors.shape[1] > 1 else ["p(own)"]
    return Section(title, ["class", "rows", "share", *names], rows)


def tests_section(tests: Mapping[str, Array], n_replicates: int) -> Section:
    columns = zip(tests["n_components"], tests["statistic"], tests["p_value"], strict=True)
    rows = [[f"{k} against {k + 1}", f"{statistic:.2f}", f"{p_value:.3g}"] for k, statistic, p_value in columns]
    title = f"Likelihood-ratio tests, from {n_replicates} bootstrap replicates (a small p favours the larger model)"
    return Section(title, ["components", "statistic", "p"], rows)


def fits_section(title: str, table: Mapping[str, Array], chosen: Array) -> Section:
    """Some rows of `GaussianMixture.selection_`."""

    def cells(fit: Mapping[str, Any]) -> list[str]:
        return [
            fit["covariance_type"],
            str(fit["n_components"]),
            f"{fit['log_likelihood']:.1f}",
            str(fit["n_parameters"]),
            *(f"{fit[key]:.1f}" for key in _CRITERIA),
            f"{fit['entropy']:.3f}",
            f"{fit['smallest_class']:.1%}",
            "degenerate" if fit["degenerate"] else "" if fit["converged"] else "not converged",
        ]

    header = [
        "covariance",
        "k",
        "log-likelihood",
        "parameters",
        *_CRITERIA.values(),
        "entropy",
        "smallest class",
        "note",
    ]
    rows = [cells({name: column[i] for name, column in table.items()}) for i in np.flatnonzero(chosen)]
    width = len(header) - (not any(row[-1] for row in rows))
    return Section(title, header[:width], [row[:width] for row in rows])
