"""After `gpuscreen compile`, everyday commands have nothing left to compile."""

import subprocess
import sys

import numpy as np

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.runtime import caches
from tests import ROOT

# A kernel is looked for in the cache the first time that a process needs it, with each signature.
PROGRAM = """
import sys
from gpuscreen.cli import main
from gpuscreen.runtime import compiled

needed, load = [], compiled._load
compiled._load = lambda name, *rest: needed.append(name.args[0].__name__) or load(name, *rest)
assert main(["compile"]) == 0 and needed
needed.clear()
for file in sys.argv[1:]:
    assert main(["auto", file, "--threads", "1"]) == 0
assert main(["modules", file, "--threads", "1"]) == 0
print("Still needed:", *needed)
"""


def test_the_common_kernels_are_all_compiled(tmp_path):
    random = np.random.default_rng(1)
    dense = random.normal(size=(100, 4)) @ random.normal(size=(4, 2_000))
    matrices = {
        "few": random.normal(size=(11, 12_000)),
        "noise": random.normal(size=(38, 3_000)),
        "counts": random.poisson(random.lognormal(3, 2, 2_000) * random.gamma(9, 0.1, (30, 2_000))),
        "dense": dense + random.normal(size=dense.shape),
    }
    files = [gs.io.write_matrix(x, tmp_path / f"{name}.tsv") for name, x in matrices.items()]
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, *files], cwd=ROOT, text=True)
    assert output.splitlines()[-1] == "Still needed:"


def test_it_refuses_to_compile_what_cannot_be_kept(monkeypatch, capsys):
    monkeypatch.setattr(caches, "is_writable", lambda folder: False)
    assert main(["compile"]) == 2
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
