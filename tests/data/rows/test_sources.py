"""Files that stream, and Dask, give the in-memory answer."""

import itertools
import json
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from oracle import start_at

from gaussmix import GaussianMixture, Mixture, MomentMixture, Sketch, metrics
from gaussmix.data.inputs import as_rows
from gaussmix.data.tables import reader
from gaussmix.em.options import Options
from gaussmix.fitting.fit import fit_mixture

TRUTH = Mixture.random(5, 3, 4, 0, covariance_type="full")
_rows, _labels = TRUTH.sample(30_000, 0)
SORTED = pd.DataFrame(_rows[np.argsort(_labels)], columns=["a", "b", "c"])
CUTS = [0, 1, 1, 700, 19_000, 30_000]


@pytest.fixture(autouse=True)
def streaming(monkeypatch):
    monkeypatch.setattr(reader, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("gaussmix.data.tables.pieces._PIECE_VALUES", 9000)


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


def sources(frame, folder):
    """The same rows as files and as Dask collections, with empty and one-row parts."""
    parts = [frame[low:high] for low, high in itertools.pairwise(CUTS)]
    for i, part in enumerate(parts):
        part.to_parquet(folder / f"{i}.parquet", row_group_size=1000, index=False)
    frame.to_csv(folder / "all.csv", index=False)
    array = da.from_array(frame.to_numpy(), chunks=(tuple(map(len, parts)), 2))
    return folder / "*.parquet", folder / "all.csv", array, dd.from_map(lambda i: parts[i], range(len(parts)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("messy", [False, True])
def test_every_source_agrees_from_the_same_start(messy, tmp_path):
    rng = np.random.default_rng(0)
    frame, weights = (
        (SORTED.mask(rng.random(SORTED.shape) < 0.1), rng.integers(0, 3, 30_000)) if messy else (SORTED, None)
    )
    model = GaussianMixture(**start_at(TRUTH, "full"), solver="em", tol=0, max_iter=3)
    expected = model.fit(frame, sample_weight=weights).mixture_
    for source in sources(frame, tmp_path):
        model.fit(source, sample_weight=weights)
        np.testing.assert_allclose(model.means_, expected.means, atol=1e-10, rtol=0)
        np.testing.assert_allclose(model.covariances_, expected.covariances, atol=1e-10, rtol=0)
        np.testing.assert_allclose(np.asarray(model.predict_proba(source)), model.predict_proba(frame), atol=1e-10)


def test_sorted_sources_reach_the_same_optimum_by_default(tmp_path):
    best = GaussianMixture(**start_at(TRUTH, "full")).fit(SORTED).log_likelihood_
    for source in sources(SORTED, tmp_path):
        assert GaussianMixture(5, random_state=0).fit(source).log_likelihood_ == pytest.approx(best, abs=0.05)
        assert metrics.recovery_rate(TRUTH, MomentMixture(5, covariance_type="full", random_state=0).fit(source)) == 1


def test_files_are_read_few_times(tmp_path):
    sources(SORTED, tmp_path)
    by_em, by_moments = as_rows(tmp_path / "*.parquet"), as_rows(tmp_path / "*.parquet")
    GaussianMixture(5, random_state=0).fit(by_em)
    MomentMixture(5, covariance_type="full", random_state=0).fit(by_moments)
    assert by_em.n_reads <= 15 and by_moments.n_reads == 2  # the pilot, and the sketch


def test_a_column_can_hold_the_weights(tmp_path):
    frame = SORTED.assign(w=np.arange(30_000) % 3)
    expected = GaussianMixture(random_state=0).fit(SORTED, sample_weight=frame["w"]).means_
    files, _, _, lazy = sources(frame, tmp_path)
    for source in files, lazy:
        np.testing.assert_allclose(GaussianMixture().fit(source, sample_weight="w").means_, expected, atol=1e-10)


@pytest.mark.parametrize(("content", "message"), [(b"PAR1 cut short", "Cannot read"), (None, "has no column 'c'")])
def test_a_bad_file_is_named(content, message, tmp_path):
    SORTED.to_parquet(tmp_path / "good.parquet")
    SORTED[["a", "b"]].to_parquet(tmp_path / "odd.parquet")
    if content:
        (tmp_path / "odd.parquet").write_bytes(content)
    with pytest.raises(ValueError, match=message) as caught:
        GaussianMixture().fit(tmp_path / "*.parquet")
    assert "odd.parquet" in str(caught.value)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_cluster_survives_losing_a_worker(client):
    lazy = da.from_array(SORTED.to_numpy(), chunks=(4000, 3))
    killed = []

    def kill_once(stage, step, likelihood):
        if stage == "Fitting" and step == 1 and not killed:
            killed.append(next(iter(client.run(os.getpid).values())))
            os.kill(killed[0], signal.SIGKILL)

    with client.as_current():
        whole, hit = (
            fit_mixture(as_rows(lazy), Options(5, progress=hook), np.random.default_rng(0))
            for hook in (None, kill_once)
        )
        assert killed and hit.mixture == whole.mixture
        assert isinstance(scores := whole.mixture.logpdf(lazy), da.Array)
        assert scores.sum().compute() == pytest.approx(whole.fit.log_likelihood)
        assert Sketch([[0, 0, 0]], 2).update(lazy).moments == pytest.approx(
            Sketch([[0, 0, 0]], 2).update(SORTED).moments
        )


@pytest.mark.parametrize("name", ["*.parquet", "all.csv"])
def test_the_command_line_uses_a_cluster(name, client, cli, tmp_path):
    sources(SORTED.assign(w=2), tmp_path)
    arguments = "fit", name, "-k", 5, "--covariance", "full", "--weights", "w", "--json"
    local, remote = (json.loads(cli(*arguments, *more)[1]) for more in ([], ["--scheduler", client.scheduler.address]))
    assert remote["feature_names"] == ["a", "b", "c"]
    assert remote["fit"]["log_likelihood"] == pytest.approx(local["fit"]["log_likelihood"], abs=0.05)
