"""How fast this processor runs the fused kernel's multiply-add instruction with nothing else."""

import timeit

from numba import njit

from gpuscreen.engine.kernels.cpu.instructions import ISA, Code
from gpuscreen.runtime.simd import Value

CHAINS = ISA.strip * ISA.registers
STEPS, RUNS = 500_000, 1_000


@Code.inline
def _chains(code: Code, steps: Value, seed: Value) -> Value:
    totals = [code.vector(k) for k in range(CHAINS)]
    with code.loop(steps, totals):
        # Each sum is also a factor, so that no product can be lifted out of the loop.
        totals[:] = (ISA.narrow(code, total, total, code.splat(seed)) for total in totals)
    return code.largest_lane(code.fold("smax", totals))


@njit(nogil=True)
def _spin(steps: int) -> int:
    return _chains(steps, steps)


def multiply_adds_per_second(threads: int) -> float:
    """From the best of many short runs on one core, so that a busy host does not lower it."""
    seconds = min(timeit.repeat(lambda: _spin(STEPS), number=1, repeat=RUNS))
    return threads * STEPS * CHAINS * ISA.lanes * 4 / seconds
