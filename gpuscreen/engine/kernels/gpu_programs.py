"""The Triton programs of the fused GPU kernel.

Arrays are passed as plain addresses, so that the same code runs on CuPy's memory and, in Triton's
interpreter, on NumPy's. Vectors are float16 rows of `stride` values, followed by two blocks of zero
rows so that no load needs a mask. A cell is a block of rows by a block of columns.
"""

from typing import Any

import triton
import triton.language as tl

BLOCK = tl.constexpr(128)
WORD = tl.constexpr(32)
"""Bits in a word: cells that one program of the first pass flags, and columns in a hit mask."""
POSSIBLE, SURE, STRONG = tl.constexpr(1), tl.constexpr(2), tl.constexpr(4)
"""Bits that say of a pair: it may pass; it surely does; a collector may want it."""
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


def _program(function: Any) -> Any:
    """Compile for the types of the arguments, never for their values."""
    annotations = function.__annotations__
    variable = [name for name, kind in annotations.items() if kind in (tl.int32, tl.int64)]
    return triton.jit(function, do_not_specialize=variable)


@triton.jit
def _pointer(address: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    # Without the promise of alignment, loads would be neither vectorised nor pipelined.
    return tl.multiple_of(address.to(tl.int64).to(tl.pointer_type(dtype)), 16)


@triton.jit
def _block(
    address: tl.tensor,
    block: tl.tensor,
    chunks: tl.tensor,
    DEPTH: tl.constexpr,
    BLOCKS: tl.constexpr = 1,
) -> tl.tensor:
    """Pointers to the first DEPTH coordinates of some blocks of vectors."""
    vectors = block.to(tl.int64) * BLOCK + tl.arange(0, BLOCKS * BLOCK)
    offsets = vectors[:, None] * chunks * DEPTH + tl.arange(0, DEPTH)[None, :]
    return _pointer(address, tl.float16) + offsets


@triton.jit
def _products(
    r: tl.tensor, rows: tl.tensor, columns: tl.tensor, chunks: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    """`r` plus the products of two blocks."""
    for chunk in range(chunks):
        r = tl.dot(tl.load(rows + chunk * DEPTH), tl.trans(tl.load(columns + chunk * DEPTH)), r)
    return r


@triton.jit
def _larger_size(largest: tl.tensor, r: tl.tensor) -> tl.tensor:
    """The maximum of `largest` and |r|, for two float16 numbers in each instruction."""
    if INTERPRETED:
        larger = tl.maximum(largest, tl.abs(r))
    else:
        larger = tl.inline_asm_elementwise(
            "{ .reg .b32 size; abs.f16x2 size, $2; max.f16x2 $0, $1, size; }",
            "=r,r,r",
            [largest, r],
            dtype=tl.float16,
            is_pure=True,
            pack=2,
        )
    return larger


@_program
def flag_cells(
    rows: tl.int64,
    columns: tl.int64,
    chunks: tl.int32,
    cut: tl.float32,
    diagonal: tl.int32,
    cells_across: tl.int32,
    rough_cut: tl.float32,
    flags: tl.int64,
    DEPTH: tl.constexpr,
    ONE_CHUNK: tl.constexpr,
    LINES: tl.constexpr,
) -> None:
    """Write a byte for each of WORD cells in LINES lines: whether any |r| in it is above `cut`."""
    # Programs that run together then share both rows and columns in the cache.
    spans = tl.cdiv(cells_across, WORD)
    down, start = tl.program_id(0) // spans * LINES, tl.program_id(0) % spans * WORD
    first, stop = tl.maximum(start, down * diagonal), tl.minimum(start + WORD, cells_across)
    row_block = _block(rows, down, chunks, DEPTH, LINES)
    if ONE_CHUNK:
        # With so few coordinates, taking maxima costs more than multiplying. Sums in float16 halve
        # that, and usually rule out all of the cells at once.
        held = tl.load(row_block)
        largest = tl.zeros((LINES * BLOCK, BLOCK), tl.float16)
        for across in range(first, stop):
            others = tl.load(_block(columns, tl.cast(across, tl.int32), chunks, DEPTH))
            largest = _larger_size(largest, tl.dot(held, tl.trans(others), out_dtype=tl.float16))
        stop = tl.where(tl.max(tl.max(largest, axis=1).to(tl.float32)) > rough_cut, stop, first)
    # A bit for each cell and row, so that warps need not meet until the end.
    fired = tl.zeros((LINES * BLOCK,), tl.int32)
    for across in range(first, stop):
        cell = tl.cast(across, tl.int32)
        column_block = _block(columns, cell, chunks, DEPTH)
        if ONE_CHUNK:
            r = tl.dot(held, tl.trans(tl.load(column_block)))
        else:
            r = tl.zeros((LINES * BLOCK, BLOCK), tl.float32)
            r = _products(r, row_block, column_block, chunks, DEPTH)
        fired |= (tl.max(tl.abs(r), axis=1) > cut).to(tl.int32) << (cell - start)
    bit, line = tl.arange(0, WORD), down + tl.arange(0, LINES)
    any_row = tl.max((tl.reshape(fired, (LINES, BLOCK))[:, :, None] >> bit[None, None, :]) & 1, 1)
    places = line.to(tl.int64)[:, None] * cells_across + start + bit[None, :]
    inside = (start + bit < cells_across)[None, :]
    tl.store(_pointer(flags, tl.int8) + places, any_row.to(tl.int8), mask=inside)


@triton.jit
def _integers(address: tl.tensor, positions: tl.tensor) -> tl.tensor:
    """From an array of int32, which need not be aligned."""
    return tl.load(address.to(tl.int64).to(tl.pointer_type(tl.int32)) + positions)


@triton.jit
def _cell(cells: tl.tensor, cells_across: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The line and the column of this program's cell."""
    cell = _integers(cells, tl.program_id(0))
    return cell // cells_across, cell % cells_across


@triton.jit
def _sizes(
    r: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    diagonal: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    sign: tl.tensor,
) -> tl.tensor:
    """|r|, or r times any `sign`. Pairs outside the tile get -2, which is below every cut."""
    size = tl.where(sign == 0, tl.abs(r), r * sign.to(tl.float32))
    last = ((down + 1) * BLOCK > height) | ((across + 1) * BLOCK > width)
    if last | ((diagonal != 0) & (down >= across)):
        place = tl.arange(0, BLOCK)
        i, j = down * BLOCK + place[:, None], across * BLOCK + place[None, :]
        size = tl.where((i < height) & (j < width) & ((i < j) | (diagonal == 0)), size, -2.0)
    return size


@triton.jit
def _ends(
    tallies: tl.tensor, down: tl.tensor, across: tl.tensor, height: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Pointers to the int32 of each row and each column of a cell. Rows come before columns."""
    first = _pointer(tallies, tl.int32) + tl.arange(0, BLOCK)
    return first + down * BLOCK, first + (tl.cdiv(height, BLOCK) + across) * BLOCK


@triton.jit
def _count(
    counted: tl.tensor, counts: tl.tensor, down: tl.tensor, across: tl.tensor, height: tl.tensor
) -> None:
    of_rows, of_columns = _ends(counts, down, across, height)
    tl.atomic_add(of_rows, tl.sum(counted.to(tl.int32), axis=1), sem="relaxed")
    tl.atomic_add(of_columns, tl.sum(counted.to(tl.int32), axis=0), sem="relaxed")


@triton.jit
def _store_bits(hit: tl.tensor, masks: tl.tensor) -> None:
    """Write this program's cell of `masks`."""
    place, slot = tl.arange(0, BLOCK), tl.program_id(0).to(tl.int64)
    bits = hit.to(tl.int32) << (place[None, :] % WORD)
    words = tl.sum(tl.reshape(bits, (BLOCK, BLOCK // WORD, WORD)), axis=2)
    offsets = (slot * BLOCK + place[:, None]) * (BLOCK // WORD) + tl.arange(0, BLOCK // WORD)
    tl.store(_pointer(masks, tl.int32) + offsets, words)


@_program
def record_best(
    rows: tl.int64,
    columns: tl.int64,
    chunks: tl.int32,
    diagonal: tl.int32,
    cells_across: tl.int32,
    height: tl.int32,
    width: tl.int32,
    sign: tl.int32,
    cells: tl.int64,
    best: tl.int64,
    DEPTH: tl.constexpr,
) -> None:
    """Raise the `best` of each vector to its largest |r| in one of `cells`."""
    down, across = _cell(cells, cells_across)
    r = tl.zeros((BLOCK, BLOCK), tl.float32)
    row_block = _block(rows, down, chunks, DEPTH)
    r = _products(r, row_block, _block(columns, across, chunks, DEPTH), chunks, DEPTH)
    size = _sizes(r, down, across, diagonal, height, width, sign)
    of_rows, of_columns = _ends(best, down, across, height)
    # Non-negative float32 numbers have the same order as their bits read as integers.
    tl.atomic_max(of_rows, tl.max(size, axis=1).to(tl.int32, bitcast=True), sem="relaxed")
    tl.atomic_max(of_columns, tl.max(size, axis=0).to(tl.int32, bitcast=True), sem="relaxed")


@_program
def mask_hits(
    rows: tl.int64,
    columns: tl.int64,
    chunks: tl.int32,
    diagonal: tl.int32,
    cells_across: tl.int32,
    height: tl.int32,
    width: tl.int32,
    sign: tl.int32,
    cells: tl.int64,
    masks: tl.int64,
    cut: tl.float32,
    row_residuals: tl.int64,
    col_residuals: tl.int64,
    sure: tl.float32,
    wanted: tl.float32,
    tolerance: tl.float32,
    best: tl.int64,
    counts: tl.int64,
    DEPTH: tl.constexpr,
    COUNT: tl.constexpr,
) -> None:
    """Write a bit for each pair in one of `cells`: whether it is in the tile, with |r| > `cut`.

    With COUNT, the rounding residuals of the vectors are multiplied too, which narrows the margin.
    A pair between `sure` and `wanted` is then added to `counts` and gets no bit, provided that the
    `best` of both of its vectors is stronger by more than `tolerance`.
    """
    down, across = _cell(cells, cells_across)
    row_block = _block(rows, down, chunks, DEPTH)
    column_block = _block(columns, across, chunks, DEPTH)
    r = tl.zeros((BLOCK, BLOCK), tl.float32)
    if COUNT:  # The small terms are summed first, which loses the least precision.
        r = _products(r, _block(row_residuals, down, chunks, DEPTH), column_block, chunks, DEPTH)
        r = _products(r, row_block, _block(col_residuals, across, chunks, DEPTH), chunks, DEPTH)
    r = _products(r, row_block, column_block, chunks, DEPTH)
    size = _sizes(r, down, across, diagonal, height, width, sign)
    hit = size > cut
    if COUNT:
        of_rows, of_columns = _ends(best, down, across, height)
        row_limit = tl.minimum(tl.load(of_rows).to(tl.float32, bitcast=True) - tolerance, wanted)
        column_limit = tl.load(of_columns).to(tl.float32, bitcast=True) - tolerance
        counted = (size > sure) & (size < row_limit[:, None]) & (size < column_limit[None, :])
        _count(counted, counts, down, across, height)
        hit &= ~counted
    _store_bits(hit, masks)


@_program
def mask_joint_hits(
    rows: tl.int64,
    columns: tl.int64,
    chunks: tl.int32,
    diagonal: tl.int32,
    cells_across: tl.int32,
    height: tl.int32,
    width: tl.int32,
    sign: tl.int32,
    cells: tl.int64,
    masks: tl.int64,
    row_residuals: tl.int64,
    col_residuals: tl.int64,
    parts: tl.int32,
    part_bounds: tl.int64,
    row_classes: tl.int64,
    column_classes: tl.int64,
    classes: tl.int32,
    thresholds: tl.int64,
    margin: tl.float32,
    wanted: tl.float32,
    counts: tl.int64,
    DEPTH: tl.constexpr,
) -> None:
    """As `mask_hits`, for vectors in several `parts`, whose products must all pass.

    `part_bounds` are in chunks. A vector has a class in each part, and `thresholds` is parts x
    classes x classes. A pair is counted if it surely passes, and some product is below `wanted`.
    """
    down, across = _cell(cells, cells_across)
    place = tl.arange(0, BLOCK)
    holds = tl.full((BLOCK, BLOCK), POSSIBLE | SURE | STRONG, tl.int32)
    for each in range(parts):
        part = tl.cast(each, tl.int32)
        first = _integers(part_bounds, part)
        length, skip = _integers(part_bounds, part + 1) - first, first * DEPTH
        row_block = _block(rows, down, chunks, DEPTH) + skip
        column_block = _block(columns, across, chunks, DEPTH) + skip
        row_rest = _block(row_residuals, down, chunks, DEPTH) + skip
        column_rest = _block(col_residuals, across, chunks, DEPTH) + skip
        r = _products(tl.zeros((BLOCK, BLOCK), tl.float32), row_rest, column_block, length, DEPTH)
        r = _products(r, row_block, column_rest, length, DEPTH)
        r = _products(r, row_block, column_block, length, DEPTH)
        size = _sizes(r, down, across, diagonal, height, width, sign)
        a = _integers(row_classes, (down * BLOCK + place) * parts + part)
        b = _integers(column_classes, (across * BLOCK + place) * parts + part)
        entries = (part * classes + a[:, None]) * classes + b[None, :]
        excess = size - tl.load(_pointer(thresholds, tl.float32) + entries)
        passes = tl.where(excess > margin, POSSIBLE | SURE, tl.where(excess > -margin, POSSIBLE, 0))
        holds &= passes | tl.where(size < wanted, 0, STRONG)
    counted = holds == (POSSIBLE | SURE)
    _count(counted, counts, down, across, height)
    _store_bits(((holds & POSSIBLE) != 0) & ~counted, masks)
