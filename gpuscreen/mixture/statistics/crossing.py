"""The chance that ordered uniform values cross a boundary, by Noé's recursion.

This is the Poisson form of Moscovich and Nadler (2017): n ordered uniforms are the jump times of a
rate-n Poisson process that is known to end at n. The mass that crosses is summed, rather than the
mass that survives, so that tiny probabilities keep their relative accuracy.
"""

import math

import numpy as np
from scipy import special

from gpuscreen.runtime.compiled import kernel


def crossing_probability(
    n: int, lower: np.ndarray, upper: np.ndarray, negligible: float, ignore_below: float = 0.0
) -> float:
    """P(p_(i) <= lower[i-1] or p_(i) >= upper[i-1] for some i), for n uniform p-values.

    Args:
        lower: Rising bounds for the first ``len(lower)`` order statistics.
        upper: Rising bounds for all of them, or none.
        negligible: Terms this small are dropped.
        ignore_below: A p-value up to this cannot break its lower bound.
    """
    times = np.unique(np.concatenate([lower, upper]))
    times = times[(times > ignore_below) & (times < 1)]
    passed = np.searchsorted(lower, times, side="left")
    most = np.where(passed < len(lower), passed, n)
    least = np.searchsorted(upper, times, side="right")

    counts = np.arange(n + 2)
    log_factorials = special.gammaln(counts + 1)
    mean = n * ignore_below
    start = np.exp(special.xlogy(counts, mean) - mean - log_factorials)
    start[len(lower) :] = 0  # These have run past every lower bound unharmed.
    return min(1.0, _recur(n, start, ignore_below, times, least, most, log_factorials, negligible))


@kernel()
def _recur(
    n: int,
    mass: np.ndarray,
    now: float,
    times: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    log_factorials: np.ndarray,
    negligible: float,
) -> float:
    """Carry the law of the count through `times`, where it must lie in least..most."""
    moved = np.zeros_like(mass)
    low, high, crossed = 0, n, 0.0
    log_ends_at_n = n * math.log(n) - n - log_factorials[n]
    for step, time in enumerate(times):
        while low <= high and mass[low] < negligible:
            low += 1
        while low <= high and mass[high] < negligible:
            high -= 1
        if low > high:
            break

        mean = n * (time - now)
        log_mean, top = math.log(mean), high
        moved[low : high + 1] = 0
        for jumps in range(1, n - low + 1):
            chance = math.exp(jumps * log_mean - mean - log_factorials[jumps])
            if chance < negligible and jumps > mean:
                break
            if top < n:
                top += 1
                moved[top] = 0
            source, target = mass[low : top + 1 - jumps], moved[low + jumps : top + 1]
            for k in range(len(source)):
                target[k] += chance * source[k]

        remaining, stays = n * (1 - time), math.exp(-mean)
        log_remaining = math.log(remaining)
        for count in range(low, top + 1):
            stayed = mass[count] * stays if count <= high else 0.0
            if count < least[step]:
                lost, mass[count] = stayed + moved[count], 0.0
            elif count > most[step]:  # Only a jump breaks a lower bound.
                lost, mass[count] = moved[count], stayed
            else:
                mass[count] = stayed + moved[count]
                continue
            log_rest = (n - count) * log_remaining - remaining - log_factorials[n - count]
            crossed += lost * math.exp(log_rest - log_ends_at_n)
        high, now = top, time
    return crossed
