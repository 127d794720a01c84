"""The bounds-checked mode, which is chosen when numba is imported and so needs a process of its own."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json
import numpy as np
from gaussmix.kernels.compiler.jit import kernel
from gaussmix.kernels.compiler.simd import WIDE, load, store, total, zeros

@kernel
def reach(array, way, row, column):
    if way == 0:
        return array[row, column]
    if way == 1:
        array[row][column] = 1.0
    if way == 2:
        return total(load(array, row, column))
    if way == 3:
        store(array, row, column, zeros(array))
    return 0.0

def raises(way, row, column):
    array = np.ones((4, WIDE))[1:3]  # A check that is missed then reaches memory that is still ours.
    try:
        reach(array, way, row, column)
    except IndexError:
        return True
    return False

element = {"last": (1, WIDE - 1), "past its row": (0, WIDE), "past the rows": (2, 0), "negative": (1, -1)}
vector = {"last": (1, 0), "into the next row": (0, 1), "past the end": (1, 1), "before the start": (0, -1)}
ways = {"get": element, "set": element, "load": vector, "store": vector}
print(json.dumps({
    name: {place: raises(way, *at) for place, at in places.items()} for way, (name, places) in enumerate(ways.items())
}))
"""


@pytest.fixture(scope="module")
def raised():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("way", ["get", "set"])
def test_an_element_outside_its_view_raises_index_error(raised, way):
    assert raised[way] == {"last": False, "past its row": True, "past the rows": True, "negative": True}


@pytest.mark.parametrize("way", ["load", "store"])
def test_a_vector_outside_its_array_raises_index_error(raised, way):
    assert raised[way] == {"last": False, "into the next row": False, "past the end": True, "before the start": True}
