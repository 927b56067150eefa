"""Copy between the host and a GPU at the speed of the bus.

The driver copies ordinary memory through a small buffer of its own, at a fifth of that speed. Here
several threads each fill a pinned buffer and send it on a separate stream.
"""

import math
import queue
from types import ModuleType

import numpy as np

from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import Array, namespace, on_gpu, to_host
from gpuscreen.runtime.threads import default_threads, for_each

BUFFER_BYTES = 4 << 20
MOST_THREADS = 8


def upload(values: np.ndarray, xp: ModuleType) -> Array:
    """Copy a matrix or a vector to the current GPU, and wait until it has arrived."""
    if values.dtype.itemsize > 8 or not values.dtype.isnative:
        values = values.astype(np.float64)
    if values.ndim == 2 and abs(values.strides[0]) < abs(values.strides[1]):
        return upload(values.T, xp).T
    copy = xp.empty(values.shape, values.dtype)
    if values.nbytes <= BUFFER_BYTES:
        copy.set(np.ascontiguousarray(values))
        return copy
    source, target = values.reshape(-1, values.shape[-1]), copy.reshape(-1, values.shape[-1])
    room = BUFFER_BYTES // values.itemsize
    height = max(room // source.shape[1], 1)
    pieces = [
        (slice(top, top + height), slice(left, left + room))
        for top in range(0, len(source), height)
        for left in range(0, source.shape[1], room)
    ]
    threads, lanes = min(default_threads(), MOST_THREADS, len(pieces)), queue.SimpleQueue[tuple]()
    for _ in range(threads):
        lanes.put((_pinned((room,), values.dtype, xp), xp.cuda.Stream(non_blocking=True)))
    # The pool may have handed out memory that queued work still reads.
    xp.cuda.get_current_stream().synchronize()

    def send(piece: tuple[slice, slice]) -> None:
        buffer, stream = lane = lanes.get()
        try:
            staged = buffer[: source[piece].size].reshape(source[piece].shape)
            staged[...] = source[piece]
            with xp.cuda.Device(copy.device.id):
                target[piece].set(staged, stream=stream)
                stream.synchronize()
        finally:
            lanes.put(lane)

    for_each(send, pieces, threads, memory.trim)
    return copy


def download(array: Array) -> np.ndarray:
    """`array` on the host. A large one goes into pinned memory, which CuPy pools for reuse."""
    if not on_gpu(array):
        return array
    if array.nbytes <= BUFFER_BYTES:
        return to_host(array)
    return array.get(out=_pinned(array.shape, array.dtype, namespace(array)))


def _pinned(shape: tuple[int, ...], dtype: np.dtype, xp: ModuleType) -> np.ndarray:
    count = math.prod(shape)
    allocation = xp.cuda.alloc_pinned_memory(count * dtype.itemsize)
    return np.frombuffer(allocation, dtype, count).reshape(shape)
