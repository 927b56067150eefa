"""Time a screen beside an alternative, and check that they agree."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpuscreen as gs
from gpuscreen.runtime.arrays import to_host

# Idle BLAS threads spin for a while after a call, which would slow whatever is timed next.
SETTLE_SECONDS = 0.15
# Float32 can put a pair on the wrong side of the threshold only if it is about this close.
FLOAT32_SHARE = 1e-4
TURN_SECONDS, LONG_SECONDS = 0.3, 4

Job = Callable[[gs.ScreenResult, int], np.ndarray]
"""From the screen's result, which has its thresholds, and the side of a tile: the degrees."""


class Race(NamedTuple):
    ours: float
    theirs: float
    result: gs.ScreenResult
    agreement: str

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best(call: Callable[[], Any], seconds: float = 1.5) -> tuple[float, Any]:
    """The shortest of up to 50 runs in about `seconds`, and what the call returns."""
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while not times or (sum(times) < seconds and len(times) < 50):
        start = time.perf_counter()
        outcome = call()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def best_of_tiles(job: Callable[[int], Any], sides: Sequence[int]) -> tuple[float, np.ndarray]:
    runs = [best(lambda side=side: to_host(job(side)), seconds=0.6) for side in sides]
    return min(runs, key=lambda run: run[0])


def race(
    screen: Callable[[], gs.ScreenResult],
    job: Job,
    sides: Sequence[int],
    share: float | None,
    turns: int = 2,
) -> Race:
    """A screen against the baseline's `job` on its best tiles. They take turns, to share noise.

    Unless `share` is None, they must agree as `compare` asks.
    """
    result = screen()
    firsts = {side: best(partial(job, result, side), seconds=0) for side in sides}
    side = min(sides, key=lambda side: firsts[side][0])
    (theirs, degrees), ours = firsts[side], math.inf
    for turn in range(turns):
        if not turn or ours < LONG_SECONDS:
            ours = min(ours, best(screen, TURN_SECONDS)[0])
        if turn < turns - 1 and theirs < LONG_SECONDS:
            theirs = min(theirs, best(partial(job, result, side), TURN_SECONDS)[0])
    return Race(ours, theirs, result, "" if share is None else compare(result, degrees, share))


def degrees_of(result: gs.ScreenResult) -> np.ndarray:
    """For every variable; in a cross screen, those of a and then those of b."""
    found, sizes = result.discoveries, np.atleast_1d(result.p_input)
    degrees = np.zeros(sizes.sum(), np.int64)
    degrees[found["index"] + (sizes[0] * (found["side"] == "b") if "side" in found else 0)] = found[
        "degree"
    ]
    return degrees


def compare(result: gs.ScreenResult, degrees: np.ndarray, share: float = FLOAT32_SHARE) -> str:
    """How the degrees differ. Stops the benchmark if rounding cannot explain it."""
    gaps = np.abs(degrees_of(result) - degrees)
    if gaps.sum() > 2 + share * degrees.sum():
        raise SystemExit(f"The answers disagree, in {np.count_nonzero(gaps):,} degrees.")
    return f"{np.count_nonzero(gaps)} differ" if gaps.any() else "same"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def against(seconds: float, ours: float) -> str:
    return f"{seconds:.3g} s ({seconds / ours:.1f}x)"


def verdict(figure: float, required: float, aim: float | None = None, lower: bool = False) -> str:
    """Which target a figure reaches. With `lower`, the targets are ceilings."""

    def reaches(target: float) -> bool:
        return figure <= target if lower else figure >= target

    if aim is not None and reaches(aim):
        return "aim met"
    return "met" if reaches(required) else "**missed**"
