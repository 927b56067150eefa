"""The kernels as they are compiled for other x86 processors. `arm_check.sh` does so for Arm."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

TESTS = Path(__file__).parent


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instructions")
@pytest.mark.parametrize(
    ("name", "features"), [("AVX2", "+avx2,+fma"), ("AVX-VNNI", "+avx2,+fma,+avxvnni")]
)
def test_other_instruction_sets(name, features, tmp_path):
    if not all(get_host_cpu_features().get(feature[1:]) for feature in features.split(",")):
        pytest.skip(f"this processor has no {name}")
    environment = os.environ | {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": str(TESTS.parent),
    }
    program = [sys.executable, TESTS / "kernel_check.py"]
    run = subprocess.run(program, env=environment, capture_output=True, text=True)
    assert (run.stdout.strip(), run.returncode) == (f"{name}: exact", 0), run.stderr
