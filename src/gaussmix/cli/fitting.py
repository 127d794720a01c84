"""gaussmix fit."""

import re
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.checks import check_choice, is_auto
from gaussmix.cli.console import (
    PICTURE_ENDINGS,
    check_ending,
    check_outputs,
    is_standard_output,
    notice,
    print_model,
)
from gaussmix.data.inputs import on_device
from gaussmix.data.rows.base import Rows
from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.reader import Files, expand
from gaussmix.distribution.mixture import Mixture
from gaussmix.em.options import CRITERIA, Options
from gaussmix.fitting.fit import fit_mixture
from gaussmix.inference.findings import Findings
from gaussmix.progress import Progress

_MOST_BAYESIAN_COMPONENTS = 20  # without -k; the summary says so if all are used


@dataclass(frozen=True)
class Source:
    data: list[str]
    reading: TextOptions
    columns: str
    exclude: str
    weights: str | None
    scheduler: str | None
    device: str
    jobs: int | None


@dataclass(frozen=True)
class Request:
    k: str
    covariance: str
    method: str
    criterion: str
    prior: str
    noise: bool | None
    seed: int
    replicates: int | None


@dataclass(frozen=True)
class Outputs:
    model: Path | None
    plot: Path | None
    report: Path | None
    as_json: bool


