"""exp and log of vectors, which the C library does not offer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gaussmix.kernels.compiler.simd import broadcast


class _Lanes:
    """A vector in the code being generated. Arithmetic on it emits instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.format = np.finfo(np.float64 if value.type.element == ir.DoubleType() else np.float32)
        self.integers = ir.VectorType(ir.IntType(self.format.bits), value.type.count)

    def _raw(self, other: _Lanes | float) -> Any:
        return other.value if isinstance(other, _Lanes) else self.value.type([float(other)] * self.value.type.count)

    def _apply(self, instruction: str, other: _Lanes | float) -> _Lanes:
        emit = getattr(self.builder, instruction)
        return _Lanes(self.builder, emit(self.value, self._raw(other), flags=["contract"]))

    def __add__(self, other: _Lanes | float) -> _Lanes:
        return self._apply("fadd", other)

    def __sub__(self, other: _Lanes | float) -> _Lanes:
        return self._apply("fsub", other)

    def __mul__(self, other: _Lanes | float) -> _Lanes:
        return self._apply("fmul", other)

    def __truediv__(self, other: _Lanes | float) -> _Lanes:
        return self._apply("fdiv", other)

    def if_greater(self, other: _Lanes | float, then: _Lanes | float, otherwise: _Lanes | float) -> _Lanes:
        flags = self.builder.fcmp_ordered(">", self.value, self._raw(other), flags=["contract"])
        return _Lanes(self.builder, self.builder.select(flags, self._raw(then), self._raw(otherwise)))

    def bits(self, left: int, right: int, beside: float = 0.0) -> _Lanes:
        """Each lane's bits shifted left and then right, and joined to those of a number."""
        builder, count = self.builder, self.integers.count
        own, other = (builder.bitcast(value, self.integers) for value in (self.value, self._raw(beside)))
        shifted = builder.lshr(builder.shl(own, self.integers([left] * count)), self.integers([right] * count))
        return _Lanes(builder, builder.bitcast(builder.or_(shifted, other), self.value.type))

    def polynomial(self, coefficients: list[float]) -> _Lanes:
        result = self * coefficients[-1] + coefficients[-2]
        for coefficient in coefficients[-3::-1]:
            result = result * self + coefficient
        return result


def _exp_series(degree: int) -> list[float]:
    """The Taylor series, economised for |x| ≤ log(2) / 2. Its value at 0 stays exactly 1."""
    from numpy.polynomial import Chebyshev, Polynomial

    tail = Polynomial([0.0] * degree + [1 / math.factorial(power + 1) for power in range(degree, degree + 6)])
    near = tail.convert(kind=Chebyshev, domain=[-0.35, 0.35]).truncate(degree).convert(kind=Polynomial).coef
    return [1.0] + [1 / math.factorial(power + 1) + float(change) for power, change in enumerate(near)]


@intrinsic
def exp(typer: Any, vector: Any, cutoff: Any) -> Any:
    """exp(x) for x ≤ 0, and exactly 0 below `cutoff`, which must be above where it would underflow."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = _Lanes(builder, values[0])
        least = _Lanes(builder, broadcast(context, builder, values[1], cutoff, vector))
        mantissa, bounded = x.format.nmant, x.if_greater(least, x, least)
        rounder = 1.5 * 2.0**mantissa + x.format.maxexp - 1  # Adding it leaves a biased exponent in the low bits.
        rounded = bounded * math.log2(math.e) + rounder
        power = rounded - rounder
        rest = bounded - power * math.log(2)  # It rounds no more than x itself has.
        series, square = _exp_series(10 if x.format.bits == 64 else 6), rest * rest
        # Two short chains, because one long one would leave the processor waiting.
        value = square.polynomial(series[::2]) + rest * square.polynomial(series[1::2])
        return x.if_greater(least, value * rounded.bits(mantissa, 0), 0.0).value

    return vector(vector, cutoff), emit


@intrinsic
def log(typer: Any, vector: Any) -> Any:
    """log(x) for positive normal x, from the series of 2·atanh."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = _Lanes(builder, values[0])
        unit, above = 2.0**x.format.nmant, x.format.bits - x.format.nmant
        power = x.bits(0, x.format.nmant, unit) - (unit + x.format.maxexp - 1)
        mantissa = x.bits(above, above, 1.0)
        power = mantissa.if_greater(math.sqrt(2), power + 1.0, power)
        mantissa = mantissa.if_greater(math.sqrt(2), mantissa * 0.5, mantissa)
        ratio = (mantissa - 1.0) / (mantissa + 1.0)
        series = (ratio * ratio).polynomial([2 / odd for odd in range(1, 20 if x.format.bits == 64 else 10, 2)])
        return (power * math.log(2) + series * ratio).value

    return vector(vector), emit
