"""Run the blocks of a scan as tasks on a Dask cluster, and merge what they collect."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpuscreen.engine import devices
from gpuscreen.engine.collectors import Collector, Overflow
from gpuscreen.engine.kernels.base import MakeKernel
from gpuscreen.engine.panels import LARGEST_PANEL_BYTES, scan_on
from gpuscreen.engine.scan import TILE_MULTIPLE, Progress
from gpuscreen.engine.tiles import Block, Thresholds
from gpuscreen.engine.vectors import AnyVectors, Recipe, round_up
from gpuscreen.errors import DeviceError, InputError, quoted
from gpuscreen.runtime import memory
from gpuscreen.version import __version__

try:
    import distributed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
except ModuleNotFoundError as error:
    raise InputError("cluster needs Dask, which is not installed. Add the extra 'dask'.") from error

# Enough that the last tasks leave workers idle for a small part of the run.
BLOCKS_PER_THREAD = 24
# In multiplications. A smaller task would spend as long being scheduled as running.
SMALLEST_TASK = {"cpu": 4e10, "gpu": 4e12}
# Times the smallest. Dask cannot interrupt a task, so a longer one would hold up cancelling.
LARGEST_TASK = 50
# Tasks submitted for each thread. Few, so that results cannot pile up and thresholds can rise.
QUEUED_PER_THREAD = 3
POLL_SECONDS = 0.2
CONNECT_SECONDS = 10
# Lost tasks in a row, for each one submitted, after which the cluster is given up.
MOST_LOSSES = 8
RESENDS = 2
_GONE = "The cluster has gone, or keeps cancelling the work. Check its scheduler's log."


@contextmanager
def connected(
    target: Any, device: str, kernel: str, wait: Callable[[], object]
) -> Iterator["Cluster"]:
    """Connect to `target`: a Dask cluster, its address, or a client, which is left open."""
    with ExitStack() as stack:
        client = target
        if not isinstance(target, distributed.Client):
            try:
                client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"The cluster {quoted(target)} cannot be reached ({error!s:.200}). Give a "
                    "dask.distributed client, or a scheduler's address such as 'tcp://node:8786'."
                ) from error
            stack.enter_context(client)
        stack.enter_context(_explaining_loss(client))
        if client.amm.running():
            # It would delete a worker's copy of a panel between two tasks that need it.
            client.amm.stop()
            stack.callback(_quietly, client.amm.start)
        cluster = Cluster(client, device, kernel, wait)
        stack.callback(_quietly, cluster.release)
        yield cluster


@contextmanager
def _explaining_loss(client: Any) -> Iterator[None]:
    """Turn the various errors that a client raises for a lost scheduler into a DeviceError."""
    try:
        yield
    except (OSError, RuntimeError, CancelledError, ClosedClientError) as error:
        if client.status == "running" and not isinstance(error, CommClosedError):
            raise
        raise DeviceError(_GONE) from error


def _quietly(tidy: Callable[[], object]) -> None:
    """Run a clean-up step, ignoring a lost scheduler so as not to hide the first error."""
    with suppress(OSError, RuntimeError, ClosedClientError):
        tidy()


class Cluster:
    def __init__(self, client: Any, device: str, kernel: str, wait: Callable[[], object]) -> None:
        """`wait` is called while nothing else happens, and may raise to cancel."""
        self._client, self._choice, self._wait = client, (device, kernel), wait
        self._panels: dict[tuple[AnyVectors, range], Any] = {}
        self._pairs_on: Counter[devices.Hardware] = Counter()
        asked = client.submit(_survey, device, kernel, pure=False)
        try:
            self._first_done([asked])
            version, self._surveyed = asked.result()
        except ModuleNotFoundError as error:
            raise DeviceError(f"Install gpuscreen on the cluster's workers ({error}).") from error
        finally:
            asked.release()
        if version != __version__:
            raise DeviceError(
                f"The cluster's workers have gpuscreen {version}, and this is {__version__}. "
                "Install the same version on both."
            )
        self._threads = self._first_threads = self._count_threads()

    @property
    def hardware(self) -> devices.Hardware:
        """Each worker chooses for itself. The device and kernel are those that did the most."""
        used = [each for each, _ in self._pairs_on.most_common()] or [self._surveyed]
        notes = [note for each in used for note in each.notes]
        if len({each.device for each in used}) > 1:
            on_cpu = sum(count for each, count in self._pairs_on.items() if each.device == "cpu")
            notes = [
                f"Some of the cluster's workers used no GPU, and scanned "
                f"{100 * on_cpu / self._pairs_on.total():.3g}% of the pairs on the CPU. Run "
                "`gpuscreen doctor` where they run.",
                *notes,
            ]
        names = " and ".join(dict.fromkeys(each.name for each in used))
        return used[0]._replace(name=names, notes=tuple(dict.fromkeys(notes)))

    def release(self) -> None:
        self._client.cancel(list(self._panels.values()))
        self._panels.clear()

    def scan(
        self,
        rows: AnyVectors,
        columns: AnyVectors | None,
        thresholds: Thresholds,
        collectors: Sequence[Collector],
        progress: Progress,
        kernel: MakeKernel | None = None,
    ) -> None:
        """A `kernel` takes the place of the one that each worker would choose."""
        sides = rows, rows if columns is None else columns
        length = self._panel_length(*sides)
        waiting = deque(thresholds.blocks(length, columns is None))
        running: dict[Any, Block] = {}
        done, total, losses = 0, thresholds.pairs(columns is None), 0
        try:
            while waiting or running:
                while waiting and len(running) < QUEUED_PER_THREAD * self._threads:
                    block = waiting.popleft()
                    running[self._submit(sides, length, block, collectors, kernel)] = block
                for task in self._first_done(list(running), partial(progress, done, total)):
                    block = running.pop(task)
                    try:
                        hardware, parts = task.result()
                    except (CancelledError, distributed.KilledWorker) as error:
                        # Dask runs a lost task again by itself, unless its panel is lost too.
                        losses += 1
                        self._check_recoverable(error, losses)
                        waiting.appendleft(block)
                        continue
                    finally:
                        task.release()
                    if parts is None:
                        waiting.extendleft(block.quarters())
                        continue
                    for collector, part in zip(collectors, parts, strict=True):
                        collector.merge(part, block)
                    self._pairs_on[hardware] += block.pairs
                    done, losses = done + block.pairs, 0
                progress(done, total)
        finally:
            if running:
                _quietly(lambda: self._client.cancel(list(running)))

    def _count_threads(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def _panel_length(self, rows: AnyVectors, columns: AnyVectors) -> int:
        """The vectors in a panel: the same for every scan of a screen, so that they share them."""
        pairs = len(rows) * len(columns) / (2 if rows is columns else 1)
        smallest = SMALLEST_TASK[self._surveyed.device] / (rows.dimension + 16)
        share = pairs / (BLOCKS_PER_THREAD * self._first_threads)
        area = min(max(share, smallest), LARGEST_TASK * smallest)
        length = max(math.sqrt(area), area / min(len(rows), len(columns)))
        longest = min(
            LARGEST_PANEL_BYTES * len(side) / max(side.nbytes, 1) for side in (rows, columns)
        )
        length = math.ceil(min(length, longest))
        return round_up(length, TILE_MULTIPLE) if length > TILE_MULTIPLE else length

    def _submit(
        self,
        sides: tuple[AnyVectors, AnyVectors],
        length: int,
        block: Block,
        collectors: Sequence[Collector],
        kernel: MakeKernel | None,
    ) -> Any:
        panels, views = [], []
        for vectors, span in zip(sides, (block.rows, block.columns), strict=True):
            base, make = vectors.recipe or Recipe(vectors, _unchanged)
            start = span.start // length * length
            panels.append(self._panel(base, range(start, min(start + length, len(base)))))
            views.append(partial(_view, make, range(span.start - start, span.stop - start), start))
        parts = [collector.part(block) for collector in collectors]
        return self._client.submit(
            _ScanBlock(self._choice, block, views, parts, kernel), *panels, pure=False
        )

    def _panel(self, vectors: AnyVectors, span: range) -> Any:
        """A panel's future. It is sent on first use, and again if all workers that had it died."""
        sent = self._panels.get((vectors, span))
        if sent is None or sent.status != "finished":
            sent = self._panels[vectors, span] = self._send(vectors.part(span))
            memory.trim()
        return sent

    def _send(self, panel: AnyVectors, resends: int = RESENDS) -> Any:
        while not self._client.nthreads():
            self._first_done([self._client.submit(_survey, *self._choice, pure=False)])
        try:
            return self._client.scatter([panel], hash=False)[0]
        except OSError:  # Dask does not try again if the worker dies while it is receiving.
            if not resends:
                raise
        return self._send(panel, resends - 1)

    def _first_done(self, tasks: list[Any], wait: Callable[[], object] | None = None) -> list[Any]:
        while not (finished := [task for task in tasks if task.done()]):
            (wait or self._wait)()
            try:
                with self._client.as_current():
                    distributed.wait(tasks, POLL_SECONDS, return_when="FIRST_COMPLETED")
            except TimeoutError:
                self._threads = self._count_threads()  # Workers come and go.
            except CancelledError:
                pass
        return finished

    def _check_recoverable(self, error: BaseException, losses: int) -> None:
        if isinstance(error, distributed.KilledWorker):
            raise DeviceError(
                "Several workers died on the same block. Their logs say why; if they ran out of "
                "memory, give each at least 4 GB."
            ) from error
        most = MOST_LOSSES * QUEUED_PER_THREAD * self._threads
        if self._client.status != "running" or losses > most:
            raise DeviceError(_GONE) from error


