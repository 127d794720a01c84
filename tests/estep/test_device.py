"""The Triton kernels against the CPU's: on a GPU if there is one, and otherwise under Triton's interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import groups, start_at

from gaussmix import BayesianGaussianMixture, GaussianMixture, Mixture, MomentMixture, Sketch
from gaussmix.data.inputs import as_rows
from gaussmix.estep.base import Models
from gaussmix.estep.choice import choose_e_step
from gaussmix.parameters.layout import Factors, Parameters, spans_of

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from gaussmix.data.rows import device as rows  # noqa: E402
from gaussmix.kernels import launches  # noqa: E402

pytestmark = pytest.mark.gpu
RTX_SHARED_BYTES = 101_376
PRECISIONS = [(np.float32, 1e-4), (np.float64, 1e-10)]
SHAPES = [("diag", *shape) for shape in [(1, 1, 1), (1009, 2, 7), (211, 200, 3)]]
SHAPES += [
    ("full", *shape) for shape in [(1, 2, 1), (1009, 3, 5), (307, 7, 2), (101, 13, 3), (67, 200, 2), (53, 2, 67)]
]


def problem(kind, n, d, k, dtype, offset=0.0):
    near = Mixture.random(k, d, 2, 0, covariance_type=kind)
    mixture = Mixture(near.weights, near.means + offset, near.covariances)
    return (
        mixture,
        mixture.sample(n, 0)[0].astype(dtype),
        np.random.default_rng(0).integers(0, 3, n) + (np.arange(n) == 0),
    )


def one_pass(source, mixtures):
    params, factors = (
        Parameters.joined([m._density.params for m in mixtures]),
        Factors.joined([m._density.factors for m in mixtures]),
    )
    sizes = [mixture.n_components for mixture in mixtures]
    models = Models(params, factors, spans_of(sizes), np.zeros(len(sizes), bool), max(sizes), 1.0)
    totals = choose_e_step(source)(source, models).read(source)
    return totals.sums.array, totals.by_model[:, :2]


@pytest.mark.parametrize(
    ("kind", "n", "d", "k", "dtype", "tolerance"),
    [(*shape, *precision) for shape in SHAPES for precision in PRECISIONS] + [("diag", 53, 1, 1000, *PRECISIONS[0])],
)
def test_passes_match_the_cpu_at_a_large_offset(kind, n, d, k, dtype, tolerance):
    mixture, X, weights = problem(kind, n, d, k, dtype, offset=1e5)
    weights = weights if d % 2 else None
    on_cpu, on_gpu = (one_pass(as_rows(X, weights, device=device), [mixture]) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu[0], on_cpu[0], atol=tolerance * max(n / k, 10) ** 0.5 * 3, rtol=tolerance)
    np.testing.assert_allclose(on_gpu[1], on_cpu[1], rtol=tolerance, atol=tolerance)
    tensor = rows.TensorRows(torch.from_numpy(X).to(DEVICE))
    scores, shares = mixture.logpdf(tensor), mixture.responsibilities(tensor)
    assert scores.device == shares.device == tensor.tensor.device
    np.testing.assert_allclose(scores.cpu(), mixture.logpdf(X), rtol=tolerance / 10)
    np.testing.assert_allclose(shares.cpu(), mixture.responsibilities(X), atol=tolerance)


def test_a_batch_of_models_streams_through_a_small_device(monkeypatch):
    monkeypatch.setattr(rows, "free_bytes", lambda device: 0)
    monkeypatch.setattr(rows, "BLOCK_VALUES", 1)
    monkeypatch.setattr(launches, "BUFFER_VALUES", 1)
    monkeypatch.setattr("gaussmix.data.rows.array._MOST_VALUES", 3 * 1280)
    mixture, X, weights = problem("full", 3001, 3, 4, np.float64)
    mixtures, moved = [mixture, Mixture.random(2, 3, 1, 1, covariance_type="full")], as_rows(X, weights, device="cuda")
    for ours, theirs in zip(one_pass(moved, mixtures), one_pass(as_rows(X, weights), mixtures), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    assert moved._kept is None


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(("n", "d", "count"), [(1, 1, 1), (1009, 3, 37), (53, 200, 5), (101, 2, 1000)])
def test_the_sketch_matches_the_cpu(n, d, count, dtype, tolerance):
    mixture, X, weights = problem("diag", n, d, 2, dtype, offset=1e5)
    on_cpu, on_gpu = (
        Sketch(mixture.sample(count, 1)[0], d**0.5).update(as_rows(X, weights, device=device))
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.moments, on_cpu.moments, rtol=tolerance, atol=1e-12)
    assert on_gpu.n_samples == on_cpu.n_samples


@pytest.mark.parametrize("kind", ["diag", "tied", "full"])
def test_whole_fits_agree_with_the_cpu(kind):
    mixture, X, weights = problem(kind, 1500, 2, 3, np.float32, offset=1e3)
    settings = {**start_at(mixture, kind), "solver": "em", "tol": 1e-3}
    on_cpu, on_gpu = (
        GaussianMixture(**settings, device=device).fit(X, sample_weight=weights) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.mixture_.means, on_cpu.mixture_.means, atol=1e-4 * 0.6, rtol=0)
    assert (on_gpu.predict(X) == on_cpu.predict(X)).mean() > 0.999
    assert on_gpu.icl(X, weights) == pytest.approx(on_cpu.icl(X, weights), rel=1e-5)


@pytest.mark.filterwarnings("ignore::gaussmix.OutlierWarning")
@pytest.mark.parametrize("noise", [True, "auto"])
def test_noise_and_the_prior_agree_with_the_cpu(faithful, noise):
    X = np.r_[faithful[:60], [[3, 790]]]
    on_cpu, on_gpu = (
        GaussianMixture(2, noise=noise, random_state=0, device=device).fit(X) for device in ("cpu", "cuda")
    )
    assert on_gpu.prior_strength_ > 0 and on_gpu.log_likelihood_ == pytest.approx(on_cpu.log_likelihood_)
    np.testing.assert_allclose(on_gpu.outlier_probability(X), on_cpu.outlier_probability(X), atol=1e-6)
    np.testing.assert_allclose(on_gpu.score_samples(X), on_cpu.score_samples(X), rtol=1e-6)


def test_variational_bayes_agrees_with_the_cpu(faithful):
    on_cpu, on_gpu = (BayesianGaussianMixture(4, random_state=0, device=name).fit(faithful) for name in ("cpu", "cuda"))
    assert on_gpu.n_components_ == 2 and on_gpu.lower_bound_ == pytest.approx(on_cpu.lower_bound_)
    np.testing.assert_allclose(on_gpu.score_samples(faithful), on_cpu.score_samples(faithful), rtol=1e-5)


def test_default_fits_from_a_tensor_and_the_command_line(cli, faithful_csv, faithful):
    tensor = torch.tensor(faithful, dtype=torch.float32, device=DEVICE)
    source = tensor if DEVICE == "cuda" else rows.TensorRows(tensor)
    model = GaussianMixture(2, random_state=0).fit(source)
    assert model.converged_ and model.log_likelihood_ == pytest.approx(-1130.264, abs=2e-3)
    assert model.predict(source).sum().item() == 175 and rows.TensorRows(tensor).tensor.data_ptr() == tensor.data_ptr()
    on_cpu, on_gpu = (
        MomentMixture(2, covariance_type="full", random_state=0, device=device).fit(faithful)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu.means_, on_cpu.means_, rtol=1e-6)
    assert "-1130.264" in cli("fit", faithful_csv, "-k", 2, "--covariance", "full", "--device", "cuda")[1]


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "GPU path does not cover"), (np.inf, "infinity, first in row 2")]
)
def test_what_is_not_covered_is_said(value, message):
    X = np.array([[1, 2], [3, 5], [value, 0], [4, 4]])
    for source in as_rows(X, device="cuda"), rows.TensorRows(torch.tensor(X, device=DEVICE)):
        with pytest.raises(ValueError, match=message):
            GaussianMixture().fit(source)


@pytest.mark.parametrize(
    ("setup", "message"), [("sys.modules['triton'] = None", "pip install '.[gpu]'"), ("", "finds no CUDA device")]
)
def test_a_missing_extra_or_gpu_gets_the_cure(setup, message, faithful_csv):
    code = f"import sys; {setup}\nfrom gaussmix.cli.main import run; run(['fit', sys.argv[1], '--device', 'cuda'])"
    environment = {**os.environ, "TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", code, faithful_csv], capture_output=True, text=True, env=environment, check=False
    )
    assert message in done.stderr.splitlines()[-1]


class Tagged(torch.Tensor):
    pass


def test_a_tensor_subclass_gets_tensors_back(faithful):
    model = GaussianMixture(2, random_state=0).fit(faithful)
    source = rows.TensorRows(torch.tensor(faithful, device=DEVICE).as_subclass(Tagged))
    densities = model.mixture_.pdf(source)
    assert isinstance(densities, torch.Tensor) and densities.device.type == DEVICE
    np.testing.assert_allclose(densities.cpu(), model.mixture_.pdf(faithful))
    assert model.predict(source).tolist() == model.predict(faithful).tolist()


def test_a_reversed_array_of_another_library_is_read(faithful):
    """Without a GPU, NumPy stands in for CuPy: both hand their arrays over by DLPack."""
    library = pytest.importorskip("cupy") if DEVICE == "cuda" else np
    mixture, X = GaussianMixture(2, random_state=0).fit(faithful).mixture_, library.asarray(faithful)[::-1]
    scores = mixture.logpdf(X if DEVICE == "cuda" else rows.TensorRows(X))
    assert isinstance(scores, library.ndarray)
    np.testing.assert_allclose(scores.tolist(), mixture.logpdf(faithful)[::-1])


def test_the_device_is_the_callers_current_one(monkeypatch):
    monkeypatch.setattr(rows.knobs.runtime, "interpret", False)
    for name, value in {"is_available": True, "device_count": 4, "current_device": 2}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert (rows.find_device("cuda").index, rows.find_device("cuda:0").index) == (2, 0)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_rare_group_is_found_without_copying_the_rows_to_the_host(weighted, monkeypatch):
    monkeypatch.setattr(rows.DeviceBlock, "values", property(lambda self: pytest.fail("The rows were copied.")))
    X, _ = groups(0, [[0, 0], [9, 0], [0, 40]], [20_000, 20_000, 10])
    source = rows.TensorRows(torch.tensor(X, device=DEVICE), np.full(len(X), 2.0) if weighted else None)
    model = GaussianMixture(3, covariance_type="diag", random_state=0).fit(source)
    assert model.weights_.min() * len(X) == pytest.approx(10, abs=0.5)


def test_the_prior_and_the_rounding_work_on_the_device(iris):
    on_cpu, on_gpu = (GaussianMixture(2, random_state=0, device=device).fit(iris.round()) for device in ("cpu", "cuda"))
    assert on_gpu.prior_strength_ == pytest.approx(on_cpu.prior_strength_) and on_gpu.prior_strength_ > 0
    np.testing.assert_allclose(on_gpu.covariances_, on_cpu.covariances_, atol=1e-8)
    assert on_gpu.bic(iris.round()) == pytest.approx(on_cpu.bic(iris.round()))


@pytest.mark.parametrize("capability", [86, 90])
def test_the_launches_compile_within_a_cards_limits(capability):
    """The interpreter accepts code that the compiler does not, and compiling needs no GPU."""
    command = [sys.executable, Path(__file__).with_name("gpu_compile.py"), str(capability)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TRITON_INTERPRET": "0"})
    assert done.returncode == 0, done.stderr
    compiled = [json.loads(line) for line in done.stdout.splitlines()]
    assert len({kernel["name"] for kernel in compiled}) == 5
    assert [kernel for kernel in compiled if kernel["spilled"] or kernel["shared"] > RTX_SHARED_BYTES] == []
