"""The commands and their options. The work is imported only once a command runs, so that --help is instant."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

# At Python's default, walking the objects that numba and Matplotlib make on import is a tenth of a small fit's time.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    help="Fit Gaussian mixtures to tables, and use them.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Data = Annotated[
    list[str], Argument(help="CSV, TSV, text, gzip, Excel, Parquet or .npy files, globs, or - for standard input.")
]
Model = Annotated[Path, Argument(help="A model file from 'gaussmix fit -o'.")]
Rows = Annotated[
    Path | None, Option("-o", "--output", help="A .csv, .tsv or .parquet file. [default: CSV on standard output]")
]
Plot = Annotated[Path | None, Option(help="Draw the model to this .png, .svg or .pdf file.")]
AsJson = Annotated[bool, Option("--json", help="Print the model file instead of the tables.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(min=1, help="Threads. [default: all cores]")]
Delimiter = Annotated[str | None, Option(help="Text files: one character, 'tab' or 'space'.")]
Decimal = Annotated[str | None, Option(help="Text files: the decimal mark, '.' or ','.")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Text files: whether a row of names comes first.", show_default=False),
]
Skip = Annotated[int, Option(min=0, help="Text files: lines to ignore at the top.", show_default=False)]
Missing = Annotated[list[str] | None, Option(help="More text or numbers that mean missing, such as -999. Repeatable.")]
Encoding = Annotated[str | None, Option(help="Text files: any Python codec name, such as cp1250. [default: detected]")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"gaussmix {version('gaussmix')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@app.command()
def fit(
    data: Data,
    k: Annotated[
        str, Option("-k", "--components", help="A number, a range such as 1-9, or a list such as 2,4.")
    ] = "auto",
    covariance: Annotated[
        str, Option(help="full, tied, diag, spherical, an mclust code such as VEV, or a list.")
    ] = "auto",
    method: Annotated[
        str, Option(help="em; bayes, which drops the components that it does not need; or moments, which reads once.")
    ] = "em",
    criterion: Annotated[str, Option(help="bic, aic or icl, for EM.")] = "bic",
    prior: Annotated[
        str,
        Option(
            help="auto steadies covariances that have few rows; none is maximum likelihood; a model file is adapted."
        ),
    ] = "auto",
    noise: Annotated[
        bool | None,
        Option(
            "--noise/--no-noise",
            help="For EM: fit a flat background, or count every row. [default: set aside a few wild rows]",
            show_default=False,
        ),
    ] = None,
    columns: Annotated[
        str, Option(help="The columns to fit, as a,b. [default: the numeric ones]", show_default=False)
    ] = "",
    exclude: Annotated[str, Option(help="Columns to leave out, as a,b.", show_default=False)] = "",
    weights: Annotated[str | None, Option(metavar="COLUMN", help="A column of frequencies.")] = None,
    log: Annotated[str, Option(help="Columns whose logs are fitted, as a,b.", show_default=False)] = "",
    errors: Annotated[
        str, Option(help="Columns of measurement errors (standard deviations), as x=x_err,y=y_err.", show_default=False)
    ] = "",
    upper: Annotated[
        str, Option(help="Values known only between two columns, as low=high. An open end is inf.", show_default=False)
    ] = "",
    window: Annotated[
        str, Option(help="Rows outside this could not be recorded, as x=20:25 or x=20:.", show_default=False)
    ] = "",
    by: Annotated[str | None, Option(metavar="COLUMN", help="Fit the rows of each of its values apart.")] = None,
    each_column: Annotated[bool, Option("--each-column", help="Fit each column apart.")] = False,
    seed: Seed = 0,
    output: Annotated[Path | None, Option("-o", "--output", help="Save the model to this JSON file.")] = None,
    plot: Plot = None,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML report to this file.")] = None,
    bootstrap: Annotated[
        int | None, Option(min=2, metavar="N", help="Show standard errors and intervals from N replicates.")
    ] = None,
    test: Annotated[
        int | None, Option(min=1, metavar="N", help="Test each k against k + 1, from N replicates such as 999.")
    ] = None,
    table: Annotated[
        Path | None, Option(help="Write every model that was tried to this .csv or .parquet file.")
    ] = None,
    as_json: AsJson = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Do the passes on this Dask cluster.")] = None,
    device: Annotated[str, Option(help="cpu, or cuda to do the passes on the GPU.")] = "cpu",
    jobs: Jobs = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    skip: Skip = 0,
    missing: Missing = None,
    encoding: Encoding = None,
) -> None:
    """Fit a mixture, choosing the number of components and the covariance unless they are given."""
    from gaussmix.cli import fitting
    from gaussmix.cli.console import text_options
    from gaussmix.cli.requests import Outputs, Request, Source

    reading = text_options(delimiter, decimal, header, skip, missing, encoding)
    source = Source(
        data, reading, columns, exclude, weights, log, errors, upper, window, by, each_column, scheduler, device, jobs
    )
    request = Request(k, covariance, method, criterion, prior, noise, seed, bootstrap, test)
    fitting.run(source, request, Outputs(output, plot, report, table, as_json))


@app.command()
def predict(
    model: Model,
    data: Data,
    output: Rows = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each component.")] = False,
    jobs: Jobs = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    skip: Skip = 0,
    missing: Missing = None,
    encoding: Encoding = None,
) -> None:
    """Write the input's rows, plus component, probability and log_density, and group and outlier_probability if any."""
    from gaussmix.cli import using
    from gaussmix.cli.console import text_options

    reading = text_options(delimiter, decimal, header, skip, missing, encoding)
    using.predict(model, data, reading, output, jobs, probabilities)


@app.command()
def sample(
    model: Model,
    n: Annotated[int, Option("-n", "--rows", min=1, help="How many rows.")] = 1000,
    output: Rows = None,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same rows. [default: fresh rows]")] = None,
) -> None:
    """Draw rows from a model, with the component that each came from."""
    from gaussmix.cli import using

    using.sample(model, n, output, seed)


@app.command()
def show(model: Model, plot: Plot = None, as_json: AsJson = False) -> None:
    """Print a saved model."""
    from gaussmix.cli import using

    using.show(model, plot, as_json)


def _fail(message: Any, status: int = 1) -> int:
    line = " ".join(str(message).split())
    print("gaussmix: error: " + "".join(c if c.isprintable() else "?" for c in line), file=sys.stderr)
    return status


def run(arguments: list[str]) -> int:
    try:
        return app(arguments or ["--help"], prog_name="gaussmix", standalone_mode=False) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, typer.Abort):
        return _fail("Interrupted.", 130)
    except OSError as error:
        return _fail(f"{error.strerror}: {error.filename}" if error.filename else error)
    except (ValueError, MemoryError) as error:
        return _fail(str(error) or "Out of memory.")
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's usage errors have no public base class.
            raise
        return _fail(f"{error.format_message()} See 'gaussmix --help'.", 2)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # An orderly exit removes temporary files.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()  # Collecting numba's objects on the way out would take a quarter of a small fit's time.
    sys.exit(status)
