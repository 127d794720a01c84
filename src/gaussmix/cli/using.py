"""gaussmix predict, sample and show."""

import functools
from pathlib import Path

import numpy as np

from gaussmix.cli import console
from gaussmix.cli.console import (
    PICTURE_ENDINGS,
    check_ending,
    check_outputs,
    checked_rows_output,
    notice,
    write_rows,
    write_table,
)
from gaussmix.cli.many import Models
from gaussmix.cli.predictions import ManyPredictor, Predictor
from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.reader import Files, expand, unlogged
from gaussmix.data.tables.sql import Database, blaming, file_literal, identifier
from gaussmix.data.tables.writer import (
    array_query,
    as_text,
    formula_columns,
    is_parquet,
    joined_query,
    unused_name,
    write_query,
)
from gaussmix.distribution.mixture import Mixture
from gaussmix.files import ManyModelsError
from gaussmix.memory import require_memory
from gaussmix.progress import Progress
from gaussmix.text.render import as_text as summary
from gaussmix.words import count, listed


def _load(path: Path) -> Mixture | Models:
    try:
        return Mixture.load(path)
    except ManyModelsError:
        return Models.load(path)


def _write(
    database: Database, query: str, output: Path | None, headings: list[str], has_formulas: bool = False
) -> None:
    write_rows(database, query, output, headings)
    if has_formulas or (not is_parquet(output) and any(as_text(name) != name for name in headings)):
        notice("Text that a spreadsheet would run as a formula was given a leading apostrophe.")


def _add_partners(mixture: Mixture, files: Files) -> str | None:
    """Read the errors or the upper bounds that the fit had, if the files have them. Returns their kind."""
    for kind in "errors", "upper":
        partners = mixture._fit.get(f"{kind}_columns", {})
        found = {name: own for name, own in partners.items() if all(own in table.names for table in files.tables)}
        if lacking := [name for name in partners if name not in found]:
            notice(
                f"Took {listed(lacking)} as exact, since there is no {listed([partners[name] for name in lacking])}."
            )
        if found:
            files.add_extras(kind, found)
            return kind
    return None


def predict(
    path: Path, data: list[str], reading: TextOptions, output: Path | None, jobs: int | None, with_probabilities: bool
) -> None:
    model, names = _load(path), expand(data)
    output = checked_rows_output(output, "-o")
    check_outputs([output], [path, *names])
    files = Files(names, reading, jobs)
    predictor: Predictor | ManyPredictor
    if isinstance(model, Mixture):
        files.match(model.feature_names, model.n_features)
        predictor = Predictor(model, with_probabilities, _add_partners(model, files))
    else:
        files.match(model.columns, len(model.columns))
        predictor = ManyPredictor(model, with_probabilities)
    if files.names is None or not files.tables[0].named:
        notice(f"Using {files.describe()}.")
    for note in files.notes:
        notice(note)
    taken = [name for table in files.tables for name in table.names]
    alike = all(table.headings == files.tables[0].headings for table in files.tables)
    if not alike and any(len(set(map(str.lower, table.names))) < len(table.names) for table in files.tables):
        raise ValueError("These files' columns differ, and some names only in case. Predict one file at a time.")
    added = [unused_name(name, taken) for name in predictor.names]
    numbers = [
        identifier(new) for new, name in zip(added, predictor.names, strict=True) if name in predictor.whole_numbers
    ]
    if added != predictor.names:
        notice(f"The input already has such columns, so the new ones are {', '.join(added)}.")

    database, parts, n_blank, has_formulas = files.database, [], 0, False
    with Progress() as progress, blaming("the output", "write"):
        progress.show("Predicting")
        for i, table in enumerate(files.tables):
            table.read_as_written()
            results = predictor.columns(files, i)
            n_blank += int(functools.reduce(np.logical_and, map(np.isnan, results)).sum())
            columns = array_query(database, dict(zip(added, results, strict=True)))
            whole = f"SELECT * REPLACE ({', '.join(f'{name}::INTEGER AS {name}' for name in numbers)}) FROM ({columns})"
            formulas = [] if is_parquet(output) else formula_columns(table, files.features[i])
            query = joined_query(table, files.features[i], whole, is_parquet(output), formulas)
            has_formulas |= bool(formulas)
            if len(files.tables) > 1:  # One at a time, since one query over them all would hold them all open.
                parts.append(database.new_file(".parquet"))
                # As text, so that one file's types do not change another's cells.
                cells = query if is_parquet(output) else f"SELECT COLUMNS(*)::VARCHAR FROM ({query})"
                write_query(database, cells, parts[-1], [])
        if parts:
            paths = ", ".join(map(file_literal, parts))
            query = f"SELECT * FROM read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
        headings = files.tables[0].headings + added if alike else database.connection.sql(query).columns
        _write(database, query, output, headings, has_formulas)
    if n_blank:
        other_cause = "" if isinstance(model, Mixture) else ", or with no model"
        notice(f"No prediction for {count(n_blank, 'row')} with nothing observed{other_cause}.")


def sample(model: Path, n: int, output: Path | None, seed: int | None) -> None:
    mixture = Mixture.load(model)
    output = checked_rows_output(output, "-o")
    check_outputs([output], [model])
    require_memory(16 * n * (mixture.n_features + 1), f"Sampling {n:,} rows", "Ask for fewer")
    X, labels = mixture.sample(n, seed)
    names = list(mixture.feature_names or (f"x{j + 1}" for j in range(mixture.n_features)))
    for j in mixture._fit.get("logged_columns", ()):
        names[j], X[:, j] = unlogged(names[j]), np.exp(X[:, j])
    columns = {**dict(zip(names, np.ascontiguousarray(X.T), strict=True)), unused_name("component", names): labels}
    database = Database(large=X.size > 2**17)
    _write(database, array_query(database, columns), output, list(columns))


def show(model: Path, plot: Path | None, as_json: bool) -> None:
    mixture = Mixture.load(model) if plot else _load(model)
    if as_json and isinstance(mixture, Models):
        return console.show_json(mixture.document())
    if isinstance(mixture, Models):
        return write_table(mixture.table(), None)
    check_ending(plot, PICTURE_ENDINGS, "--plot")
    check_outputs([plot], [model])
    try:
        if as_json:
            console.show_json(mixture._document())
        else:
            console.show(summary(mixture))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f'{model} is damaged: its "fit" entry cannot be read ({error}).') from None
    if plot:
        from gaussmix.plot.files import model_figure, save_figure

        save_figure(model_figure(mixture, None), plot)
    return None
