"""What there is to say of a mixture: a headline and some tables."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.arrays import Array
from gaussmix.parameters.families import Family
from gaussmix.text.described import Described, Spread, Uncertainty
from gaussmix.words import count, some

_METHODS = {"moments": "the kernel method of moments", "bayes": "variational Bayes"}


@dataclass(frozen=True)
class Section:
    title: str
    header: list[str]
    rows: list[list[str]]


def printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def column_names(mixture: Described) -> list[str]:
    return [printable(name) for name in mixture.feature_names or (f"x{j + 1}" for j in range(mixture.means.shape[1]))]


def _rounded(value: float, spread: float) -> str:
    """With as many digits as three of `spread` have."""
    decimals = 2 - math.floor(math.log10(spread))
    if -5 <= decimals <= 7 and abs(value) < 1e13:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:z.{min(max(math.floor(math.log10(abs(value) or spread)) + decimals + 1, 1), 15)}g}"


def _steadying(family: Family, k: int, strength: float) -> str:
    rows = f"{strength:,.0f}" if strength >= 10 else f"{strength:.2g}"
    if family.full and (k == 1 or family.own_share == 0):
        change = "the correlations were drawn toward zero"
    else:
        change = "the covariances were drawn toward their average"
    return f"Steadied by a prior: {change}, as if by {rows} more row{'' if rows == '1' else 's'} in each component."


def headline(mixture: Described) -> list[str]:
    info, (k, d) = mixture.fit_info, mixture.means.shape
    name = info.get("covariance_type") or mixture._kind
    lines = [f"Gaussian mixture: {count(k, 'component')}, covariance {name} ({Family(name, d).describe()})."]
    if "n_rows" in info:
        weight = info.get("total_weight", info["n_rows"])
        weighted = f" (total weight {weight:,.10g})" if weight != info["n_rows"] else ""
        method = _METHODS.get(info.get("method", "em"), "EM")
        lines.append(f"Fitted by {method} to {count(info['n_rows'], 'row')}{weighted} and {count(d, 'column')}.")
    if info.get("n_partial_rows"):
        lines.append(f"Used {count(info['n_partial_rows'], 'row')} with missing values.")
    if info.get("n_blank_rows"):
        lines.append(f"Left out {count(info['n_blank_rows'], 'row')} with nothing observed.")
    if info.get("has_errors"):
        lines.append("Allowed for each row's measurement errors: the components describe the true values.")
    if info.get("has_bounds"):
        lines.append("Took values as intervals, where their bounds differ.")
    if "window_share" in info:
        lines.append(f"Allowed for the window, which holds {100 * info['window_share']:.3g}% of the mixture.")
    if {"log_likelihood", "n_parameters", "bic"} <= set(info):
        criteria = "".join(
            f", {key.upper()} {info[key]:.3f}" for key in dict.fromkeys(["bic", info.get("criterion", "bic")])
        )
        lines.append(
            f"Log-likelihood {info['log_likelihood']:.3f}, {count(info['n_parameters'], 'parameter')}{criteria}."
        )
    if most := info.get("max_components"):
        bound = f" The bound is {info['lower_bound']:.3f}." if "lower_bound" in info else ""
        use = f"All {most} components are in use, so more may fit better" if k == most > 1 else f"In use: {k} of {most}"
        lines.append(f"{use}.{bound}")
    if info.get("adapted"):
        lines.append(f"Adapted from a mixture that counts as {count(info['prior_strength'], 'row')} in each component.")
    elif strength := info.get("prior_strength"):
        lines.append(_steadying(Family(name, d), k, strength))
    if columns := [column_names(mixture)[j] for j in info.get("rounded_columns", [])]:
        lines.append(f"Some variances were kept from being finer than the data's rounding, in {some(columns, 6)}.")
    if names := info.get("unsupported_families"):
        lines.append(f"Did not try {', '.join(names)}, which need more rows than columns.")
    if names := info.get("dropped_families"):
        lines.append(f"Stopped trying {', '.join(names)}, which fell far behind.")
    if "outlier_fraction" in info:
        share = info["outlier_fraction"]
        rows = f", about {count(round(share * info['total_weight']), 'row')}" if "total_weight" in info else ""
        percent = "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
        lines.append(f"Outliers: {percent} of the rows{rows}. The weights are shares of the others.")
    if (n_groups := len(mixture.modes()[0])) < k:
        lines.append(f"The components form {count(n_groups, 'group')}: those that share a peak of the density are one.")
    return lines


def _components(mixture: Described) -> Section:
    deviations, rows = np.sqrt(mixture.variances), []
    typical = np.sort(deviations, axis=0)[(len(deviations) - 1) // 2]
    for c, weight in enumerate(mixture.weights):
        cells = zip(
            mixture.means[c], deviations[c], np.where(deviations[c] < typical / 30, deviations[c], typical), strict=True
        )
        rows.append(
            [
                str(c),
                f"{weight:.4f}" if weight >= 1e-3 else f"{weight:.2g}",
                *(f"{_rounded(mean, unit)} ± {_rounded(sd, unit)}" for mean, sd, unit in cells),
            ]
        )
    header, (peaks, groups) = ["component", "weight", *column_names(mixture)], mixture.modes()
    if len(peaks) < len(groups):
        header.append("group")
        rows = [[*row, str(group)] for row, group in zip(rows, groups, strict=True)]
    return Section("Components (mean ± standard deviation)", header, rows)


def _runners_up(mixture: Described) -> Section:
    info = mixture.fit_info
    criterion = info.get("criterion", "bic").upper()
    rows = [
        [str(other["covariance_type"]), str(other["n_components"]), f"{other['margin']:+.2f}", other["note"]]
        for other in info.get("runners_up", [])
    ]
    width = 4 if any(row[3] for row in rows) else 3
    title = (
        f"Runners-up among {info.get('n_models')} models (lower {criterion} is better; a margin under 2 is a near tie)"
    )
    return Section(
        title, ["covariance", "components", f"{criterion} margin", "note"][:width], [row[:width] for row in rows]
    )


def _uncertainty(mixture: Described, uncertainty: Uncertainty) -> Section:
    names, deviations, rows = column_names(mixture), np.sqrt(mixture.variances), []
    for c in range(len(mixture.weights)):
        entries: list[tuple[str, Array, Spread, Any]] = [("weight", mixture.weights, uncertainty.weights, c)]
        entries += [(f"mean of {name}", mixture.means, uncertainty.means, (c, j)) for j, name in enumerate(names)]
        entries += [(f"sd of {name}", deviations, uncertainty.deviations, (c, j)) for j, name in enumerate(names)]
        for label, estimates, spread, place in entries:
            estimate, error = estimates[place], spread.standard_errors[place]
            if np.isnan(error):
                rows.append([str(c), label, "not determined", "", ""])
                continue
            unit = 10 * max(error, 1e-9 * abs(estimate)) or 1.0
            interval = f"{_rounded(spread.lows[place], unit)} to {_rounded(spread.highs[place], unit)}"
            rows.append([str(c), label, _rounded(estimate, unit), _rounded(error, unit), interval])
    header = ["component", "parameter", "estimate", "standard error", "95% interval"]
    return Section(f"Uncertainty, from {uncertainty.n_replicates} bootstrap replicates", header, rows)


def sections(mixture: Described, uncertainty: Uncertainty | None = None) -> list[Section]:
    found = [_components(mixture), _runners_up(mixture), *([_uncertainty(mixture, uncertainty)] if uncertainty else [])]
    return [section for section in found if section.rows]
