"""Run the fused GPU kernel with a driver that compiles for real but only records its launches.

Usage: python -m tests.engine.triton_dry_run CAPABILITY. Prints JSON. It needs a separate process,
because Triton settles at import whether it compiles or interprets.
"""

import json
import re
import subprocess
import sys
import tempfile
from itertools import product
from types import SimpleNamespace

import numpy as np
import triton
from triton.backends.compiler import GPUTarget

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.kernels.base import Condition, Problem
from gpuscreen.engine.kernels.gpu import FusedGpuKernel
from gpuscreen.engine.kernels.gpu_programs import (
    flag_cells,
    mask_hits,
    mask_joint_hits,
    record_best,
)
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors
from tests.support import fake_cupy

# What Hopper gives a program, and the least that any GPU from sm_80 on does.
SHARED_MEMORY = {90: 227 * 1024}
LEAST_SHARED_MEMORY = 99 * 1024
DIMENSIONS = (1, 2, 16, 32, 33, 64, 65, 299, 1_024)


class RecordingDriver:
    def __init__(self, capability):
        self.target = GPUTarget("cuda", capability, 32)
        self.launches = []
        shared = SHARED_MEMORY.get(capability, LEAST_SHARED_MEMORY)
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": shared},
            load_binary=lambda *_: ("module", "function", 0, 0, 1024),
            unload_module=lambda module: None,
        )

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, packed, described, enter, leave, *arguments):
            assert len(arguments) == len(source.signature)
            self.launches.append({"types": source.signature, "stream": stream})

        return launch


def launch_every_form(cupy, dimensions):
    for count, dimension in enumerate(dimensions, 2):
        vectors = Vectors.copy_of(cupy.asarray(np.full((50 * count, dimension), dimension**-0.5)))
        tile = Tile(range(count % 2, count), range(1, len(vectors)), 1 / count, count % 2 == 1)
        tile = tile._replace(sign=count % 3 - 1)
        condition = Condition(vectors, np.zeros(len(vectors), int), np.ones((count, count)))
        kernels = FusedGpuKernel, FusedGpuKernel.jointly([condition] * (count % 3 + 1))
        for make, counting in product(kernels, (None, CountOnly(lambda: 0.5, lambda *_: None))):
            screen = make(Problem.uniform(vectors, vectors, tile.threshold))
            screen.count_from = 0
            screen._flag([tile])
            screen._flagged[tile] = cupy.zeros(1, np.int32)  # Nothing runs, so nothing is flagged.
            list(screen.candidates(tile, counting))


def dry_run(capability, dimensions):
    sys.modules["cupy"] = cupy = fake_cupy.build(str(capability))
    driver = RecordingDriver(capability)
    triton.runtime.driver.set_active(driver)
    launch_every_form(cupy, dimensions)
    compiled = [
        kernel
        for program in (flag_cells, record_best, mask_hits, mask_joint_hits)
        for kernel in _compiled_forms(program)
    ]
    return driver.launches, compiled


def spilled_bytes(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        tool = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        return int(re.search(r"STACK:(\d+)", subprocess.check_output(tool, text=True))[1])


def _compiled_forms(program):
    return program.device_caches[0][0].values()


if __name__ == "__main__":
    launches, compiled = dry_run(int(sys.argv[1]), DIMENSIONS)
    ptx = [kernel.asm["ptx"] for kernel in compiled]
    spills = [spilled_bytes(kernel) for kernel in compiled if kernel.name == "flag_cells"]
    print(json.dumps({"launches": launches, "ptx": ptx, "first_pass_spills": spills}))
