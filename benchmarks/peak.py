"""How fast this processor runs the fused kernel's multiply-add instruction with nothing else."""

import time

from numba import njit

from gpuscreen.engine.kernels.cpu.instructions import ISA, Code
from gpuscreen.simd import Value
from gpuscreen.threads import for_each

CHAINS = ISA.strip * ISA.registers
STEPS = 5_000_000


@Code.inline
def _chains(code: Code, steps: Value, seed: Value) -> Value:
    totals = [code.vector(k) for k in range(CHAINS)]
    with code.loop(steps, totals):
        # Each sum is also a factor, so that no product can be lifted out of the loop.
        totals[:] = (ISA.narrow(code, total, total, code.spread(seed)) for total in totals)
    return code.largest_lane(code.fold("smax", totals))


@njit(nogil=True)
def _spin(steps: int) -> int:
    return _chains(steps, steps)


def multiply_adds_per_second(threads: int) -> float:
    _spin(1)
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        for_each(_spin, [STEPS] * threads, threads)
        seconds.append(time.perf_counter() - start)
    return threads * STEPS * CHAINS * ISA.lanes * 4 / min(seconds)
