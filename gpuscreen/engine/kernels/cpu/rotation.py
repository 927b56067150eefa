"""Rotate vectors before rounding, to spread an outlier over many coordinates.

Random signs and Hadamard transforms leave products unchanged. They shrink the largest coordinate,
which sets the rounding step.
"""

import functools
import math

import numpy as np
from llvmlite import ir

from gpuscreen.engine.vectors import LANES
from gpuscreen.runtime.compiled import inlined
from gpuscreen.runtime.simd import Code, Value, address

WINDOW = 16
"""Float32 coordinates that are rotated as one vector."""
ROTATION_ERROR = 1e-5
"""Covers the float32 arithmetic: under 50 steps, each off by 1.2e-7 at most."""
_FLOATS = ir.VectorType(ir.FloatType(), WINDOW)


@functools.lru_cache(maxsize=16)
def random_signs(dimension: int) -> np.ndarray:
    """A fixed random sign for each coordinate, followed by zeros for the padding."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), dimension)
    return np.pad(signs, (0, -dimension % LANES))


@Code.inline
def _mix_within(code: Code, pointer: Value) -> None:
    """The Hadamard transform of one window, in registers."""
    builder = code.builder
    window = builder.fmul(code.load(pointer, _FLOATS), _FLOATS(WINDOW**-0.5))
    for gap in (1 << stage for stage in range(WINDOW.bit_length() - 1)):
        signs = _FLOATS([-1.0 if k & gap else 1.0 for k in range(WINDOW)])
        swapped = code.shuffle(window, window, (k ^ gap for k in range(WINDOW)))
        window = builder.fadd(builder.fmul(window, signs), swapped)
    code.store(window, pointer)


@Code.inline
def _mix_between(code: Code, first: Value, second: Value) -> None:
    """Replace two windows by their scaled sum and difference."""
    builder, x, y = code.builder, code.load(first, _FLOATS), code.load(second, _FLOATS)
    for pointer, mixed in ((first, builder.fadd(x, y)), (second, builder.fsub(x, y))):
        code.store(builder.fmul(mixed, _FLOATS(math.sqrt(0.5))), pointer)


@inlined
def rotate(vectors: np.ndarray, count: int, dimension: int) -> None:
    """Rotate the first `count` rows, in place.

    Blocks of a sixteenth of the dimension bring a lone spike below the largest of Gaussian noise.
    """
    block = WINDOW
    while 16 * block <= dimension:
        block *= 2
    for start in range(0, dimension * (dimension >= WINDOW), block):
        for vector in range(count):
            at = vector * vectors.shape[1] + min(start, dimension - block)
            for k in range(0, block, WINDOW):
                _mix_within(address(vectors, at + k))
            gap = WINDOW
            while gap < block:
                for k in range(0, block, WINDOW):
                    if not k & gap:
                        _mix_between(address(vectors, at + k), address(vectors, at + k + gap))
                gap *= 2
