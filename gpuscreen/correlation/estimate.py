"""What a screen would cost, from the same steps on a few of its variables."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, TypeVar

import numpy as np

from gpuscreen.correlation import needs
from gpuscreen.correlation.calibration import calibrate, shapes_of
from gpuscreen.correlation.kinds.base import BaseKind, PreparedScreen
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.pipeline import Request, started, unit_vectors
from gpuscreen.correlation.thresholds.base import Calibration
from gpuscreen.declare import About
from gpuscreen.engine.collectors import Count
from gpuscreen.engine.tiles import Thresholds
from gpuscreen.errors import InputError
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.results import Notes, Result
from gpuscreen.runtime import memory, storage

Outcome = TypeVar("Outcome")
Probe = Callable[[Request, Scanner], tuple[float, int, int]]
"""Gives the seconds, edges and scans of the whole screen."""

# Multiplications in the probe's scan: about a fifth of a second's worth, on two cores or a GPU.
PROBE_WORK = {"cpu": 1.5e11, "gpu": 2e13}
PROBE_VALUES = 1 << 24
FEWEST_PROBED = 96
WIDENING = 4
MOST_SAMPLES_CALIBRATED = 4_000
SECONDS_PER_EDGE_KEPT = 2e-7


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Result):
    """What a screen would cost on this machine. Times are usually within a factor of two."""

    tag = "correlation.estimate"

    seconds: Annotated[float, About("Its time, once the data has been read.")]
    memory_bytes: Annotated[int, About("The most memory that it would take, besides its input.")]
    scratch_bytes: Annotated[int, About("The disk space for what does not fit in memory.")]
    edges: Annotated[int, About("The edges that it would find; a few are easily missed.")]
    scans: Annotated[int, About("Passes over all pairs, permutations included.")]
    device: Annotated[str, About("'cpu' or 'gpu'.")] = "cpu"
    notes: Notes

    def summary(self) -> str:
        scratch = f" and {memory.in_words(self.scratch_bytes)} of scratch space"
        scratch = scratch if self.scratch_bytes else ""
        return (
            f"About {_duration(self.seconds)} on the {self.device.upper()}, for {self.scans:,} "
            f"{'pass' if self.scans == 1 else 'passes'} over all pairs, with "
            f"{memory.in_words(self.memory_bytes)} of memory{scratch}."
            + (f"\nExpect about {self.edges:,} edges." if self.edges else "")
        )


def estimated(
    kind: type[BaseKind], probe: Probe, data: Sequence[Any], options: dict[str, Any]
) -> Estimate:
    options.pop("progress", None)
    notes = []
    if options.pop("cluster", None):
        notes.append("This is for this machine alone, without the cluster.")
    with (
        started(kind, data, options, None) as (request, scanner),
        scanner.placement.running(),
    ):
        seconds, edges, passes = probe(request, scanner)
        max_edges = request.options.max_edges
        kept = edges if max_edges is None else min(edges, max_edges)
        need = needs.needs_of(request.matrices, request.options, scanner.threads)
        limit = memory.budget().limit
        needs.check_edges(kept)
    in_memory = min(need.arrays, memory.ARRAYS_SHARE * limit)
    scratch = need.arrays if need.arrays > in_memory else 0
    if scratch:
        notes.append("The data does not fit in memory. The time of the disk is not included.")
    written = edges if getattr(request.options, "edges_to", None) else 0
    return Estimate(
        seconds=seconds + SECONDS_PER_EDGE_KEPT * (kept + written),
        memory_bytes=int(min(need.least + in_memory + needs.PER_EDGE * kept, limit)),
        scratch_bytes=int(scratch),
        edges=edges,
        scans=passes,
        device=scanner.placement.device,
        notes=notes,
    )


def probe_screen(request: Request, scanner: Scanner) -> tuple[float, int, int]:
    preparing, screen, fewer = _prepared(request, scanner)
    kind, options = screen.kind, request.options
    describing, sampling, calibration = _calibrating(fewer or screen, scanner)
    if fewer:
        times = sum(side.n for side in screen.sides) / sum(side.n for side in fewer.sides)
        describing, sampling = times * describing, times * sampling
        calibration = replace(calibration, search=screen.search(scanner, screen.gaussian_nulls()))
    search = calibration.search
    shares = [len(side) / size for side, size in zip(screen.sides, kind.sizes, strict=True)]
    thresholds = search.thresholds(None if options.rho is not None else kind.log_p, options.min_r)
    # Adaptive filtering counts variables, so only a probe that has them all can follow it.
    if options.fdr or (kind.treatments and shares[0] == 1):
        thresholds = kind.select(replace(calibration, permutations=0)).scan([]).thresholds
    counting = [] if search.reports_every_edge else [Count()]
    scanning, findings = timed(lambda: search.find(thresholds, counting))
    # The part of a scan's cost that grows with the variables, and not with the pairs.
    fixed = min(timed(lambda: _against_one(search, scanner))[0], 0.9 * scanning)
    growth, of_pairs = 1 / min(shares), 1 / (shares[0] * shares[-1])
    passes = kind.scans(calibration.permutations)
    seconds = preparing + describing * growth + sampling
    seconds += passes * (fixed * growth + (scanning - fixed) * of_pairs)
    edges = findings.edges
    if kind.edges_needed > 1:  # The probe sees only a share of each variable's edges.
        degrees = findings.by_set[0].degree
        edges = int(degrees[degrees >= kind.edges_needed * shares[0]].sum()) // 2
    top = min(options.edges_asked(sum(kind.sizes)), round(search.pairs * of_pairs))
    return seconds, top or round(edges * of_pairs), passes


def probe_width(request: Request, device: str) -> int:
    n = max(1, *(data.matrix.n for data in request.matrices))
    work = PROBE_WORK[device] / (n + 16) / (len(request.matrices) if request.treatments else 1)
    return max(min(math.isqrt(int(2 * work)), PROBE_VALUES // n), FEWEST_PROBED)


def _prepared(
    request: Request, scanner: Scanner
) -> tuple[float, PreparedScreen, PreparedScreen | None]:
    """The seconds to prepare the whole screen, and a screen of a few of its variables.

    With missing values or groups, calibrating takes time in proportion to the samples. So if there
    are many, there is a screen with fewer samples too.
    """
    step = -(-max(data.matrix.n for data in request.matrices) // MOST_SAMPLES_CALIBRATED)
    count = width = probe_width(request, scanner.placement.device)
    while True:
        narrow, shares = narrowed(request, width)
        try:
            seconds, screen = timed(partial(_stand_in, narrow, shares, scanner, count))
            fewer = None
            sampled = any(side.data.has_missing or side.strata is not None for side in screen.sides)
            if step > 1 and sampled and request.options.calibration == "adaptive":
                matrices = [_with_fewer_samples(data, step) for data in narrow.matrices]
                fewer = _stand_in(narrow._replace(matrices=matrices), shares, scanner, count)
            return seconds / min(shares), screen, fewer
        except InputError:
            # A few variables may all be filtered out, or leave a sample with no counts.
            if all(width >= data.matrix.p for data in request.matrices):
                raise
            width *= WIDENING


def _stand_in(
    request: Request, shares: list[float], scanner: Scanner, count: int
) -> PreparedScreen:
    """A screen of `count` variables a side, with the thresholds of the whole one."""
    kind, options, _, treatments = request
    if most := options.most_variable:
        options = replace(options, most_variable=max(round(most * min(shares)), 2))
    sides = unit_vectors(request._replace(options=options), scanner)
    sizes = [round(len(side) / share) for side, share in zip(sides, shares, strict=True)]
    # The same seed for each side, so that treatments keep the same variables.
    sides = [
        side.without(np.random.default_rng(options.seed).permutation(len(side)) >= count)
        for side in sides
    ]
    return PreparedScreen(kind(options, sizes, treatments), sides)


def _calibrating(screen: PreparedScreen, scanner: Scanner) -> tuple[float, float, Calibration]:
    """The seconds that grow with the variables, those that do not, and the calibration."""
    adaptive = screen.options.calibration == "adaptive"
    describing = timed(lambda: shapes_of(screen, scanner.threads))[0] if adaptive else 0.0
    seconds, (_, calibration) = timed(lambda: calibrate(screen, scanner), runs=1)
    return describing, max(seconds - describing, 0), calibration


def _with_fewer_samples(data: Preprocessed, step: int) -> Preprocessed:
    n = data.matrix.n
    # At random, since samples often come in a pattern.
    drawn = np.sort(np.random.default_rng(0).permutation(n)[: max(n // step, min(n, 100))])
    values = storage.take_samples(data.values, drawn)
    return replace(data, matrix=data.matrix.take_samples(drawn), values=values)


def narrowed(request: Request, count: int) -> tuple[Request, list[float]]:
    """With only `count` variables to screen in each matrix, and the share that these are."""
    matrices, shares = [], []
    for data in request.matrices:
        matrix = data.matrix
        wanted = np.ones(matrix.p, bool) if data.wanted is None else data.wanted
        # The same seed for each matrix, so that treatments keep the same variables.
        order = np.random.default_rng(request.options.seed).permutation(matrix.p)
        drawn = np.zeros(len(order), bool)
        drawn[order[wanted[order]][:count]] = True
        shares.append(min(count / max(int(wanted.sum()), 1), 1.0))
        drawn[order[~wanted[order]][:count]] = True  # These only help to normalise.
        kept = np.flatnonzero(drawn)
        # Messages name a variable as the screen's own would.
        names = [(matrix.variables or range(matrix.p))[k] for k in kept.tolist()]
        symbols = matrix.symbols and [matrix.symbols[k] for k in kept.tolist()]
        few = replace(
            matrix,
            values=storage.take_variables(matrix.values, kept),
            variables=names,
            symbols=symbols,
        )
        narrow = Preprocessed.of(few, data.label, None if data.wanted is None else wanted[kept])
        matrices.append(narrow.without({"absent": ~np.isin(kept, data.index)}))
    return request._replace(matrices=matrices), shares


def _against_one(search: Search, scanner: Scanner) -> None:
    for pair_set in search.pair_sets:
        vectors = pair_set.columns.vectors
        thresholds = Thresholds.uniform(0.999, 1, len(vectors))
        scanner.scan(vectors.part(range(1)), vectors, thresholds, [Count()])


def timed(step: Callable[[], Outcome], runs: int = 2) -> tuple[float, Outcome]:
    """The first run may load kernels."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        outcome = step()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.2g} seconds" if seconds < 10 else f"{seconds:.0f} seconds"
