"""Choose where a scan runs: the device, and the kernel on it."""

import functools
import importlib.metadata
import importlib.util
import math
import os
import platform
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from gpuscreen.engine import gpu_advice
from gpuscreen.engine.gpu_advice import INSTALL
from gpuscreen.engine.kernels.base import MakeKernel
from gpuscreen.engine.kernels.blas import BlasKernel
from gpuscreen.engine.transfer import upload
from gpuscreen.errors import DeviceError
from gpuscreen.runtime import caches, memory
from gpuscreen.runtime.arrays import Array, on_gpu, to_host
from gpuscreen.runtime.compiled import cache_folder
from gpuscreen.runtime.threads import default_threads

# Triton uses the tensor cores from this compute capability on.
OLDEST_FUSED = 80

NO_FUSED_CPU = (
    "The fused CPU kernel needs a processor with AVX2 or Arm's dot product, and this has neither."
)


Outcome = TypeVar("Outcome")


class OutOfGpuMemory(DeviceError):
    pass


class Hardware(NamedTuple):
    """The device and kernel of a scan, as a result reports them."""

    device: str
    kernel: str
    name: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Placement:
    device: str
    """'cpu' or 'gpu'."""
    kernel_name: str
    """'fused' or 'blas'."""
    kernel: MakeKernel
    hardware: str
    xp: ModuleType
    notes: tuple[str, ...] = ()
    """Why something faster is not in use, where the user can do something about it."""
    most_bytes: float = math.inf
    """A cap on GPU memory, set after running out of it."""

    @property
    def on_gpu(self) -> bool:
        return self.xp is not np

    def described(self) -> Hardware:
        return Hardware(self.device, self.kernel_name, self.hardware, self.notes)

    def put(self, values: Array) -> Array:
        """`values` on this device, copied only if they are elsewhere."""
        if not self.on_gpu:
            return to_host(values)
        # If they are on a GPU, it may be another.
        return self.xp.asarray(values) if on_gpu(values) else upload(values, self.xp)

    def room(self) -> float:
        """The bytes of this device that a screen may fill."""
        if not self.on_gpu:
            return memory.budget().limit
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        if pool.get_limit():
            free = min(free, pool.get_limit() - pool.used_bytes())
        return min(free, memory.budget().given or math.inf, self.most_bytes)

    def on_new_stream(self, work: Callable[..., Outcome]) -> Callable[..., Outcome]:
        """Wrap `work` for another thread, to run on the same GPU and a non-blocking stream."""
        if not self.on_gpu:
            return work
        index, stream = self.xp.cuda.runtime.getDevice(), self.xp.cuda.Stream(non_blocking=True)

        def placed(*arguments: object) -> Outcome:
            with self.xp.cuda.Device(index), stream:
                outcome = work(*arguments)
                stream.synchronize()
            return outcome

        return placed

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wrap all work on this device, `put` included, to explain running out of GPU memory.

        Work goes to the caller's current CuPy stream, and so does the fused kernel.
        """
        exhausted = () if self.xp is np else (self.xp.cuda.memory.OutOfMemoryError,)
        try:
            yield
        except exhausted as error:
            raise OutOfGpuMemory(
                f"The GPU ({self.hardware}) ran out of memory, even with small panels. A screen "
                "needs about 2 GB. Free some GPU memory, or use device='cpu'."
            ) from error


@dataclass(frozen=True)
class Survey:
    """What a screen would run on here with default options."""

    device: str
    kernel: str
    hardware: str
    threads: int
    versions: dict[str, str]
    """Of Python, and of those numeric libraries that are installed."""
    advice: list[str]
    """How to get something faster; empty if this is the fastest."""


@dataclass(frozen=True)
class _Unavailable:
    """Why a device or kernel cannot be used."""

    message: str
    """The cause and the remedy."""
    expected: bool = False
    """True if the machine seems to have no GPU, so that results need no note about it."""


def choose(device: str = "auto", kernel: str = "auto") -> Placement:
    """The fastest placement that works and that the options allow. Probes only once."""
    if device == "cpu":
        return _on_cpu(kernel)
    with _probing:
        found = _on_gpu(kernel)
    if isinstance(found, Placement):
        return found
    if device == "gpu":
        other = "kernel='auto' or device='cpu'" if kernel == "fused" else "device='cpu'"
        raise DeviceError(f"{found.message} Or use {other}.")
    cpu = _on_cpu(kernel)
    return cpu if found.expected else replace(cpu, notes=(f"Running on the CPU. {found.message}",))


def survey() -> Survey:
    chosen = choose()
    advice = list(chosen.notes)
    if chosen.device == "cpu" and not advice:
        advice.append(f"No NVIDIA GPU was found. On a machine with one, install {INSTALL}.")
    if (chosen.device, chosen.kernel_name) == ("cpu", "blas"):
        advice.append(NO_FUSED_CPU)
    if not cache_folder():
        advice.append("No cache can be written, so each run compiles. Set NUMBA_CACHE_DIR.")
    versions = {"python": platform.python_version()}
    for name in ("numpy", "scipy", "numba", "cupy", "cupy-cuda12x", "cupy-cuda13x", "triton"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return Survey(
        chosen.device, chosen.kernel_name, chosen.hardware, default_threads(), versions, advice
    )


def count_gpus() -> int:
    """0 if CuPy reaches none. A screen then says why in its notes."""
    cupy = _cupy()
    return 0 if isinstance(cupy, _Unavailable) else cupy.cuda.runtime.getDeviceCount()


def _on_cpu(kernel: str) -> Placement:
    from gpuscreen.engine.kernels.cpu.choice import fused_cpu_kernel  # Loads Numba.
    from gpuscreen.engine.kernels.cpu.instructions import AVAILABLE

    if kernel != "blas" and AVAILABLE is not None:
        return Placement("cpu", "fused", fused_cpu_kernel, AVAILABLE.name, np)
    if kernel == "fused":
        raise DeviceError(f"{NO_FUSED_CPU} Use kernel='auto'.")
    return Placement("cpu", "blas", BlasKernel, "BLAS", np)


_probing = threading.Lock()


def _on_gpu(kernel: str) -> Placement | _Unavailable:
    cupy = _cupy()
    if isinstance(cupy, _Unavailable):
        return cupy
    index = cupy.cuda.runtime.getDevice()
    blas = _gpu_blas(cupy, index)
    if kernel == "blas" or isinstance(blas, _Unavailable):
        return blas
    fused = _gpu_fused(blas, index)
    if kernel == "fused" or isinstance(fused, Placement):
        return fused
    return replace(blas, notes=(f"Running the slower BLAS kernel. {fused.message}",))


# The probes catch every exception: drivers, compilers and their loaders raise all kinds.


@functools.cache
def _cupy() -> ModuleType | _Unavailable:
    if not (sys.modules.get("cupy") or importlib.util.find_spec("cupy")):
        return _Unavailable(
            f"A GPU needs CuPy, which is not installed. Install {INSTALL}.",
            expected=shutil.which("nvidia-smi") is None,
        )
    try:
        if "cupy" not in sys.modules:  # Its import fails if it cannot make this folder.
            caches.ensure_writable("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")
        import cupy

        cupy.cuda.runtime.getDevice()
    except Exception as error:
        why = _advice(gpu_advice.why_unreachable, sys.modules.get("cupy"))
        return _Unavailable(f"CuPy cannot reach a GPU ({_brief(error)}). {why}")
    return cupy


@functools.cache
def _gpu_blas(cupy: ModuleType, index: int) -> Placement | _Unavailable:
    try:
        name = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        # This needs the driver, the run-time compiler and cuBLAS, which are installed apart.
        ones = cupy.ones((2, 2), np.float32)
        float((ones @ ones).sum())
    except Exception as error:
        why = _advice(gpu_advice.why_no_computing, cupy, index)
        return _Unavailable(f"CuPy cannot compute on the GPU ({_brief(error)}). {why}")
    return Placement("gpu", "blas", BlasKernel, name, cupy)


@functools.cache
def _gpu_fused(blas: Placement, index: int) -> Placement | _Unavailable:
    capability = int(blas.xp.cuda.Device(index).compute_capability)
    if capability < OLDEST_FUSED:
        return _Unavailable(
            f"The fused GPU kernel needs compute capability {OLDEST_FUSED / 10} or later, and "
            f"{blas.hardware} has {capability / 10}. Use an Ampere or newer GPU."
        )
    try:
        from gpuscreen.engine.kernels.gpu import FusedGpuKernel
        from gpuscreen.engine.kernels.triton_setup import set_up
        from gpuscreen.engine.self_check import check_kernel

        set_up(gpu_advice.driver_cuda(blas.xp))
        check_kernel(FusedGpuKernel, blas.xp, FusedGpuKernel.CHECKED_DIMENSIONS)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "triton":
            return _Unavailable(
                "The fused GPU kernel needs Triton, which is not installed. "
                f"On Linux it comes with {INSTALL}."
            )
        why = gpu_advice.why_not_fused()
        return _Unavailable(f"The fused GPU kernel failed its self-check ({_brief(error)}). {why}")
    return replace(blas, kernel_name="fused", kernel=FusedGpuKernel)


def _forget_probes() -> None:
    for probe in (_cupy, _gpu_blas, _gpu_fused):
        probe.cache_clear()


# A forked child cannot use its parent's CUDA context, and must find that out for itself.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_probes)


def _advice(explain: Callable[..., str], *arguments: object) -> str:
    """A CuPy that has failed may be too broken to ask why."""
    with suppress(Exception):
        return explain(*arguments)
    return f"Check that nvidia-smi lists a GPU, and that you installed one of {INSTALL}."


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
