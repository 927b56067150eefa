"""Explicit SIMD code for the kernels, where Numba's automatic vectorising falls short.

It emits LLVM vector instructions, so it serves every processor and needs no C compiler.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from gpuscreen.runtime.compiled import Deferred

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
Value = Any
"""A number, vector or pointer of the code being emitted."""


def _intrinsic(typed: Callable[..., Any]) -> Any:
    def make() -> Any:
        from numba.extending import intrinsic

        return intrinsic(typed)

    return Deferred(make)


class Code:
    """Emits instructions. An index is a Python or a 64-bit integer."""

    vector = ir.VectorType(ir.DoubleType(), 8)
    """The default vector type: here, a cache line of float64."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    @classmethod
    def inline(cls, emit: Callable[..., Value | None]) -> Any:
        """Turn `emit(code, *arguments)` into a Numba intrinsic that kernels can call.

        The arguments are numbers, and pointers from `address`. A result becomes an int64.
        """

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            code = cls(builder)
            result = emit(code, *code.unpacked(values[0]))
            return I64(0) if result is None else builder.zext(result, I64)

        def typed(typing_context: Any, *given: Any) -> Any:
            from numba import types

            return types.int64(types.StarArgTuple.from_types(given)), generate

        typed.__name__ = emit.__name__
        return _intrinsic(typed)

    def unpacked(self, items: Value) -> list[Value]:
        """Those of a tuple."""
        return [self.builder.extract_value(items, k) for k in range(len(items.type))]

    def call(self, name: str, returns: ir.Type, *arguments: Value) -> Value:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", fnty=signature)
        return self.builder.call(function, arguments)

    def at(self, pointer: Value, index: Value | int, stride: Value | int = 1) -> Value:
        index, stride = (I64(x) if isinstance(x, int) else x for x in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def splat(self, source: Value, kind: ir.VectorType | None = None) -> Value:
        """A vector with `source`, or the number that it points to, in every lane."""
        builder, kind = self.builder, kind or self.vector
        scalar = builder.load(source) if source.type.is_pointer else source
        if scalar.type != kind.element:
            scalar = builder.trunc(scalar, kind.element)
        first = builder.insert_element(kind(None), scalar, I32(0))
        return self.shuffle(first, first, [0] * kind.count)

    def shuffle(self, first: Value, second: Value, lanes: Iterable[int]) -> Value:
        lanes = list(lanes)
        return self.builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(lanes))

    def load(self, pointer: Value, kind: ir.VectorType | None = None) -> Value:
        pointer = self.builder.bitcast(pointer, (kind or self.vector).as_pointer())
        return self.builder.load(pointer, align=1)

    def store(self, value: Value, pointer: Value) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def fold(self, operation: str, vectors: Sequence[Value]) -> Value:
        """Reduce `vectors` lane by lane with "smax", "smin" or "umax"."""
        kind = vectors[0].type
        name = f"{operation}.v{kind.count}{kind.element}"
        return functools.reduce(lambda x, y: self.call(name, kind, x, y), vectors)

    def largest_lane(self, vector: Value) -> Value:
        kind = vector.type
        return self.call(f"vector.reduce.smax.v{kind.count}{kind.element}", kind.element, vector)

    def multiply_add(self, x: Value, y: Value, total: Value) -> Value:
        product = self.builder.fmul(x, y, flags=("contract",))
        return self.builder.fadd(total, product, flags=("contract",))

    def sum_of_lanes(self, vector: Value) -> Value:
        """The sum of a floating-point vector."""
        while (half := vector.type.count // 2) > 0:
            parts = (self.shuffle(vector, vector, range(k, k + half)) for k in (0, half))
            vector = self.builder.fadd(*parts)
        return self.builder.extract_element(vector, I32(0))

    def unzipped(self, vectors: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        """The even lanes of each consecutive pair of vectors, and the odd lanes."""
        twos, count = [*zip(vectors[::2], vectors[1::2], strict=True)], vectors[0].type.count
        even, odd = ([self.shuffle(*two, range(k, 2 * count, 2)) for two in twos] for k in (0, 1))
        return even, odd

    def transposed(self, lines: list[Value]) -> list[Value]:
        for _ in range(len(lines).bit_length() - 1):
            even, odd = self.unzipped(lines)
            lines = even + odd
        return lines

    def abs(self, vector: Value) -> Value:
        kind = vector.type
        return self.call(f"abs.v{kind.count}{kind.element}", kind, vector, ir.IntType(1)(0))

    def joined(self, vectors: Sequence[Value]) -> Value:
        """One vector with the lanes of all."""
        count, filled = vectors[0].type.count * len(vectors), list(vectors)
        while len(filled) > 1:
            if len(filled) % 2:
                filled.append(filled[-1])
            lanes = range(2 * filled[0].type.count)
            filled = [
                self.shuffle(*two, lanes) for two in zip(filled[::2], filled[1::2], strict=True)
            ]
        return self.shuffle(filled[0], filled[0], range(count))

    def bits(self, mask: Value) -> Value:
        return self.builder.bitcast(mask, ir.IntType(mask.type.count))

    @contextmanager
    def loop(self, count: Value, *carried: list[Value]) -> Iterator[Value]:
        """Emit a loop, and yield its index. The body may replace the values in the `carried` lists.

        Unrolling is turned off: most loops have too few iterations to gain from it.
        """
        from numba.core import cgutils

        builder, module = self.builder, self.builder.module
        slots = [[cgutils.alloca_once_value(builder, x) for x in values] for values in carried]

        def recall() -> None:
            for values, their_slots in zip(carried, slots, strict=True):
                values[:] = map(builder.load, their_slots)

        with cgutils.for_range(builder, count) as step:
            recall()
            yield step.index
            for values, their_slots in zip(carried, slots, strict=True):
                for value, slot in zip(values, their_slots, strict=True):
                    builder.store(value, slot)
            last = builder.block
        hints = ir.MDValue(module, [], name=str(len(module.metadata)))
        hints.operands = hints, module.add_metadata(["llvm.loop.unroll.disable"])
        last.terminator.set_metadata("llvm.loop", hints)
        recall()


@_intrinsic
def address(typing_context: Any, array: Any, index: Any) -> Any:
    """A pointer to the item at the flat offset `index` of a contiguous array.

    A slice would do, but its reference count would be a cache line that all threads write to.
    """
    from numba import types

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, values[1:])

    return types.CPointer(array.dtype)(array, types.int64), generate


@_intrinsic
def byte_address(typing_context: Any, array: Any, offset: Any) -> Any:
    """A pointer to one of an array's bytes. A view would take a tenth of a second to compile."""
    from numba import types

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
        first = context.make_array(array)(context, builder, values[0]).data
        return builder.gep(builder.bitcast(first, I8.as_pointer()), values[1:])

    return types.CPointer(types.uint8)(array, types.int64), generate
