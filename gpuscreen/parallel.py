"""Work on the pieces of a file or an array side by side, and keep their order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Done = TypeVar("Done")

_MOST_THREADS = 4  # one thread hands out the pieces and takes them back, and cannot feed more


def in_order(work: Callable[[Piece], Done], pieces: Iterable[Piece]) -> Iterator[Done]:
    """Like `Executor.map`, which would take all the pieces at once: this holds only a few."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[Done]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            pending.append(pool.submit(work, piece))
            if len(pending) > threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
