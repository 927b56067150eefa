"""Make Triton work on the GPU that CuPy has found."""

import sys
from typing import Any

import triton
from triton.backends.nvidia import driver as nvidia

from gpuscreen.runtime import caches


class _CupyDriver(nvidia.CudaDriver):
    """Triton's own asks PyTorch wherever that is installed, even a build of it without CUDA."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = nvidia.CudaUtils(), nvidia.CudaLauncher

    def get_current_device(self) -> int:
        return sys.modules["cupy"].cuda.runtime.getDevice()

    def set_current_device(self, index: int) -> None:
        sys.modules["cupy"].cuda.runtime.setDevice(index)

    def get_device_capability(self, index: int) -> tuple[int, int]:
        return divmod(int(sys.modules["cupy"].cuda.Device(index).compute_capability), 10)

    def get_current_stream(self, index: int) -> int:
        """For the caller's own Triton programs. gpuscreen's launches name their stream."""
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():
            return torch.cuda.current_stream(index).cuda_stream
        return 0


def set_up(driver_cuda: int) -> None:
    """`driver_cuda` is the latest major version of CUDA whose programs the driver loads."""
    if triton.knobs.runtime.interpret:
        return
    caches.ensure_writable("TRITON_CACHE_DIR", triton.knobs.cache.dir)
    # Triton has two assemblers. Its second is for Hopper or later, and may be of a later CUDA.
    tools = triton.knobs.nvidia
    if _major(tools.ptxas_blackwell) > driver_cuda >= _major(tools.ptxas):
        tools.ptxas_blackwell = tools.ptxas.path
    if not (sys.modules.get("torch") and nvidia.CudaDriver.is_active()):
        triton.runtime.driver.set_active(_CupyDriver())


def _major(tool: Any) -> int:
    return int(tool.version.partition(".")[0])
