"""The processor's integer multiply-add instructions, and the matrix product built on them.

The product is blocked as in BLAS: a strip of 4 or 8 rows times a panel of 16 to 32 columns is
summed in registers. Each 32-bit lane holds a word: four 8-bit or two 16-bit coordinates.
"""

from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from gpuscreen.runtime import simd
from gpuscreen.runtime.simd import I8, I16, I32, I64, Value

Grid = list[list[Value]]
"""For each row of a strip, a vector for each register of a panel."""
MultiplyAdd = Callable[["Code", Value, Value, Value], Value]
"""Takes running totals, words with the offset and words without. Returns the new totals."""
BLOCK = 32
"""The words that `Code.products_in_blocks` sums in 16 bits."""
_HALVES = ir.VectorType(I16, 16)


def _vpdpbusd(code: "Code", total: Value, x: Value, y: Value) -> Value:
    # Newer LLVM declares the operands as bytes, and upgrades this older form when parsing it.
    return code.call(f"x86.avx512.vpdpbusd.{32 * code.lanes}", total.type, total, x, y)


def _vpdpwssd(code: "Code", total: Value, x: Value, y: Value) -> Value:
    return code.call(f"x86.avx512.vpdpwssd.{32 * code.lanes}", total.type, total, x, y)


def _vpmaddwd(code: "Code", total: Value, x: Value, y: Value) -> Value:
    operands = code.split(x, I16), code.split(y, I16)
    return code.builder.add(total, code.call("x86.avx2.pmadd.wd", total.type, *operands))


def _sums_of_two(code: "Code", x: Value, y: Value) -> Value:
    return code.call("x86.avx2.pmadd.ub.sw", _HALVES, code.split(x, I8), code.split(y, I8))


def _vpmaddubsw(code: "Code", total: Value, x: Value, y: Value) -> Value:
    return _vpmaddwd(code, total, _sums_of_two(code, x, y), _HALVES(1))


def _vpmaddubsw_in_halves(code: "Code", total: Value, x: Value, y: Value) -> Value:
    halves = code.builder.add(code.split(total, I16), _sums_of_two(code, x, y))
    return code.builder.bitcast(halves, total.type)


def _sdot(code: "Code", total: Value, x: Value, y: Value) -> Value:
    operands = code.split(x, I8), code.split(y, I8)
    return code.call("aarch64.neon.sdot.v4i32.v16i8", total.type, total, *operands)


def _smull(code: "Code", total: Value, x: Value, y: Value) -> Value:
    """Plain LLVM, which Arm's widening multiplications match."""
    builder, wide = code.builder, ir.VectorType(I32, 2 * code.lanes)
    products = builder.mul(*(builder.sext(code.split(v, I16), wide) for v in (x, y)))
    even, odd = (code.shuffle(products, products, range(k, 2 * code.lanes, 2)) for k in (0, 1))
    return builder.add(total, builder.add(even, odd))


@dataclass(frozen=True)
class InstructionSet:
    name: str
    features: tuple[str, ...]
    narrow: MultiplyAdd
    """For 8-bit coordinates."""
    wide: MultiplyAdd
    """For 16-bit coordinates."""
    cycles: tuple[float, float]
    """The throughput of `narrow` and of `wide`, in cycles for each instruction."""
    lanes: int
    strip: int
    """Rows held in registers; it divides the panel."""
    registers: int
    """Registers across a panel."""
    levels: int = 127
    """8-bit coordinates run from -levels to levels."""
    offset: int = 128
    """Added to 8-bit columns, where the instruction wants them unsigned."""
    pairing: bool = False
    """Whether some vector units can add but not multiply. See `Code.products`."""
    in_halves: MultiplyAdd | None = None
    """Quicker than `narrow`, but it sums in each 16-bit half of a lane, and may wrap around."""

    @property
    def panel(self) -> int:
        return self.lanes * self.registers


