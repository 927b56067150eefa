"""Give the GPU tests a real GPU if there is one, else the fake CuPy and Triton's interpreter.

Import this before Triton, which settles at import whether it compiles or interprets.
"""

import functools
import os
import sys
from contextlib import contextmanager

import pytest

from gpuscreen.engine import devices
from tests.support import fake_cupy


def _real_cupy():
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


REAL_CUPY = _real_cupy()
if REAL_CUPY is None:
    os.environ["TRITON_INTERPRET"] = "1"

needs_triton = pytest.mark.skipif(sys.platform != "linux", reason="Triton runs only on Linux")
too_old = REAL_CUPY and int(REAL_CUPY.cuda.Device().compute_capability) < devices.OLDEST_FUSED
needs_fused = pytest.mark.skipif(True, reason="needs a newer GPU") if too_old else needs_triton


@contextmanager
def installed(cupy):
    """Make `cupy` the CuPy of a process that has not yet looked for a GPU. None removes it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        for name in ("_cupy", "_gpu_blas", "_gpu_fused"):
            patch.setattr(devices, name, functools.cache(getattr(devices, name).__wrapped__))
        yield cupy


def best_cupy():
    return installed(REAL_CUPY or fake_cupy.build())
