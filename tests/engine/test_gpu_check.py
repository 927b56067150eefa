"""`make gpu-check` runs on a machine that has only the numeric libraries."""

import re
import subprocess
import sys

from tests import ROOT


def test_the_makefile_names_every_gpu_test_and_they_import_nothing_more():
    listed = re.search(r"GPU_TESTS = (.*?)\n\n", (ROOT / "Makefile").read_text(), re.DOTALL)[1]
    files = listed.replace("\\", "").split()
    on_gpu = [
        file
        for file in ROOT.glob("tests/**/test_*.py")
        if re.search(r"^from tests\.support\.gpu ", file.read_text(), re.MULTILINE)
    ]
    assert {ROOT / file for file in files} == set(on_gpu)
    command = [sys.executable, "-m", "tests.engine.only_numeric", "pytest", "--collect-only"]
    run = subprocess.run([*command, *files], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
