"""Sixteen float32 values that compiled code treats as one, so that particles walk side by side.

They take `+ - * abs`, and comparisons give masks, which take `&`. A number stands for sixteen of
itself. Numba's own vectoriser handles only long loops over arrays, and LLVM fits these vectors to
whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

Lanes: TypeAlias = Any

_FLOATS, _BITS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(1), LANES)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


_lanes, _mask = _Vector("lanes"), _Vector("mask")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else _BITS)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _Vector):
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code from `emit(builder, *operands)`, whose numbers have been spread over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *operand) for operand in typed))

    return generate


def _binary(function: Any, result: _Vector, emit: Callable[..., Any]) -> None:
    type_callable(function)(
        lambda _: lambda a, b: result if _Vector in (type(a), type(b)) else None
    )
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *kinds)(_lowered(emit))


def _call(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [value])


_binary(operator.add, _lanes, lambda builder, a, b: builder.fadd(a, b))
_binary(operator.sub, _lanes, lambda builder, a, b: builder.fsub(a, b))
_binary(operator.mul, _lanes, lambda builder, a, b: builder.fmul(a, b))
_binary(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_binary(operator.ne, _mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_binary(operator.and_, _mask, lambda builder, a, b: builder.and_(a, b))
type_callable(abs)(lambda _: lambda a: _lanes if a == _lanes else None)
lower_builtin(abs, _Vector)(_lowered(lambda builder, a: _call(builder, "fabs", a)))


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _lanes(number), _lowered(lambda _, spread: spread)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _lanes(mask, chosen, otherwise), _lowered(ir.IRBuilder.select)


@intrinsic
def count(_: Any, mask: Any) -> Any:
    def emit(builder: Any, bits: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64)))

    return types.int64(mask), _lowered(emit)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `array[place]`, the first two arguments, where `place` is a tuple."""
    kind, place_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    typed = zip(cgutils.unpack_tuple(builder, arguments[1]), place_kind, strict=True)
    place = [context.cast(builder, index, own, types.intp) for index, own in typed]
    first = cgutils.get_item_pointer(context, builder, kind, array, place)
    return builder.bitcast(first, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    """The values of a C-ordered float32 array from `place` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, place), generate


@intrinsic
def store(_: Any, array: Any, place: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, place, _lanes), generate
