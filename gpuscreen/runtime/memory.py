"""Keep a call within its memory limit, by putting large arrays in scratch files.

Such an array is a memory map of an unnamed temporary file. Code treats it like any other array,
and the file disappears with the array or the process.
"""

import errno
import functools
import math
import mmap
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from gpuscreen.errors import InputError, quoted

Make = Callable[[int, DTypeLike], np.ndarray]

CACHE_LINE = 64
SMALL_BYTES = 8 << 20
"""Arrays up to this size are always in memory, and are not counted."""
UNASKED_BYTES = 120_000_000
"""This much is assumed to be free: asking the system would noticeably slow so small a job."""
ARRAYS_SHARE = 0.5
"""The share of the limit for arrays. The rest is for mapped scratch pages, counts and edges."""
MAPPED_SHARE = 0.15

_UNITS = {"": 1} | {
    prefix + binary: (1024 if binary else 1000) ** power
    for power, prefix in enumerate("kmgt", 1)
    for binary in ("", "i")
}
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


class Budget:
    """The memory of one call, beyond what the process held when it began."""

    def __init__(self, given: int | None = None) -> None:
        self.given = given
        self._arrays: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    @functools.cached_property
    def limit(self) -> int:
        return min(self.given or sys.maxsize, free_bytes())

    def allocate(self, size: int, make: Make = np.zeros) -> np.ndarray:
        """An array of `size` bytes: in memory while the budget allows, else in a scratch file."""
        held = sum(array.nbytes for array in list(self._arrays.values()))
        worth_asking = self.given or held + size > ARRAYS_SHARE * UNASKED_BYTES
        if worth_asking and held + size > ARRAYS_SHARE * self.limit:
            return _scratch(size, self.limit)
        array = make(size, np.uint8)
        self._arrays[id(array)] = array
        return array


_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


def budget() -> Budget:
    return _budget.get() or Budget()


@contextmanager
def limited(size: str | float | None) -> Iterator[Budget]:
    """Keep within `size` or, without it, within what is free. Steps of one run share its budget."""
    given, outer = None if size is None else parse_size(size), _budget.get()
    token = _budget.set(outer if outer and given in (None, outer.given) else Budget(given))
    try:
        yield budget()
    finally:
        _budget.reset(token)


def parse_size(size: str | float) -> int:
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d\d?)?)\s*([kmgt]i?|)b?\s*", str(size)[:40].lower())
    if not match or (value := float(match[1]) * _UNITS[match[2]]) < 1e6:
        raise InputError(
            f"memory_limit must be a size of 1 MB or more, such as '8GB' or '512MiB', not "
            f"{quoted(size)}. A bare number is bytes."
        )
    return int(min(value, sys.maxsize))


def in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def _new(
    make: Make,
    shape: tuple[int, ...],
    dtype: DTypeLike = np.float64,
    order: Literal["C", "F"] = "C",
) -> np.ndarray:
    """Like NumPy's `make`, but starting on a cache line, and in a scratch file if need be."""
    count = math.prod(map(int, shape))
    size = np.dtype(dtype).itemsize * count
    padded = size + CACHE_LINE
    raw = make(padded, np.uint8) if size <= SMALL_BYTES else budget().allocate(padded, make)
    start = -raw.ctypes.data % CACHE_LINE
    # Not a view of the bytes: SciPy copies an array that has far fewer items than its base.
    return np.frombuffer(raw.data, dtype, count, start).reshape(shape, order=order)


zeros, empty = functools.partial(_new, np.zeros), functools.partial(_new, np.empty)


def scratch_folder() -> str:
    # /tmp is often kept in memory, and /var/tmp is the customary place for large files.
    usable = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if usable else tempfile.gettempdir()


def check_scratch(size: float, for_what: str) -> None:
    if size > (free := shutil.disk_usage(scratch_folder()).free):
        raise InputError(
            f"{for_what} does not fit in memory, and needs {in_words(size)} of scratch space, "
            f"where {in_words(free)} is free. Point TMPDIR at a larger disk, allow more memory, "
            "or keep fewer samples or variables."
        )


class _Mapping(mmap.mmap):
    allowance: float
    """How much of all scratch files may be mapped in while this one exists."""


_mappings: weakref.WeakSet[_Mapping] = weakref.WeakSet()
_least_resident = math.inf


def _scratch(size: int, limit: int) -> np.ndarray:
    check_scratch(size, "The data")
    with tempfile.TemporaryFile(prefix="gpuscreen-", dir=scratch_folder()) as file:
        try:
            # A write to a mapping that finds the disk full would kill the process.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            file.truncate(size)
            mapping = _Mapping(file.fileno(), size)
        except OSError as error:
            if error.errno == errno.ENOMEM:  # The address space is capped.
                raise MemoryError(f"Unable to map {in_words(size)}.") from error
            raise InputError(
                f"A scratch file of {in_words(size)} cannot be made ({error.strerror}). "
                "Point TMPDIR at another disk, or allow more memory."
            ) from error
    mapping.allowance = MAPPED_SHARE * limit
    _mappings.add(mapping)
    return np.frombuffer(mapping, np.uint8)


def trim() -> None:
    """Release the resident pages of scratch files if there are many. Call it between tasks.

    The system would take them back when it needs to, but a scheduler that watches the size of the
    process would not wait for that. Their content stays in the file and its cache.
    """
    global _least_resident
    if not _mappings or not hasattr(mmap, "MADV_DONTNEED"):
        return
    import psutil

    mappings: list[_Mapping] = []
    with suppress(RuntimeError):  # Another thread has just made one.
        mappings = list(_mappings)
    resident = psutil.Process().memory_info().rss
    _least_resident = min(_least_resident, resident)
    if resident - _least_resident > min((each.allowance for each in mappings), default=math.inf):
        for mapping in mappings:
            mapping.madvise(mmap.MADV_DONTNEED)
        _least_resident = math.inf


def free_bytes() -> int:
    """The memory that this process can still take, given the machine, cgroups and rlimits."""
    import psutil

    room = [psutil.virtual_memory().available, *(cap - used for cap, used in _control_groups())]
    if sys.platform == "linux":
        process = psutil.Process()
        held = process.memory_info()
        for kind, used in ((psutil.RLIMIT_DATA, held.data), (psutil.RLIMIT_AS, held.vms)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(cap - used)
    return max(min(room), 1)


@functools.cache
def total_bytes() -> int:
    """The machine's memory, or the container's allowance if that is less."""
    import psutil

    return min([psutil.virtual_memory().total, *(cap for cap, _ in _control_groups())])


def _control_groups() -> Iterator[tuple[int, int]]:
    """For each cgroup of this process: its memory limit, and its use apart from cached files."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):  # Version 2, and version 1.
            continue
        cap_file, kinds = (
            ("memory.limit_in_bytes", ("total_rss", "total_shmem"))
            if controllers
            else ("memory.max", ("anon", "shmem"))
        )
        group = Path(path.lstrip("/"))
        # A container may see its own group as the root, so folders that are absent are no fault.
        for folder in (_CGROUPS / controllers / name for name in (group, *group.parents)):
            with suppress(OSError):
                if (cap := (folder / cap_file).read_text().strip()).isdigit() and int(cap) < 2**62:
                    used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int(cap), sum(int(used.get(kind, 0)) for kind in kinds)
