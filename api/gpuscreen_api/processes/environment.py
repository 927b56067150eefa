"""The environment variables that child processes inherit.

They are listed, since no list could name every secret that a user's shell or a container holds.
"""

import os
from fnmatch import fnmatchcase

_FOR_ALL = """
    PATH HOME USER LOGNAME TZ LANG LC_* XDG_CACHE_HOME
    LD_LIBRARY_PATH LD_PRELOAD DYLD_* GLIBC_TUNABLES MALLOC_*
    PYTHONHOME PYTHONUTF8 PYTHONUNBUFFERED PYTHONWARNINGS PYTHONFAULTHANDLER PYTHONNOUSERSITE
    PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX
    NUMBA_* NPY_* OMP_* KMP_* OPENBLAS_* MKL_* VECLIB_* HDF5_* ARROW_DEFAULT_MEMORY_POOL
"""
# The GPU's libraries, the C compiler that Triton calls, and Dask's settings.
_FOR_SCREENS = """
    CUDA_* CUBLAS_* NVIDIA_TF32_OVERRIDE CUPY_* TRITON_* CONDA_PREFIX CONDA_BUILD_SYSROOT
    CC CPATH C_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH GCC_EXEC_PREFIX NIX_*FLAGS*
    DASK_*
"""


def for_all() -> dict[str, str]:
    return _inherited(_FOR_ALL)


def for_screens() -> dict[str, str]:
    """What a compute process needs besides. It reads no upload."""
    return _inherited(_FOR_SCREENS)


def _inherited(patterns: str) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns.split())
    }
