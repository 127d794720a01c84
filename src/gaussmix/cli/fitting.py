"""gaussmix fit."""

import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from gaussmix.cli.console import (
    PICTURE_ENDINGS,
    check_ending,
    check_outputs,
    checked_rows_output,
    is_standard_output,
    notice,
    show,
    show_json,
    write_table,
)
from gaussmix.cli.many import Models, split
from gaussmix.cli.requests import Outputs, Request, Source, check_combination
from gaussmix.data.inputs import on_device
from gaussmix.data.known import with_extras
from gaussmix.data.rows.base import Rows
from gaussmix.data.tables.reader import Files, expand, unlogged
from gaussmix.distribution.mixture import Mixture
from gaussmix.files import write_document
from gaussmix.fitting.fit import fit_mixture
from gaussmix.fitting.many import fit_many, warnings_of_many
from gaussmix.fitting.many_em import em_method
from gaussmix.fitting.skew import skewed_columns
from gaussmix.inference.findings import Findings
from gaussmix.inference.likelihood_ratio import check_testable, likelihood_ratio_tests
from gaussmix.progress import Progress
from gaussmix.search.effort import EFFORT
from gaussmix.text.render import as_text
from gaussmix.words import count, listed


def _column_names(text: str, known: list[str]) -> list[str]:
    return [text] if text in known else [name if name in known else name.strip() for name in text.split(",") if name]


@contextmanager
def _opened(files: Files, source: Source) -> Iterator[Rows]:
    if source.scheduler is None:
        yield files.rows(source.weights)
        return
    try:
        from distributed import Client, KilledWorker

        from gaussmix.data.tables.cluster import cluster_rows
    except ImportError:
        raise ValueError("--scheduler needs Dask. In the gaussmix checkout, run: pip install '.[dask]'") from None
    with Client(source.scheduler, timeout=10) as client:
        try:
            yield cluster_rows(files, source.weights, client)
        except (CancelledError, KilledWorker):
            raise ValueError(
                "A Dask worker was lost, and with it some of the rows. Run the command again. Rows in Parquet files "
                "survive that, since other workers can read them."
            ) from None


def _by_em(rows: Rows, request: Request, progress: Progress, rng: np.random.Generator) -> Findings:
    options = replace(request.em_options(), progress=progress.on_pass)
    if request.test_replicates:
        check_testable(rows, options)
    result = fit_mixture(rows, options, rng)
    findings = Findings(result.mixture, result.fit.trace / rows.survey.mass, result.selection)
    if request.replicates:
        from gaussmix.inference.bootstrap import bootstrap_em

        progress.show("Bootstrapping")
        bootstrap = bootstrap_em(rows, result.mixture, result.fit.family, result.settings, request.replicates, rng)
        findings = replace(findings, uncertainty=bootstrap._uncertainty)
    if request.test_replicates:
        tests = likelihood_ratio_tests(rows, result.mixture, options, request.test_replicates, rng, progress)
        findings = replace(findings, tests=tests, n_test_replicates=request.test_replicates)
    return findings


def _by_bayes(rows: Rows, request: Request, progress: Progress, rng: np.random.Generator) -> Findings:
    from gaussmix.fitting.bayes import BayesPriors, fit_bayes

    options = replace(request.bayes_options(rows.survey.n_used), progress=progress.on_pass)
    result = fit_bayes(rows, options, BayesPriors(), rng)
    return Findings(result.mixture, result.bounds)


def _by_moments(rows: Rows, request: Request, progress: Progress, rng: np.random.Generator) -> Findings:
    from gaussmix.moments.bootstrap import bootstrap_moments
    from gaussmix.moments.fit import MomentOptions, fit_sketch, make_sketch

    options = MomentOptions(request.counts, request.families)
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


def _log_hint(rows: Rows, files: Files) -> list[str]:
    skewed = skewed_columns(rows) if rows.is_plain else []
    names = [files.tables[0].names[files.features[0][j]] for j in skewed if j not in files.logs[0]]
    if not names:
        return []
    subject = f"{listed(names)} {'is' if len(names) == 1 else 'are'}"
    return [f"Hint: {subject} so skewed that logs would fit far better. Try --log {shlex.quote(','.join(names))}"]


