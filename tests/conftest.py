import os
import sys

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # Its idle threads would spin on the cores that other workers need.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def faithful_csv():
    return ROOT / "examples" / "faithful.csv"


@pytest.fixture(scope="session")
def faithful(faithful_csv):
    return np.loadtxt(faithful_csv, delimiter=",", skiprows=1)


@pytest.fixture(scope="session")
def iris():
    from sklearn.datasets import load_iris

    return load_iris().data


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in a scratch folder, and returns its status, output and notices."""
    from gaussmix.cli.main import run

    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["gaussmix", *map(str, arguments)])
        status = run(sys.argv[1:])
        sys.stdout.flush()
        return status, *capfd.readouterr()

    return invoke
