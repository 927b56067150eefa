"""Where the scans of one screen run, and how far they have got."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from gpuscreen.correlation.options import RunOptions
from gpuscreen.engine import devices
from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.kernels.base import MakeKernel
from gpuscreen.engine.panels import scan_on
from gpuscreen.engine.scan import Progress
from gpuscreen.engine.tiles import Thresholds
from gpuscreen.engine.vectors import AnyVectors
from gpuscreen.errors import InputError
from gpuscreen.runtime.threads import default_threads

if TYPE_CHECKING:
    from gpuscreen.engine.cluster import Cluster

SECONDS_BEFORE_BAR = 1.0
# The scores, sorted by class, shuffled, and in the kernel's form.
COPIES_ON_GPU = 4.5


class Scanner:
    def __init__(self, options: RunOptions, progress: Progress | None) -> None:
        # With a cluster this process only prepares, and the options are for the workers.
        local = ("cpu", "auto") if options.cluster else (options.device, options.kernel)
        self.placement = devices.choose(*local)
        self.threads = options.threads or default_threads()
        self.cluster: Cluster | None = None
        self._progress = progress
        self._done = self._expected = 0

    @property
    def hardware(self) -> devices.Hardware:
        return self.cluster.hardware if self.cluster else self.placement.described()

    @property
    def on_local_cpu(self) -> bool:
        return not (self.cluster or self.placement.on_gpu)

    def placement_for(self, size: float) -> devices.Placement:
        """Where to keep scores of `size` bytes. A GPU that has no room is sent them in panels."""
        needed = COPIES_ON_GPU * size
        fits = not self.placement.on_gpu or needed <= self.placement.room()
        return self.placement if fits else devices.choose("cpu")

    def expect(self, pairs: int) -> None:
        """Count on scans of `pairs` more pairs. Scans that nobody announced count as they come."""
        self._expected += pairs

    def report(self, underway: int = 0) -> None:
        """Tell the caller how far things are, which is also their chance to cancel."""
        if self._progress:
            self._progress(self._done + underway, max(self._expected, 1))

    def advance(self, pairs: int) -> None:
        self._done += pairs
        self._expected = max(self._expected, self._done)

    def single_threaded(self) -> Self:
        """For a thread that has scans of its own. It reports nothing."""
        single = copy.copy(self)
        single.threads, single._progress = 1, None
        return single

    def finish(self) -> None:
        self._done = self._expected = max(self._expected, 1)
        self.report()

    def scan(
        self,
        rows: AnyVectors,
        columns: AnyVectors | None,
        thresholds: Thresholds,
        collectors: Sequence[Collector],
        kernel: MakeKernel | None = None,
    ) -> None:
        """A `kernel` of the caller's must suit the device that the scan runs on."""
        pairs = len(rows) * (len(rows) - 1) // 2 if columns is None else len(rows) * len(columns)
        self._expected = max(self._expected, self._done + pairs)
        work = rows, columns, thresholds, collectors
        if self.cluster:
            self.cluster.scan(*work, lambda done, _: self.report(done), kernel)
        else:
            placement = replace(self.placement, kernel=kernel) if kernel else self.placement
            scan_on(placement, *work, self.threads, lambda done, _: self.report(done))
        self.advance(pairs)


@contextmanager
def progress_function(progress: Progress | bool | None) -> Iterator[Progress | None]:
    """The caller's own function or, for True, a bar on standard error once the work drags on."""
    if progress is not True:
        if progress and not callable(progress):
            raise InputError("progress must be True, or a function of (done, total).")
        yield progress or None
        return
    from tqdm import tqdm

    with tqdm(unit=" pairs", unit_scale=True, delay=SECONDS_BEFORE_BAR, leave=False) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance
