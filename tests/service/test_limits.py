"""Each limit, on a server whose processes are capped in memory and processor time."""

import gzip
import socket
from contextlib import ExitStack, contextmanager

import anndata
import psutil
import pytest
from scipy import sparse

from tests.support.planted import ENDLESS, QUICK, pairs_above, pairs_in, planted
from tests.support.service import ASYNC, AUTO, answer, detail, eventually, packed, running_server

DATASETS = "/v1/datasets"
JSON = {"content-type": "application/json"}
CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (200,) * 2)
resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))
runpy.run_module("gpuscreen", run_name="__main__")
"""
LIMITS = {
    "max_body_bytes": "30MB",
    "max_json_bytes": "2MB",
    "max_matrix_values": 2_000_000,
    "max_edges": 15_000_000,
    "max_work": 1e14,
    "max_memory_bytes": "700MB",
    "max_job_seconds": 6,
    "max_stall_seconds": 2,
    "max_queue": 2,
    "max_requests": 3,
    "max_storage_bytes": "40MB",
    "quick_work": 5e12,
    "quick_seconds": 0.5,
    "helpers": 1,
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped") / "data"
    few_threads = {"OPENBLAS_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    with running_server(
        folder, launcher=("-c", CAPPED), environment=few_threads, **LIMITS
    ) as server:
        yield server.wait_until_ready()
    assert "Traceback" not in server.log()


@pytest.fixture
def http(capped):
    """Afterwards the server must be as small and as able as it was."""
    yield capped.http
    for kind in ("jobs", "datasets"):
        for item in answer(capped.http.get(f"/v1/{kind}"))["items"]:
            capped.http.delete(f"/v1/{kind}/{item['id']}")
    body = {"data": capped.http.upload(planted()), **QUICK}
    assert pairs_in(answer(capped.http.post(AUTO, json=body))) == pairs_above(planted(), 0.8)
    assert psutil.Process(capped.pid).memory_info().rss < 450e6


def refused(response, status, setting):
    name = f"GPUSCREEN_{setting.upper()}"
    assert name in detail(response, status)
    assert response.json()["limit"] == name
    assert ("retry-after" in response.headers) == (status == 429)
    return True


@contextmanager
def unfinished_upload(server, length):
    """A connection on which only the headers of an upload have been sent."""
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 200) as connection:
        head = f"POST {DATASETS} HTTP/1.1\r\nHost: localhost\r\n"
        connection.sendall(
            f"{head}Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n".encode()
        )
        yield connection.makefile("rb")


def test_the_size_of_a_body(capped, http):
    with unfinished_upload(capped, 10**15) as reply:
        assert b" 413 " in reply.readline()
    megabytes = [bytes(10**6)] * 31
    assert refused(http.post(DATASETS, content=iter(megabytes)), 413, "max_body_bytes")
    assert refused(http.post(AUTO, files={"file": b"".join(megabytes)}), 413, "max_body_bytes")
    assert refused(
        http.post(AUTO, content=iter(megabytes[:3]), headers=JSON), 413, "max_json_bytes"
    )
    eventually(
        lambda: not any(p.is_file() for p in (capped.data_dir / "gpuscreen-scratch").iterdir())
    )


def test_nesting(http):
    for body in ("[" * 17, '{"a":' * 300_000):
        assert refused(http.post(AUTO, content=body, headers=JSON), 422, "max_json_depth")


def test_the_size_of_a_matrix(http, tmp_path):
    anndata.AnnData(sparse.csr_matrix((20_000, 20_000))).write_h5ad(tmp_path / "empty.h5ad")
    rows = (f"g{k}\t" + "\t".join("1" * 1000) for k in range(2001))
    text = "\n".join(["\t".join(["id", *(f"s{k}" for k in range(1000))]), *rows])
    for content in ((tmp_path / "empty.h5ad").read_bytes(), gzip.compress(text.encode(), 1)):
        assert refused(http.post(DATASETS, content=content), 413, "max_matrix_values")


def test_estimated_work_memory_and_edges(http):
    data = http.upload(planted(p=6000))
    for options, status, setting in [
        (ENDLESS, 422, "max_work"),
        ({"hub_degree": 3, "calibration": "permutation", "permutations": 10**6}, 422, "max_work"),
        ({"top": 10**7}, 413, "max_memory_bytes"),
        ({"top": 10**300}, 422, "max_edges"),
        ({"max_edges": 15_000_001}, 422, "max_edges"),
    ]:
        response = http.post(AUTO, json={"data": data, **options}, headers=ASYNC)
        assert refused(response, status, setting)


def test_memory_that_no_estimate_foresaw(capped, http):
    everything = {"data": http.upload(planted(p=6000)), **QUICK, "rho": 0, "max_edges": None}
    response = http.post(AUTO, json=everything)
    if response.json()["limit"] != "GPUSCREEN_MAX_JOB_SECONDS":  # on a very busy machine
        assert refused(response, 413, "max_memory_bytes")
    assert http.state(response.json()["job"])["status"] == "failed"


def test_the_queue_the_quick_lane_and_the_time_of_a_job(capped, http):
    data = http.upload(planted())
    slow, key = http.submit(data, ENDLESS), {"idempotency-key": "k"}
    http.wait_for_progress(slow)
    assert capped.events("Job accepted")[-1]["lane"] == "quick"
    assert answer(http.post(AUTO, json={"data": data, **QUICK}))["n_edges"]
    assert http.state(slow)["finished"] is None

    second = http.submit(data, ENDLESS, headers=key)
    assert refused(http.post(AUTO, json={"data": data, **QUICK}), 429, "max_queue")
    assert http.submit(data, ENDLESS, headers=key) == second
    http.delete(f"/v1/jobs/{second}")
    capped.ended(slow)
    assert refused(http.get(f"/v1/jobs/{slow}/result"), 422, "max_job_seconds")


def test_uploads_that_stall(capped, http):
    with ExitStack() as stack:
        replies = [stack.enter_context(unfinished_upload(capped, 9)) for _ in range(3)]
        assert all(b" 100 " in reply.readline() + reply.readline() for reply in replies)
        assert refused(http.post(DATASETS), 429, "max_requests")
        assert all(b" 408 " in reply.readline() for reply in replies)


def test_open_connections_leave_files_for_the_work(capped, http):
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port)))
        eventually(lambda: psutil.Process(capped.pid).num_fds() >= 100)
        assert answer(http.post(AUTO, json={"data": http.upload(planted()), **QUICK}))["n_edges"]


def test_storage(capped, http):
    first = http.upload(planted(1, 1000, 1800))
    content = packed(planted(2, 1000, 1800))
    for sent in (content, iter([content])):
        assert refused(http.post(DATASETS, content=sent), 413, "max_storage_bytes")
    assert http.delete(f"{DATASETS}/{first['dataset']}").status_code == 204
    assert http.post(DATASETS, content=content).status_code == 201


def test_a_bomb_and_a_form_of_many_fields(http):
    bomb = gzip.compress(b"0\t" * (1 << 23), 9) * 600
    assert "limit" in detail(http.post(DATASETS, content=bomb), 422)
    fields = {"covariates": ["a"] * 10_001}
    assert "10000" in detail(http.post(AUTO, data=fields, files={"file": b"1"}), 400)
