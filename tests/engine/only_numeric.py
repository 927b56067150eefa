"""Run a module as if only the libraries that `make gpu-check` asks for were installed.

Usage: python -m tests.engine.only_numeric MODULE [ARGUMENTS]
"""

import os
import runpy
import sys
from importlib.metadata import packages_distributions

ASKED_FOR = "cupy triton numba scipy pandas pyarrow psutil threadpoolctl pytest"
THEIR_IMPORTS = (
    "numpy llvmlite dateutil six pytz tzdata _pytest py pluggy iniconfig packaging pygments"
)

if __name__ == "__main__":
    allowed = {"gpuscreen", "tests", "benchmarks", *ASKED_FOR.split(), *THEIR_IMPORTS.split()}
    for name in packages_distributions().keys() - allowed - sys.stdlib_module_names:
        sys.modules.setdefault(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.setdefault("NUMBA_NUM_THREADS", str(os.cpu_count()))
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
