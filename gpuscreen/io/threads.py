"""Work on the pieces of a file side by side, in their order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Done = TypeVar("Done")

_MOST_THREADS = 4  # one thread reads or writes the file, and cannot keep up with more


def in_order(work: Callable[[Piece], Done], pieces: Iterable[Piece]) -> Iterator[Done]:
    """Like `Executor.map`, which would take all the pieces at once: this holds only a few."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[Done]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            pending.append(pool.submit(work, piece))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
