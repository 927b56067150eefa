"""What the routes answer, to good requests and to bad ones."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from fastapi.testclient import TestClient

import gpuscreen as gs
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About
from gpuscreen_api.app import create_app
from gpuscreen_api.calls import Call
from gpuscreen_api.openapi.schemas import job_result_model, request_body
from gpuscreen_api.requests.forms import options_from_text
from gpuscreen_api.settings import Settings
from tests import ROOT
from tests.support.service import AUTO, detail

JSON = {"content-type": "application/json"}
TABLE = b"id\ts1\ts2\ts3\ts4\ts5\nA\t1\t2\t3\t4\t5\nB\t2\t1\t4\t3\t5\nC\t5\t4\t3\t2\t1\n"
ROWS = [[1, 2, 3, 4, 5], [2, 1, 4, 3, 5], [5, 4, 3, 2, 1]]
MATRIX = {"values": ROWS, "variables_in": "rows", "variables": ["A", "B", "C"]}
CUT = {"rho": 0.7, "calibration": "theory", "transform": "none"}
FILE = ("file", ("abc.tsv", TABLE))


@pytest.fixture
def client(server):
    return server.http


def test_forms_and_json_give_the_correlations_in_either_orientation(client):
    columns = MATRIX | {"values": np.transpose(ROWS).tolist(), "variables_in": "columns"}
    turned = "\n".join(
        map(",".join, zip(*map(str.split, TABLE.decode().splitlines()), strict=True))
    )
    for request in (
        {"files": [FILE], "data": CUT | {"alpha": ""}},
        {"files": {"file": ("t.csv", turned)}, "data": CUT | {"variables_in": "columns"}},
        {"json": {"data": MATRIX, **CUT}},
        {"json": {"data": columns, **CUT}},
    ):
        edges = client.post(AUTO, **request).json()["edges"]
        found = {edge["source"] + edge["target"]: edge["r"] for edge in edges}
        assert found == pytest.approx({"AB": 0.8, "AC": -1, "BC": -0.8})


@pytest.mark.parametrize(
    ("screen", "body"),
    [
        ("auto", {"data": {"values": [*ROWS, [7] * 5], "variables_in": "rows"}, **CUT}),
        ("auto", {"data": MATRIX | {"values": [row[:3] for row in ROWS]}}),
        ("cross", {"a": MATRIX, "b": MATRIX, **CUT}),
        ("persistent", {"treatments": [MATRIX, MATRIX], **CUT}),
    ],
)
def test_results_are_strict_json_that_fits_the_model(client, screen, body):
    response = client.post(f"/v1/screens/{screen}", json=body)
    result = json.loads(response.text, parse_constant=pytest.fail)
    parsed = job_result_model(ScreenResult).model_validate_json(response.text, strict=True)
    assert parsed.model_dump(mode="json", exclude_unset=True) == result


def test_edges_are_cut_only_where_the_result_says_so(client):
    values = np.random.default_rng(0).normal(size=(150, 8)).tolist()

    def counts(**options):
        body = {"data": {"values": values, "variables_in": "rows"}, **CUT, "rho": 1e-9, **options}
        result = client.post(AUTO, json=body).json()
        assert result["n_edges"] == 11_175
        return len(result["edges"]), result["edges_truncated"], result["tables"]["edges"]["rows"]

    assert counts() == counts(max_edges=None) == (10_000, True, 11_175)
    assert counts(max_edges=0) == (0, True, 0)


def with_values(text):
    return f'{{"data": {{"variables_in": "rows", "values": {text}}}}}'


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("", 400, "not valid JSON"),
        (b'{"\xff": 1}', 400, "not valid JSON"),
        ("[1]", 422, "object"),
        ("[" * 100_000, 422, "MAX_JSON_DEPTH"),
        ({}, 422, '"data"'),
        (MATRIX, 422, '"data"'),
        ({"data": None}, 422, '"data"'),
        ({"data": ROWS}, 422, "object"),
        ({"data": "/etc/expr.tsv"}, 422, "object"),
        ({"data": {"values": ROWS}}, 422, "required field `variables_in`"),
        ({"data": MATRIX | {"variables_in": "both"}}, 422, "data.variables_in"),
        ({"data": MATRIX | {"genes": []}}, 422, "`genes`"),
        ({"data": MATRIX | {"variables": ["A"]}}, 422, "1 variable names for 3"),
        ({"data": MATRIX | {"samples": [[]] * 5}}, 422, "data.samples"),
        ({"data": MATRIX | {"sample_info": {"sex": ["f"]}}}, 422, "'sex'"),
        ({"data": {"dataset": "../jobs"}}, 404, "no dataset '../jobs'"),
        ({"data": MATRIX | {"dataset": "a"}}, 422, "unknown field `values`"),
        ({"data": MATRIX, "covariates": ["x" * 99] * 50_000}, 413, "options are over"),
        ({"data": MATRIX, "alpah": 0.1}, 422, "Did you mean 'alpha'"),
        ({"data": MATRIX, "progress": True}, 422, "progress"),
        ({"data": MATRIX, "alpha": "0.1"}, 422, "alpha must be"),
        ({"data": MATRIX, "alpha": {"a": 1}}, 422, "alpha"),
        ({"data": MATRIX, "alpha": 0.1, "rho": 0.5}, 422, "rho"),
        ({"data": MATRIX, "max_edges": 10**400}, 422, "max_edges"),
        ({"data": MATRIX, "threads": 1}, 422, "not accepted over HTTP"),
        ('{"alpha": 0.1, "alpha": 0.2}', 422, "more than once"),
        (with_values("[[1, NaN, 3]]"), 400, "null"),
        (with_values("[[1, -Infinity, 3]]"), 400, "null"),
        (with_values("[[1, 1e999, 3]]"), 422, "data.values[0]"),
        (with_values('[[1, 2, 3], [1, "2", 3]]'), 422, "data.values[1]"),
        (with_values("[[1, 2, 3], [1, true, 3]]"), 422, "data.values[1]"),
        (with_values("[[1, 2, 3], [1, 2]]"), 422, "values[1] has 2 values"),
        (with_values(str([[0] * 100_000] + [[1]] * 100_000)), 422, "values[1] has 1 values"),
        (with_values(f"[[1, {10**400}, 3]]"), 422, "data.values[0]"),
        (with_values("[1, 2, 3]"), 422, "array"),
        (with_values("[]"), 422, "empty"),
        (with_values("[[]]"), 422, "empty"),
        (with_values("[[1, 2], [2, 1]]"), 422, "samples"),
        (with_values("[" * 100_000 + "]" * 100_000), 422, "nested"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_json_is_a_problem(client, body, status, message):
    content = json.dumps(body) if isinstance(body, dict) else body
    assert message in detail(client.post(AUTO, content=content, headers=JSON), status)


@pytest.mark.parametrize(
    ("files", "fields", "message"),
    [
        ([("sample_sheet", FILE[1])], {}, "curl -F file=@"),
        ([("sample_sheet", FILE[1])], {"file": "/etc/expr.tsv"}, "must be a file"),
        ([FILE], {"sample_sheet": "/etc/samples.tsv"}, "must be a file"),
        ([FILE, FILE], {}, "Give it once"),
        ([FILE, ("alpha", FILE[1])], {}, "No file is expected as 'alpha'"),
        ([FILE], {"alpha": ["0.1", "0.2"]}, "Give it once"),
        ([FILE], {"alpha": "nan"}, "alpha must be"),
        ([FILE], {"max_edges": "9" * 4000}, "max_edges must be"),
        ([FILE], {"colour": "red"}, "no option 'colour'"),
        ([FILE], {"threads": "1"}, "not accepted over HTTP"),
        ([FILE], {"variables_in": "both"}, "'rows', 'columns'"),
        ([("file", ("mine.tsv", b""))], {}, "mine.tsv"),
        ([("file", ("mine.tsv", TABLE + b"D\t1\n"))], {}, "mine.tsv"),
        ([("file", ("mine.tsv", TABLE.replace(b"\t3\t2", b"\tinf\t2")))], {}, "mine.tsv"),
        ([("file", ("mine.tsv", b"\x1f\x8b broken"))], {}, "mine.tsv"),
        ([FILE, ("sample_sheet", ("sheet.csv", b"id,sex\nx,f\n"))], {}, "sheet.csv"),
    ],
)
def test_bad_forms_are_problems(client, files, fields, message):
    assert message in detail(client.post(AUTO, files=files, data=fields), 422)


def test_other_mistakes_are_problems(client):
    form = {"content-type": "multipart/form-data; boundary=x"}
    both = {"data": MATRIX, "treatments": [MATRIX]}
    assert "multipart" in detail(client.post(AUTO, content=b"--y", headers=form), 400)
    assert "Content-Type" in detail(client.post(AUTO, content=TABLE), 415)
    assert "URL" in detail(client.post(AUTO, params={"alpha": 0.01}, files=[FILE]), 422)
    assert "not both" in detail(client.post("/v1/screens/persistent", json=both), 422)
    assert detail(client.post("/v1/screens/persistent", json={"treatments": []}), 422)
    assert detail(client.post("/v1/screens/cross", json={"a": MATRIX}), 422)
    assert "p is required" in detail(client.get("/v1/theory/threshold?n=20"), 422)
    assert detail(client.get(AUTO), 405)
    assert detail(client.get("/v1/absent"), 404)


def test_a_fault_does_not_reveal_its_cause():
    app = create_app(Settings())
    app.add_api_route("/fault", lambda: Path("/private/place").read_text())
    client = TestClient(app, base_url="http://localhost", raise_server_exceptions=False)
    assert "private" not in detail(client.get("/fault"), 500)


def test_the_name_of_an_upload_is_only_text(server):
    for name in ("../../escaped.tsv", str(server.data_dir / "escaped.tsv"), "x" * 999, r"\1"):
        assert server.http.post(AUTO, files={"file": (name, TABLE)}).status_code == 200
        refusal = detail(server.http.post(AUTO, files={"file": (name, b"?")}), 422)
        assert str(server.data_dir) not in refusal
        assert name[-9:] in refusal
    assert not list(server.data_dir.parent.rglob("escaped*"))


def test_uscores_as_json_and_as_npy(client):
    upload = {"file": ("abc.tsv", TABLE + b"K\t7\t7\t7\t7\t7\n")}
    answer = client.post("/v1/uscores", files=upload).json()
    scores = np.load(
        io.BytesIO(client.post("/v1/uscores", files=upload, data={"format": "npy"}).content)
    )
    assert (answer["variables"], answer["values"][0][3]) == (["A", "B", "C", "K"], None)
    np.testing.assert_array_equal(np.array(answer["values"], float), scores)
    np.testing.assert_allclose((scores.T @ scores)[0], [1, 0.8, -1, np.nan])


def test_the_checked_in_openapi_document_is_current(client):
    saved = json.loads((ROOT / "api" / "openapi.json").read_text())
    remedy = "Run: python -m gpuscreen_api.openapi > api/openapi.json"
    assert client.get("/openapi.json").json() == saved, remedy


def test_every_reference_in_the_openapi_document_resolves(client):
    response = client.get("/openapi.json")
    used = {part.partition('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert used == response.json()["components"]["schemas"].keys()


def test_the_docs_need_no_other_host(client):
    page = client.get("/docs").text
    assert "://" not in page
    assets = [part.partition('"')[0] for part in page.split("/docs/assets/")[1:]]
    assert [client.get(f"/docs/assets/{name}").status_code for name in assets] == [200] * 3


@dataclass
class Future:
    names: Annotated[str | Sequence[str] | None, About("Names.")] = None
    weights: Annotated[float | Sequence[float] | None, About("Weights.", above=0)] = None
    way: Annotated[Literal["none", "log"] | Sequence[Literal["none", "log"]], About("How.")] = "log"
    exact: Annotated[bool, About("Exactly.")] = True
    most: Annotated[int | None, About("A limit.")] = 5
    path: Annotated[str | None, About("A path.", local=True)] = None


def test_any_declared_option_becomes_a_field():
    query = "names=007&names=none&weights=1&weights=.5&way=none&exact=FALSE&most=none"
    fields = [tuple(field.split("=")) for field in query.split("&")]
    expected = {"names": ["007", "none"], "weights": [1, 0.5], "way": "none"}
    assert options_from_text(Future, fields) == expected | {"exact": False, "most": None}
    with pytest.raises(gs.InputError, match="not accepted over HTTP"):
        options_from_text(Future, [("path", "out.parquet")])
    schema = request_body(Call("future", "screens", "", Future, Future, ()))["requestBody"][
        "content"
    ]["application/json"]
    described = schema["schema"]["$defs"]["FutureRequest"]["properties"]
    assert list(described) == ["names", "weights", "way", "exact", "most"]


def test_numbered_batches_in_json_are_groups_as_in_a_sample_sheet(client):
    random = np.random.default_rng(0)
    batch = np.repeat([1, 2, 3, 4], 6)
    values = random.normal(size=(24, 10)) + 9 * (batch == 2)[:, None]
    info = {"batch": batch.tolist(), "age": random.normal(size=24).tolist()}
    data = {"values": values.tolist(), "variables_in": "columns", "sample_info": info}
    body = {"data": data, "covariates": ["batch", "age"], "rho": 0.9, "calibration": "theory"}
    result = client.post(AUTO, json=body).json()
    assert "Regressed out 'batch' (as 4 groups), 'age' (as a number)." in result["notes"]
    assert result["n_edges"] == 0


def test_brackets_in_text_are_not_nesting(client):
    names = ["[" * 99, '\\"' + "{" * 99, "\\"]
    result = client.post(AUTO, json={"data": MATRIX | {"variables": names}, **CUT}).json()
    assert {row["variable"] for row in result["discoveries"]} == set(names)


def test_the_examples_in_the_docs_work(client):
    tried = 0
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        content = operations.get("post", {}).get("requestBody", {}).get("content", {})
        for name, example in content.get("application/json", {}).get("examples", {}).items():
            response = client.post(path, json=example["value"])
            assert response.status_code == (404 if name == "dataset" else 200), response.text
            tried += 1
    assert tried > 10