@dataclass(frozen=True)
class _ScanBlock:
    """The Dask task that scans one block, given the panels that hold its rows and columns."""

    choice: tuple[str, str]
    block: Block
    views: Sequence[Callable[[AnyVectors], AnyVectors]]
    parts: list[Callable[[], Collector]]
    kernel: MakeKernel | None

    def __call__(
        self, rows: AnyVectors, columns: AnyVectors
    ) -> tuple[devices.Hardware, list[Any] | None]:
        """Where it ran, and each collector's `contents`, or None if they are too large to send."""
        placement, collectors = devices.choose(*self.choice), [make() for make in self.parts]
        placement = replace(placement, kernel=self.kernel or placement.kernel)
        with placement.running(), suppress(Overflow):
            scan_on(
                placement,
                self.views[0](rows),
                None if self.block.upper_only else self.views[1](columns),
                self.block.thresholds,
                collectors,
                threads=1,  # Dask runs a task on each of a worker's threads.
                progress=lambda *_: None,
            )
            return placement.described(), [collector.contents() for collector in collectors]
        return placement.described(), None


def _view(
    make: Callable[[AnyVectors, int], AnyVectors], span: range, start: int, panel: AnyVectors
) -> AnyVectors:
    return make(panel.part(span), start + span.start)


def _unchanged(vectors: AnyVectors, _: int) -> AnyVectors:
    return vectors


def _survey(device: str, kernel: str) -> tuple[str, devices.Hardware]:
    return __version__, devices.choose(device, kernel).described()
