"""Notebooks, upgrades, containers, signals, and machines that run short of something."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import gaussmix
from gaussmix import Mixture, memory
from gaussmix.cli import fitting

resource = pytest.importorskip("resource")
SCORE = "from gaussmix import Mixture; print(round(Mixture([1], [0], [1]).logpdf(0), 6))"


def python(*arguments, limit=None, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
    )


@pytest.fixture
def model(tmp_path):
    Mixture([1], [[0, 0]], [1], ["a", "b"]).save(tmp_path / "model.json")
    Mixture.load(tmp_path / "model.json").logpdf([[0, 0]])  # compiled before any limit
    return tmp_path / "model.json"


def test_a_file_is_fitted_in_a_notebook(faithful_csv):
    from jupyter_client.manager import run_kernel

    code = f"import gaussmix; assert len(gaussmix.GaussianMixture(2).fit({str(faithful_csv)!r}).means_) == 2"
    with run_kernel() as kernel:
        reply = kernel.execute_interactive(code, timeout=200)["content"]
    assert reply["status"] == "ok", reply


def test_the_kernels_cache_follows_an_upgrade_and_survives_damage(tmp_path):
    package = tmp_path / "gaussmix"
    shutil.copytree(Path(gaussmix.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import numpy as np; from gaussmix.kernels.merge import merge_costs\n"
        "from gaussmix.parameters.layout import Layout, Statistics\n"
        "pair = Statistics(np.array([[0.5, 0, 1], [0.5, 50, 1]]), Layout.of(1, False))\n"
        "print(merge_costs(pair, np.array([[0, 1]]), np.zeros(1))[0])"
    )

    def run():
        done = python("-c", code, PYTHONPATH=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache")
        return float(done.stdout), "compiling" in done.stderr

    (before, _), helpers = run(), package / "kernels/linalg.py"
    assert run() == (before, False)
    helpers.write_text(helpers.read_text().replace("+= math.log(pivot)", "+= 2 * math.log(pivot)"))
    after, _ = run()
    assert after > 1.5 * before
    for file in (tmp_path / "cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert [run(), run()] == [(after, True), (after, False)]


def test_a_cache_that_cannot_be_written_is_a_miss(tmp_path):
    done = python("-B", "-c", SCORE, limit=(resource.RLIMIT_FSIZE, 100), NUMBA_CACHE_DIR=tmp_path)
    assert done.stdout == "-0.918939\n", done.stderr


def test_disabling_the_compiler_is_named(faithful_csv):
    done = python("-m", "gaussmix", "fit", faithful_csv, NUMBA_DISABLE_JIT=1)
    assert "NUMBA_DISABLE_JIT is set" in done.stderr and "Traceback" not in done.stderr


def test_predict_takes_more_files_than_may_be_open(model, tmp_path):
    for i in range(90):
        (tmp_path / f"part{i}.csv").write_text(f"a,b\n{i}.5,1\n")
    done = python("-m", "gaussmix", "predict", model, tmp_path / "part*.csv", limit=(resource.RLIMIT_NOFILE, 48))
    assert [line.split(",")[0] for line in done.stdout.splitlines()] == ["a", *(f"{i}.5" for i in range(90))], (
        done.stderr
    )


def test_no_room_for_predictions_is_an_error(model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((200_000, 2)))
    command = "-m", "gaussmix", "predict", model, tmp_path / "x.npy", "-o", tmp_path / "out.csv"
    done = python(*command, limit=(resource.RLIMIT_FSIZE, 10**6))
    assert done.returncode == 1 and "TMPDIR" in done.stderr and not list(tmp_path.glob("*out.csv"))


def test_sigterm_leaves_no_temporary_files(tmp_path):
    command, environment = [sys.executable, "-m", "gaussmix", "fit", "-"], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        while not list(tmp_path.glob("gaussmix-*/*")) and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_the_memory_guard_knows_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_LIMIT_FILES", [limit := tmp_path / "memory.max"])
    limit.write_text("max\n")
    memory.require_memory(3e8, "This", "Stop")
    limit.write_text("200000000\n")
    with pytest.raises(MemoryError, match="This needs about 0"):
        memory.require_memory(3e8, "This", "Stop")


@pytest.mark.filterwarnings("ignore")
def test_a_lost_worker_gets_a_message(cli, faithful_csv, monkeypatch):
    from distributed import LocalCluster

    fit = fitting.fit_mixture
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **local) as cluster:

        def lose_the_worker(*arguments):
            cluster.sync(cluster.scheduler.remove_worker, next(iter(cluster.scheduler.workers)), stimulus_id="test")
            return fit(*arguments)

        monkeypatch.setattr(fitting, "fit_mixture", lose_the_worker)
        status, _, err = cli("fit", faithful_csv, "-k", 2, "--scheduler", cluster.scheduler_address)
    assert status == 1 and "A Dask worker was lost" in err
