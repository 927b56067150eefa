"""Whole results: as networks, and in AnnData."""

import anndata
import networkx
import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen import io

NAMES = ["=1+1", "001", "1-Mar", "NA", '<b a="&">', "TNF-\u03b1", "G", "G", "alone", "flat"]


def study(seed=0):
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.normal(size=(40, 5)), 2, axis=1) * np.tile([1, -1], 5)
    values += 0.1 * rng.normal(size=values.shape)
    values[:, 9] = 1
    return gs.Matrix(values, NAMES)


def star():
    """Its two points have one edge each, so they are no hubs."""
    points = study().values[:, [0, 2]]
    return np.column_stack([points[:, 0], points.sum(axis=1), points[:, 1]])


OPTIONS = {"rho": 0.9, "calibration": "theory"}
R = np.corrcoef(study().values[:, :8].T)


@pytest.fixture(scope="module")
def results():
    return {
        "auto": gs.auto(study(), **OPTIONS),
        "unnamed": gs.auto(study().values, **OPTIONS),
        "empty": gs.auto(study(), **OPTIONS | {"rho": 0.9999}),
        "cross": gs.cross(study(), study().values[:, :3], **OPTIONS),
        "hubs": gs.auto(star(), hub_degree=2, **OPTIONS | {"rho": 0.5}),
        "persistent": gs.persistent([study().values, study(1).values], **OPTIONS),
    }


def test_graphml(results, tmp_path):
    graph = networkx.read_graphml(io.write_graphml(results["auto"], tmp_path / "n.graphml"))
    assert sorted(name for _, name in graph.nodes(data="variable")) == sorted(NAMES[:8])
    assert graph.number_of_edges() == 4
    for a, b, edge in graph.edges(data=True):
        assert edge["r"] == pytest.approx(R[graph.nodes[a]["index"], graph.nodes[b]["index"]])
        assert edge["interaction"] == "negative"


def test_a_network_for_cytoscape_keeps_each_variables_strongest_edge(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 400)) + rng.normal(size=(30, 1)) * np.linspace(1, 9, 400)
    result = gs.auto(values, rho=0.2, max_edges=79_000, calibration="theory")
    assert result.edges_truncated
    io.write(result, tmp_path, format="cytoscape")
    graph = networkx.read_graphml(tmp_path / "cytoscape.graphml", node_type=int)
    assert (len(graph), graph.number_of_edges()) == (400, 25_000)
    best = np.abs(np.corrcoef(values.T) - np.eye(400)).argmax(axis=1)
    assert all(map(graph.has_edge, range(400), best))


def test_names_that_xml_cannot_hold(tmp_path):
    result = gs.auto(gs.Matrix(study().values[:, :4], ["a\x01", ("b", 2), 1, "1"]), **OPTIONS)
    graph = networkx.read_graphml(io.write_graphml(result, tmp_path / "n"))
    assert sorted(graph) == ["('b', 2)", "1 [2]", "1 [3]", "a\\x01"]


@pytest.mark.parametrize("kind", ["auto", "unnamed", "empty", "cross", "hubs", "persistent"])
def test_network_formats_agree(results, tmp_path, kind):
    for format in ("graphml", "cytoscape"):
        io.write(results[kind], tmp_path, format=format)
    nodes, edges = (
        pd.read_csv(tmp_path / f"cytoscape_{name}.tsv", sep="\t", dtype=str, keep_default_na=False)
        for name in ("nodes", "edges")
    )
    nodes, edges = (table.replace("^'=", "=", regex=True) for table in (nodes, edges))
    graph = networkx.read_graphml(tmp_path / "earlier/network.graphml")
    assert sorted(nodes["name"]) == sorted(graph)
    assert networkx.utils.edges_equal(networkx.from_pandas_edgelist(edges).edges, graph.edges)
    assert len(edges) == results[kind].n_edges
    held = results[kind].edges
    for end in ("source", "target"):
        assert [graph.nodes[name]["index"] for name in edges[end]] == held[f"{end}_index"].tolist()


def annotated(names):
    data = anndata.AnnData(np.zeros((2, len(names))))
    data.var_names = names
    return data


def round_trip(data, folder):
    data.write_h5ad(folder / "a.h5ad")
    return anndata.read_h5ad(folder / "a.h5ad")


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("kind", ["auto", "unnamed"])
def test_anndata(results, tmp_path, kind):
    data = annotated(NAMES)
    for earlier in ("empty", "persistent", kind):
        io.add_to_anndata(results[earlier], data)
        data = round_trip(data, tmp_path)
    assert data.var["gpuscreen_discovered"].tolist() == [True] * 8 + [False] * 2
    np.testing.assert_allclose(data.var["gpuscreen_max_r"][:8], R[range(8), np.arange(8) ^ 1])
    expected = np.where(np.abs(R) > 0.9, R - np.eye(8), 0)
    np.testing.assert_allclose(data.varp["gpuscreen"].toarray()[:8, :8], expected, atol=1e-12)
    assert data.uns["gpuscreen"]["n_edges"] == 4
    assert "gpuscreen_significant_in_each" not in data.var


def test_anndata_in_another_order(results):
    result = gs.auto(gs.Matrix(study().values[:, :3], list("abc")), **OPTIONS)
    io.add_to_anndata(result, data := annotated(list("cbxa")), key="k")
    assert data.var["k_partner"].dropna().to_dict() == {"b": "a", "a": "b"}
    assert data.varp["k"][1, 3] == data.varp["k"][3, 1] == pytest.approx(R[0, 1])
    with pytest.raises(gs.InputError, match="no variable 'b'"):
        io.add_to_anndata(result, annotated(list("acx")))
    with pytest.raises(gs.InputError, match="side='a'"):
        io.add_to_anndata(results["cross"], data)
    io.add_to_anndata(results["cross"], data := annotated(list("xyz")), side="b")
    assert data.var["gpuscreen_degree"].tolist() == [2, 2, 2]


def test_a_mixture_result_in_anndata(tmp_path):
    z = np.random.default_rng(0).normal(size=2000) + 6 * (np.arange(2000) < 20)
    z[50] = np.nan
    scores = pd.Series(z, [f"g{k}" for k in range(2000)])
    result = gs.mixture.discover(scores)
    io.add_to_anndata(result, data := annotated(scores.index[::-1]))
    selected = round_trip(data, tmp_path).var["gpuscreen_selected"]
    assert sorted(selected.index[selected]) == sorted(result.selected_ids)
