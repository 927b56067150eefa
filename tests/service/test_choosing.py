"""Options for each file, annotation and the choice of samples, in forms and in JSON."""

import json

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.results import plain
from tests.support.probes import PROBES, SYMBOLS, write_study
from tests.support.service import AUTO, answer, detail

CROSS, DATASETS = "/v1/screens/cross", "/v1/datasets"
STUDY = {"file": "genes.tsv", "sample_sheet": "sheet.csv", "annotation": "array.chip"}


@pytest.fixture
def files(tmp_path):
    write_study(tmp_path)
    return lambda names: {
        key: (name, (tmp_path / name).read_bytes()) for key, name in names.items()
    }


@pytest.fixture
def study(files, tmp_path):
    attached = {"sample_sheet": tmp_path / "sheet.csv", "annotation": tmp_path / "array.chip"}
    return gs.read(tmp_path / "genes.tsv", **attached)


@pytest.mark.parametrize(("first", "second"), [("a", "b"), ("genes.tsv", "traits.csv")])
def test_each_file_of_a_form_has_its_own_options(http, files, first, second):
    attached = {f"{first}:annotation": "array.chip", f"{first}:sample_sheet": "sheet.csv"}
    options = {
        "variables_in": ["rows", f"{second}:columns"],
        "skip_columns": f"{second}:cage:row",
        "where": "lineage=B",
        "calibration": "theory",
    }
    sent = files({"a": "genes.tsv", "b": "traits.csv"} | attached)
    result = answer(http.post(CROSS, files=sent, data=options))
    found = {(edge["source"], edge["source_symbol"], edge["target"]) for edge in result["edges"]}
    assert found == {(PROBES[k], SYMBOLS[k], "weight") for k in range(5)}
    inputs = answer(http.get(f"/v1/jobs/{result['job']}"))["request"]["inputs"]
    traits = answer(http.get(f"{DATASETS}/{inputs[1]['dataset']}"))
    assert traits["reading"] == {"variables_in": "columns", "skip_columns": "cage:row"}
    assert (traits["p"], traits["sample_sheet"], traits["annotation"]) == (2, None, None)


@pytest.mark.parametrize(
    ("attached", "message"),
    [
        ({"c:sample_sheet": "sheet.csv"}, "'c' is none of the files"),
        ({"a:annotation": "array.chip", "genes.tsv:annotation": "array.chip"}, "given two"),
        ({"a:b": "sheet.csv"}, "No file is expected as 'a:b'"),
    ],
)
def test_mistakes_in_prefixes_are_refused(http, files, attached, message):
    sent = files({"a": "genes.tsv", "b": "traits.csv"} | attached)
    assert message in detail(http.post(CROSS, files=sent), 422)


def test_a_dataset_keeps_its_annotation(http, files):
    dataset = http.post(DATASETS, files=files(STUDY)).json()
    assert (dataset["with_symbol"], dataset["corner"]["symbols"]) == (79, SYMBOLS[:5])
    assert dataset["annotation"]["name"] == "array.chip"
    assert any("of array.chip gave a symbol" in note for note in dataset["notes"])
    digests = {f"{key}_digest": dataset[key]["digest"] for key in ("sample_sheet", "annotation")}
    again = {"digest": dataset["digest"]}
    assert answer(http.post(DATASETS, params=again | digests)) == dataset

    # The same bytes in the other role are another request.
    del digests["annotation_digest"]
    assert http.post(DATASETS, params=again | digests).json()["with_symbol"] == 0
    mistaken = {"annotation_digest": digests["sample_sheet_digest"]}
    refused = http.post(DATASETS, params=again | mistaken)
    assert "sheet.csv lists only 0" in detail(refused, 422)
    assert refused.json()["annotation_digest"] == mistaken["annotation_digest"]
    scores = files({"file": "traits.csv", "annotation": "array.chip"})
    assert "for a matrix" in detail(http.post("/v1/mixture/discover", files=scores), 422)


def test_a_symbol_finds_its_probes_in_the_tables(http, files):
    job = answer(http.post("/v1/screens/auto", files=files(STUDY), data={"rho": 0.9}))["job"]

    def rows(table, **query):
        return answer(http.get(f"/v1/jobs/{job}/{table}", params=query))["items"]

    assert sorted(row["variable"] for row in rows("discoveries", variable="TP53")) == PROBES[:2]
    assert len(rows("edges", variable="TP53")) == len(rows("edges", search="tp5")) == 7
    assert len(rows("edges", variable=PROBES[0])) == 4


