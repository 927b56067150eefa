"""Triton's real compiler and driver code, on a mock of NVIDIA's driver library. Needs no GPU."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import ROOT
from tests.support import fake_cupy
from tests.support.gpu import needs_triton

pytestmark = [needs_triton, pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")]

# All that Triton asks of a build of PyTorch without CUDA.
CPU_TORCH = """
from types import SimpleNamespace
cuda = SimpleNamespace(is_available=bool, is_initialized=bool)
version = SimpleNamespace(hip=None)
class Tensor: pass
"""


@pytest.fixture(scope="module")
def doctor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/include"
    build = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run([*build, f"-I{headers}", ROOT / "tests/engine/mock_libcuda.c"], check=True)
    (folder / "torch.py").write_text(CPU_TORCH)

    def run(cuda, imported=(), **variables):
        environment = os.environ | {
            "MOCK_CUDA": str(cuda),
            "LD_LIBRARY_PATH": os.pathsep.join([str(folder), os.getenv("LD_LIBRARY_PATH", "")]),
            "TRITON_LIBCUDA_PATH": str(folder),
            "TRITON_INTERPRET": "0",
            "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT), *sys.path]),
            # As on a node whose home folder is read-only.
            "TRITON_CACHE_DIR": "/dev/null/cache",
            "XDG_CACHE_HOME": str(folder),
        }
        command = [sys.executable, "-m", "tests.engine.mock_doctor", *imported]
        return json.loads(subprocess.check_output(command, env=environment | variables))

    return run


@pytest.mark.parametrize(("cuda", "imported"), [(12, []), (12, ["torch"]), (13, [])])
def test_every_program_loads_and_launches_beside_a_pytorch_without_cuda(doctor, cuda, imported):
    found = doctor(cuda, imported)
    assert (found["device"], found["kernel"], found["advice"]) == ("gpu", "fused", [])
    assert (found["loaded"], found["stream"]) == (7, fake_cupy.STREAM)
    assert found["launched"] > 7
    assert found["imported_torch"] == bool(imported)


def test_a_program_that_the_driver_refuses_is_explained(doctor):
    found = doctor(11)
    assert (found["kernel"], found["loaded"]) == ("blas", 0)
    assert "device kernel image is invalid" in found["advice"][0]


def test_a_missing_c_compiler_is_named(doctor, tmp_path):
    found = doctor(12, CC=str(tmp_path / "absent"), TRITON_CACHE_DIR=str(tmp_path))
    assert found["kernel"] == "blas"
    assert "Triton needs a C compiler, and found none" in found["advice"][0]
