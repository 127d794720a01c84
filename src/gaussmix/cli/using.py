"""gaussmix predict, sample and show."""

import functools
from contextlib import ExitStack, nullcontext
from pathlib import Path

import numpy as np

from gaussmix.arrays import Array
from gaussmix.cli.console import (
    PICTURE_ENDINGS,
    check_ending,
    check_outputs,
    is_standard_output,
    notice,
    print_model,
)
from gaussmix.data.rows.base import LocalRows
from gaussmix.data.rows.block import Block, counted_weights
from gaussmix.data.tables.layout import TextOptions
from gaussmix.data.tables.reader import Files, expand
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
from gaussmix.estep.base import EStep
from gaussmix.files import replacing
from gaussmix.memory import require_memory
from gaussmix.progress import Progress
from gaussmix.text.describe import count

_TEXT_ENDINGS = (".csv", ".tsv", ".txt")
_WHOLE_NUMBERS = ("component", "group")


def _checked_output(path: Path | None) -> Path | None:
    if path is None or is_standard_output(path):
        return None
    if path.suffix == ".gz":
        check_ending(path.with_suffix(""), _TEXT_ENDINGS, "-o")
    else:
        check_ending(path, (*_TEXT_ENDINGS, ".parquet", ".pq", ""), "-o")
    return path


def _write(
    database: Database, query: str, output: Path | None, headings: list[str], has_formulas: bool = False
) -> None:
    with replacing(output) if output else nullcontext() as temporary:
        write_query(database, query, temporary, headings)
    if has_formulas or (not is_parquet(output) and any(as_text(name) != name for name in headings)):
        notice("Text that a spreadsheet would run as a formula was given a leading apostrophe.")


class _Predictor:
    """The columns that `predict` adds. Some are there only if the model has something to put in them."""

    def __init__(self, mixture: Mixture) -> None:
        self.density, (peaks, self._groups) = mixture._with_noise, mixture.modes()
        self.names = ["component", "probability", "log_density"]
        self.names += ["group"] if len(peaks) < mixture.n_components else []
        self.names += [] if self.density.noise is None else ["outlier_probability"]

    def lines(self, e_step: EStep, block: Block) -> Array:
        scores, noise = e_step.score(block), self.density.noise
        found = {
            "component": scores.labels,
            "probability": scores.probabilities,
            "log_density": scores.log_densities if noise is None else e_step.logpdf_beside(noise, block),
            "group": self._groups[scores.labels.astype(np.intp)],
        }
        if noise is not None:
            found["outlier_probability"] = e_step.noise_probabilities(noise, block)
        return np.where(counted_weights(block) > 0, [found[name] for name in self.names], np.nan)


def _on_disk(rows: LocalRows, predictor: _Predictor, database: Database) -> list[Array]:
    """The columns to add, in files, so that memory stays bounded however many rows there are."""

    def append(lines: Array) -> None:
        for file, line in zip(opened, lines, strict=True):
            file.write(line.tobytes())

    # Written plainly and mapped afterwards: on a full disk, writing through a map would kill the process.
    paths = [database.new_file(".bin") for _ in predictor.names]
    try:
        with ExitStack() as stack:
            opened = [stack.enter_context(path.open("wb")) for path in paths]
            rows.visit(
                functools.partial(predictor.lines, predictor.density.e_step(rows)), append, predictor.density.cost
            )
    except OSError as error:
        raise ValueError(
            f"Cannot keep the predictions in {database.folder.parent}: {error.strerror}. Set TMPDIR elsewhere."
        ) from None
    return [np.memmap(path, np.float64, "r") for path in paths]


def predict(model: Path, data: list[str], reading: TextOptions, output: Path | None, jobs: int | None) -> None:
    mixture, names = Mixture.load(model), expand(data)
    output = _checked_output(output)
    check_outputs([output], [model, *names])
    files = Files(names, reading, jobs).match(mixture.feature_names, mixture.n_features)
    if mixture.feature_names is None or not files.tables[0].named:
        notice(f"Using {files.describe()}.")
    for note in files.notes:
        notice(note)
    taken = [name for table in files.tables for name in table.names]
    alike = all(table.headings == files.tables[0].headings for table in files.tables)
    if not alike and any(len(set(map(str.lower, table.names))) < len(table.names) for table in files.tables):
        raise ValueError("These files' columns differ, and some names only in case. Predict one file at a time.")
    predictor = _Predictor(mixture)
    added = [unused_name(name, taken) for name in predictor.names]
    numbers = [identifier(new) for new, name in zip(added, predictor.names, strict=True) if name in _WHOLE_NUMBERS]
    if added != predictor.names:
        notice(f"The input already has such columns, so the new ones are {', '.join(added)}.")

    database, parts, n_blank, has_formulas = files.database, [], 0, False
    with Progress() as progress, blaming("the output", "write"):
        progress.show("Predicting")
        for i, table in enumerate(files.tables):
            table.read_as_written()
            results = _on_disk(files.rows(only=i), predictor, database)
            n_blank += int(np.isnan(results[0]).sum())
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
            listed = ", ".join(map(file_literal, parts))
            query = f"SELECT * FROM read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"
        headings = files.tables[0].headings + added if alike else database.connection.sql(query).columns
        _write(database, query, output, headings, has_formulas)
    if n_blank:
        notice(f"No prediction for {count(n_blank, 'row')} with nothing observed.")


def sample(model: Path, n: int, output: Path | None, seed: int | None) -> None:
    mixture = Mixture.load(model)
    output = _checked_output(output)
    check_outputs([output], [model])
    require_memory(16 * n * (mixture.n_features + 1), f"Sampling {n:,} rows", "Ask for fewer")
    X, labels = mixture.sample(n, seed)
    names = list(mixture.feature_names or (f"x{j + 1}" for j in range(mixture.n_features)))
    columns = {**dict(zip(names, np.ascontiguousarray(X.T), strict=True)), unused_name("component", names): labels}
    database = Database(large=X.size > 2**17)
    _write(database, array_query(database, columns), output, list(columns))


def show(model: Path, plot: Path | None, as_json: bool) -> None:
    mixture = Mixture.load(model)
    check_ending(plot, PICTURE_ENDINGS, "--plot")
    check_outputs([plot], [model])
    try:
        print_model(mixture, as_json)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f'{model} is damaged: its "fit" entry cannot be read ({error}).') from None
    if plot:
        from gaussmix.plot.files import model_figure, save_figure

        save_figure(model_figure(mixture, None), plot)
