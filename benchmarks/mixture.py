"""Time the mixture calls beside SciPy's `false_discovery_control` on the same scores.

SciPy is given the p-values ready made. The mixture calls start from z, or from p where that is
said, and end at the finished result, whose table by case is built only when it is read.
"""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats

from benchmarks.timing import against, best, print_heading, print_row, verdict
from gpuscreen import mixture

TARGET_SCORES = 10**7


def scores(count: int, signals: float = 0.01) -> np.ndarray:
    """N(0, 1), with the share `signals` moved by +-U(2, 4)."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal(count)
    hits = np.flatnonzero(rng.random(count) < signals)
    z[hits] += rng.choice([-1, 1], len(hits)) * rng.uniform(2, 4, len(hits))
    return z


def tables(files: list[Path]) -> None:
    mixture.discover(scores(1_000))  # Late imports are not part of the work.
    mixture.detect(scores(20_000), test="berk-jones")
    print_heading("Scores", "Call", "gpuscreen", "`false_discovery_control`", "1x, aim 2x")
    _rows(TARGET_SCORES, 0.01, further=True)
    _rows(TARGET_SCORES, 0.5)
    _rows(10**6, 0.01)
    _rows(20_000, 0.01)


def _rows(count: int, signals: float, further: bool = False) -> None:
    z = scores(count, signals)
    p = 2 * special.ndtr(-np.abs(z))
    calls = {"detect(z)": partial(mixture.detect, z), "discover(z)": partial(mixture.discover, z)}
    if further:
        calls |= {
            'detect(p, kind="p")': partial(mixture.detect, p, kind="p"),
            'discover(p, kind="p")': partial(mixture.discover, p, kind="p"),
            'detect(z, test="berk-jones")': partial(mixture.detect, z, test="berk-jones"),
            "fit(z)": partial(mixture.fit, z),
            "screen(z)": partial(mixture.screen, z),
        }
    seconds = 1.5 if count == TARGET_SCORES else 0.3
    theirs = best(partial(stats.false_discovery_control, p), 2 * seconds)[0]
    for name, call in calls.items():
        ours = best(call, seconds)[0]
        has_target = count == TARGET_SCORES and name.startswith(("detect", "discover"))
        print_row(
            f"{count:,}, {signals:.0%} signals",
            f"`{name}`",
            f"{ours:.3g} s",
            against(theirs, ours),
            verdict(theirs / ours, 1, 2) if has_target else "",
        )
