"""Uploads, and the datasets read from them."""

import gzip
import hashlib
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuscreen as gs
from tests.support.planted import ENDLESS, QUICK, pairs_above, pairs_in, planted
from tests.support.service import AUTO, answer, detail, packed

DATASETS = "/v1/datasets"
SHEET = "sample,arm\n" + "".join(f"s{k},{'xy'[k % 2]}\n" for k in range(20))


def table(matrix):
    return pd.DataFrame(matrix.values.T, matrix.variables, matrix.samples).to_csv(sep="\t").encode()


def test_content_is_stored_once_and_screened_often(http):
    matrix = planted(101)
    content = gzip.compress(table(matrix))
    first = http.post(DATASETS, params={"name": "a.tsv.gz"}, content=iter([content]))
    dataset = answer(first, 201)
    assert (dataset["n"], dataset["p"], dataset["variables_in"]) == (20, 500, "rows")
    assert dataset["digest"] == "sha256:" + hashlib.sha256(content).hexdigest()
    assert dataset["corner"]["values"] == matrix.values[:5, :5].T.tolist()
    assert answer(http.get(first.headers["location"])) == dataset
    assert answer(http.get(DATASETS, params={"limit": 1}))["items"] == [dataset]
    assert answer(http.post(DATASETS, files={"file": ("b", content)})) == dataset
    assert answer(http.post(DATASETS, params={"digest": dataset["digest"]})) == dataset
    for rho in (0.7, 0.8):
        body = {"data": {"dataset": dataset["id"]}, **QUICK, "rho": rho}
        result = answer(http.post(AUTO, json=body))
        assert pairs_in(result) == pairs_above(matrix, rho)
        assert result["run"]["digests"] == [dataset["digest"]]


def test_like_uploads_at_once_are_parsed_once(http):
    content = table(planted(102))
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: http.post(DATASETS, content=content), range(8)))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    assert len({response.text for response in responses}) == 1


def test_a_refused_file_is_read_again_and_given_a_sheet_without_another_upload(http):
    frame = pd.DataFrame(planted(102, p=30).values, [f"s{k}" for k in range(20)])
    content = frame.add_prefix("x").to_csv(index_label="id").encode()
    refused = http.post(DATASETS, params={"name": "wide.csv"}, content=content)
    assert "wide.csv" in detail(refused, 422)
    again = {"digest": refused.json()["digest"], "variables_in": "columns"}
    plain = answer(http.post(DATASETS, params=again | {"name": "wide.csv"}), 201)
    assert (plain["n"], plain["p"], plain["reading"]) == (20, 30, {"variables_in": "columns"})

    dataset = answer(http.post(DATASETS, data=again, files={"sample_sheet": ("s.csv", SHEET)}), 201)
    assert (dataset["name"], dataset["sample_info"]["arm"]) == ("wide.csv", {"x": 10, "y": 10})
    by_digests = again | {"sample_sheet_digest": dataset["sample_sheet"]["digest"]}
    assert answer(http.post(DATASETS, params=by_digests)) == dataset
    assert http.delete(f"{DATASETS}/{plain['id']}").status_code == 204
    body = {"data": {"dataset": dataset["id"]}, "by": "arm", **QUICK}
    assert answer(http.post("/v1/screens/persistent", json=body))["treatments"] == ["x", "y"]


def test_a_job_may_name_and_annotate_its_datasets(http):
    data, persistent = http.upload(planted()), "/v1/screens/persistent"

    def treatments(**body):
        return answer(http.post(persistent, json=body | QUICK))["treatments"]

    assert treatments(treatments=[data | {"name": "a.tsv"}, data | {"name": "b.tsv"}]) == ["a", "b"]
    assert treatments(treatments=[data, data], treatment_names=["x.1", '"\n']) == ["x.1", '"\n']
    assert treatments(data=data | {"sample_info": {"arm": [1, 2] * 10}}, by="arm") == ["1", "2"]
    twice = {"treatments": [data, data], "treatment_names": ["x", "x"]}
    assert "different name" in detail(http.post(persistent, json=twice), 422)
    short = {"data": data | {"sample_info": {"arm": [1]}}, "by": "arm"}
    assert "1 entries for 20" in detail(http.post(persistent, json=short), 422)