def _fit_one(files: Files, source: Source, request: Request, outputs: Outputs, notes: list[str]) -> None:
    (kind, partners), names, logs = source.partners, files.names, files.logs[0]
    written = [files.tables[0].names[j] for j in files.features[0]]
    window = source.box(written, logs)
    if kind:
        files.add_extras(kind, partners)
    with Progress() as progress, _opened(files, source) as wide:
        rows = with_extras(wide, len(written), names, kind, window) if kind or source.window else wide
        rng = np.random.default_rng(request.seed)
        findings = _METHODS[request.method](on_device(rows, source.device), request, progress, rng)
        mixture, hints = findings.mixture, _log_hint(rows, files)
        if logs:
            mixture._fit["logged_columns"] = list(logs)
        if kind:
            mixture._fit[f"{kind}_columns"] = partners
        if outputs.report or outputs.table:
            findings = replace(findings, classes=mixture._density.classes(rows, with_posteriors=True))
        if outputs.model:
            mixture.save(outputs.model)
        if outputs.table:
            table = {name: column.tolist() for name, column in findings.table().items()}
            write_table(table, checked_rows_output(outputs.table, "--table"))
        if outputs.plot or outputs.report:
            others = f" and {len(files.tables) - 1} more" if len(files.tables) > 1 else ""
            title = f"Gaussian mixture of {Path(files.tables[0].label).name}{others}"
            _draw(findings, rows, outputs, title, notes + hints)
    if outputs.as_json:
        show_json(mixture._document())
    more = findings.sections() if outputs.table or request.test_replicates else []
    text = as_text(mixture, findings.uncertainty, False, more)
    if not (outputs.as_json or is_standard_output(outputs.table)):
        show(text)
    elif findings.tests is not None:  # Standard output is taken, and the tests may be nowhere else.
        print(text, file=sys.stderr)
    for line in *(f"Warning: {warning}" for warning in mixture.fit_info["warnings"]), *hints:
        notice(line)


def _fit_many(files: Files, source: Source, request: Request, outputs: Outputs) -> None:
    for table in files.tables if source.by is not None else ():
        table.read_as_written()
    rows, labels = files.rows(source.weights), None if source.by is None else files.labels(source.by)
    if labels is not None and (n_blank := int(np.count_nonzero(labels == ""))):
        notice(f"Left out {count(n_blank, 'row')} with no {source.by}.")
    names = files.names or [files.tables[0].names[j] for j in files.features[0]]
    sets = split(rows, names, labels, source.each_column)
    if request.method == "bayes":
        from gaussmix.fitting.bayes import BayesPriors
        from gaussmix.fitting.many_bayes import bayes_method

        options = request.bayes_options(EFFORT.few)
        method = bayes_method(options, BayesPriors(), may_lower=request.k == "auto")
    else:
        method = em_method(options := request.em_options())
    with Progress() as progress:
        rng = np.random.default_rng(request.seed)
        outcomes = fit_many(list(sets.values()), options, method, rng, source.jobs, progress)
    models, warnings = (
        Models(source.by, dict(zip(sets, outcomes, strict=True))),
        warnings_of_many(outcomes, [*map(str, sets)]),
    )
    if not models.fitted:
        raise ValueError(str(warnings[0]))
    if outputs.model:
        write_document(outputs.model, models.document())
    if outputs.table or not outputs.as_json:
        write_table(models.table(), checked_rows_output(outputs.table, "--table"))
    if outputs.as_json:
        show_json(models.document())
    for warning in warnings:
        notice(f"Warning: {warning}")


def run(source: Source, request: Request, outputs: Outputs) -> None:
    check_combination(source, request, outputs)
    prior = request.em_options().prior if request.method == "em" else None
    if is_standard_output(outputs.model):
        outputs = replace(outputs, model=None, as_json=True)
    if outputs.as_json and is_standard_output(outputs.table):
        raise ValueError("The model and the table cannot both go to standard output. Name a file for one.")
    check_ending(outputs.plot, PICTURE_ENDINGS, "--plot")
    names = expand(source.data)
    check_outputs(
        [outputs.model, outputs.plot, outputs.report, checked_rows_output(outputs.table, "--table")],
        [*names, *([request.prior] if isinstance(prior, Mixture) else [])],
    )
    files = Files(names, source.reading, source.jobs)
    known = files.tables[0].names
    wanted, logs = _column_names(source.columns, known), _column_names(source.logs, known)
    if isinstance(prior, Mixture) and not wanted:
        own = [name if name in known else unlogged(name) for name in prior.feature_names or ()]
        if set(own) <= set(known):
            wanted, logs = own, logs or [name for name in own if name not in (prior.feature_names or ())]
    partners = source.partners[1]
    aside = [*_column_names(source.exclude, known), *filter(None, [source.by]), *set(partners.values()) - set(partners)]
    files.choose(wanted, aside, source.weights)
    if logs:
        files.take_logs(logs)
    notes = [f"Using {files.describe()}.", *files.notes]
    for note in notes:
        notice(note)
    if source.is_split:
        _fit_many(files, source, request, outputs)
    else:
        _fit_one(files, source, request, outputs, notes)
