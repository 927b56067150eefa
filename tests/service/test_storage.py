"""The data directory over time: restarts, newer versions, a full disk and a retention.

Run this file to write a data directory for the current format to a new folder.
"""

import json
import os
import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from gpuscreen.errors import InputError
from gpuscreen_api.failures import Failure
from gpuscreen_api.jobs.lifecycle import MOST_INTERRUPTIONS
from gpuscreen_api.jobs.queue import _discard_if_damaged
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.folder import DataFolder
from tests import ROOT, STORED
from tests.support.planted import ENDLESS, QUICK, pairs_above, pairs_in, planted
from tests.support.service import AUTO, Server, answer, detail, eventually, running_server

VERSION_1 = STORED / "data_dir_v1"
SMALL = planted(n=12, p=30)
NEWER = """
import runpy, gpuscreen.version
gpuscreen.version.__version__ = "99.0"
runpy.run_module("gpuscreen", run_name="__main__")
"""


def write_data_dir(folder):
    """Two datasets, and a job in each state, as a killed server leaves them."""
    server = Server(folder, quick_work=0)
    rows = zip(SMALL.variables, SMALL.values.T.tolist(), strict=True)
    lines = [["id", *SMALL.samples], *([name, *row] for name, row in rows)]
    sheet = ["sample,arm", *(f"{name},{k % 2}" for k, name in enumerate(SMALL.samples))]
    files = {
        "file": ("simulated.tsv", "\n".join("\t".join(map(str, line)) for line in lines)),
        "sample_sheet": ("samples.csv", "\n".join(sheet)),
    }
    data = {"dataset": server.http.post("/v1/datasets", files=files).json()["id"]}
    server.ended(server.http.submit(data, QUICK))
    server.http.post("/v1/mixture/discover", json={"p": [1e-6, 0.5, 0.9], "ids": [*"abc"]})
    server.ended(server.http.submit(data, {"covariates": "absent"}))
    blocker = server.http.submit(data, ENDLESS)
    server.http.wait_for_progress(blocker)
    for key in ("first", "second"):
        server.http.submit(data, QUICK, headers={"idempotency-key": key})
    psutil.Process(server.compute_pid("main")).suspend()
    server.http.post(f"/v1/jobs/{blocker}/cancel")
    time.sleep(0.3)
    for child in server.children():
        child.kill()
    server.kill()
    with closing(sqlite3.connect(folder / "queue.sqlite")) as queue:
        queue.executescript("PRAGMA journal_mode=DELETE; PRAGMA page_size=512; VACUUM")
    shutil.rmtree(folder / "gpuscreen-scratch")
    (folder / "server.lock").unlink(missing_ok=True)
    server.log_file.unlink()


def right(http, job, matrix):
    return pairs_in(answer(http.get(f"/v1/jobs/{job}/result"))) == pairs_above(matrix, 0.8)


def check_version_1(server):
    """The directory has opened, and its queued jobs run."""
    http = server.http
    jobs = [server.ended(job["id"]) for job in answer(http.get("/v1/jobs"))["items"]][::-1]
    done, scores, failed, cancelled, first, second = jobs
    assert all(right(http, job["id"], SMALL) for job in (done, first, second))
    assert "absent" in failed["error"]["detail"]
    assert cancelled["status"] == "cancelled"
    assert answer(http.get(f"/v1/jobs/{scores['id']}/result"))["selected"] == [0]
    assert http.get(f"/v1/jobs/{done['id']}/report").status_code == 200
    table, matrix = answer(http.get("/v1/datasets"))["items"]
    assert (table["holds"], matrix["sample_info"]["arm"]) == ("table", {"0": 6, "1": 6})
    uploads = answer(http.get("/v1/uploads"))["items"]
    assert [each["current"] for each in uploads] == [[table], [matrix]]
    assert answer(http.get(f"/v1/datasets/{matrix['id']}/samples/overview"))["n"] == 12
    data = {"dataset": matrix["id"]}
    assert http.submit(data, QUICK, headers={"idempotency-key": "first"}) == first["id"]
    again = {
        "digest": matrix["digest"],
        "sample_sheet_digest": matrix["sample_sheet"]["digest"],
    }
    assert answer(http.post("/v1/datasets", params=again)) == matrix


