"""How kernels are compiled.

Kernels are serial, release the GIL and allocate nothing: callers own the threads and the memory. Their arrays
become views (see `views`), and the compiler is told to keep code small, because users wait for it once.
"""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event, ir, typed_passes, untyped_passes
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.extending import intrinsic

from gaussmix.kernels.compiler.cache import KernelCache
from gaussmix.kernels.compiler.views import CHECKS_BOUNDS, as_view

Function = Callable[..., Any]

# They rewrite closures and whole-array expressions, which kernels do not have.
_IDLE_PASSES = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites


def _marker(attribute: str) -> Any:
    """A call that gives the calling function this LLVM attribute."""

    @intrinsic
    def mark(typer: Any) -> Any:
        return numba.void(), lambda context, builder, *_: builder.function.attributes.add(attribute)

    return mark


_keep_small, _keep_apart = _marker("optsize"), _marker("noinline")


@register_pass(mutates_CFG=False, analysis_only=False)
class _Prologue(FunctionPass):
    """Starts a function with its marker, and with `x = as_view(x)` for each array argument."""

    _name = "gaussmix_prologue"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        entry, body = state.func_ir.blocks[min(state.func_ir.blocks)], []

        def assigned(value: Any) -> Any:
            body.append(ir.Assign(value, entry.scope.make_temp(entry.loc), entry.loc))
            return body[-1].target

        def call(function: Any, *arguments: Any) -> Any:
            return ir.Expr.call(assigned(ir.Global("prologue", function, entry.loc)), arguments, (), entry.loc)

        assigned(call(state.pipeline.marker))
        for statement in entry.body:
            value = getattr(statement, "value", None)
            if isinstance(value, ir.Arg) and isinstance(state.args[value.index], numba.types.Array):
                statement.value = call(as_view, assigned(value))
            body.append(statement)
        entry.body = body
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return True


class _Compiler(CompilerBase):
    marker = _keep_small

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in _IDLE_PASSES]
        pipeline.add_pass_after(_Prologue, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class _LoopCompiler(_Compiler):
    marker = _keep_apart


_OPTIONS = {
    "error_model": "numpy",
    # Not full fastmath, which assumes that NaN and infinity never occur.
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def _refuse(*arguments: Any) -> None:
    raise ValueError("gaussmix's kernels only run compiled, but NUMBA_DISABLE_JIT is set. Unset it.")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk if there is anywhere to."""
    if numba.config.DISABLE_JIT:
        return _refuse
    dispatcher = numba.njit(function, nogil=True, pipeline_class=_Compiler, **_OPTIONS)
    if not CHECKS_BOUNDS:  # Checked code must not take the place of the fast code on disk.
        with contextlib.suppress(RuntimeError):  # A read-only install with a read-only home.
            dispatcher._cache = KernelCache(function)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, pipeline_class=_Compiler, **_OPTIONS)


def inlined(function: Function) -> Function:
    """Compile a helper that belongs inside its callers' loops."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, pipeline_class=_Compiler, **_OPTIONS)


def tight_loop(function: Function) -> Function:
    """Compile a helper that is worth unrolling and vectorising, once for all its callers."""
    return numba.njit(function, no_cpython_wrapper=True, pipeline_class=_LoopCompiler, **_OPTIONS)


class _Compiling(event.Listener):
    """Explains the wait, once."""

    def __init__(self) -> None:
        self._has_explained = False

    def on_start(self, started: Any) -> None:
        if not self._has_explained and (started.data["dispatcher"].py_func.__module__ or "").startswith("gaussmix."):
            self._has_explained = True
            logging.getLogger("gaussmix").warning("gaussmix is compiling for this machine; later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Compiling())
