"""Quantise unit vectors to 8-bit or 16-bit integers, in the layouts that the kernels read."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.engine.kernels.cpu.instructions import BLOCK, ISA, PANEL, STRIP, Code
from gpuscreen.engine.kernels.cpu.rotation import ROTATION_ERROR, random_signs, rotate
from gpuscreen.engine.vectors import LANES, Vectors, round_up
from gpuscreen.runtime import memory
from gpuscreen.runtime.compiled import inlined, kernel
from gpuscreen.runtime.simd import I8, I32, I64, Value, address
from gpuscreen.runtime.threads import for_each

# A group's float64 rows must stay in the second-level cache while its pairs are confirmed.
GROUP_VALUES = 65_536
LARGEST_GROUP = 1_536
VALUES_PER_TASK = 1 << 17
LARGEST_SCALE = 16_383
"""With this, the sum of two coordinates fits 16 bits, and twice a product of vectors fits 31."""
_OFFSET = ISA.offset
BLOCK_COORDINATES = 4 * BLOCK
LONGEST_BLOCK = math.isqrt(2**15 - 1) - math.ceil(math.sqrt(BLOCK_COORDINATES) / 2)
"""Two blocks of this length have a product that fits 16 bits, however rounding moves them."""


class Form(NamedTuple):
    dtype: type
    levels: int
    """Coordinates become integers from -levels to levels."""
    fitted: bool
    """Whether vectors are rotated, and each group scaled to its largest coordinate and not to 1."""
    paired: bool = False
    in_blocks: bool = False
    """Whether a fitted scale must also keep each block within `LONGEST_BLOCK`."""

    @property
    def per_word(self) -> int:
        return 4 // np.dtype(self.dtype).itemsize

    def depth(self, dimension: int) -> int:
        return math.ceil(dimension / self.per_word)

    def triples(self, dimension: int) -> int:
        return self.depth(dimension) // 3 * self.paired

    def blocks(self, dimension: int) -> int:
        return math.ceil(dimension / BLOCK_COORDINATES) * self.in_blocks


class Rounded(NamedTuple):
    """The scales, errors and starting sums of rounded vectors, which are padded to whole panels."""

    row_starts: np.ndarray
    """For each vector as a row, what cancels the offset and the pairing in its products."""
    column_starts: np.ndarray
    block_starts: np.ndarray
    """Vectors x blocks: in place of `row_starts`, for `Code.products_in_blocks`."""
    triples: int
    group: int
    """How many consecutive vectors share a step."""
    steps: np.ndarray
    """For each group, the value of one integer step."""
    errors: np.ndarray
    """For each group, a bound on the distance from a vector to its rounded form."""


class Packed(NamedTuple):
    """Rounded vectors in int32 words of several coordinates."""

    strips: np.ndarray
    """strip x word x vector: the form for the rows of a tile."""
    panels: np.ndarray
    """panel x word x vector, with the instruction's offset: the form for the columns."""
    rounded: Rounded


class _Roles(NamedTuple):
    """What each coordinate contributes to the starts."""

    row_offsets: np.ndarray
    column_offsets: np.ndarray
    """The offset of the coordinate that it is multiplied with, if it is the second of a pair."""
    firsts: np.ndarray
    """1 if it is paired with the coordinate one word on."""


@functools.lru_cache(maxsize=32)
def _roles(form: Form, dimension: int) -> _Roles:
    word = np.arange(round_up(dimension, LANES)) // form.per_word
    place = np.where(word < 3 * form.triples(dimension), word % 3, 2)
    offset = ISA.offset * (form.dtype is np.int8)
    roles = offset * (place != 1), offset * (place == 1), place == 0
    return _Roles(*(role.astype(np.int16) for role in roles))


