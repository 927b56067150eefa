"""Jobs on a running server: following them, cancelling them, and reading their results."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import gpuscreen as gs
from tests.support.planted import ENDLESS, QUICK, pairs_above, pairs_in, planted
from tests.support.service import ASYNC, AUTO, answer, detail, eventually, running_server

DENSE = QUICK | {"rho": 0.5}


@pytest.fixture(scope="module")
def data(server):
    return server.http.upload(planted())


@pytest.fixture(scope="module")
def dense(server, data):
    """A job's address, and the same result from the library."""
    result = answer(server.http.post(AUTO, json={"data": data, **DENSE}))
    return f"/v1/jobs/{result['job']}", gs.auto(planted(), **DENSE)


@pytest.fixture
def endless(http, data):
    job = http.submit(data, ENDLESS)
    http.wait_for_progress(job)
    yield job
    http.delete(f"/v1/jobs/{job}")


def test_it_is_the_same_job_whether_the_caller_waits_or_not(server, http, data):
    accepted = http.post(AUTO, json={"data": data, **QUICK}, headers=ASYNC)
    job = server.ended(answer(accepted, 202)["id"])
    assert accepted.headers["location"] == f"/v1/jobs/{job['id']}"
    assert (job["status"], job["progress"], job["request"]["options"]) == ("succeeded", 1, QUICK)
    assert job["request"]["inputs"][0]["dataset"] == data["dataset"]
    assert answer(http.get("/v1/jobs?limit=1&status=succeeded"))["items"] == [job]
    later = answer(http.get(f"/v1/jobs/{job['id']}/result"))
    assert pairs_in(later) == pairs_above(planted(), 0.8)
    for headers in ({}, {"prefer": "respond-async, wait=200"}):
        waited = http.post(AUTO, json={"data": data, **QUICK}, headers=headers)
        assert answer(waited)["edges"] == later["edges"]
        assert answer(http.get(waited.headers["content-location"])) == waited.json()


def test_a_failed_job_keeps_its_reason(server, http, data):
    response = http.post(AUTO, json={"data": data, "covariates": "age"})
    assert "age" in detail(response, 422)
    job = http.state(response.json()["job"])
    assert (job["status"], job["error"]) == ("failed", response.json())
    assert http.get(f"/v1/jobs/{job['id']}/edges").json() == response.json()


def test_one_idempotency_key_is_one_job(server, http, data):
    key = {"idempotency-key": "run 7/sample A"}
    with ThreadPoolExecutor(8) as pool:
        (job,) = set(pool.map(lambda _: http.submit(data, QUICK, headers=key), range(8)))
    assert answer(http.post(AUTO, json={"data": data, **QUICK}, headers=key))["job"] == job
    assert [entry["job"] for entry in server.events("Job accepted")].count(job) == 1
    other = http.post(AUTO, json={"data": data, **DENSE}, headers=key)
    assert "different request" in detail(other, 422)
    assert pairs_in(answer(http.get(f"/v1/jobs/{job}/result"))) == pairs_above(planted(), 0.8)

    http.delete(f"/v1/jobs/{job}")
    server.ended(http.submit(data, DENSE, headers=key))
    assert pairs_in(answer(http.get(f"/v1/jobs/{job}/result"))) == pairs_above(planted(), 0.5)


def test_events_follow_a_job_to_its_end(http, endless):
    seen = []
    with http.stream("GET", f"/v1/jobs/{endless}/events") as events:
        assert events.headers["content-type"].startswith("text/event-stream")
        for line in filter(lambda line: line.startswith("data:"), events.iter_lines()):
            seen.append(json.loads(line.removeprefix("data:")))
            if len(seen) == 3:
                http.post(f"/v1/jobs/{endless}/cancel")
    assert seen[0]["progress"] < seen[2]["progress"]
    assert [seen[0]["status"], seen[-1]["status"]] == ["running", "cancelled"]
    assert http.get(f"/v1/jobs/{endless}/events").text.count("data:") == 1
    assert detail(http.get("/v1/jobs/absent/events"), 404)


def test_a_small_job_passes_a_long_one_and_cancelling_frees_the_device(server, http, data, endless):
    queued, last = http.submit(data, ENDLESS), http.submit(data, ENDLESS)
    assert answer(http.post(AUTO, json={"data": data, **QUICK}))["n_edges"]
    unfinished = http.get(f"/v1/jobs/{endless}/result")
    assert ("running" in detail(unfinished, 409), unfinished.headers["retry-after"]) == (True, "1")
    for job in (queued, endless):
        assert answer(http.post(f"/v1/jobs/{job}/cancel"))["status"] == "cancelled"
    http.wait_for_progress(last)
    assert http.state(queued)["started"] is None
    assert "cancelled" in detail(http.get(f"/v1/jobs/{endless}/result"), 409)
    http.delete(f"/v1/jobs/{last}")
    assert detail(http.get(f"/v1/jobs/{last}"), 404)


