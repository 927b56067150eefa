"""Prepare a matrix as a screen does, for the calls of this package."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gpuscreen.correlation import pipeline, reporting
from gpuscreen.correlation.kinds.auto import Auto
from gpuscreen.correlation.kinds.base import Aligned, BaseKind
from gpuscreen.correlation.options import RunOptions
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.network.options import ModuleOptions, PreservationOptions
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.counts import normalising
from gpuscreen.preprocess.covariates import in_sheet, listed
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Run, Step, Stopwatch
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.threads import for_each

FEWEST_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class Modules(BaseKind):
    name = "modules"
    title = "Modules"
    inputs = Auto.inputs
    option_class: ClassVar[type[RunOptions]] = ModuleOptions

    @classmethod
    def align(cls, matrices: list[Matrix], names: list[str] | None, options: Any) -> Aligned:
        """`factors` and `continuous` may name traits too, which are read later."""
        covariates = headings(matrices[0], options, "covariates")
        of_covariates = {
            option: [
                name
                for heading, name in headings(matrices[0], options, option).items()
                if heading in covariates
            ]
            for option in ("factors", "continuous")
        }
        return Auto.align(matrices, names, replace(options, **of_covariates))

    def permutations(self, log_orderings: float) -> int:
        return 0


@dataclass(frozen=True, eq=False)
class Preservation(Modules):
    name = "preservation"
    title = "Preservation of modules"
    option_class = PreservationOptions


def headings(matrix: Matrix, options: Any, option: str) -> dict[object, str]:
    """The columns of the sample sheet that an option names, each with its name as given."""
    names = (
        in_sheet(matrix, options) if option == "covariates" else listed(getattr(options, option))
    )
    return {sample_sheet.heading(matrix, name, option): name for name in names}


def prepared(request: pipeline.Request, scanner: Scanner) -> UnitVectors:
    (side,) = pipeline.unit_vectors(request, scanner)
    if side.effective_n < FEWEST_SAMPLES:
        lost = side.n - side.effective_n
        raise InputError(
            f"Modules need at least {FEWEST_SAMPLES} samples, and {side.data.name} has {side.n}"
            + (f", less {lost} for what was regressed out" if lost else "")
            + ". Use more samples, and check whether its variables are in rows or in columns."
        )
    return side


def record(
    side: UnitVectors, options: Any, scanner: Scanner, timed: Stopwatch, steps: list[Step]
) -> tuple[list[str], Run]:
    """The notes of a result, and how it was made."""
    matrix, hardware = side.data.matrix, scanner.hardware
    notes = [*normalising.notes([side.data]), *matrix.notes, *(step.note for step in steps)]
    return list(dict.fromkeys(filter(None, [*notes, *hardware.notes]))), Run(
        device=hardware.device,
        kernel=hardware.kernel,
        hardware=hardware.name,
        seconds=timed.seconds,
        seed=options.seed,
        options=reporting.resolved(options, [side], scanner),
        digests=[matrix.digest] if matrix.digest else [],
        files=[matrix.source] if matrix.source else [],
        steps=steps,
    )


def unit_rows(side: UnitVectors, positions: np.ndarray, threads: int) -> np.ndarray:
    """Those variables x samples, in single precision. A missing value is at the mean, 0."""
    rows = memory.empty((len(positions), side.n), np.float32)

    def fill(part: slice) -> None:
        rows[part] = side.by_sample(positions[part])

    parts = storage.column_parts(side.n, len(positions))
    for_each(fill, parts, 1 if side.vectors.on_gpu else min(threads, len(parts)), memory.trim)
    return rows


def missing_in(side: UnitVectors, positions: np.ndarray) -> np.ndarray:
    """Those variables x samples: where a value is missing."""
    if not side.data.has_missing:
        return np.zeros((len(positions), side.n), bool)
    return np.isnan(side.data.values[:, side.columns[positions]].T)
