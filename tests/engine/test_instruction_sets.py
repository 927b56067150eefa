"""The kernels as they are compiled for other processors. `arm_check.sh` emulates a real Arm."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

from tests import ROOT

TESTS = Path(__file__).parent


def printed(program, cache, **settings):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, TESTS / program]
    run = subprocess.run(command, env=environment | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


@pytest.mark.parametrize(
    ("name", "features"), [("AVX2", "+avx2,+fma"), ("AVX-VNNI", "+avx2,+fma,+avxvnni")]
)
def test_other_x86_instruction_sets(name, features, tmp_path):
    if not all(get_host_cpu_features().get(feature[1:]) for feature in features.split(",")):
        pytest.skip(f"this processor has no {name}")
    settings = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    assert printed("kernel_check.py", tmp_path, **settings) == f"{name}: exact"


def test_the_arm_kernels_assemble_and_are_exact_in_imitation(tmp_path):
    assert printed("arm_imitation.py", tmp_path) == "Arm dot product: exact"
