"""The fused GPU kernel compiles to the instructions that make it fast. Needs no GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import ROOT
from tests.support import fake_cupy
from tests.support.gpu import needs_triton

TESTS = Path(__file__).parent


@needs_triton
@pytest.mark.parametrize(
    ("capability", "tensor_core_instruction"),
    [(80, "mma.sync"), (90, "wgmma.mma_async"), (100, "tcgen05.mma")],
)
def test_compiles_for_tensor_cores(capability, tensor_core_instruction):
    search_path = os.pathsep.join([str(ROOT), *sys.path])
    finished = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", TESTS / "triton_dry_run.py", str(capability)],
        env=os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    run = json.loads(finished.stdout)

    # Three forms of the first pass, three of the second and one between them serve
    # every size and threshold.
    assert len(run["ptx"]) == 7
    for ptx in run["ptx"]:
        assert tensor_core_instruction in ptx
        assert "cp.async.cg" in ptx  # Sixteen-byte loads that overlap the arithmetic.
    assert run["first_pass_spills"] == [0, 0, 0]
    assert len(run["launches"]) > len(run["ptx"])
    for launch in run["launches"]:
        assert launch["stream"] == fake_cupy.STREAM
        assert [launch["types"][name] for name in ("rows", "columns")] == ["i64", "i64"]
        assert launch["types"].get("cut", "fp32") == "fp32"