def _counts(text: str) -> Any:
    if text == "auto":
        return text
    matches = [re.fullmatch(r"\s*(\d{1,6})\s*(?:(?:-|:|\.\.)\s*(\d{1,6}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0) for match in matches]
    if not all(ranges) or min(counts[0] for counts in ranges) < 1:
        raise ValueError(
            f"-k takes a number of at least 1, a range such as 1-9, a list such as 2,4, or auto; got {text!r}."
        )
    return [k for counts in ranges for k in counts]


def _family_names(text: str) -> Any:
    names = [name.strip().upper() if len(name.strip()) <= 3 else name.strip().lower() for name in text.split(",")]
    return names if len(names) > 1 else names[0]


def _prior(text: str) -> Any:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    if not Path(text).is_file():
        raise ValueError(f"--prior takes auto, none or a model file to adapt from; there is no file {text!r}.")
    return Mixture.load(text)


def _column_names(text: str, known: list[str]) -> list[str]:
    return [text] if text in known else [name if name in known else name.strip() for name in text.split(",") if name]


@contextmanager
def _opened(files: Files, source: Source) -> Iterator[Rows]:
    if source.scheduler is None:
        yield on_device(files.rows(source.weights), source.device)
        return
    try:
        from distributed import Client, KilledWorker

        from gaussmix.data.tables.cluster import cluster_rows
    except ImportError:
        raise ValueError("--scheduler needs Dask. In the gaussmix checkout, run: pip install '.[dask]'") from None
    with Client(source.scheduler, timeout=10) as client:
        try:
            yield on_device(cluster_rows(files, source.weights, client), source.device)
        except (CancelledError, KilledWorker):
            raise ValueError(
                "A Dask worker was lost, and with it some of the rows. Run the command again. Rows in Parquet files "
                "survive that, since other workers can read them."
            ) from None


def _by_em(rows: Rows, request: Request, progress: Progress, rng: np.random.Generator) -> Findings:
    options = Options(
        _counts(request.k),
        _family_names(request.covariance),
        request.criterion,
        prior=_prior(request.prior),
        noise="auto" if request.noise is None else request.noise,
        progress=progress.on_pass,
    )
    result, bootstrap = fit_mixture(rows, options, rng), None
    if request.replicates:
        from gaussmix.inference.bootstrap import bootstrap_em

        progress.show("Bootstrapping")
        bootstrap = bootstrap_em(rows, result.mixture, result.fit.family, result.settings, request.replicates, rng)
    return Findings(
        result.mixture,
        result.fit.trace / rows.survey.mass,
        result.selection,
        None if bootstrap is None else bootstrap._uncertainty,
    )


def _by_bayes(rows: Rows, request: Request, progress: Progress, rng: np.random.Generator) -> Findings:
    from gaussmix.fitting.bayes import BayesPriors, fit_bayes

    k = min(_MOST_BAYESIAN_COMPONENTS, rows.survey.n_used) if request.k == "auto" else max(_counts(request.k))
    kind = "full" if request.covariance == "auto" else _family_names(request.covariance)
    result = fit_bayes(rows, Options(max(k, 1), kind, prior=None, progress=progress.on_pass), BayesPriors(), rng)
    return Findings(result.mixture, result.bounds, None, None)


def _by_moments(rows: Rows, request: Request, progress: Progress, rng: np.random.Generator) -> Findings:
    from gaussmix.moments.bootstrap import bootstrap_moments
    from gaussmix.moments.fit import MomentOptions, fit_sketch, make_sketch

    options = MomentOptions(_counts(request.k), _family_names(request.covariance))
    progress.show("Sketching")
    sketch = make_sketch(rows, options, rng)
    progress.show("Fitting the sketch")
    result = fit_sketch(sketch, options, rng)
    bootstrap = (
        bootstrap_moments(
            rows, result.mixture, result.mixture.fit_info["covariance_type"], sketch, request.replicates, rng
        )
        if request.replicates
        else None
    )
    return Findings(result.mixture, result.losses, None, None if bootstrap is None else bootstrap._uncertainty)


_METHODS = {"em": _by_em, "bayes": _by_bayes, "moments": _by_moments}


def _draw(findings: Findings, rows: Rows, outputs: Outputs, title: str, notes: list[str]) -> None:
    from gaussmix.plot.files import model_figure, save_figure
    from gaussmix.report import write_report

    picture = model_figure(findings.mixture, rows)
    if outputs.plot:
        save_figure(picture, outputs.plot)
    if outputs.report:
        write_report(outputs.report, title, findings, picture, notes, shlex.join(["gaussmix", *sys.argv[1:]]))


def run(source: Source, request: Request, outputs: Outputs) -> None:
    check_choice("--method", request.method, tuple(_METHODS))
    check_choice("--criterion", request.criterion, CRITERIA if request.method == "em" else ("bic",))
    prior = _prior(request.prior)
    is_unused = {
        "--prior": request.method != "em" and not is_auto(prior),
        "--noise": request.method == "bayes" and request.noise is True,
        "--no-noise": request.method == "moments" and request.noise is False,
        "--bootstrap": request.method == "bayes" and request.replicates is not None,
    }
    if refused := [option for option, is_given in is_unused.items() if is_given]:
        raise ValueError(f"{refused[0]} cannot be used with --method {request.method}.")
    _counts(request.k)
    if is_standard_output(outputs.model):
        outputs = replace(outputs, model=None, as_json=True)
    check_ending(outputs.plot, PICTURE_ENDINGS, "--plot")
    names = expand(source.data)
    check_outputs(
        [outputs.model, outputs.plot, outputs.report],
        [*names, *([request.prior] if isinstance(prior, Mixture) else [])],
    )
    files = Files(names, source.reading, source.jobs)
    known = files.tables[0].names
    wanted = _column_names(source.columns, known)
    if isinstance(prior, Mixture) and not wanted and set(prior.feature_names or ()) <= set(known):
        wanted = list(prior.feature_names or ())
    files.choose(wanted, _column_names(source.exclude, known), source.weights)
    notes = [f"Using {files.describe()}.", *files.notes]
    for note in notes:
        notice(note)
    with Progress() as progress, _opened(files, source) as rows:
        findings = _METHODS[request.method](rows, request, progress, np.random.default_rng(request.seed))
        if outputs.model:
            findings.mixture.save(outputs.model)
        if outputs.plot or outputs.report:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            _draw(findings, rows, outputs, f"Gaussian mixture of {Path(files.tables[0].label).name}{more}", notes)
    print_model(findings.mixture, outputs.as_json, findings.uncertainty, warnings=False)
    for warning in findings.mixture.fit_info["warnings"]:
        notice(f"Warning: {warning}")