_VNNI = _vpdpbusd, _vpdpwssd, (0.5, 0.5)
INSTRUCTION_SETS = (
    # Only AMD has SSE4a, and its cores have four vector units of which two multiply.
    InstructionSet("AVX-512 VNNI", ("avx512vnni", "sse4a"), *_VNNI, 16, 8, 2, pairing=True),
    InstructionSet("AVX-512 VNNI", ("avx512vnni",), *_VNNI, 16, 8, 2),
    InstructionSet("AVX-VNNI", ("avxvnni",), *_VNNI, 8, 4, 3),
    # Two products are summed in 16 bits with saturation, and 2 * 180 * 90 just fits.
    InstructionSet(
        *("AVX2", ("avx2",), _vpmaddubsw, _vpmaddwd, (1, 0.65), 8, 4, 2),
        levels=90,
        offset=90,
        in_halves=_vpmaddubsw_in_halves,
    ),
    InstructionSet("Arm dot product", ("dotprod",), _sdot, _smull, (0.5, 2), 4, 4, 4, offset=0),
)


def _best_instruction_set() -> InstructionSet | None:
    # These are the features that Numba compiles for, and that key its cache.
    features = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
    suited = (isa for isa in INSTRUCTION_SETS if {f"+{name}" for name in isa.features} <= features)
    return next(suited, None)


AVAILABLE = _best_instruction_set()
ISA = AVAILABLE or INSTRUCTION_SETS[1]
STRIP, PANEL = ISA.strip, ISA.panel
OVERRUN = 16
"""Entries past the end of a list that `Code.list_lanes` may overwrite."""


