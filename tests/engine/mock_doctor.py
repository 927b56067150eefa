"""What `gpuscreen doctor` finds on a mock H100, through Triton's real compiler and driver code.

Usage: python -m tests.engine.mock_doctor [MODULES TO IMPORT FIRST], with mock_libcuda.c built and
MOCK_CUDA set. Prints JSON.
"""

import ctypes
import dataclasses
import importlib
import json
import os
import sys

from gpuscreen.engine import devices, self_check
from tests.support import fake_cupy


def launch_only(kernel, cupy, dimensions):
    """The mock computes nothing, so the self-check can only load and launch."""
    from tests.engine.triton_dry_run import launch_every_form

    launch_every_form(cupy, dimensions)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        importlib.import_module(module)
    cuda = int(os.environ["MOCK_CUDA"])
    sys.modules["cupy"] = fake_cupy.build("90", cuda=cuda, driver=cuda)
    self_check.check_kernel = launch_only
    found = dataclasses.asdict(devices.survey())
    library = ctypes.CDLL("libcuda.so.1")
    for name in ("loaded", "launched"):
        found[name] = ctypes.c_int.in_dll(library, name).value
    found["stream"] = ctypes.c_void_p.in_dll(library, "last_stream").value
    print(json.dumps(found | {"imported_torch": "torch" in sys.modules}))
