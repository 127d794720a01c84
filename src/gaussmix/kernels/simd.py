"""Short float64 vectors for numba, so that kernels can keep their sums in registers.

LLVM maps them onto whatever the processor has. `+`, `-`, `*` and `/` work lane by lane, with scalars
broadcast. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gaussmix.kernels.jit import inlined

WIDE = 16  # Four AVX2 registers: enough independent work to hide an instruction's latency.
NARROW = 4  # One register, for loops that keep many sums at once.

Vec = Any


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: Any) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value, order)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, given, types.float64)
    return _shuffle(builder, builder.insert_element(empty, scalar, ir.IntType(32)(0)), [0] * vector.lanes)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = next(given for given in signature.args if isinstance(given, Vector))
    return [_broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda a, b: next((given for given in (a, b) if isinstance(given, Vector)), None)

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Float)
    @lower_builtin(operation, types.Float, Vector)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # The flag lets a multiply and an add fuse, and keeps numba from adding looser ones.
        return getattr(builder, instruction)(*_operands(context, builder, signature, values), flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, values[0])
    item = cgutils.get_item_pointer(context, builder, array_type, array, values[1:3])
    return builder.bitcast(item, context.get_value_type(vector).as_pointer())


def _define_sources(lanes: int) -> tuple[Any, Any]:
    vector = Vector(lanes)

    @intrinsic
    def load(typer: Any, array: Any, row: Any, column: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature, values, vector), align=8)

        return vector(array, types.intp, types.intp), emit

    @intrinsic
    def full(typer: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _broadcast(context, builder, values[0], value, vector)

        return vector(value), emit

    return load, full


load, full = _define_sources(WIDE)
load_narrow, full_narrow = _define_sources(NARROW)


@intrinsic
def store(typer: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values, vector), align=8)

    return types.void(array, types.intp, types.intp, vector), emit


@intrinsic
def total(typer: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, half = values[0], vector.lanes // 2
        while half:
            low, high = (_shuffle(builder, value, range(start, start + half)) for start in (0, half))
            value, half = builder.fadd(low, high), half // 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float64(vector), emit


@intrinsic
def if_greater(typer: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, yes, no = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(">", left, right, flags=["contract"]), yes, no)

    return a(a, b, then, otherwise), emit


@intrinsic
def greater_bits(typer: Any, a: Any, b: Any) -> Any:
    """An integer with bit i set where lane i of `a` exceeds `b`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.fcmp_ordered(">", *_operands(context, builder, signature, values))
        return builder.zext(builder.bitcast(lanes, ir.IntType(a.lanes)), ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def count_bits(typer: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def _shift_bits(typer: Any, vector: Any, left: Any, right: Any) -> Any:
    """Shift each lane's 64 bits left and then right."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), vector.lanes)
        up, down = (ir.Constant(integers, [by.literal_value] * vector.lanes) for by in (left, right))
        return builder.bitcast(
            builder.lshr(builder.shl(builder.bitcast(values[0], integers), up), down), values[0].type
        )

    return (vector(vector, left, right), emit) if isinstance(left, types.IntegerLiteral) else None


@intrinsic
def _or_bits(typer: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), a.lanes)
        left, right = (builder.bitcast(v, integers) for v in _operands(context, builder, signature, values))
        return builder.bitcast(builder.or_(left, right), values[0].type)

    return a(a, b), emit


EXP_UNDERFLOW = -708.0
_LOG2_E = math.log2(math.e)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TWO_52 = 2.0**52
_ROUNDER = 1.5 * _TWO_52 + 1023  # Adding it rounds to an integer and leaves a biased exponent in the low bits.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_EXP_12, _EXP_11 = 1 / math.factorial(12), 1 / math.factorial(11)
_LOG_SERIES = tuple(2 / power for power in range(17, 0, -2))
_SQRT_2 = math.sqrt(2)


@inlined
def exp(x: Vec, cutoff: float) -> Vec:
    """exp(x) for x ≤ 0, and exactly 0 below `cutoff`, which is at least EXP_UNDERFLOW."""
    bounded = if_greater(x, cutoff, x, cutoff)
    rounded = bounded * _LOG2_E + _ROUNDER
    power = rounded - _ROUNDER
    rest = bounded - power * _LN2_HIGH - power * _LN2_LOW
    series = rest * _EXP_12 + _EXP_11
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return if_greater(x, cutoff, series * _shift_bits(rounded, 52, 0), 0.0)


@inlined
def log(x: Vec) -> Vec:
    """log(x) for positive normal x, from the series of 2·atanh."""
    power = _or_bits(_shift_bits(x, 0, 52), _TWO_52) - (_TWO_52 + 1023)
    mantissa = _or_bits(_shift_bits(x, 12, 12), 1.0)
    power = if_greater(mantissa, _SQRT_2, power + 1.0, power)
    mantissa = if_greater(mantissa, _SQRT_2, mantissa * 0.5, mantissa)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * (2 / 21) + 2 / 19
    for coefficient in _LOG_SERIES:
        series = series * square + coefficient
    return power * _LN2_HIGH + (power * _LN2_LOW + series * ratio)