class Code(simd.Code):
    """Emits code whose vectors are the processor's registers, in 32-bit lanes."""

    isa, lanes, vector = ISA, ISA.lanes, ir.VectorType(I32, ISA.lanes)

    def split(self, vector: Value, part: ir.IntType) -> Value:
        return self.builder.bitcast(vector, ir.VectorType(part, self.lanes * 32 // part.width))

    def strip_at(self, first: Value, stride: Value | int = 1) -> list[Value]:
        return [self.at(first, row, stride) for row in range(self.isa.strip)]

    def load_panel(self, pointer: Value) -> list[Value]:
        return [self.load(self.at(pointer, k, self.lanes)) for k in range(self.isa.registers)]

    def starts(self, rows: Value, columns: Value | None = None) -> Grid:
        """Totals that begin at an entry for their row plus, with pairing, one for their column."""
        totals = [[self.splat(row)] * self.isa.registers for row in self.strip_at(rows)]
        if columns is None or not self.isa.pairing:
            return totals
        more = self.load_panel(columns)
        return [[self.builder.add(*both) for both in zip(row, more, strict=True)] for row in totals]

    def products(
        self,
        totals: Grid,
        strip: Value | list[Value],
        panel: Value,
        depth: Value,
        triples: Value | None = None,
        part: ir.IntType = I8,
        instruction: MultiplyAdd | None = None,
    ) -> Grid:
        """Add to `totals` the products of `depth` words of a strip and of a panel.

        The panel carries the instruction's offset, unless `strip` is a list of rows that carry it.

        With pairing, the first words come in `triples`, two of which share one multiplication by
        Winograd's identity: (b0 + a1)(b1 + a0) = a0 b0 + a1 b1 + a0 a1 + b0 b1. The last two terms
        belong to one vector each, and the totals start without them.
        """
        builder, separate = self.builder, isinstance(strip, list)
        multiply_add = instruction or (self.isa.narrow if part == I8 else self.isa.wide)
        rows, stride = (strip, 1) if separate else (self.strip_at(strip), self.isa.strip)

        def columns_at(word: Value) -> list[Value]:
            return self.load_panel(self.at(panel, word, self.isa.panel))

        def add(x: Value, y: Value) -> Value:
            total = builder.add(self.split(x, part), self.split(y, part))
            return builder.bitcast(total, self.vector)

        def plain(word: Value) -> None:
            columns = columns_at(word)
            for line, row in zip(totals, rows, strict=True):
                a = self.splat(self.at(row, word, stride))
                line[:] = (
                    multiply_add(self, total, *((a, b) if separate else (b, a)))
                    for total, b in zip(line, columns, strict=True)
                )

        def paired(*words: Value) -> None:
            firsts, seconds = map(columns_at, words)
            for line, row in zip(totals, rows, strict=True):
                a0, a1 = (self.splat(self.at(row, word, stride)) for word in words)
                line[:] = (
                    multiply_add(self, total, add(b0, a1), add(b1, a0))
                    for total, b0, b1 in zip(line, firsts, seconds, strict=True)
                )

        done = I64(0)
        if triples is not None and self.isa.pairing:
            with self.loop(triples, *totals) as step:
                words = [builder.add(builder.mul(step, I64(3)), I64(k)) for k in range(3)]
                paired(*words[:2])
                plain(words[2])
            done = builder.mul(triples, I64(3))
        with self.loop(builder.sub(depth, done), *totals) as step:
            plain(builder.add(done, step))
        return totals

    def products_in_blocks(
        self, totals: Grid, strip: Value, starts: Value, panel: Value, depth: Value
    ) -> Grid:
        """`products` by `in_halves`, for vectors whose product over each `BLOCK` fits 16 bits.

        `starts` has, for each row and block, what cancels the offset, in the upper half of a word.
        """
        builder, half = self.builder, self.vector(16)
        blocks = builder.udiv(builder.add(depth, I64(BLOCK - 1)), I64(BLOCK))
        with self.loop(blocks, *totals) as block:
            first = builder.mul(block, I64(BLOCK))
            words = self.call("umin.i64", I64, builder.sub(depth, first), I64(BLOCK))
            rows = self.strip_at(self.at(starts, block), blocks)
            sums = self.products(
                [[self.splat(row)] * self.isa.registers for row in rows],
                self.at(strip, first, self.isa.strip),
                self.at(panel, first, self.isa.panel),
                words,
                instruction=self.isa.in_halves,
            )
            for line, halves in zip(totals, sums, strict=True):
                both = (builder.ashr(builder.add(x, builder.shl(x, half)), half) for x in halves)
                line[:] = map(builder.add, line, both)
        return totals

    def mark_over(self, totals: Grid, limit: Value, marks: Value, row_bytes: Value) -> Value:
        """Whether any total, as unsigned, exceeds `limit`. If so, store a bit for each pair."""
        builder, limits = self.builder, self.splat(limit)
        largest = self.fold("umax", [self.fold("umax", row) for row in totals])
        over = self.bits(builder.icmp_unsigned(">", largest, limits))
        fired = builder.icmp_unsigned("!=", over, over.type(0))
        with builder.if_then(fired):
            for line, out in zip(totals, self.strip_at(marks, row_bytes), strict=True):
                masks = [builder.icmp_unsigned(">", total, limits) for total in line]
                self.store(self.bits(self.joined(masks)), out)
        return fired

    def list_lanes(self, bits: Value, values: Value, out: Value) -> Value:
        """Store the lanes of `values` whose bit is set, with no branch, and return how many."""
        builder = self.builder
        if self.lanes == 16:
            mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 16))
            # Unused lanes come from `values`: zeroing them has a false dependency on AMD.
            listed = self.call("x86.avx512.mask.compress.v16i32", self.vector, values, values, mask)
        else:
            entry = builder.gep(self._set_bits(), [I64(0), builder.zext(bits, I64)])
            lanes, listed = builder.zext(builder.load(entry, align=1), self.vector), values
            for k in map(I32, range(self.lanes)):  # LLVM makes one instruction of this.
                value = builder.extract_element(values, builder.extract_element(lanes, k))
                listed = builder.insert_element(listed, value, k)
        self.store(listed, out)
        return builder.ctpop(builder.zext(bits, I64))

    def _set_bits(self) -> Value:
        """A table with, for each number, the positions of its set bits first."""
        module, entry = self.builder.module, ir.VectorType(I8, self.lanes)
        if "set_bits" not in module.globals:
            entries = [
                entry(sorted(range(self.lanes), key=lambda k: not number >> k & 1))
                for number in range(1 << self.lanes)
            ]
            cgutils.global_constant(module, "set_bits", ir.Constant.literal_array(entries))
        return module.globals["set_bits"]
