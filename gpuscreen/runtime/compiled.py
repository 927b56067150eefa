"""Numba's `njit` for the kernels: imported on first use, without the GIL, and cached on disk.

Numba's own cache raises where it cannot write, trusts damaged files, misses changes in other
source files, and numbers its files in an index that has no lock. This one uses private parts of
Numba instead. Whatever fails, in those or on the disk, only means that a kernel is compiled.
"""

import functools
import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gpuscreen.runtime import caches
from gpuscreen.runtime.files import publish
from gpuscreen.version import __version__

PATIENCE = 1.0
"""The seconds that a process may spend compiling before it says so."""

_PACKAGE = Path(__file__).parents[1]
# Kernels in other folders compile in code or constants from these files.
_SHARED = [
    _PACKAGE / file
    for file in ("runtime/simd.py", "engine/vectors.py", "correlation/theory/changes.py")
]
_COMPILED = re.compile(rb"numba|llvmlite|runtime\.compiled|@inner|@Code")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Deferred:
    """Stands in for a function of Numba's, so that defining one does not import Numba."""

    _making = threading.RLock()

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._made = make, None

    def _function(self) -> Any:
        if self._made is None:
            with self._making:
                self._made = self._made or self._make()
        return self._made

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function(), name)

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks of an object that it does not know."""
        from numba.core.registry import cpu_target

        function = self._function()
        cpu_target.typing_context.refresh()  # It learns of an intrinsic that was just made.
        return cpu_target.typing_context.resolve_value_type(function)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls."""

    def make(function: Callable[..., Any]) -> Any:
        dispatcher = _njit(function, nogil=True, **options)
        with suppress(Exception):
            source = _fingerprint(Path(inspect.getfile(function)))
            name = functools.partial(_file_name, function, source)
            dispatcher._cache.load_overload = _optional(_load, name)
            dispatcher._cache.save_overload = _optional(_save, name)
            dispatcher._compiler.compile = _notice.if_slow()(dispatcher._compiler.compile)
        return dispatcher

    return lambda function: Deferred(functools.partial(make, function))


def helper(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that only kernels call. Calling it from Python would crash."""
    make = functools.partial(_njit, no_cpython_wrapper=True, **options)
    return lambda function: Deferred(functools.partial(make, function))


def inlined(function: Callable[..., Any]) -> Any:
    """Have a function's body copied into each kernel that calls it, and compiled as part of it."""
    return Deferred(functools.partial(_njit, function, inline="always"))


def _njit(function: Callable[..., Any], **options: Any) -> Any:
    import numba

    return numba.njit(no_cfunc_wrapper=True, **options)(function)


class _Notice:
    """Explains a long wait, once. Numba compiles on one thread at a time."""

    def __init__(self) -> None:
        self._waited, self._given = 0.0, False

    @contextmanager
    def if_slow(self) -> Iterator[None]:
        start, timer = time.monotonic(), threading.Timer(PATIENCE - self._waited, self._give)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            self._waited += time.monotonic() - start

    def _give(self) -> None:
        given, self._given = self._given, True
        if not given:
            later = "Later runs reuse them."
            if cache_folder() is None:
                later = "To keep them, set NUMBA_CACHE_DIR to a folder that you can write to."
            logging.getLogger("gpuscreen").warning(
                "gpuscreen: Compiling kernels for this processor, which takes some seconds. %s",
                later,
            )


_notice = _Notice()


def cache_folder() -> Path | None:
    """Where newly compiled kernels go."""
    return next(filter(caches.is_writable, _folders(make=True)), None)


def _folders(make: bool) -> Iterator[Path]:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    yield Path(chosen, "gpuscreen") if chosen else _PACKAGE / "__pycache__"
    yield from caches.private_folders(make)


def _optional(step: Callable[..., Any], name: Callable[..., str]) -> Callable[..., Any]:
    def attempt(*arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            return step(name, *arguments, **keywords)

    return attempt


def _load(name: Callable[..., str], signature: Any, context: Any) -> Any:
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys

    file_name = name(signature, context.codegen())
    for folder in _folders(make=False):
        with suppress(OSError):
            content = (folder / file_name).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                # Not the whole of Numba's compiler, which takes longer than a small screen to load.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(code))
    return None


def _save(name: Callable[..., str], signature: Any, result: Any) -> None:
    from numba.core.serialize import dumps

    file_name = name(signature, result.codegen)
    if result.lifted or result.library.has_dynamic_globals:
        warnings.warn(f"{file_name} refers to Python objects, so it is not cached.", stacklevel=1)
        return
    code = dumps(result._reduce())
    content = hashlib.sha256(code).digest() + code
    for folder in _folders(make=True):
        with suppress(Exception):
            publish({folder / file_name: lambda draft: draft.write_bytes(content)})
            return


def _file_name(function: Any, source: str, signature: Any, codegen: Any) -> str:
    """One for each source, types and processor, so that versions and nodes can share a folder."""
    import numba
    from numba.core.serialize import dumps

    enclosed = dumps([cell.cell_contents for cell in function.__closure__ or ()])
    code = source, function.__module__, function.__code__.co_firstlineno, enclosed
    versions = __version__, numba.__version__, sys.implementation.cache_tag
    recipe = repr((code, signature, codegen.magic_tuple(), versions))
    return f"{function.__name__.strip('<>')}-{hashlib.sha256(recipe.encode()).hexdigest()[:24]}.nbc"


@functools.cache
def _fingerprint(file: Path) -> str:
    """A hash of `file`, and of all the kernel source beside it."""
    return hashlib.sha256(file.read_bytes() + _kernel_source(file.parent)).hexdigest()


@functools.cache
def _kernel_source(folder: Path) -> bytes:
    sources = (file.read_bytes() for file in sorted(folder.glob("*.py")))
    with_kernels = (source for source in sources if _COMPILED.search(source))
    return hashlib.sha256(b"".join([*with_kernels, *map(Path.read_bytes, _SHARED)])).digest()
