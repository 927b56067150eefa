"""Our exports, as LibreOffice and igraph open them."""

import subprocess
from xml.etree import ElementTree

import igraph
import numpy as np
import pytest

import gpuscreen as gs
from tests.support.programs import program

FORMULAS = ["=1+1", "@SUM(1;2)", "-2+3", "+A1"]
# A spreadsheet makes dates and numbers of these, unless it is told that they are text.
LOOK_ALIKES = ["SEPT2", "MARCH1", "1-Mar", "2310009E13", "001", "TRUE"]
NAMES = [*FORMULAS, *LOOK_ALIKES, 'α, "β" & <γ>']  # noqa: RUF001
OFFICE, TABLE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{k}:1.0}}" for k in ("office", "table"))


@pytest.fixture(scope="module")
def result():
    random = np.random.default_rng(0)
    values = random.normal(size=(30, len(NAMES))) + 3 * random.normal(size=(30, 1))
    values[:, 0] *= -1
    return gs.auto(gs.Matrix(values, NAMES))


def cells_of(file):
    """The rows of a flat OpenDocument spreadsheet, without the header."""
    rows = ElementTree.parse(file).iter(f"{TABLE}table-row")
    return [list(row) for row in rows if row[0].get(f"{OFFICE}value-type")][1:]


def test_libreoffice_keeps_names_as_text_and_runs_no_formula(result, tmp_path):
    soffice, table = program("soffice"), result.discoveries[["variable", "max_r"]]
    files = [tmp_path / f"as_{suffix}.{suffix}" for suffix in ("xlsx", "csv", "tsv")]
    for file in files:
        gs.io.write_table(table, file)
    # The check can fail: the same names are run if they are written as they are.
    table.to_csv(unescaped := tmp_path / "unescaped.csv", index=False)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [soffice, profile, "--headless", "--convert-to", "fods", *files, unescaped]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=300)

    def formulas(file):
        return file.with_suffix(".fods").read_text("utf-8").count("table:formula=")

    assert [formulas(file) for file in files] == [0, 0, 0]
    assert formulas(unescaped) > 0
    names, numbers, *_ = zip(*cells_of(tmp_path / "as_xlsx.fods"), strict=False)
    assert {cell.get(f"{OFFICE}value-type") for cell in names} == {"string"}
    assert ["".join(cell.itertext()).strip() for cell in names] == table["variable"].tolist()
    read = [float(cell.get(f"{OFFICE}value")) for cell in numbers]
    np.testing.assert_allclose(read, table["max_r"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", [gs.io.write_graphml, gs.io.write_cytoscape])
def test_igraph_reads_the_network_with_its_names_and_numbers(result, write, tmp_path):
    write(result, tmp_path / "network.graphml")
    graph = igraph.Graph.Read_GraphML(str(tmp_path / "network.graphml"))
    assert not graph.is_directed()
    degrees = result.discoveries.set_index("variable")["degree"].to_dict()
    assert dict(zip(graph.vs["name"], graph.degree(), strict=True)) == degrees
    assert graph.vs["degree"] == graph.degree()
    read = {frozenset(graph.vs[edge.tuple]["name"]): edge["r"] for edge in graph.es}
    expected = {frozenset([a, b]): r for a, b, r in result.edges[["source", "target", "r"]].values}
    assert read == pytest.approx(expected)