@pytest.fixture
def old(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "data")
    with running_server(folder, quick_work=0, shutdown_seconds=0.3) as server:
        yield server


def test_each_version_finishes_what_the_one_before_left(old, tmp_path):
    check_version_1(old)
    data = old.http.upload(planted())
    running = old.http.submit(data, ENDLESS)
    old.http.wait_for_progress(running)
    queued = [old.http.submit(data, QUICK) for _ in range(3)]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(old.client().post, AUTO, json={"data": data, **QUICK})
        eventually(lambda: len(old.events("Job accepted")) == 5)
        children = old.children()
        assert old.stop() == 0
    assert "stopping" in detail(waiting.result(), 503)
    assert not any(child.is_running() for child in children)
    assert not any(path.is_file() for path in (old.data_dir / "gpuscreen-scratch").iterdir())

    # DBOS would tell versions apart by the text of the workflow, so that differs too.
    package = shutil.copytree(ROOT / "api" / "gpuscreen_api", tmp_path / "new" / "gpuscreen_api")
    source = (package / "jobs" / "queue.py").read_text()
    assert " run(ticket)" in source
    changed = source.replace(" run(ticket)", " log.info('Newer'); run(ticket)")
    (package / "jobs" / "queue.py").write_text(changed)
    path = {"PYTHONPATH": os.pathsep.join([str(package.parent), str(ROOT)])}
    with running_server(tmp_path / "data", launcher=("-c", NEWER), environment=path) as new:
        assert answer(new.http.get("/healthz"))["version"] == "99.0"
        assert new.http.state(running)["finished"] is None
        new.http.post(f"/v1/jobs/{running}/cancel")
        for job in [*queued, waiting.result().json()["job"]]:
            new.ended(job)
            assert right(new.http, job, planted())
        assert new.events("Newer")


@pytest.mark.parametrize(
    "damage", ["lost", "overwritten", "UPDATE workflow_status SET status = 'SUCCESS'"]
)
def test_the_queue_is_rebuilt_from_the_records(tmp_path, damage):
    folder = shutil.copytree(VERSION_1, tmp_path / "data")
    if damage == "lost":
        (folder / "queue.sqlite").unlink()
    elif damage == "overwritten":
        content = (folder / "queue.sqlite").read_bytes()
        (folder / "queue.sqlite").write_bytes(content[:4096].ljust(len(content), b"?"))
    else:
        with closing(sqlite3.connect(folder / "queue.sqlite")) as queue, queue:
            assert queue.execute(damage).rowcount
    with running_server(folder) as server:
        jobs = answer(server.http.get("/v1/jobs?limit=2"))["items"]
        second, first = (server.ended(job["id"]) for job in jobs)
        assert (first["status"], second["status"]) == ("succeeded", "succeeded")
        assert first["finished"] < second["started"]


