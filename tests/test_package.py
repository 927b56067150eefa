import doctest
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_info

import gpuscreen as gs
from gpuscreen.correlation import screens
from tests import ROOT


def test_a_screen_on_the_cpu_loads_nothing_heavy():
    program = (
        "import sys, gpuscreen as gs; gs.auto([[1, 2], [2, 1], [3, 5]], rho=0.5, device='cpu')\n"
        "heavy = 'fastapi starlette pydantic cupy triton dask matplotlib plotly anndata networkx'\n"
        "print(*(name for name in heavy.split() if name in sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "\n"


def test_only_running_a_kernel_loads_numba():
    """So help, the client, saved results, figures and the server's own process do without it."""
    program = (
        "import sys, gpuscreen as gs, gpuscreen.cli as cli\n"
        "[getattr(gs, name) for name in gs.__all__]\n"
        "[cli.main([command, '--help']) for command in cli.COMMANDS]\n"
        "print('Loaded:', *{'numba', 'llvmlite.binding'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert output.endswith("Loaded:\n")


def test_blas_keeps_its_threads_after_overlapping_screens():
    values = np.random.default_rng(0).normal(size=(20, 4_000))
    screen = partial(gs.auto, calibration="permutation", permutations=19, threads=2)
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(screen, [values] * 6))
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_every_public_name_exists():
    assert all(getattr(gs, name) for name in gs.__all__)


def test_docstring_examples():
    outcome = doctest.testmod(screens)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)
