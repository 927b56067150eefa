"""What a sample of a screen's variables shows: shared variation, and odd samples."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.correlation.calibration import UNTESTABLE
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.nulls.background import Background
from gpuscreen.diagnostics import checks, columns
from gpuscreen.errors import some_of
from gpuscreen.preprocess.measures import Measure
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step
from gpuscreen.runtime.threads import single_threaded_blas

NOTABLE_INFLATION = 1.1
_ABOVE_DIAGONAL = ~np.tri(checks.VARIABLES_DRAWN, dtype=bool)


class Diagnosis(NamedTuple):
    inflation: float
    """The largest over treatments."""
    background: list[Background]
    steps: list[Step]
    """The checks on each matrix's samples that found something."""
    columns: pd.DataFrame | None
    """What the columns of the sample sheet explain."""


def diagnose(screen: PreparedScreen) -> Diagnosis:
    rng = np.random.default_rng(screen.options.seed)
    # Only a calibration orders the variables by their values, and it would slow a bare scan.
    ordered = screen.options.calibration != "theory"
    units = [checks.draw(side, rng, ordered) for side in screen.sides]
    steps, inflations, background = [], [], []
    explained = columns.explained(screen.sides)
    unexplained = explained is None or explained["share"].iloc[0] <= checks.NOTABLE_VARIANCE
    with single_threaded_blas():
        for sides, drawn in zip(screen.grouped(screen.sides), screen.grouped(units), strict=True):
            r, n = _correlations(drawn[0], drawn[-1]), sides[0].effective_n
            inflations.append(inflation := float(r @ r) / len(r) * (n - 1))
            background.append(Background.of(r, inflation, n))
            wanted = [checks.outlying_samples, checks.near_copies]
            if inflation > NOTABLE_INFLATION and unexplained:
                wanted.append(checks.two_clusters)
            for side, vectors in zip(sides, drawn, strict=True):
                if len(vectors) >= checks.FEWEST_VARIABLES:
                    notes = filter(None, (check(side, vectors) for check in wanted))
                    steps += [side.data.step("check samples", side.data.about(n)) for n in notes]
    return Diagnosis(max(inflations), background, steps, explained)


def _correlations(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of each pair once."""
    products = rows @ columns.T
    if rows is columns:
        return products[_ABOVE_DIAGONAL[: len(rows), : len(rows)]]
    return products.ravel()


def variables_screened(side: UnitVectors, measure: Measure) -> Iterator[Step]:
    """Record the variables that were left out, are incomplete, or share a name."""
    data, left_out = side.data, Counter[str]()
    for reason, index in data.left_out:
        left_out[reason] += len(index)
    if untestable := left_out.pop(UNTESTABLE, 0):
        note = (
            f"{untestable:,} of the variables have so many equal values that, with {side.n:,} "
            "samples, no one pair of theirs could be significant. They were left out."
        )
        yield data.step("leave out", data.about(note))
    if left_out:
        listed = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        yield data.step("leave out", data.about(f"Variables left out: {listed}."))
    if data.has_missing:
        note = (
            "Some values are missing. Each pair is correlated and judged on the samples it shares."
        )
        if measure.uses_ranks:
            note += " Each variable is ranked once, on all of its values."
        yield data.step("pairwise", data.about(note))
    names = data.matrix.variables
    if names is not None and len(set(names)) < len(names):
        repeats = [name for name, count in Counter(names).items() if count > 1]
        note = (
            f"Some variable names repeat: {some_of(repeats)}. Each is screened on its own, and "
            "its index tells it apart."
        )
        yield data.step("keep repeated names", note)
