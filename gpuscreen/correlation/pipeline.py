"""One screen from start to finish: prepare, calibrate, scan and report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from gpuscreen.correlation import needs
from gpuscreen.correlation.calibration import calibrate
from gpuscreen.correlation.diagnostics import diagnose
from gpuscreen.correlation.edges import find_edges
from gpuscreen.correlation.kinds.base import BaseKind, Kind, PreparedScreen
from gpuscreen.correlation.options import RunOptions
from gpuscreen.correlation.pairs.scanner import Scanner, progress_function
from gpuscreen.correlation.reporting import report
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.correlation.thresholds.base import Calibration, Selection, Unattainable
from gpuscreen.declare import check_keywords, flattened
from gpuscreen.engine.devices import OutOfGpuMemory
from gpuscreen.engine.scan import Progress
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Stopwatch
from gpuscreen.runtime import memory

# Each time a GPU runs out of memory, the screen starts again in a quarter of the room.
GPU_RETRIES = 3

AnyKind = TypeVar("AnyKind", bound=BaseKind)
Outcome = TypeVar("Outcome")


class Request(NamedTuple, Generic[AnyKind]):
    """A screen whose options have been checked and whose matrices have been aligned."""

    kind: type[AnyKind]
    options: Any
    """Of the kind's `option_class`."""
    matrices: list[Preprocessed]
    treatments: list[str] | None


def run(request: Request[Kind], scanner: Scanner) -> ScreenResult:
    timed = Stopwatch()
    with scanner.placement.running():
        with timed("prepare"):
            screen = prepared(request, scanner)
            diagnosis = diagnose(screen)
        with timed("calibrate"):
            screen, calibration = calibrate(screen, scanner)
            selection = select(screen.kind, calibration)
        with timed("scan"):
            found = find_edges(screen, selection, diagnosis.inflation)
        with timed("report"):
            return report(screen, diagnosis, calibration, selection, found, timed.seconds)


def request_of(
    kind: type[AnyKind], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Request[AnyKind]:
    """From the arguments of a public call."""
    given, names = flattened(kind.inputs, arguments)
    matrices, keywords = kind.matrices(given, kind.option_class.spelled_out(keywords))
    options = kind.option_class(**check_keywords(kind.option_class, keywords))
    return Request(kind, options, *kind.align(matrices, names, options))


def prepared(request: Request[Kind], scanner: Scanner) -> PreparedScreen:
    sides = unit_vectors(request, scanner)
    return PreparedScreen(
        request.kind(request.options, list(map(len, sides)), request.treatments), sides
    )


def unit_vectors(request: Request, scanner: Scanner) -> list[UnitVectors]:
    kind, options, matrices, _ = request
    same_variables = kind.shared == "variables"
    return prepare(matrices, options, same_variables, scanner.threads, scanner.placement_for)


def select(kind: Kind, calibration: Calibration) -> Selection:
    search = calibration.search
    if not calibration.enough_samples:
        return Unattainable(search, search.thresholds(calibration.log_p))
    search.lead.scanner.expect(search.pairs * kind.scans(calibration.permutations))
    return kind.select(calibration)


@contextmanager
def started(
    kind: type[AnyKind],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    progress: Progress | bool | None,
) -> Iterator[tuple[Request[AnyKind], Scanner]]:
    """A request, within its memory and connected to its cluster."""
    with ExitStack() as stack:
        stack.enter_context(memory.limited(RunOptions.spelled_out(keywords).get("memory_limit")))
        request = request_of(kind, arguments, keywords)
        options = request.options
        scanner = Scanner(options, stack.enter_context(progress_function(progress)))
        if not options.threads:
            scanner.threads = needs.threads_that_fit(request.matrices, options, scanner.threads)
        needs.check_fits(request.matrices, options, scanner.threads)
        if options.cluster:
            from gpuscreen.engine.cluster import connected

            cluster = connected(keywords["cluster"], options.device, options.kernel, scanner.report)
            scanner.cluster = stack.enter_context(cluster)
        yield request, scanner


def run_screen(
    kind: type[Kind],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    progress: Progress | bool | None,
) -> ScreenResult:
    return run_analysis(run, kind, arguments, keywords, progress)


def run_analysis(
    analyse: Callable[[Request[AnyKind], Scanner], Outcome],
    kind: type[AnyKind],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    progress: Progress | bool | None,
) -> Outcome:
    """Carry out a public call, whose kind may have an analysis and a result of its own."""
    with started(kind, arguments, keywords, progress) as (request, scanner):
        for _ in range(GPU_RETRIES if scanner.placement.on_gpu else 0):
            try:
                return analyse(request, copy(scanner))
            except OutOfGpuMemory:
                size = sum(8 * data.matrix.n * data.matrix.p for data in request.matrices)
                room = min(size, scanner.placement.room() / 4)
            scanner.placement = replace(scanner.placement, most_bytes=room)
        return analyse(request, scanner)
