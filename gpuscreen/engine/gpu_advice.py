"""The likeliest cause of a GPU's failure, with its remedy."""

import os
import shutil
import sysconfig
from pathlib import Path
from types import ModuleType

INSTALL = (
    "gpuscreen[cuda12] (NVIDIA driver 525 or later), or gpuscreen[cuda13] (580 or later, and a GPU "
    "newer than V100)"
)
# The compute capability of Turing. CUDA 13 has no compiler for earlier GPUs.
_OLDEST_FOR_CUDA_13 = 75
# The two builds of CuPy install the same files.
_USE_CUDA_12 = "Run `pip uninstall cupy-cuda13x` and install gpuscreen[cuda12]"


def driver_cuda(cupy: ModuleType) -> int:
    """The latest major version of CUDA that the driver runs, or 0 if there is no driver."""
    return cupy.cuda.runtime.driverGetVersion() // 1000


def why_unreachable(cupy: ModuleType) -> str:
    driver, needed = driver_cuda(cupy), _cupy_cuda(cupy)
    if not driver:
        return (
            "No NVIDIA driver was found. Run on a GPU node, and start a container with --gpus "
            "(Docker) or --nv (Apptainer)."
        )
    if driver < needed:
        remedy = f"{_USE_CUDA_12}, or upgrade" if driver == 12 else "Upgrade"
        return (
            f"The driver runs CUDA {driver}, and this CuPy is for CUDA {needed}. {remedy} the "
            "driver."
        )
    return (
        "Check that nvidia-smi lists one, that the batch job asked for one, and that "
        "CUDA_VISIBLE_DEVICES does not hide it."
    )


def why_no_computing(cupy: ModuleType, index: int) -> str:
    capability = int(cupy.cuda.Device(index).compute_capability)
    if _cupy_cuda(cupy) >= 13 and capability < _OLDEST_FOR_CUDA_13:
        return (
            f"CUDA 13 cannot compile for this GPU, whose compute capability is {capability / 10}, "
            f"whatever the driver. {_USE_CUDA_12}."
        )
    return (
        "Check that the GPU has free memory, and that CUDA's libraries were installed with "
        f"{INSTALL}. Then start again."
    )


def why_not_fused() -> str:
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "Triton needs a C compiler, and found none. Install gcc, load its module, or set CC."
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        return "Triton needs Python's headers. Install python3-dev, or use conda's Python."
    return (
        "Use Triton 3.6 or later, and unset any TRITON_PTXAS_PATH. In case its cache is damaged, "
        "point TRITON_CACHE_DIR at an empty folder."
    )


def _cupy_cuda(cupy: ModuleType) -> int:
    return cupy.cuda.driver.get_build_version() // 1000
