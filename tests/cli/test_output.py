"""What the screens' commands leave in --out."""

import json
from pathlib import Path

import networkx
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import main

TABLE = "id\ts1\ts2\ts3\ts4\ts5\n=A\t1\t2\t3\t4\t5\n001\t2\t1\t4\t3\t5\nC\t5\t4\t3\t2\t1\n"
AUTO = "auto abc.tsv --rho 0.7 --calibration theory --transform none --out out "


@pytest.fixture
def auto(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("abc.tsv").write_text(TABLE)
    return lambda flags: (main((AUTO + flags).split()), capsys.readouterr().err)


def names_in(folder):
    return {path.name for path in Path(folder).iterdir() if path.is_file()}


def test_networks_keep_every_edge_unless_told_otherwise(auto, monkeypatch):
    screen, limits = gs.auto, []
    monkeypatch.setattr(
        gs, "auto", lambda *a, **k: limits.append(k["max_edges"]) or screen(*a, **k)
    )
    assert auto("--format graphml")[0] == 0
    graph = networkx.read_graphml("out/network.graphml")
    assert (set(graph), len(graph.edges)) == ({"=A", "001", "C"}, 3)
    assert "strongest 1 of 3 edges" in auto("--format cytoscape --max-edges 1")[1]
    edges = pd.read_csv("out/cytoscape_edges.tsv", sep="\t")
    assert edges["r"].tolist() == pytest.approx([-1])
    assert json.loads(Path("out/result.json").read_text())["edges_truncated"]
    assert limits == [None, 1]


def test_leftovers_of_an_earlier_run_are_set_aside(auto):
    auto("--format graphml --curve")
    first, edges = names_in("out") - {"result.json"}, Path("out/edges.tsv").read_text()
    Path("out/mine.tsv").write_text("mine")
    assert "Moved curve.tsv" in auto("--format csv")[1]
    listed = json.loads(Path("out/result.json").read_text())["files"]
    assert names_in("out") == {*listed, "result.json", "mine.tsv"}
    assert names_in("out/earlier") == first
    assert Path("out/earlier/edges.tsv").read_text() == edges


def test_an_input_is_not_set_aside(auto):
    auto("")
    result = gs.auto(gs.read("abc.tsv"), rho=0.7, calibration="theory", transform="none")
    gs.io.write(result, "out", format="csv", inputs=["out/edges.tsv"])
    assert {"edges.tsv", "discoveries.tsv"} & names_in("out") == {"edges.tsv"}


def test_streamed_edges_are_not_replaced(auto):
    status, message = auto("--format parquet --max-edges 1 --edges-to out/edges.parquet")
    assert (status, "--edges-to" in message, Path("out").exists()) == (2, True, False)
