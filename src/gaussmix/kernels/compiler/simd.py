"""Short vectors for numba, so that kernels can keep their sums in registers.

A vector has the element type of the array that it came from, so one kernel serves float64 and float32. LLVM
maps it onto whatever the processor has. `+`, `-`, `*` and `/` work lane by lane, with scalars broadcast.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gaussmix.kernels.compiler.views import address, check_vector

# The features that numba compiles for, which are also part of the key of its cache.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# Lanes of float64. Vectors of float32 have twice as many.
NARROW = 8 if "+avx512f" in _FEATURES else 4  # One register, for loops that keep many sums at once.
WIDE = 4 * NARROW  # Enough independent work to hide an instruction's latency.
STRIP = 8  # One cache line.

Vec = Any


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.lanes = dtype, width * 64 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _vector_among(*arguments: Any) -> Any:
    return next((given for given in arguments if isinstance(given, Vector)), None)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = _vector_among(*signature.args)
    return [broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda a, b: _vector_among(a, b)

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Float)
    @lower_builtin(operation, types.Float, Vector)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # The flag lets a multiply and an add fuse, and keeps numba from adding looser ones.
        return getattr(builder, instruction)(*_operands(context, builder, signature, values), flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _read(context: Any, builder: Any, view: Any, array: Any, place: Any, vector: Vector) -> Any:
    pointer = builder.bitcast(address(builder, view, array, place), context.get_value_type(vector).as_pointer())
    check_vector(context, builder, array, pointer, vector.lanes * vector.dtype.bitwidth // 8)
    return builder.load(pointer, align=4)


def _write(context: Any, builder: Any, view: Any, array: Any, place: Any, value: Any) -> None:
    pointer = builder.bitcast(address(builder, view, array, place), value.type.as_pointer())
    check_vector(context, builder, array, pointer, value.type.count * view.dtype.bitwidth // 8)
    builder.store(value, pointer, align=4)


def _define_sources(width: int) -> tuple[Any, Any]:
    @intrinsic
    def load(typer: Any, array: Any, row: Any, column: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _read(context, builder, array, values[0], values[1:], signature.return_type)

        return Vector(array.dtype, width)(array, types.intp, types.intp), emit

    @intrinsic
    def zeros(typer: Any, like: Any) -> Any:
        vector = Vector(like.dtype, width)
        return vector(like), lambda context, *_: ir.Constant(context.get_value_type(vector), None)

    return load, zeros


load, zeros = _define_sources(WIDE)
load_strip, zeros_strip = _define_sources(STRIP)
zeros_patch = _define_sources(NARROW * STRIP)[1]
load_narrow, zeros_narrow = _define_sources(NARROW)


@intrinsic
def lanes(typer: Any, array: Any, width: Any) -> Any:
    """How many of the array's elements a vector of this width holds."""
    scale = 64 // array.dtype.bitwidth
    return types.intp(array, types.intp), lambda _, builder, __, values: builder.mul(values[1], values[1].type(scale))


@intrinsic
def store(typer: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _write(context, builder, array, values[0], values[1:3], values[3])

    return types.void(array, types.intp, types.intp, vector), emit


@intrinsic
def outer(typer: Any, array: Any, row: Any, column: Any, strip: Any) -> Any:
    """A patch: the strip times each of NARROW elements from array[row, column], end to end."""
    patch = Vector(array.dtype, NARROW * STRIP)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = address(builder, array, values[0], values[1:3])
        check_vector(context, builder, values[0], first, NARROW * array.dtype.bitwidth // 8)
        scales = [builder.load(builder.gep(first, [cgutils.intp_t(i)])) for i in range(NARROW)]
        parts = [broadcast(context, builder, scale, array.dtype, strip) for scale in scales]
        while len(parts) > 1:
            parts = [
                _shuffle(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        repeated = _shuffle(builder, values[3], values[3], list(range(strip.lanes)) * NARROW)
        return builder.fmul(parts[0], repeated, flags=["contract"])

    return patch(array, types.intp, types.intp, strip), emit


@intrinsic
def store_patch(typer: Any, array: Any, row: Any, column: Any, patch: Any) -> Any:
    """Put each of a patch's strips in its own row, from array[row, column] down."""
    n = patch.lanes // NARROW

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for i in range(NARROW):
            strip = _shuffle(builder, values[3], values[3], range(i * n, i * n + n))
            _write(context, builder, array, values[0], [builder.add(values[1], values[1].type(i)), values[2]], strip)

    return types.void(array, types.intp, types.intp, patch), emit


@intrinsic
def prefetch(typer: Any, array: Any, row: Any, column: Any) -> Any:
    """Ask for a cache line without waiting for it. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(address(builder, array, values[0], values[1:]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, word(0), word(2), word(1)])  # to read, into the second level, as data

    return types.void(array, types.intp, types.intp), emit


@intrinsic
def transpose_square(typer: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the NARROW square at source[row, column], transposed, to target[column, row]."""
    vector = Vector(source.dtype, NARROW)
    n = vector.lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def below(first: Any) -> list[Any]:
            return [builder.add(first, first.type(offset)) for offset in range(n)]

        lines = [_read(context, builder, source, values[0], [i, values[2]], vector) for i in below(values[1])]
        for bit in (1, 2, 4, 8)[: n.bit_length() - 1]:  # Swap this bit of the line's number and the lane's.
            for low in (i for i in range(n) if not i & bit):
                picks = [n + lane - bit if lane & bit else lane for lane in range(n)]
                pair = lines[low], lines[low + bit]
                lines[low] = _shuffle(builder, *pair, picks)
                lines[low + bit] = _shuffle(builder, *pair, [pick + bit for pick in picks])
        for j, line in zip(below(values[2]), lines, strict=True):
            _write(context, builder, target, values[3], [j, values[1]], line)

    return types.void(source, types.intp, types.intp, target), emit


@intrinsic
def total(typer: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, half = values[0], vector.lanes // 2
        while half:
            low, high = (_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value, half = builder.fadd(low, high), half // 2
        return context.cast(builder, builder.extract_element(value, ir.IntType(32)(0)), vector.dtype, types.float64)

    return types.float64(vector), emit


@intrinsic
def if_greater(typer: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, yes, no = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(">", left, right, flags=["contract"]), yes, no)

    return _vector_among(a, b)(a, b, then, otherwise), emit


@intrinsic
def greater_bits(typer: Any, a: Any, b: Any) -> Any:
    """An integer with bit i set where lane i of `a` exceeds `b`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">", *_operands(context, builder, signature, values))
        return builder.zext(builder.bitcast(flags, ir.IntType(a.lanes)), ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def count_bits(typer: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def trailing_zeros(typer: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return bits(bits), lambda context, builder, signature, values: builder.cttz(values[0], ir.IntType(1)(1))
