"""The vector exp and log against NumPy's."""

import numpy as np
import pytest

from gaussmix.kernels.compiler.elementary import exp, log
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.compiler.simd import WIDE, lanes, load, store
from gaussmix.kernels.densities import UNDERFLOW

precisions = pytest.mark.parametrize("dtype", [np.dtype(np.float64), np.dtype(np.float32)], ids=str)


@kernel
def exp_in_place(line, cutoff):
    for i in range(0, line.shape[1], lanes(line, WIDE)):
        store(line, 0, i, exp(load(line, 0, i), cutoff))


@kernel
def log_in_place(line):
    for i in range(0, line.shape[1], lanes(line, WIDE)):
        store(line, 0, i, log(load(line, 0, i)))


@precisions
def test_exp_errs_about_as_much_as_rounding_its_argument_would(dtype):
    x = np.concatenate([np.linspace(UNDERFLOW[dtype] + 0.01, 0, 2048), -np.geomspace(1e-20, 3, 2048)]).astype(dtype)
    found = x[None].copy()
    exp_in_place(found, UNDERFLOW[dtype])
    errors = np.abs(found[0] / np.exp(x.astype(float)) - 1)
    assert (errors <= np.finfo(dtype).eps * (4 - x)).all()
    assert found[0, 2047] == 1


@precisions
def test_exp_is_zero_below_its_cutoff(dtype):
    found = np.resize(np.array([-9.99, -10.01, -1e30, -np.inf], dtype), (1, 64))
    exp_in_place(found, -10.0)
    np.testing.assert_allclose(found, np.resize([np.exp(-9.99), 0, 0, 0], (1, 64)), rtol=1e-5)


@precisions
def test_log_is_right_to_the_last_digits_for_every_normal_number(dtype):
    info = np.finfo(dtype)
    everywhere = np.exp2(np.linspace(info.minexp, info.maxexp - 0.01, 2048))
    x = np.concatenate([everywhere, np.linspace(0.5, 2, 2045), [1, 1 + info.eps, 1 - info.eps]]).astype(dtype)
    found = x[None].copy()
    log_in_place(found)
    np.testing.assert_allclose(found[0], np.log(x.astype(float)), rtol=4 * info.eps)
