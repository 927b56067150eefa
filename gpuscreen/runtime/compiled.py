"""Numba's `njit` for the kernels: without the GIL, and cached on disk."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from gpuscreen.version import __version__

# Kernels in several folders compile in code or constants from these files.
_SHARED = [Path(__file__).parents[1] / name for name in ("runtime/simd.py", "engine/vectors.py")]


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _fingerprint(Path(inspect.getfile(function)).parent)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without importing Numba's whole compiler, which takes longer than a small screen."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _Files(IndexDataCacheFile):
    """One cache file for each compilation, named by a hash of its source, types and processor.

    Numba numbers its files in an index that has no lock, so processes that share the folder could
    load each other's machine code.
    """

    def save(self, key: Any, code: Any) -> None:
        self._save_data(self._name(key), code)

    def load(self, key: Any) -> Any:
        try:
            return self._load_data(self._name(key))
        except OSError:
            return None

    def _name(self, key: Any) -> str:
        """The key holds the signature and the processor."""
        recipe = repr((key, self._source_stamp, self._version, __version__)).encode()
        return self._data_name(int.from_bytes(hashlib.sha256(recipe).digest()[:8]))


@functools.cache
def _fingerprint(folder: Path) -> str:
    """A hash of all the kernel source in `folder`. Numba checks only the kernel's file."""
    sources = (file.read_bytes() for file in sorted(folder.glob("*.py")))
    with_kernels = (source for source in sources if b"numba" in source or b"@kernel" in source)
    return hashlib.sha256(b"".join([*with_kernels, *map(Path.read_bytes, _SHARED)])).hexdigest()