class Rounder:
    def __init__(self, vectors: Vectors, form: Form) -> None:
        self.vectors, self.form, dimension = vectors, form, vectors.dimension
        self.depth, self.count = form.depth(dimension), round_up(len(vectors), PANEL)
        self._roles = _roles(form, dimension)
        group = round_up(min(max(GROUP_VALUES // dimension, 1), LARGEST_GROUP), PANEL)
        starts = np.zeros((2, self.count), np.int32)
        steps, errors = np.empty((2, math.ceil(self.count / group)))
        all_starts = starts[0], starts[1], np.zeros((self.count, form.blocks(dimension)), np.int32)
        self.rounded = Rounded(*all_starts, form.triples(dimension), group, steps, errors)

    def run(self, take: Callable[[int, np.ndarray], object], threads: int) -> None:
        """Round the vectors in batches, calling `take(first position, words)` for each."""
        values, dimension, group = self.vectors.padded, self.vectors.dimension, self.rounded.group
        rotated = dimension if self.form.fitted else None  # With None, no rotation is compiled.
        blocks = self.form.blocks(dimension) or None  # Likewise.
        how = random_signs(dimension), rotated, blocks, self.form.levels, self._roles
        length = group * math.ceil(VALUES_PER_TASK / (group * dimension))

        def round_from(top: int) -> None:
            whole = np.zeros((min(length, self.count - top), values.shape[1]), self.form.dtype)
            scaled = memory.empty((group, values.shape[1]), np.float32)
            views = scaled.ravel(), scaled.ravel().view(np.int32), whole.ravel()
            _round_groups(values, *how, top, scaled, whole, views, self.rounded)
            take(top, whole.view(np.int32))

        for_each(round_from, range(0, self.count, length), threads, memory.trim)

    def blocks(self, count: int, width: int) -> np.ndarray:
        """Room for `count` vectors, in strips or in panels."""
        return memory.empty((count // width, self.depth, width), np.int32)

    def interleave(
        self, words: np.ndarray, positions: np.ndarray, blocks: np.ndarray, offset: bool = False
    ) -> np.ndarray:
        """Write the vectors at `positions` into the first `blocks`, and return all of those."""
        offsets = self._roles.row_offsets[:: self.form.per_word] * np.int16(offset)
        _interleave(words, positions, offsets, blocks)
        return blocks


def pack(vectors: Vectors, form: Form, threads: int) -> Packed:
    rounder = Rounder(vectors, form)
    strips, panels = (rounder.blocks(rounder.count, width) for width in (STRIP, PANEL))

    def place(top: int, words: np.ndarray) -> None:
        positions = np.arange(len(words), dtype=np.int32)
        rounder.interleave(words, positions, strips[top // STRIP :])
        rounder.interleave(words, positions, panels[top // PANEL :], offset=True)

    rounder.run(place, threads)
    return Packed(strips, panels, rounder.rounded)


@Code.inline
def _interleave_strip(
    code: Code,
    words: Value,
    stride: Value,
    positions: Value,
    offsets: Value,
    depth: Value,
    out: Value,
    width: Value,
) -> None:
    builder, kind, as_bytes = code.builder, ir.VectorType(I32, STRIP), ir.VectorType(I8, 4 * STRIP)
    places = (builder.zext(builder.load(at), I64) for at in code.strip_at(positions))
    rows = [code.at(words, place, stride) for place in places]
    with code.loop(depth) as word:
        line = kind(None)
        for k, row in enumerate(rows):
            line = builder.insert_element(line, builder.load(code.at(row, word)), I32(k))
        offset = code.splat(code.at(offsets, word), as_bytes)
        code.store(builder.add(builder.bitcast(line, as_bytes), offset), code.at(out, word, width))


@kernel()
def _interleave(
    words: np.ndarray, positions: np.ndarray, offsets: np.ndarray, blocks: np.ndarray
) -> None:
    _, depth, width = blocks.shape
    for first in range(0, len(positions), width):
        for lane in range(0, width, STRIP):
            _interleave_strip(
                address(words, 0),
                words.shape[1],
                address(positions, first + lane),
                address(offsets, 0),
                depth,
                address(blocks, first * depth + lane),
                width,
            )


@inlined
def _longest_block(vectors: np.ndarray, count: int) -> float:
    longest, width = np.float32(0), vectors.shape[1]
    for v in range(count):
        for start in range(0, width, BLOCK_COORDINATES):
            squares = np.float32(0)
            for k in range(np.uint64(start), np.uint64(min(start + BLOCK_COORDINATES, width))):
                squares += vectors[v, k] * vectors[v, k]
            longest = max(longest, squares)
    return math.sqrt(longest)


@inlined
def _start_blocks(whole: np.ndarray, row: np.uint64, starts: np.ndarray, at: np.uint64) -> None:
    for block in range(starts.shape[1]):
        start, total = block * BLOCK_COORDINATES, np.int32(0)
        for k in range(np.uint64(start), np.uint64(min(start + BLOCK_COORDINATES, whole.shape[1]))):
            total = np.int32(total + whole[row, k])
        starts[at, block] = -_OFFSET * total << 16


@kernel(error_model="numpy", fastmath={"reassoc"}, _nrt=False)
def _round_groups(
    values: np.ndarray,
    signs: np.ndarray,
    rotated_dimension: int | None,
    blocks: int | None,
    levels: int,
    roles: _Roles,
    top: int,
    scaled: np.ndarray,
    whole: np.ndarray,
    views: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: Rounded,
) -> None:
    width, group, per_word = values.shape[1], out.group, 4 // whole.itemsize
    row_offsets, column_offsets, firsts = roles
    row_starts, column_starts = out.row_starts, out.column_starts
    # Without the sign, the bits of a float32 have the same order as its absolute value.
    flat, bits, all_whole = views
    for first in range(0, len(whole), group):
        present, g = min(group, len(values) - top - first), (top + first) // group
        for v in range(present):
            for k in range(width):
                scaled[v, k] = np.float32(values[np.uint64(top + first + v), k]) * signs[k]
        largest = 1.0
        if rotated_dimension is not None:
            rotate(scaled, present, rotated_dimension)
            largest_bits = np.int32(0)
            for k in range(present * width):
                largest_bits = max(largest_bits, np.int32(bits[k] & 0x7FFFFFFF))
            largest = np.float64(np.int32(largest_bits).view(np.float32))
        if blocks is not None:
            largest = max(largest, _longest_block(scaled, present) * levels / LONGEST_BLOCK)
        scale = np.float32(min(levels / largest, LARGEST_SCALE))
        for k in range(present * width):
            exact = flat[k] * scale
            nearest = np.rint(exact)
            all_whole[np.uint64(first * width + k)], flat[k] = np.int32(nearest), exact - nearest
        worst = np.float32(0)
        for v in range(present):
            at, squares, as_row = np.uint64(first + v), np.float32(0), np.int32(0)
            for k in range(width):
                squares += scaled[v, k] * scaled[v, k]
                as_row = np.int32(as_row - row_offsets[k] * whole[at, k])
            worst, pairs, as_column = max(worst, squares), np.int32(0), np.int32(0)
            for k in range(3 * per_word * out.triples - per_word):
                second = whole[at, np.uint64(k + per_word)]
                pairs = np.int32(pairs + firsts[k] * whole[at, k] * second)
                as_column = np.int32(as_column - column_offsets[k] * whole[at, k])
            if blocks is not None:
                _start_blocks(whole, at, out.block_starts, at + np.uint64(top))
                continue
            at += np.uint64(top)
            row_starts[at], column_starts[at] = as_row - pairs, as_column - pairs
        out.steps[g] = step = 1 / np.float64(scale)
        # The second factor covers summing the squares in float32.
        out.errors[g] = math.sqrt(worst * (1 + 2.0**-23) ** width) * step + ROTATION_ERROR