def test_scores_are_datasets_too(http):
    z = np.random.default_rng(0).normal(5 * (np.arange(300) < 20))
    np.save(array := io.BytesIO(), z)
    for content in (pd.DataFrame({"z": z}).to_csv().encode(), array.getvalue(), packed(z)):
        dataset = answer(http.post(DATASETS, params={"holds": "table"}, content=content), 201)
        assert (dataset["holds"], dataset["n"], len(dataset["head"])) == ("table", 300, 5)
        body = {"data": {"dataset": dataset["id"]}}
        found = answer(http.post("/v1/mixture/discover", json=body))
        assert found["selected"] == gs.mixture.discover(z).selected.tolist()
        assert "holds=matrix" in detail(http.post(AUTO, json=body), 422)
    body = {"data": http.upload(planted())}
    assert "holds=table" in detail(http.post("/v1/mixture/discover", json=body), 422)


def test_deleting_removes_the_bytes_but_not_from_under_a_job(server, http):
    before = answer(http.get("/v1/service"))["storage_bytes"]
    data = http.upload(planted(103))
    url = f"{DATASETS}/{data['dataset']}"
    digest = answer(http.get(url))["digest"]
    done = answer(http.post(AUTO, json={"data": data, **QUICK}))["job"]
    running = http.submit(data, ENDLESS)
    assert "A job needs" in detail(http.delete(url), 409)
    assert http.delete(f"/v1/jobs/{running}").status_code == http.delete(url).status_code == 204
    assert detail(http.get(url), 404)
    assert detail(http.post(DATASETS, params={"digest": digest}), 404)
    assert answer(http.get(f"/v1/jobs/{done}/result"))["n_edges"] >= 15
    assert http.delete(f"/v1/jobs/{done}").status_code == 204
    assert answer(http.get("/v1/service"))["storage_bytes"] == before
    left = {path.stem for path in server.data_dir.rglob("*")}
    assert not left & {done, running, data["dataset"], digest.removeprefix("sha256:")}


def test_the_demo_finds_what_was_planted(http):
    dataset = http.post(f"{DATASETS}/demo").json()
    assert http.post(f"{DATASETS}/demo").json() == dataset
    body = {"data": {"dataset": dataset["id"]}, "by": "treatment", **QUICK}
    found = answer(http.post("/v1/screens/persistent", json=body))["discoveries"]
    assert {row["variable"] for row in found} >= {f"planted_ABCD_{k + 1}" for k in range(30)}


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({}, 422, "One file is needed"),
        ({"content": b"1", "params": {"digest": "sha256:" + "0" * 64}}, 404, "no upload"),
        ({"params": {"digest": "../../../format.json"}}, 404, "no upload"),
        ({"content": b"1", "params": {"path": "expr.tsv"}}, 422, "no option 'path'"),
        ({"content": b"1", "params": {"sample_sheet": "samples.tsv"}}, 422, "must be a file"),
        ({"content": b"1", "params": {"holds": "table", "layer": "raw"}}, 422, "for a matrix"),
        ({"content": b"\x89HDF\r\n\x1a\n" + bytes(range(256))}, 422, "the upload is damaged"),
        ({"content": packed(gs.Matrix(np.eye(2), notes=5))}, 422, "damaged"),
        ({"content": packed(gs.Matrix(np.eye(2), [[1], [2]]))}, 422, "damaged"),
        ({"content": packed(np.eye(2))}, 422, "Pack a Matrix"),
        ({"content": packed(gs.Matrix(np.empty((0, 3))))}, 422, "no values"),
        ({"content": packed(planted()), "params": {"layer": "raw"}}, 422, "takes no layer"),
    ],
)
def test_bad_uploads(http, request_, status, message):
    assert message in detail(http.post(DATASETS, **request_), status)


def test_a_large_sparse_matrix_stays_sparse(http):
    random = np.random.default_rng(0)
    values = sparse.random_array((200_000, 200), density=0.001, format="csc", rng=random)
    matrix = gs.Matrix(sparse.hstack([values, -values[:, [7]]], "csc"))
    before = answer(http.get("/v1/service"))["storage_bytes"]
    dataset = answer(http.post(DATASETS, content=packed(matrix)), 201)
    assert (dataset["minimum"], dataset["missing"]) == (-values[:, [7]].max(), 0)
    assert answer(http.get("/v1/service"))["storage_bytes"] - before < 5e6
    result = answer(http.post(AUTO, json={"data": {"dataset": dataset["id"]}, **QUICK}))
    assert pairs_in(result) == {(7, 200)}
