"""A SIMD type for Numba: sixteen float32 values, so that the sampler moves 16 particles at once.

It supports `+ - * abs`. Comparisons give masks, which support `&`. A scalar operand is broadcast.
Numba's vectoriser handles only long loops over arrays, while LLVM fits these vectors to whatever
registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuscreen.correlation.nulls.adaptive.particles import LANES
from gpuscreen.runtime.simd import I64, Code

Lanes: TypeAlias = Any

_FLOATS, _BITS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


_lanes, _mask = _Vector("lanes"), _Vector("mask")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else _BITS)


def _operand(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, _Vector):
        return value
    return Code(builder).splat(context.cast(builder, value, kind, types.float32), _FLOATS)


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A Numba code generator that broadcasts scalars, then calls `emit(builder, *operands)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_operand(context, builder, *operand) for operand in typed))

    return generate


def _binary(function: Any, result: _Vector, emit: Callable[..., Any]) -> None:
    type_callable(function)(
        lambda _: lambda a, b: result if _Vector in (type(a), type(b)) else None
    )
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *kinds)(_lowered(emit))


def _abs(builder: Any, value: Any) -> Any:
    return Code(builder).call(f"fabs.v{LANES}f32", _FLOATS, value)


_binary(operator.add, _lanes, lambda builder, a, b: builder.fadd(a, b))
_binary(operator.sub, _lanes, lambda builder, a, b: builder.fsub(a, b))
_binary(operator.mul, _lanes, lambda builder, a, b: builder.fmul(a, b))
_binary(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_binary(operator.ne, _mask, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_binary(operator.and_, _mask, lambda builder, a, b: builder.and_(a, b))
type_callable(abs)(lambda _: lambda a: _lanes if a == _lanes else None)
lower_builtin(abs, _Vector)(_lowered(_abs))


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _lanes(number), _lowered(lambda _, spread: spread)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _lanes(mask, chosen, otherwise), _lowered(ir.IRBuilder.select)


@intrinsic
def count(_: Any, mask: Any) -> Any:
    def emit(builder: Any, bits: Any) -> Any:
        return builder.ctpop(builder.zext(Code(builder).bits(bits), I64))

    return types.int64(mask), _lowered(emit)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A vector pointer to `array[place]`. Those are the first two arguments; `place` is a tuple."""
    kind, place_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    typed = zip(cgutils.unpack_tuple(builder, arguments[1]), place_kind, strict=True)
    place = [context.cast(builder, index, of_index, types.intp) for index, of_index in typed]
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
