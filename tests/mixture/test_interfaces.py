"""Python, the command line and HTTP give the same mixture results."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.mixture.inputs import wants_matrix
from gpuscreen_api.openapi.schemas import response_model

CALLS = ["detect", "fit", "discover", "screen"]
IDS = ["=1+1", "NA", "001", *(f"g{k}" for k in range(397))]
Z = np.random.default_rng(0).normal(np.arange(400) < 40, 0.2, (2, 400)) * 5


@pytest.fixture
def client(server):
    return server.http


def timeless(fields):
    """Without the times, or what a job adds."""
    fields.get("run", {}).pop("seconds", None)
    return {name: v for name, v in fields.items() if name not in ("job", "summary", "tables")}


def flags(options):
    pairs = [(name, item) for name, value in options.items() for item in np.atleast_1d(value)]
    return [f"--{name.replace('_', '-')}={item}" for name, item in pairs]


@pytest.fixture
def agreed(client, capsys):
    def ask(name, paths, sheet=None, **options):
        if wants_matrix(options):
            data = [gs.read(path, sample_sheet=sheet) for path in paths]
        else:
            data = [gs.io.read_table(path) for path in paths]
        result = getattr(gs.mixture, name)(data if name == "multistage" else data[0], **options)
        expected = timeless(result.to_dict())

        uploads = [("file", path) for path in paths] + [("sample_sheet", sheet)] * bool(sheet)
        files = [(field, (path.name, path.read_bytes())) for field, path in uploads]
        response = client.post(f"/v1/mixture/{name}", files=files, data=options)
        assert response.status_code == 200, response.text
        response_model(type(result)).model_validate_json(response.content)
        assert timeless(response.json()) == expected

        more = flags(options | ({"sample_sheet": sheet} if sheet else {}))
        assert main(["mixture", name, *map(str, paths), "--json", *more]) == 0
        assert timeless(json.loads(capsys.readouterr().out)) == expected
        return result

    return ask


@pytest.fixture
def stage_files(tmp_path):
    paths = [tmp_path / "first.tsv", tmp_path / "second.csv"]
    for path, z, separator in zip(paths, Z, "\t;", strict=True):
        pd.DataFrame({"gene": IDS, "z": z}).to_csv(path, sep=separator, index=False)
    return paths


@pytest.mark.parametrize("name", CALLS)
def test_a_table(agreed, stage_files, name):
    assert agreed(name, stage_files[:1], direction="up").cases["id"].tolist() == IDS


def test_stages(agreed, stage_files):
    assert agreed("multistage", stage_files, capacity=200).selected_ids[:3] == IDS[:3]
    assert not agreed("multistage", stage_files[:1], planned_stages=2).finished


def test_a_matrix(agreed, client, tmp_path):
    values = np.random.default_rng(1).normal(size=(400, 12))
    values[:20, 6:] += 4
    samples, arms = [f"s{k}" for k in range(12)], list("aaaaaabbbbbb")
    pd.DataFrame(values, IDS, samples).to_csv(tmp_path / "m.tsv", sep="\t")
    sheet = pd.DataFrame({"sample": samples, "arm": arms, "pair": np.arange(12) % 6})
    sheet.to_csv(tmp_path / "s.csv", index=False)
    adjusted = {"groups": "arm", "covariates": "pair", "factors": "pair"}
    paired = agreed("discover", [tmp_path / "m.tsv"], tmp_path / "s.csv", **adjusted)
    assert (paired.rule, paired.selected_ids[:3]) == ("bh", IDS[:3])
    options = {"groups": "arm", "permutations": 99}
    found = agreed("discover", [tmp_path / "m.tsv"], tmp_path / "s.csv", **options)
    assert (found.rule, found.selected_ids[:3]) == ("permutation-bh", IDS[:3])
    data = {"values": values.tolist(), "variables_in": "rows", "sample_info": {"arm": arms}}
    answer = client.post("/v1/mixture/discover", json={"data": data, **options}).json()
    assert answer["selected"] == found.selected.tolist()


def test_the_client_sends_covariates_given_as_values(server):
    values = np.random.default_rng(1).normal(size=(12, 400))
    values[6:, :20] += 4
    options = {"groups": [0] * 6 + [1] * 6, "covariates": pd.Series(list("abcdef") * 2)}
    found = gs.Client(server.url).mixture.discover(values, **options)
    pd.testing.assert_frame_equal(found.cases, gs.mixture.discover(values, **options).cases)


def test_pages_order_p_values_that_underflow(client):
    answer = client.post("/v1/mixture/discover", json={"z": [45, -70, 50, *Z[0].tolist()]}).json()
    page = client.get(answer["tables"]["cases"]["href"], params={"sort": "p_value"}).json()
    assert [row["index"] for row in page["items"][:3]] == [1, 2, 0]


MDMX = {
    "column": "Value",
    "plate": "Plate_ID",
    "replicate_by": "Compound_ID",
    "where": "Run_Intent=PRIMARYSCREEN",
    "reference": "Well_Type=compound",
    "direction": "down",
}


@pytest.mark.parametrize(
    ("name", "options", "scores"),
    [
        ("scores/prostate_z.tsv", {}, 6033),
        ("scores/hiv_z.tsv", {}, 7680),
        ("scores/hedenfalk_p.tsv", {}, 3170),
        ("scores/kcviab_rnai_screen.tsv.gz", {}, 21_864),
        ("scores/mdmx_compound_screen.tsv.gz", MDMX, 20_082),
        ("formats/GSE42872_limma_deg.csv.gz", {}, 18_837),
        ("formats/SRP254919.salmon.merged.deseq2.results.tsv", {}, 977),
    ],
)
def test_public_files(agreed, shared, name, options, scores):
    assert agreed("discover", [shared / "data" / name], **options).n == scores


def test_lists_in_json(client):
    def post(name, **body):
        response = client.post(f"/v1/mixture/{name}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    answer = post("discover", p=[0, 0.01, None, 0.04, 1], ids=list("abcde"))
    assert (answer["selected"], answer["missing"]) == ([0, 1], [2])
    assert answer["cases"][2] | {"id": "c", "z": None, "selected": False} == answer["cases"][2]
    assert post("screen", z=Z[0].tolist())["selected"] == gs.mixture.screen(Z[0]).selected.tolist()
    assert post("detect", scores=[30, 1], kind="t", df=5)["detected"]
    staged = post("multistage", z=[Z[0].tolist(), Z[1, ::-1].tolist()], ids=[IDS, IDS[::-1]])
    assert staged["selected"] == gs.mixture.multistage(list(Z)).selected.tolist()


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("detect", {}, "Exactly one set"),
        ("detect", {"z": [1, 2], "p": [0.1, 0.2]}, "Exactly one set"),
        ("detect", {"z": [1, "2"]}, "list of numbers"),
        ("detect", {"z": [[1, 2]]}, "list of numbers"),
        ("detect", {"z": 3}, "list of numbers"),
        ("detect", {"z": []}, "no scores"),
        ("detect", {"z": [1, 2], "ids": ["a"]}, "one name for each"),
        ("detect", {"z": [1, 2], "kind": "p"}, "conflicts"),
        ("detect", {"z": [1, 2], "progress": True}, "no option"),
        ("detect", {"p": [0.5, 2]}, "outside [0, 1]"),
        ("fit", {"z": [1, 2]}, "at least 100"),
        ("multistage", {"z": [1, 2]}, "z[0] must be a list"),
        ("multistage", {"z": [[3, 4], [5, 6]], "ids": [[1, "1"]] * 2}, "repeats the ids"),
        ("detect", {"z": [1, 2], "groups": "arm"}, "go with a matrix"),
        ("design", {"n": 10}, "signals is required"),
    ],
)
def test_bad_requests(client, name, body, message):
    response = client.post(f"/v1/mixture/{name}", json=body)
    assert response.status_code == 422
    assert message in response.json()["detail"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("design", {"n": 51_840, "signals": 451, "effect": [1, 1.5], "capacity": 4000}),
        ("boundaries", {"beta": 0.7, "sigma": 0.5, "r": 0.4}),
        ("limit-law", {"beta": 0.9}),
    ],
)
def test_calls_without_data(client, capsys, name, options):
    expected = getattr(gs.mixture, name.replace("-", "_"))(**options).to_dict()
    url = f"/v1/mixture/{name}"
    response = (
        client.post(url, json=options) if name == "design" else client.get(url, params=options)
    )
    assert timeless(response.json()) == expected
    assert main(["mixture", name, "--json", *flags(options)]) == 0
    assert json.loads(capsys.readouterr().out) == expected


def test_the_command_prints_writes_and_refuses(stage_files, tmp_path, capsys):
    command = ["mixture", "discover", str(stage_files[0])]
    assert main([*command, "--out", str(tmp_path / "out"), "--format", "csv"]) == 0
    assert "cases are discovered" in capsys.readouterr().out
    assert (tmp_path / "out" / "cases.csv").read_text().splitlines()[1].startswith(("'=", "\"'="))
    assert main([*command, "--variables-in", "rows"]) == 2
    assert "--groups or --outcome" in capsys.readouterr().err


def test_integer_ids_in_json_are_names_and_no_ids_mean_the_same_order(client):
    expected = gs.mixture.multistage(list(Z)).selected_ids
    forwards, backwards = list(range(400)), list(range(399, -1, -1))
    for second, ids in ((Z[1], forwards), (Z[1, ::-1], None)):
        body = {"z": [Z[0, ::-1].tolist(), second.tolist()], "ids": [backwards, ids]}
        cases = client.post("/v1/mixture/multistage", json=body).json()["cases"]
        assert sorted(case["id"] for case in cases if case["selected"]) == expected


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy_bytes(Z[0]), None),
        (npy_bytes(Z[0, :, None].astype(">f4")), None),
        ("\n".join(map(str, Z[0])).encode(), None),
        (npy_bytes(Z), "scores.dat holds an array of shape (2, 400)"),
        (npy_bytes(Z[0])[:500], "scores.dat is damaged"),
        (npy_bytes(Z[0].astype(object)), "Python objects"),
    ],
    ids=["array", "column", "text", "matrix", "cut short", "pickled"],
)
def test_a_file_of_bare_scores(client, capsys, tmp_path, content, message):
    (tmp_path / "scores.dat").write_bytes(content)
    status = main(["mixture", "discover", str(tmp_path / "scores.dat"), "--json"])
    printed = capsys.readouterr()
    response = client.post("/v1/mixture/discover", files={"file": ("scores.dat", content)})
    if message:
        assert (status, response.status_code) == (2, 422)
        assert message in printed.err
        assert message in response.json()["detail"]
    else:
        expected = gs.mixture.discover(Z[0]).selected.tolist()
        assert json.loads(printed.out)["selected"] == response.json()["selected"] == expected
