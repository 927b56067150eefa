"""What a screen would cost, from the same steps on a few of its variables."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, TypeVar

import numpy as np

from gpuscreen.correlation import needs
from gpuscreen.correlation.calibration import Calibrated, Design, calibrate, shapes_of
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.screens import JOBS, Job, started
from gpuscreen.correlation.thresholds.base import scans, settle
from gpuscreen.declare import About
from gpuscreen.engine.collectors import Count
from gpuscreen.engine.tiles import Thresholds
from gpuscreen.errors import InputError
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.results import Notes, Result
from gpuscreen.runtime import memory, storage

Outcome = TypeVar("Outcome")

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
        return (
            f"About {_duration(self.seconds)} on the {self.device.upper()}, for {self.scans:,} "
            f"{'pass' if self.scans == 1 else 'passes'} over all pairs, with "
            f"{memory.in_words(self.memory_bytes)} of memory{scratch * bool(self.scratch_bytes)}.\n"
            + (f"Expect about {self.edges:,} edges." if self.edges else "Expect few edges.")
        )


def estimate(kind: str, /, *data: Any, **options: Any) -> Estimate:
    """The time and memory of a screen, from a probe of a second or so.

    Args:
        kind: "auto", "cross" or "persistent".
        *data: The matrices of that screen.
        **options: Its options. A screen that would be refused for them or for its size is refused
            here too; a bad value may be missed.

    >>> estimate("auto", np.random.default_rng(0).normal(size=(30, 1000))).scans
    1
    """
    if kind not in JOBS or not 1 <= len(data) <= 1 + (kind == "cross"):
        raise InputError(
            "Give 'auto', 'cross' or 'persistent', then that screen's own arguments: "
            "estimate('auto', matrix)."
        )
    notes = ["This is for this machine alone, without the cluster."] * bool(options.get("cluster"))
    options = {
        name: value for name, value in options.items() if name not in ("cluster", "progress")
    }
    with started(JOBS[kind], data, options, None) as (job, scanner), scanner.placement.running():
        seconds, edges, passes = _probe(job, scanner)
        kept = min(edges, edges if job.options.max_edges is None else job.options.max_edges)
        need, limit = (
            needs.needs_of(job.drafts, job.options, scanner.threads),
            memory.budget().limit,
        )
        needs.check_edges(kept)
    in_memory = min(need.arrays, memory.ARRAYS_SHARE * limit)
    scratch = need.arrays if need.arrays > in_memory else 0
    if scratch:
        notes.append("The data does not fit in memory. The time of the disk is not included.")
    written = edges if job.options.edges_to else 0
    return Estimate(
        seconds=seconds + SECONDS_PER_EDGE_KEPT * (kept + written),
        memory_bytes=int(min(need.least + in_memory + needs.PER_EDGE * kept, limit)),
        scratch_bytes=int(scratch),
        edges=edges,
        scans=passes,
        device=scanner.placement.device,
        notes=notes,
    )


def _probe(job: Job, scanner: Scanner) -> tuple[float, int, int]:
    """The seconds, edges and scans of the whole screen."""
    options, count = job.options, _probe_width(job, scanner.placement.device)
    preparing, design, fewer = _prepared(job, scanner, count)
    describing, sampling, calibrated = _calibrating(fewer or design, scanner)
    if fewer:
        times = sum(side.n for side in design.sides) / sum(side.n for side in fewer.sides)
        describing, sampling = times * describing, times * sampling
        calibrated = replace(calibrated, search=design.search(scanner, [*design.gaussians()]))
    search, least_r = calibrated.search, max(options.min_abs_r or 0, options.rho or 0)
    cuts = search.cuts(None if options.rho is not None else design.level, least_r)
    # Adaptive filtering counts variables, so only a probe that has them all can follow it.
    if options.fdr or (design.jointly and design.sizes[0] == len(design.sides[0])):
        cutting = settle(design, replace(calibrated, permutations=0))
        cutting.find([])
        cuts = cutting.cuts
    scanning, findings = _timed(lambda: search.find(cuts, []))
    # The part of a scan's cost that grows with the variables, and not with the pairs.
    fixed = min(_timed(lambda: _against_one(search, scanner))[0], 0.9 * scanning)
    shares = [len(side) / size for side, size in zip(design.sides, design.sizes, strict=True)]
    growth, of_pairs = 1 / min(shares), 1 / (shares[0] * shares[-1])
    passes = scans(design, calibrated.permutations) + options.curve
    seconds = preparing + describing * growth + sampling
    seconds += passes * (fixed * growth + (scanning - fixed) * of_pairs)
    edges = findings.edges
    if design.hub_degree > 1:  # The probe sees only a share of each variable's edges.
        degrees = findings.links[0].degree
        edges = int(degrees[degrees >= design.hub_degree * shares[0]].sum()) // 2
    top = min(getattr(options, "top", None) or 0, round(search.pairs * of_pairs))
    return seconds, top or round(edges * of_pairs), passes


def _probe_width(job: Job, device: str) -> int:
    n = max(1, *(draft.matrix.n for draft in job.drafts))
    work = PROBE_WORK[device] / (n + 16) / (len(job.drafts) if job.kind == "persistent" else 1)
    return max(min(math.isqrt(int(2 * work)), PROBE_VALUES // n), FEWEST_PROBED)


def _prepared(job: Job, scanner: Scanner, count: int) -> tuple[float, Design, Design | None]:
    """The seconds to prepare the whole screen, and a design of at most `count` variables a side.

    With gaps or groups, calibrating takes time in proportion to the samples. So if there are many,
    there is a design with fewer too.
    """
    step = -(-max(draft.matrix.n for draft in job.drafts) // MOST_SAMPLES_CALIBRATED)
    width, most = count, max(draft.matrix.p for draft in job.drafts)
    while True:
        drafts, shares = _narrowed(job, width)
        try:
            seconds, design = _timed(partial(_design, job, drafts, shares, scanner, count))
            fewer = None
            sampled = any(own.draft.incomplete or own.strata is not None for own in design.sides)
            if step > 1 and sampled and job.options.calibration == "adaptive":
                drafts = [_with_fewer_samples(draft, step) for draft in drafts]
                fewer = _design(job, drafts, shares, scanner, count)
            return seconds / min(shares), design, fewer
        except InputError:
            # A few variables may all be filtered out, or leave a sample with no counts.
            if width >= most:
                raise
            width *= WIDENING


def _design(
    job: Job, drafts: list[Draft], shares: list[float], scanner: Scanner, count: int
) -> Design:
    options = job.options
    if most := options.most_variable:
        options = replace(options, most_variable=max(round(most * min(shares)), 2))
    sides = prepare([own.copy() for own in drafts], options, scanner, job.kind == "persistent")
    sizes = [round(len(side) / share) for side, share in zip(sides, shares, strict=True)]
    # The same seed for each side, so that treatments keep the same variables.
    sides = [
        side.without(np.random.default_rng(options.seed).permutation(len(side)) >= count)
        for side in sides
    ]
    return Design(job.kind, options, sizes, sides)


def _calibrating(design: Design, scanner: Scanner) -> tuple[float, float, Calibrated]:
    """The seconds that grow with the variables, those that do not, and the calibration."""
    adaptive = design.options.calibration == "adaptive"
    describing = _timed(lambda: shapes_of(design, scanner.threads))[0] if adaptive else 0.0
    seconds, (_, calibrated) = _timed(lambda: calibrate(design, scanner), runs=1)
    return describing, max(seconds - describing, 0), calibrated


def _with_fewer_samples(draft: Draft, step: int) -> Draft:
    n, fewer = draft.matrix.n, draft.copy()
    # At random, since samples often come in a pattern.
    drawn = np.sort(np.random.default_rng(0).permutation(n)[: max(n // step, min(n, 100))])
    fewer.matrix, fewer.values = (
        draft.matrix.take_samples(drawn),
        storage.take_samples(draft.values, drawn),
    )
    return fewer


def _narrowed(job: Job, count: int) -> tuple[list[Draft], list[float]]:
    """The drafts with only `count` variables to screen, and the share of each that these are."""
    drafts, shares = [], []
    for draft in job.drafts:
        wanted = np.ones(draft.matrix.p, bool) if draft.wanted is None else draft.wanted
        # The same seed for each draft, so that treatments keep the same variables.
        order = np.random.default_rng(job.options.seed).permutation(draft.matrix.p)
        drawn = np.zeros(len(order), bool)
        drawn[order[wanted[order]][:count]] = True
        shares.append(min(count / max(int(wanted.sum()), 1), 1.0))
        drawn[order[~wanted[order]][:count]] = True  # These only help to normalise.
        kept = np.flatnonzero(drawn)
        values = storage.take_variables(draft.matrix.values, kept)
        # Messages name a variable as the screen's own would.
        names = [(draft.matrix.variables or range(draft.matrix.p))[k] for k in kept.tolist()]
        narrow = Draft(replace(draft.matrix, values=values, variables=names), draft.label)
        narrow.wanted = None if draft.wanted is None else wanted[kept]
        narrow.drop({"absent": ~np.isin(kept, draft.index)})
        drafts.append(narrow)
    return drafts, shares


def _against_one(search: Search, scanner: Scanner) -> None:
    for pairing in search.pairings:
        vectors = pairing.columns.vectors
        thresholds = Thresholds.uniform(0.999, 1, len(vectors))
        scanner.scan(vectors.part(range(1)), vectors, thresholds, [Count()])


def _timed(step: Callable[[], Outcome], runs: int = 2) -> tuple[float, Outcome]:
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
