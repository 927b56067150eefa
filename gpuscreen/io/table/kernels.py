"""The two steps of parsing that repay compiling. They only save time, and decide nothing.

The loops that do arithmetic have no branches, so that the compiler turns them into vector
instructions. All integers are unsigned: mixed with signed ones, Numba would make them floats.
"""

import numpy as np
from numba import uint64 as u
from numba.cpython.unsafe.numbers import trailing_zeros

from gpuscreen.io.table.grid import Grid
from gpuscreen.runtime.compiled import inlined, kernel

_MINUS, _ZERO = b"-0"
_ONES = 0x0101010101010101
_MOST_CHARACTERS = 19  # whose digits fit in 64 bits
_CELLS_AT_ONCE = 256
_NOT_PLAIN = 64


def positions(flags: np.ndarray) -> np.ndarray:
    """`numpy.flatnonzero`, with a step for each flag that is set, not for each flag."""
    bits = np.append(np.packbits(flags, bitorder="little"), np.zeros(8, np.uint8))
    found = np.empty(np.count_nonzero(flags), np.int32)
    _list_bits(bits[: len(bits) & ~7].view("<u8"), found)
    return found


@kernel()
def _list_bits(words: np.ndarray, found: np.ndarray) -> None:
    count = u(0)
    for k, bits in enumerate(words):
        while bits:
            found[count] = 64 * k + np.int64(trailing_zeros(bits))
            bits &= bits - u(1)
            count += u(1)


def plain_numbers(grid: Grid, cells: np.ndarray, marks: str) -> tuple[np.ndarray, np.ndarray]:
    """Convert cells such as -12.345, eight characters at a time and several cells at once.

    Args:
        marks: The one or two characters that may be a decimal mark.

    Returns:
        The values, and the positions among them that are left to `numbers`: every other kind of
        cell, and the first of each shape that `numbers.spellings` can tell apart.
    """
    words = np.ndarray(len(grid.data) - 7, "<u8", grid.data, strides=(1,))
    values, left = np.empty(len(cells)), np.empty(len(cells), np.intp)
    point, comma = ord(marks[0]), ord(marks[-1])
    count = _convert(words, grid.before, grid.ends, cells, point, comma, values, left)
    return values, left[:count]


@kernel(error_model="numpy")
def _convert(
    words: np.ndarray,
    before: np.ndarray,
    ends: np.ndarray,
    cells: np.ndarray,
    point: int,
    comma: int,
    values: np.ndarray,
    left: np.ndarray,
) -> int:
    """`words` holds the eight bytes that start at each position."""
    work = np.empty((8, _CELLS_AT_ONCE), np.uint64)
    stops, sizes, heads, tails = work[0], work[1], work[2], work[3]
    mantissas, decimals, marks, shapes = work[4], work[5], work[6], work[7]
    seen = np.zeros(_NOT_PLAIN + 1, np.bool_)
    n_left = 0
    for first in range(0, len(cells), _CELLS_AT_ONCE):
        batch, results = cells[first : first + _CELLS_AT_ONCE], values[first:]
        count, longest = len(batch), u(0)
        for k in range(count):
            start, stops[k] = u(before[u(batch[k])] + 1), ends[u(batch[k])]
            sizes[k], heads[k] = stops[k] - start, words[start]
        for k in range(count):
            sizes[k] -= u(heads[k] & u(255) == u(_MINUS))
            longest = max(longest, sizes[k] if sizes[k] <= u(_MOST_CHARACTERS) else u(0))
            mantissas[k] = decimals[k] = marks[k] = 0

        for word in range((int(longest) + 7) // 8, 0, -1):
            reach = u(8 * word)
            for k in range(count):
                tails[k] = words[stops[k] - reach]
            for k in range(count):
                foreign = reach - min(max(sizes[k], reach - u(8)), reach)
                half = u(4) * foreign  # A shift by all 64 bits is undefined.
                digits = (tails[k] ^ u(_ZERO * _ONES)) & (~u(0) << half << half)
                digits, mark, place = _without_mark(digits, point, comma)
                mantissas[k] = mantissas[k] * u(10**7 if mark else 10**8) + _joined(digits)
                decimals[k] += reach - place if mark else u(0)
                marks[k] = u(3) if mark and marks[k] else marks[k] | mark

        for k in range(count):
            negative = heads[k] & u(255) == u(_MINUS)
            # Below 2**53 both numbers are exact, so the quotient is rounded correctly.
            value = np.int64(mantissas[k]) / _power_of_ten(decimals[k])
            results[k] = -value if negative else value
            plain = (mantissas[k] < u(1 << 53)) & (sizes[k] - u(1) < u(_MOST_CHARACTERS))
            plain &= (marks[k] == u(0)) | ((marks[k] < u(3)) & (decimals[k] > u(0)))
            whole = sizes[k] - decimals[k] - u(marks[k] > u(0))
            zero_first = (heads[k] >> u(8 * negative)) & u(255) == u(_ZERO)
            shape = 4 * (decimals[k] == u(3)) + 8 * (whole > u(3)) + 16 * (whole == u(0))
            shapes[k] = marks[k] + u(shape + 32 * zero_first) if plain else u(_NOT_PLAIN)
        for k in range(count):
            if not seen[shapes[k]]:
                seen[shapes[k]] = shapes[k] != u(_NOT_PLAIN)
                left[n_left] = first + k
                n_left += 1
    return n_left


@inlined
def _without_mark(digits: int, point: int, comma: int) -> tuple[int, int, int]:
    """Close the gap that a decimal mark leaves in eight digits.

    Returns:
        The digits; 0 for no mark, 1 for `point`, 2 for `comma` or 3 for anything else; and the
        mark's place, from 1.
    """
    odd = ((digits + u(118 * _ONES)) | digits) >> u(7) & u(_ONES)  # 1 in each byte over 9
    found, below = digits & odd * u(255), odd - u(odd > u(0))
    mark = u(2 if found == odd * u(comma ^ _ZERO) else 3)
    mark = u(1) if found == odd * u(point ^ _ZERO) else mark
    mark = u(3) if odd & below else mark if odd else u(0)
    place = ((below & u(_ONES)) * u(_ONES) >> u(56)) + u(1)
    return digits - found + (digits & below) * u(255), mark, place


@inlined
def _joined(digits: int) -> int:
    """The number whose eight digits are the bytes of `digits`, the lowest byte first."""
    pairs = (digits * u(1 + (10 << 8))) >> u(8) & u(0x00FF00FF00FF00FF)
    fours = (pairs * u(1 + (100 << 16))) >> u(16) & u(0x0000FFFF0000FFFF)
    return (fours * u(1 + (10_000 << 32))) >> u(32)


@inlined
def _power_of_ten(exponent: int) -> float:
    low = (10.0 if exponent & u(1) else 1.0) * (100.0 if exponent & u(2) else 1.0)
    high = (1e4 if exponent & u(4) else 1.0) * (1e8 if exponent & u(8) else 1.0)
    return low * high * (1e16 if exponent & u(16) else 1.0)