def test_keys_take_turns_and_the_jobs_of_each_start_in_order(tmp_path):
    with running_server(tmp_path / "data", api_keys="a=1,b=2", quick_work=0) as server:
        a, b = server.client("1"), server.client("2")
        data = a.upload(planted())
        assert b.upload(planted()) == data
        blocker = a.submit(data, ENDLESS)
        a.wait_for_progress(blocker)
        jobs = [(http, http.submit(data, QUICK)) for http in (a, a, a, b, b)]
        assert a.state(jobs[0][1])["status"] == "queued"
        a.delete(f"/v1/jobs/{blocker}")
        starts = [server.ended(job, http)["started"] for http, job in jobs]
    assert sorted(range(5), key=starts.__getitem__) == [0, 3, 1, 4, 2]


def test_a_job_outlasts_its_connection(http, data):
    key = {"idempotency-key": "left early"}
    with pytest.raises(httpx.ReadTimeout):
        http.post(AUTO, json={"data": data, **ENDLESS}, headers=key, timeout=0.3)
    again = http.post(AUTO, json={"data": data, **ENDLESS}, headers=key | {"prefer": "wait=1"})
    job = answer(again, 202)["id"]
    assert http.wait_for_progress(job) < 1
    http.delete(f"/v1/jobs/{job}")


@pytest.mark.parametrize(
    ("query", "chosen"),
    [
        ({}, lambda e: e),
        ({"sort": "r"}, lambda e: e.sort_values("r", kind="stable")),
        ({"sort": "abs:r"}, lambda e: e.sort_values("r", key=abs, kind="stable")),
        ({"sort": "-source"}, lambda e: e.sort_values("source", ascending=False, kind="stable")),
        ({"variable": "g3"}, lambda e: e.query("source == 'g3' or target == 'g3'")),
        ({"index": 30}, lambda e: e.query("source_index == 30 or target_index == 30")),
        ({"search": "G49"}, lambda e: e[(e.source + " " + e.target).str.contains("g49")]),
        ({"search": ".*"}, lambda e: e[:0]),
        (
            {"where": ["abs:r>=0.6", "r<0", "source!=g7"]},
            lambda e: e.query("r <= -0.6 and source != 'g7'"),
        ),
    ],
)
def test_pages_agree_with_pandas(http, dense, query, chosen):
    url, result = dense
    expected = chosen(result.edges.astype({"source": str, "target": str}))
    page = answer(http.get(f"{url}/edges", params=query | {"offset": 2, "limit": 50}))
    assert (page["total"], page["columns"]) == (len(expected), list(expected))
    assert page["items"] == expected[2:52].to_dict("records")
    whole = http.get(f"{url}/edges", params=query | {"format": "parquet"})
    assert pd.read_parquet(io.BytesIO(whole.content)).to_dict("list") == expected.to_dict("list")


def test_sides_and_flags_filter_too(http, data):
    cross = answer(http.post("/v1/screens/cross", json={"a": data, "b": data, **QUICK}))
    for table, column in (("edges", "target_index"), ("discoveries", "index")):
        rows = answer(http.get(cross["tables"][table]["href"], params={"index": 2, "side": "b"}))
        assert {(row[column], row.get("side", "b")) for row in rows["items"]} == {(2, "b")}
    found = answer(http.post("/v1/mixture/discover", json={"p": [0.9, None, 0, 0.5, 1e-9]}))
    cases = found["tables"]["cases"]["href"]
    for query, expected in [("where=selected=true", [2, 4]), ("sort=-p_value", [0, 3, 4, 2, 1])]:
        assert [row["index"] for row in answer(http.get(f"{cases}?{query}"))["items"]] == expected


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("cases", 404, "Choose from 'thresholds'"),
        ("edges?sort=rho", 422, "no column 'rho'"),
        ("edges?sort=abs:source", 422, "does not hold numbers"),
        ("edges?where=r", 422, "no condition"),
        ("edges?where=r>high", 422, "holds numbers"),
        ("edges?limit=10001", 422, "limit cannot be used"),
        ("download?format=rds", 422, "format cannot be used"),
    ],
)
def test_bad_queries(http, dense, path, status, message):
    assert message in detail(http.get(f"{dense[0]}/{path}"), status)


