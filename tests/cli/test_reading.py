"""Options for each file, annotation and the choice of samples, here and with --server."""

import json
from pathlib import Path

import pytest

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.results import plain
from tests.support.probes import PROBES, SYMBOLS, write_study

STUDY = "genes.tsv --sample-sheet sheet.csv --annotation array.chip"


@pytest.fixture(params=["here", "on a service"])
def cli(request, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(write_study(tmp_path))
    more = [] if request.param == "here" else ["--server", request.getfixturevalue("server").url]

    def run(words, status=0):
        assert main([*words.split(), *more]) == status, capsys.readouterr().err
        return capsys.readouterr()[bool(status)]

    return run


def study():
    return gs.read("genes.tsv", sample_sheet="sheet.csv", annotation="array.chip")


@pytest.mark.parametrize(
    "reading",
    [
        "--variables-in traits.csv:columns --skip-columns traits.csv:height,cage:row",
        "--variables-in columns --variables-in a:rows --skip-columns b:h* --skip-columns b:c*",
    ],
)
def test_genes_in_rows_are_crossed_with_traits_in_columns(cli, reading):
    attached = "--annotation genes.tsv:array.chip --sample-sheet a:sheet.csv --where lineage=B"
    words = f"cross genes.tsv ./traits.csv {reading} {attached} --calibration theory --json"
    result = json.loads(cli(words))
    found = {(edge["source"], edge["source_symbol"], edge["target"]) for edge in result["edges"]}
    assert found == {(PROBES[k], SYMBOLS[k], "weight") for k in range(5)}
    assert any("30 of the 36 samples match" in note for note in result["notes"])


def test_mistakes_in_prefixes_are_refused(cli):
    words = "cross genes.tsv traits.csv"
    assert "not 'trait.csv:columns'" in cli(f"{words} --variables-in trait.csv:columns", 2)
    assert "given 2 times" in cli(f"{words} --variables-in b:rows --variables-in b:columns", 2)
    assert "given 2 times" in cli(f"{words} --sample-sheet a:one --sample-sheet genes.tsv:two", 2)
    assert "for a matrix" in cli("mixture discover traits.csv --annotation array.chip", 2)


def test_an_attached_file_is_not_replaced(cli):
    Path("array.chip").rename("edges.tsv")
    assert "is an input" in cli("auto genes.tsv --annotation genes.tsv:edges.tsv --out .", 2)


def test_a_screen_of_chosen_samples_prints_symbols(cli):
    choice = "--by arm --compare x,y --where lineage=B --skip-samples s0,s1 --one-per-gene"
    words = f"persistent {STUDY} {choice} --calibration theory"
    expected = gs.persistent(
        study(),
        by="arm",
        compare=["x", "y"],
        where="lineage=B",
        skip_samples=["s0", "s1"],
        one_per_gene=True,
        calibration="theory",
    )
    assert json.loads(cli(f"{words} --json"))["discoveries"] == plain(expected.discoveries)
    rows = [line.split()[:2] for line in cli(words).splitlines()]
    assert ["variable", "symbol"] in rows
    assert ["1002_at", "MDM2"] in rows
    assert [row[1:] for row in rows].count(["TP53"]) == 1


def test_hits_of_chosen_samples_print_symbols(cli):
    choice = "--groups arm --compare x,y --where age>21 --skip-samples s3"
    assert "\n1005_at  G5 " in cli(f"mixture discover {STUDY} {choice}")
    assert "Did you mean 's3'" in cli(f"mixture discover {STUDY} {choice}x", 2)


def test_uscores_of_chosen_samples(cli):
    found = json.loads(cli(f"uscores {STUDY} --where arm=x,y --skip-samples s0 --json"))
    assert (found["n"], found["symbols"]) == (23, SYMBOLS)
    assert found["values"] == plain(gs.uscores(study(), where=["arm=x", "y"], skip_samples="s0"))


def test_inspect_shows_symbols(cli):
    shown = cli(f"inspect {STUDY}")
    assert "Gene symbols   for 79 of the variables" in shown
    assert "\n1002_at  MDM2 " in shown
    assert "symbol" not in cli("inspect genes.tsv")
