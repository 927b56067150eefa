from importlib.util import find_spec
from pathlib import Path

import pytest

# `make gpu-check` needs only the numeric libraries, so it leaves out the tests of file formats.
FOR_FILES = (
    "anndata",
    "chardet",
    "openpyxl",
    "polars",
    "python_calamine",
    "rustpy_xlsxwriter",
    "xopen",
)
if not all(map(find_spec, FOR_FILES)):
    collect_ignore_glob = ["test_read*", "test_write*", "test_matrix.py"]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile the common kernels once. Every worker and its servers would all do so at once."""
    from gpuscreen_api.compute.running import warm_up

    warm_up("cpu")


@pytest.fixture(scope="session")
def shared():
    """Reference data kept beside the checkout, which is not distributed with it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data is not here")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real service without a key, shared by the whole run. No request may meet a fault."""
    for library in ("fastapi", "dbos", "httpx"):
        pytest.importorskip(library)
    from tests.support.service import running_server

    with running_server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running
    assert "Traceback" not in running.log()