def test_the_result_without_its_tables(http, dense):
    url, result = dense
    brief = answer(http.get(f"{url}/result?rows=0"))
    assert (brief["edges"], brief["discoveries"], brief["edges_truncated"]) == ([], [], True)
    assert brief["tables"]["edges"] == {"rows": result.n_edges, "href": f"{url}/edges"}
    assert not answer(http.get(f"{url}/result"))["edges_truncated"]


def test_downloads_are_the_writers_files_and_the_saved_form_is_exact(http, dense, tmp_path):
    url, result = dense
    for format in ("tsv", "csv", "xlsx", "graphml", "cytoscape"):
        response = http.get(f"{url}/download", params={"format": format})
        assert response.headers["content-disposition"].startswith("attachment")
        archive = zipfile.ZipFile(io.BytesIO(response.content))
        paths = gs.io.write(result, tmp_path / format, format=format)
        assert archive.namelist() == [path.name for path in paths]
        for path in paths:
            assert path.suffix in (".json", ".xlsx") or archive.read(path.name) == path.read_bytes()
    (tmp_path / "saved.zip").write_bytes(http.get(f"{url}/download?format=saved").content)
    for name, table in gs.load(tmp_path / "saved.zip").tables.items():
        pd.testing.assert_frame_equal(table, result.tables[name], check_exact=True)


def test_logs_and_metrics(server, http, data):
    def samples():
        families = text_string_to_metric_families(http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    server.wait_until_ready()
    before = samples()
    response = http.post(AUTO, json={"data": data, **QUICK}, headers={"x-request-id": "step-7"})
    assert response.headers["x-request-id"] == "step-7"
    assert http.get("/a", headers={"x-request-id": "a b"}).headers["x-request-id"] != "a b"
    accepted = server.events("Job accepted")[-1]
    assert (accepted["job"], accepted["request_id"]) == (response.json()["job"], "step-7")
    for counted in (
        ("gpuscreen_jobs_total", "auto", "", "succeeded"),
        ("gpuscreen_request_seconds_count", "POST", "screen_auto", "200"),
    ):
        assert samples()[counted] == before.get(counted, 0) + 1
    assert samples()["gpuscreen_compute_ready", "cpu", "quick"] == 1


def test_an_estimate_is_no_job(http, data):
    jobs = answer(http.get("/v1/jobs?limit=0"))["total"]
    body = {"data": data, "calibration": "permutation", "permutations": 99}
    assert answer(http.post(f"{AUTO}/estimate", json=body))["scans"] == 100
    assert "age" in detail(http.post(f"{AUTO}/estimate", json=body | {"covariates": "age"}), 422)
    plan = {"n": 51_840, "signals": 451, "effect": 1, "capacity": 4000}
    assert (
        answer(http.get("/v1/mixture/design", params=plan)) == gs.mixture.design(**plan).to_dict()
    )
    assert answer(http.get("/v1/jobs?limit=0"))["total"] == jobs


def test_each_device_has_its_process_and_one_that_does_not_work_says_so(tmp_path):
    absent = {"CUDA_VISIBLE_DEVICES": "97,98,99"}
    settings = {"devices": "0,2", "memory_limit": "100MB", "environment": absent}
    with running_server(tmp_path / "data", **settings) as server:
        http, data = server.http, server.http.upload(planted())
        assert answer(http.get("/v1/service"))["devices"] == ["gpu 0", "gpu 2"]
        eventually(lambda: "do not work" in detail(http.get("/readyz"), 503))
        jobs = [http.submit(data, ENDLESS | {"device": "cpu"}) for _ in range(2)]
        eventually(lambda: all(http.state(job)["progress"] for job in jobs))
        assert {http.state(job)["device"] for job in jobs} == {"gpu 0", "gpu 2"}
        given = {child.environ().get("CUDA_VISIBLE_DEVICES") for child in server.children()}
        assert given >= {"97", "99"}
        http.delete(f"/v1/jobs/{jobs[0]}")
        assert http.post(AUTO, json={"data": data, **ENDLESS}).json()["code"] == "device"

        small = answer(http.post(AUTO, json={"data": data, **QUICK}))["run"]
        assert (small["device"], small["options"]["memory_limit"]) == ("cpu", None)
        many = {"data": http.upload(planted(p=2000)), "top": 10**6}
        assert "memory_limit is 100 MB" in detail(http.post(AUTO, json=many), 422)
