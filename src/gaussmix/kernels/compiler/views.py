"""The array type that compiled code sees: an address, a shape, and strides.

It indexes like a NumPy array, except that there are no negative indices, steps or checks. NumPy's rules for
those are most of the code that numba would otherwise generate, and so of the time to compile it.

With NUMBA_BOUNDSCHECK=1 it raises IndexError for an element outside the view. Vectors overrun a view's rows by design,
so they raise it only outside the array that Python passed.
"""

import operator
import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, make_attribute_wrapper, models, register_model, type_callable

CHECKS_BOUNDS = bool(config.BOUNDSCHECK)
_DATA, _SHAPE, _STRIDES, _MEMORY = range(4)


class View(types.Type):
    """Its last axis is contiguous."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(name=f"View({dtype}, {ndim})")


@register_model(View)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: View) -> None:
        axes = types.UniTuple(types.intp, view.ndim)
        fields = [("data", types.CPointer(view.dtype)), ("shape", axes), ("strides", axes)]
        if CHECKS_BOUNDS:
            fields.append(("memory", types.UniTuple(types.intp, 2)))  # the whole array's first address and its end
        super().__init__(manager, view, fields)


make_attribute_wrapper(View, "shape", "shape")


def _assemble(context: Any, builder: Any, view: View, data: Any, shape: list[Any], strides: list[Any]) -> Any:
    value = builder.insert_value(ir.Constant(context.get_value_type(view), ir.Undefined), data, _DATA)
    for axis in range(view.ndim):
        value = builder.insert_value(
            builder.insert_value(value, shape[axis], [_SHAPE, axis]), strides[axis], [_STRIDES, axis]
        )
    return value


@intrinsic
def as_view(typer: Any, given: Any) -> Any:
    """A view of a C-ordered array. Anything else passes through."""
    if not isinstance(given, types.Array):
        return given(given), lambda context, builder, signature, values: values[0]
    view = View(given.dtype, given.ndim)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(given)(context, builder, values[0])
        shape, strides = cgutils.unpack_tuple(builder, array.shape), [cgutils.intp_t(1)]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        value = _assemble(context, builder, view, array.data, shape, strides)
        if CHECKS_BOUNDS:
            first = builder.ptrtoint(array.data, cgutils.intp_t)
            end = builder.add(first, builder.mul(array.nitems, array.itemsize))
            value = builder.insert_value(value, cgutils.pack_array(builder, [first, end]), _MEMORY)
        return value

    return (view(given), emit) if given.layout == "C" else None


def address(builder: Any, view: View, value: Any, offsets: list[Any]) -> Any:
    """The address of the element at these offsets along the leading axes."""
    data = builder.extract_value(value, _DATA)
    for axis, offset in enumerate(offsets):
        if axis < view.ndim - 1:
            offset = builder.mul(offset, builder.extract_value(value, [_STRIDES, axis]), flags=["nsw"])
        data = builder.gep(data, [offset], inbounds=True)
    return data


def _require(context: Any, builder: Any, low: Any, number: Any, end: Any) -> None:
    """Raise IndexError unless low ≤ number < end."""
    is_outside = builder.or_(builder.icmp_signed("<", number, low), builder.icmp_signed(">=", number, end))
    with builder.if_then(is_outside, likely=False):
        context.call_conv.return_user_exc(builder, IndexError, (f"Out of bounds in {builder.function.name}",))


def check_vector(context: Any, builder: Any, value: Any, pointer: Any, n_bytes: int) -> None:
    """In the checked mode, require that this many bytes at `pointer` lie in the memory of the view `value`."""
    if CHECKS_BOUNDS:
        first, end = (builder.extract_value(value, [_MEMORY, i]) for i in (0, 1))
        start = builder.ptrtoint(pointer, cgutils.intp_t)
        _require(context, builder, first, start, builder.sub(end, cgutils.intp_t(n_bytes - 1)))


def _parts(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def _indexed(view: View, index: Any) -> Any:
    """The type of view[index], or None if there is no such thing."""
    parts = _parts(index)
    dropped = sum(isinstance(part, types.Integer) for part in parts)
    if len(parts) > view.ndim or dropped + parts.count(types.slice2_type) < len(parts):
        return None
    if dropped == view.ndim:
        return view.dtype
    return None if len(parts) == view.ndim and parts[-1] != types.slice2_type else View(view.dtype, view.ndim - dropped)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any], list[Any]]:
    """The address, shape and strides of view[index]."""
    (view, index), value = signature.args[:2], values[0]
    given = cgutils.unpack_tuple(builder, values[1], len(index)) if isinstance(index, types.BaseTuple) else values[1:2]
    offsets, shape, strides = [], [], []
    for axis, kind in enumerate((_parts(index) + [None] * view.ndim)[: view.ndim]):
        length = builder.extract_value(value, [_SHAPE, axis])
        if isinstance(kind, types.Integer):
            offsets.append(context.cast(builder, given[axis], kind, types.intp))
            if CHECKS_BOUNDS:
                _require(context, builder, cgutils.intp_t(0), offsets[-1], length)
            continue
        if kind is not None:
            start, stop = (builder.extract_value(given[axis], end) for end in (0, 1))
            offsets.append(start)
            if CHECKS_BOUNDS:  # A start past the end leaves a view that has no element to reach.
                _require(context, builder, cgutils.intp_t(0), start, cgutils.intp_t(sys.maxsize))
            length = builder.sub(builder.select(builder.icmp_signed("<", stop, length), stop, length), start)
        shape.append(length)
        strides.append(builder.extract_value(value, [_STRIDES, axis]))
    return address(builder, view, value, offsets), shape, strides


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        view, index = arguments[0], types.unliteral(arguments[1])
        result = _indexed(view, index) if isinstance(view, View) else None
        return result and result(view, index)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        view, index = arguments[0], types.unliteral(arguments[1])
        is_element = isinstance(view, View) and _indexed(view, index) == view.dtype
        return types.void(view, index, view.dtype) if is_element else None


@lower_builtin(operator.getitem, View, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data, shape, strides = _locate(context, builder, signature, values)
    if not shape:
        return context.unpack_value(builder, signature.return_type, data)
    part = _assemble(context, builder, signature.return_type, data, shape, strides)
    return builder.insert_value(part, builder.extract_value(values[0], _MEMORY), _MEMORY) if CHECKS_BOUNDS else part


@lower_builtin(operator.setitem, View, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> None:
    context.pack_value(builder, signature.args[2], values[2], _locate(context, builder, signature, values)[0])


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda view: types.intp if isinstance(view, View) else None


@lower_builtin(len, View)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], [_SHAPE, 0])