def test_only_a_damaged_queue_is_discarded(tmp_path):
    file, whole = tmp_path / "queue.sqlite", (VERSION_1 / "queue.sqlite").read_bytes()
    for content in (whole, b"junk" * 999, whole[: len(whole) // 2], whole[:-512] + bytes(512)):
        file.write_bytes(content)
        _discard_if_damaged(file)
        assert file.exists() == (content == whole)


def test_damage_retention_and_a_job_that_keeps_killing_the_server(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "data")
    user = folder / "users" / "default"
    records = {path: json.loads(path.read_text()) for path in (user / "jobs").iterdir()}
    by_age = sorted(records, key=lambda path: records[path]["job"]["created"])
    old, damaged, _, _, doomed, queued = by_age
    for path in by_age[:4]:
        records[path]["job"]["finished"] = (
            "2001-01-01T00:00:00Z" if path == old else "2999-01-01T00:00:00Z"
        )
        path.write_text("{" if path == damaged else json.dumps(records[path]))
    for path in [*(user / "datasets").iterdir(), *(user / "uploads").iterdir()]:
        os.utime(path, (0, 0))
    # One was running when the server last died, and the other was next in line each time.
    for path in (doomed, queued):
        path.write_text(json.dumps(records[path] | {"interruptions": MOST_INTERRUPTIONS - 1}))
    (folder / "gpuscreen-scratch").mkdir()
    (folder / "gpuscreen-scratch" / records[doomed]["ticket"]).touch()
    with closing(sqlite3.connect(folder / "queue.sqlite")) as queue, queue:
        assert queue.execute("UPDATE workflow_status SET recovery_attempts = 999").rowcount

    with running_server(folder, retention_days=30) as server:
        assert f"died {MOST_INTERRUPTIONS} times" in server.ended(doomed.stem)["error"]["detail"]
        server.ended(queued.stem)
        assert right(server.http, queued.stem, SMALL)
        assert detail(server.http.get(f"/v1/jobs/{old.stem}"), 404)
        assert [d["holds"] for d in answer(server.http.get("/v1/datasets"))["items"]] == ["matrix"]
        with pytest.raises(InputError, match="Another server"):
            DataFolder(Settings(data_dir=folder))
    assert {path.stem for path in (user / "results").iterdir()} == {damaged.stem, queued.stem}
    assert (damaged.read_text(), len(list((user / "uploads").iterdir()))) == ("{", 2)


def test_writes_that_fail_refuse_new_work_and_harm_nothing(server):
    """A limit on the size of files stands in for a full disk."""
    http, data = server.http, server.http.upload(planted())
    done = answer(http.post(AUTO, json={"data": data, **QUICK}))["job"]
    stored = answer(http.get("/v1/service"))["storage_bytes"]
    processes = [psutil.Process(server.pid), psutil.Process(server.compute_pid("quick"))]
    unlimited = processes[0].rlimit(psutil.RLIMIT_FSIZE)
    try:
        for process in processes:
            process.rlimit(
                psutil.RLIMIT_FSIZE, (20 << 20 if process is processes[0] else 9999, unlimited[1])
            )
        assert "disk is full" in detail(http.post("/v1/datasets", content=bytes(21 << 20)), 507)
        assert answer(http.get("/v1/service"))["storage_bytes"] == stored
        failed = http.post(AUTO, json={"data": data, **QUICK, "rho": 0.3})
        assert "disk is full" in detail(failed, 507)
        assert right(http, done, planted())
    finally:
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    assert right(http, answer(http.post(AUTO, json={"data": data, **QUICK}))["job"], planted())
    assert not any(path.is_file() for path in (server.data_dir / "gpuscreen-scratch").iterdir())


def test_a_reserve_of_the_disk_is_kept(tmp_path):
    folder = DataFolder(Settings(data_dir=tmp_path, max_storage_bytes="1EB"))
    folder.check_room("default")
    with pytest.raises(Failure, match="GPUSCREEN_MIN_FREE_BYTES"):
        folder.check_room("default", coming=folder.free_bytes())


@pytest.mark.parametrize(
    ("marker", "message"),
    [('{"format": "gpuscreen data", "version": 2, "id": "a"}', "Upgrade"), ("[]", "damaged")],
)
def test_a_directory_in_another_format_is_left_alone(tmp_path, marker, message):
    (tmp_path / "format.json").write_text(marker)
    with pytest.raises(InputError, match=message):
        DataFolder(Settings(data_dir=tmp_path))
    assert {path.name for path in tmp_path.iterdir()} <= {"format.json", "server.lock"}


if __name__ == "__main__":
    write_data_dir(Path(sys.argv[1]).resolve())
