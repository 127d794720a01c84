"""Compile what the passes launch on the standard shapes, for a compute capability, and print what each one uses."""

import json
import re
import subprocess
import sys
import tempfile

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from gaussmix.kernels.launches import Launches
from gaussmix.parameters.layout import Factors, Layout

SHAPES = (2, 8), (8, 16), (16, 32), (64, 256)  # columns and components
POINTERS = {torch.float32: "*fp32", torch.float64: "*fp64"}
seen = set()


def resources(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {"registers": registers, "spilled": stack, "shared": compiled.metadata.shared}


def compile_instead(kernel, *arguments, grid, warmup, **settings):
    """Specialise on the arguments as a launch does: on None, on 1, and on multiples of 16."""
    values = dict(zip(kernel.arg_names, arguments, strict=False))
    values |= {name: settings.pop(name) for name in kernel.arg_names if name in settings}
    types, constants, hints = {}, {}, {}
    for parameter in kernel.params:
        name, value = parameter.name, values[parameter.name]
        if parameter.is_constexpr or value is None or (isinstance(value, int) and value == 1):
            types[name], constants[name] = "constexpr", value
            continue
        types[name] = "i32" if isinstance(value, int) else POINTERS[value.dtype]
        if not isinstance(value, int) or value % 16 == 0:
            hints[parameter.num,] = [["tt.divisibility", 16]]
    if (key := repr((kernel.__name__, types, constants, hints))) not in seen:
        seen.add(key)
        source = triton.compiler.ASTSource(kernel, types, constants, hints)
        compiled = triton.compile(source, target=GPUTarget("cuda", int(sys.argv[1]), 32), options=settings)
        print(
            json.dumps(
                {"name": kernel.__name__, "type": next(iter(types.values())), **constants, **resources(compiled)}
            )
        )


triton.JITFunction.run = compile_instead
for dtype in POINTERS:
    for d, k in SHAPES:
        launches = Launches(torch.zeros((1024, d), dtype=dtype), None)
        for full in False, True:
            launches.accumulate(Factors.zeros(k, Layout.of(d, full)), np.array([[0, 0, k]]))
            launches.score(Factors.zeros(k, Layout.of(d, full)), False)
        launches.kernel_sums(Factors.zeros(64, Layout.of(d, False)))
