"""Compiled kernels outlast a process, in a folder that versions and processors may share."""

import os
import subprocess
import sys

from tests import ROOT

# Like the real kernels, this one has a constant of the file beside it compiled into it.
KERNEL = """
from gpuscreen.runtime.compiled import kernel
from sizes import WIDTH

@kernel()
def widen(x):
    return WIDTH * x

print(widen(1), widen(0.5), "compiled" if widen.stats.cache_misses else "loaded")
"""


def test_kernels_survive_a_restart_another_processor_and_an_upgrade(tmp_path):
    (tmp_path / "widen.py").write_text(KERNEL)

    def start(width, **more):
        (tmp_path / "sizes.py").write_text(f"WIDTH = {width}  # for numba")
        paths = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-B", tmp_path / "widen.py"]
        return subprocess.check_output(command, env=os.environ | paths | more, text=True).strip()

    assert start(8) == "8 4.0 compiled"
    assert start(8, NUMBA_CPU_NAME="generic") == "8 4.0 compiled"
    assert start(4) == "4 2.0 compiled"  # Numba alone would load the kernel that says 8.
    assert start(8) == "8 4.0 loaded"
    # Each has a file of its own, and there is no index for processes to race for.
    assert [path.suffix for path in (tmp_path / "cache").rglob("*.nb?")] == [".nbc"] * 6
