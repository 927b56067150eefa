import gc
from pathlib import Path

import pytest

# Import anything more inside a fixture: `make gpu-check` runs with only the numeric libraries.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Compile the common kernels once. Every worker and its servers would all do so at once."""
    from gpuscreen_api.compute.running import warm_up

    warm_up("cpu")


def pytest_collection_finish():
    """Spare the garbage collector the libraries' objects, which it would search again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """Reference data kept beside the checkout, which is not distributed with it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data is not here")
    return folder


@pytest.fixture(scope="session")
def matrix_file(request, tmp_path_factory):
    """The file of a real matrix, by name, or of a "simulated" one that every clone has."""
    if request.param != "simulated":
        return request.getfixturevalue("shared") / "data" / "matrices" / f"{request.param}.tsv.gz"
    from tests.support.brute_force import expression_like

    file = tmp_path_factory.mktemp("matrix") / "simulated.tsv"
    expression_like().T.to_csv(file, sep="\t", index_label="gene")
    return file


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real service without a key, shared by the whole run. No request may meet a fault."""
    from tests.support.service import running_server

    with running_server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running
    assert "Traceback" not in running.log()
