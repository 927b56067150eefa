"""Modules, enrichment and preservation are the same in Python, as commands and over HTTP."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import anndata
import networkx
import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import main
from tests import ROOT
from tests.support.module_study import SETS, study, write_study
from tests.support.planted import ENDLESS, planted
from tests.support.service import ASYNC, answer, detail, running_server


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("modules"))
    with contextlib.chdir(folder):
        yield folder


@pytest.fixture(scope="module")
def matrix(folder):
    return gs.read("expr.tsv", sample_sheet="samples.tsv")


@pytest.fixture(scope="module")
def found(matrix):
    return gs.modules(matrix, gene_sets="sets.gmt")


@pytest.fixture(scope="module")
def client(server):
    with gs.Client(server.url) as client:
        yield client


@pytest.fixture
def cli(capsys):
    def run(words):
        assert main([*words.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def files(**names):
    return {field: (name, Path(name).read_bytes()) for field, name in names.items()}


def assert_same(result, expected):
    """The tables and the notes of two results, as objects or as JSON."""
    got = result if isinstance(result, dict) else result.to_dict()
    assert got["notes"] == expected.notes
    for name, table in expected.tables.items():
        if len(table) or got[name]:
            pd.testing.assert_frame_equal(
                pd.DataFrame(got[name]), pd.DataFrame(expected.to_dict()[name])
            )


def test_modules(server, client, cli, matrix, found):
    assert found.modules["gene_set"].tolist() == ["first", "second", ""]
    words = "modules expr.tsv --sample-sheet samples.tsv --gene-sets sets.gmt"
    form = files(file="expr.tsv", sample_sheet="samples.tsv", gene_sets="sets.gmt")
    by_form = answer(server.http.post("/v1/modules", files=form))
    body = {"data": server.http.upload(matrix), "gene_sets": SETS}
    stored = client.read_gene_sets("sets.gmt")
    assert (stored.n, stored.p) == (3, 95)
    for result in (
        cli(words),
        cli(f"{words} --server {server.url}"),
        by_form,
        answer(server.http.post("/v1/modules", json=body)),
        client.modules(matrix, gene_sets=stored),
        gs.load(gs.save(found, "saved")),
    ):
        assert_same(result, found)
    assert by_form["run"]["digests"] == found.run.digests
    figures = answer(server.http.get(f"/v1/jobs/{by_form['job']}/figures"))
    assert figures["methods"] == gs.plots.methods(found).methods
    drawn = server.http.get(f"/v1/jobs/{by_form['job']}/figures/module-network?module=2")
    assert answer(drawn)["title"] == "Hubs of module 2"
    graph = networkx.parse_graphml(server.http.get(f"/v1/jobs/{by_form['job']}/network").text)
    modules = found.genes.query("module > 0").set_index("variable")["module"]
    assert dict(graph.nodes(data="module")) == modules.to_dict()


def test_the_enrichment_of_a_screen_leaves_out_what_it_did_not_screen(server, client, cli, matrix):
    screen = gs.auto(matrix, most_variable=300)
    expected = gs.enrichment(screen, "sets.gmt", background=matrix)
    assert (expected.background, len(expected.enrichment)) == (300, 2)
    gs.io.write(screen, "screen")
    job = client.submit("auto", matrix, most_variable=300)
    for result in (
        cli("enrichment expr.tsv --genes screen --gene-sets sets.gmt"),
        client.enrichment(screen, "sets.gmt", background=matrix),
        client.enrichment(job, SETS, background=matrix.variables),
    ):
        got = result if isinstance(result, dict) else result.to_dict()
        assert got["background"] == 300
        assert got["enrichment"] == [
            row | {"list": "genes"} for row in expected.to_dict()["enrichment"]
        ]


def test_the_enrichment_of_modules_hits_and_lists(server, client, cli, matrix, found):
    hits = gs.mixture.discover(matrix, groups="group")
    for name, result in ("modules", found), ("hits", hits):
        gs.io.write(result, name, format="xlsx" if name == "hits" else "tsv")
        expected = gs.enrichment(result, SETS)
        assert "second" in set(expected.enrichment["gene_set"])
        assert_same(cli(f"enrichment --genes {name} --gene-sets sets.gmt"), expected)
        assert_same(client.enrichment(result, SETS), expected)
    Path("list.txt").write_text("\r\n".join(SETS["first"]))
    form = files(genes="list.txt", gene_sets="sets.gmt", background="expr.tsv")
    expected = gs.enrichment(SETS["first"], SETS, background=matrix)
    assert_same(answer(server.http.post("/v1/enrichment", files=form)), expected)
    expected = gs.enrichment(SETS, SETS, background=matrix)
    assert_same(client.enrichment(SETS, SETS, background=matrix), expected)


def test_preservation(server, client, cli, found):
    other = gs.read("other.tsv")
    expected = gs.preservation(found, other)
    assert set(expected.modules["evidence"]) == {"strong"}
    gs.io.write(found, "found", format="xlsx")
    form = files(file="other.tsv", modules="found/genes.xlsx")
    for result in (
        cli("preservation other.tsv --modules found"),
        answer(server.http.post("/v1/preservation", files=form)),
        client.preservation(found, other),
    ):
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("modules", {"gene_sets": "sets.gmt"}, "a stored GMT file"),
        ("modules", {"gene_sets": ["G1"]}, "gene_sets must be"),
        ("modules", {"gene_sets": {"set": ["TP53", "MYC"]}}, "Only 0 of the 2 genes"),
        ("modules", {"gene_sets": "the matrix"}, "takes one read with holds=gene_sets"),
        ("preservation", {}, '"modules" is missing'),
    ],
)
def test_the_service_refuses_with_a_remedy(server, matrix, route, body, words):
    data = server.http.upload(matrix)
    body = {name: data if value == "the matrix" else value for name, value in body.items()}
    assert words in detail(server.http.post(f"/v1/{route}", json=body | {"data": data}), 422)


def test_a_malformed_gmt_is_named_as_it_was_uploaded(server):
    form = files(file="expr.tsv") | {"gene_sets": ("mine.gmt", b"no tabs here\n")}
    assert "of mine.gmt" in detail(server.http.post("/v1/modules", files=form), 422)


def test_writing_beside_the_sample_sheet_does_not_replace_it(found):
    with pytest.raises(gs.InputError, match=r"samples\.tsv is no earlier output"):
        gs.io.write(found, ".")
    assert gs.io.write(found, "twice") == gs.io.write(found, "twice")


def test_a_queued_job_keeps_its_gene_sets_over_a_restart(tmp_path, found):
    form = files(file="expr.tsv", sample_sheet="samples.tsv", gene_sets="sets.gmt")
    with running_server(tmp_path / "data", quick_work=0) as first:
        blocking = first.http.submit(first.http.upload(planted()), ENDLESS)
        job = answer(first.http.post("/v1/modules", files=form, headers=ASYNC), 202)
        stored = job["request"]["inputs"][-1]["dataset"]
        assert first.http.delete(f"/v1/datasets/{stored}").status_code == 409
        assert first.http.state(job["id"])["status"] == "queued"
    with running_server(tmp_path / "data", quick_work=0) as second:
        second.http.post(f"/v1/jobs/{blocking}/cancel")
        second.ended(job["id"])
        assert_same(answer(second.http.get(f"/v1/jobs/{job['id']}/result")), found)


def test_modules_go_into_an_anndata():
    matrix = study()
    names = {"obs": pd.DataFrame(index=matrix.samples), "var": pd.DataFrame(index=matrix.variables)}
    data = anndata.AnnData(matrix.values, **names)
    result = gs.modules(data, skip_samples=["s0_0"])
    gs.io.add_to_anndata(result, data := data[::-1, ::-1].copy())
    data.write_h5ad("data.h5ad")
    data = anndata.read_h5ad("data.h5ad")
    assert data.var["gpuscreen_module"][["G0", "G60", "G100"]].tolist() == [1, 2, 3]
    eigengene = data.obsm["gpuscreen"]["module_1"].to_numpy()
    assert np.isnan(eigengene[-1])
    assert np.corrcoef(eigengene[:-1], data.X[:-1, -50:].mean(axis=1))[0, 1] > 0.99
    assert data.varp["gpuscreen"].nnz == 2 * len(result.edges)


def test_a_screen_and_its_report_load_no_other_analysis():
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from gpuscreen.cli import main\n"
        "assert main('auto expr.tsv --report report.html'.split()) == 0\n"
        "others = 'gpuscreen.network.options', 'gpuscreen.changes', 'graspologic_native'\n"
        "print('Loaded:', *(name for name in others if name in sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("Loaded:\n")