@pytest.mark.parametrize("sent_as", ["form", "json"])
def test_samples_are_chosen_as_in_the_library(http, files, study, sent_as):
    def post(path, **options):
        if sent_as == "form":
            return answer(http.post(f"/v1/{path}", files=files(STUDY), data=options))
        data = {name: getattr(study, name) for name in ("variables", "samples")} | {
            "values": study.values.tolist(),
            "variables_in": "columns",
            "symbols": [symbol or None for symbol in study.symbols],
            "sample_info": study.sample_info.to_dict("list"),
        }
        return answer(http.post(f"/v1/{path}", json={"data": data} | options))

    chosen = {"where": ["lineage=B", "age>20"], "skip_samples": "s1"}
    found = post("uscores", **chosen)
    assert (found["n"], found["symbols"]) == (28, SYMBOLS)
    np.testing.assert_allclose(found["values"], gs.uscores(study, **chosen), atol=1e-12)

    chosen["compare"] = ["x", "y"]
    options = chosen | {"by": "arm", "one_per_gene": True, "calibration": "theory"}
    found, expected = post("screens/persistent", **options), gs.persistent(study, **options)
    assert found["treatments"] == ["x", "y"]
    assert [row["symbol"] for row in found["discoveries"]] == list(expected.discoveries["symbol"])

    found = post("mixture/discover", groups="arm", **chosen)
    assert found["selected"] == plain(gs.mixture.discover(study, groups="arm", **chosen).selected)
    hits = answer(http.get(f"/v1/jobs/{found['job']}/cases", params={"variable": "G5"}))["items"]
    assert [(hit["id"], hit["selected"]) for hit in hits] == [("1005_at", True)]


def test_the_client_attaches_annotation_and_chooses_samples(server, study, tmp_path):
    with gs.Client(server.url) as client:
        dataset = client.read(tmp_path / "genes.tsv", annotation=tmp_path / "array.chip")
        assert dataset.facts["corner"]["symbols"] == SYMBOLS[:5]
        chosen = {"where": "arm!=z", "skip_samples": {"s0", "s1"}}
        np.testing.assert_allclose(client.uscores(study, **chosen), gs.uscores(study, **chosen))
        chosen["compare"] = ("x", "y")
        for call, options in [
            (lambda on: on.persistent, {"by": "arm", "calibration": "theory"}),
            (lambda on: on.mixture.discover, {"groups": "arm"}),
        ]:
            there, here = (call(on)(study, **chosen, **options) for on in (client, gs))
            assert plain(there.tables) == plain(here.tables)
        with pytest.raises(gs.InputError, match="is a folder"):
            client.read(tmp_path / "genes.tsv", annotation=tmp_path)


def test_commas_part_names_in_a_form_as_at_the_command_line(server, tmp_path, capsys):
    random = np.random.default_rng(0)
    genes = pd.DataFrame(random.normal(size=(40, 21))).add_prefix("s").add_prefix("g", axis=0)
    odd = 'bad, "very"'
    genes.rename(columns={"s20": odd}).to_csv(file := tmp_path / "genes.tsv", sep="\t")
    sheet = pd.DataFrame(random.normal(size=(20, 3)), genes.columns[:20], ["a", "b", "age, y"])
    sheet.to_csv(sheet_file := tmp_path / "sheet.tsv", sep="\t", index_label="sample")
    words = {"covariates": 'a,b, "age, y"', "skip_columns": '"bad, ""very""",s0', "top": "5"}

    matrix = gs.read(file, sample_sheet=sheet_file, skip_columns=[odd, "s0"])
    expected = gs.auto(matrix, covariates=["a", "b", "age, y"], top=5).edges["r"].tolist()
    files = {"file": file.read_bytes(), "sample_sheet": sheet_file.read_bytes()}
    edges = answer(server.http.post(AUTO, files=files, data=words))["edges"]
    assert [edge["r"] for edge in edges] == pytest.approx(expected)
    flags = [f"--{name.replace('_', '-')}={word}" for name, word in words.items()]
    for remote in ([], ["--server", server.url]):
        assert not main(
            ["auto", str(file), f"--sample-sheet={sheet_file}", *flags, *remote, "--json"]
        )
        edges = json.loads(capsys.readouterr().out)["edges"]
        assert [edge["r"] for edge in edges] == pytest.approx(expected)
