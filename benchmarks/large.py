import multiprocessing
import pickle
import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.iteration import time_estimator
from benchmarks.tools import best_time, per_iteration, row, start_at, timed
from gaussmix import GaussianMixture, Mixture, MomentMixture, metrics
from gaussmix.data.inputs import as_rows

TRUTH = Mixture.random(16, 8, 4, 0, covariance_type="full")


def alone(function, *arguments):
    """In a fresh process, so that its peak memory is its own."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_megabytes():
    # Not ru_maxrss, which a process inherits from its parent.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def gaps():
    """ms per iteration with 10% of the cells missing"""
    row("n, d, k", "type", "complete", "with gaps", "ratio")
    for n, d, k in (200_000, 8, 16), (20_000, 50, 8):
        for kind in "diag", "full":
            truth = Mixture.random(k, d, 4, 0, covariance_type=kind)
            X = truth.sample(n, 0)[0]
            punched = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
            GaussianMixture(**start_at(truth, kind)).fit(punched[:5000])
            whole, holed = (
                1e3 * time_estimator(GaussianMixture, truth, rows, kind, 10, solver="em") for rows in (X, punched)
            )
            row(f"{n:,}, {d}, {k}", kind, whole, holed, holed / whole)


def _fit_array(order, dtype):
    truth, X = Mixture.random(32, 8, 4, 0, covariance_type="full"), np.empty((10**7, 8), dtype, order)
    for start in range(0, len(X), 10**5):
        X[start : start + 10**5] = truth.sample(10**5, start)[0]
    before = peak_megabytes()
    seconds = timed(GaussianMixture(32, random_state=0).fit, X)[0]
    return X.nbytes / 1e6, peak_megabytes() - before, seconds


def memory():
    """a default fit of 10M × 8 rows with k = 32"""
    row("layout", "input MB", "extra MB", "s")
    for order, dtype in ("C", "float64"), ("F", "float32"):
        row(f"{order}, {dtype}", *alone(_fit_array, order, dtype))


def _fit_files(paths, method):
    rows = as_rows(paths)
    model = (
        GaussianMixture(16, random_state=0)
        if method == "em"
        else MomentMixture(16, covariance_type="diag", random_state=0)
    )
    return timed(model.fit, rows)[0], rows.n_reads, peak_megabytes(), metrics.centroid_index(TRUTH, model)


def parquet():
    """8 columns and k = 16, from Parquet files of 5M rows: full covariances by EM, diagonal ones by moments"""
    import pyarrow as pa
    import pyarrow.parquet as pq

    row("rows", "method", "s", "reads", "peak MB", "misplaced")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i:02}.parquet") for i in range(20)]
        for i, path in enumerate(paths):
            table = pa.table(dict(zip("abcdefgh", TRUTH.sample(5 * 10**6, i)[0].T, strict=True)))
            pq.write_table(table, path, use_dictionary=False)
        for count in 2, 20:
            for method in "em", "moments":
                row(f"{5 * count}M", method, *alone(_fit_files, paths[:count], method))


def text():
    """reading a 1 GB CSV file into memory"""
    import duckdb

    with tempfile.TemporaryDirectory() as folder:
        columns = ", ".join(f"random() AS {name}" for name in "abcdefgh")
        duckdb.sql(f"SELECT {columns} FROM range(6500000)").write_csv(path := f"{folder}/x.csv")
        theirs, ours = (
            best_time(lambda: duckdb.read_csv(path).fetchnumpy(), seconds=5),
            best_time(as_rows, path, seconds=5),
        )
        row("gaussmix s", ours, "DuckDB s", theirs, "ratio", ours / theirs)


def _partition(truth, block_id=None):
    return truth.sample(500_000, block_id[0])[0]


def cluster():
    """seconds per pass over 20M × 16 rows in 40 partitions, with 32 full components"""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    truth = Mixture.random(32, 16, 4, 0, covariance_type="full")

    def per_pass(X, n_jobs=None):
        def fit(steps):
            GaussianMixture(**start_at(truth, "full"), solver="em", tol=0, max_iter=steps, n_jobs=n_jobs).fit(X)

        return per_iteration(fit, 0, 2)

    lazy = da.map_blocks(_partition, truth, chunks=((500_000,) * 40, (16,)), meta=np.empty((0, 0)))
    for workers in 1, 2:
        settings = {
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
            "memory_limit": None,
        }
        with LocalCluster(n_workers=workers, **settings) as local, Client(local):
            wait(held := lazy.persist())
            GaussianMixture(**start_at(truth, "full"), max_iter=0).fit(held[:: 10**3])
            row(f"{workers} one-thread workers", per_pass(held))
    row("our own two threads", per_pass(lazy.compute(), 2))
    print(f"The model and each summary: {len(pickle.dumps(truth._density.factors)) / 1e3:.0f} kB")


def streaming():
    """one shuffled pass of partial_fit over 1M rows, against the batch fit"""
    row("rows per batch", "s", "nats per row short")
    X = TRUTH.sample(10**6, 0)[0]
    best = GaussianMixture(16, random_state=0).fit(X).score(X)
    for size in 1000, 50_000:
        model = GaussianMixture(16, random_state=0)
        seconds = sum(timed(model.partial_fit, batch)[0] for batch in np.split(X, len(X) // size))
        row(size, seconds, best - model.score(X))


PARTS = gaps, memory, parquet, text, cluster, streaming
