"""Accepted work outlasts kill -9, on SQLite and on PostgreSQL.

GPUSCREEN_TEST_KILLS sets how often the server is killed, and how often a compute process.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.planted import ENDLESS, QUICK, pairs_above, pairs_in, planted
from tests.support.programs import free_port
from tests.support.service import AUTO, Server, answer, detail, eventually, running_server

# Each permutes, so that a job is usually under way. The second is too large for the quick lane.
CUTS = [{"rho": 0.8, "calibration": "permutation", "permutations": count} for count in (99, 400)]


class Postgres:
    """A cluster of its own, on a free loopback port."""

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._port = free_port()
        self.url = f"postgresql://tester:sesame@127.0.0.1:{self._port}/postgres"
        self._run("initdb", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "cluster", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "-l", self._folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")


@pytest.fixture(scope="module")
def postgres():
    on_path = filter(None, [shutil.which("initdb")])
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *map(Path, on_path)]
    if not found:
        pytest.skip("PostgreSQL is not installed (on Debian: apt install postgresql)")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        cluster = Postgres(found[0].parent, Path(folder))
        cluster.start()
        yield cluster
        cluster.stop()


class Pipeline(threading.Thread):
    """Uploads and submits until it is stopped, and notes what the server accepted."""

    def __init__(self):
        super().__init__(daemon=True)
        self.server = None
        self.stopped = threading.Event()
        self.datasets, self.jobs, self.faults = {}, {}, []

    def run(self):
        for seed in itertools.count():
            while not self.stopped.is_set() and not self._accepted(seed):
                time.sleep(0.1)
            if self.stopped.wait(0.3):  # Any faster, and a busy machine falls far behind.
                return

    def _accepted(self, seed):
        http = self.server.http
        try:
            data = http.upload(planted(seed))
            self.datasets[data["dataset"]] = seed
            key = {"idempotency-key": str(seed)}
            self.jobs[http.submit(data, CUTS[seed % 2], headers=key)] = seed
        except httpx.TransportError:
            return False
        except Exception as error:
            self.faults.append(error)
        return True


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_kill_at_random_moments(request, tmp_path, database):
    kills = int(os.environ.get("GPUSCREEN_TEST_KILLS", 2 if database == "sqlite" else 1))
    settings = {"quick_work": 1e9}
    if database == "postgres":
        settings["database_url"] = request.getfixturevalue("postgres").url
    chance, pipeline = random.Random(database), Pipeline()
    server = pipeline.server = Server(tmp_path / "data", **settings)
    pipeline.start()
    try:
        for kill in range(kills):
            if kill % 4 != 1:  # otherwise while it starts
                accepted = len(pipeline.jobs)
                eventually(lambda count=accepted: len(pipeline.jobs) > count)
                victim = server.compute_pid(chance.choice(["quick", "main"]))
            else:
                victim = min(child.pid for child in eventually(server.children))
            time.sleep(chance.uniform(0, 0.5))
            os.kill(victim, signal.SIGKILL)
            time.sleep(chance.uniform(0, 1))
            server.kill()
            assert "Traceback" not in server.log()
            server = pipeline.server = Server(tmp_path / "data", **settings)
        eventually(lambda: len(pipeline.jobs) > kills)
        pipeline.stopped.set()
        pipeline.join()
        assert not pipeline.faults

        endings = Counter()
        for job, seed in pipeline.jobs.items():
            ended = server.ended(job)
            endings[ended["error"]["detail"] if ended["error"] else "right"] += 1
            if ended["error"]:
                assert (ended["error"]["code"], "died" in ended["error"]["detail"]) == (
                    "crash",
                    True,
                )
            else:
                result = answer(server.http.get(f"/v1/jobs/{job}/result"))
                assert pairs_in(result) == pairs_above(planted(seed), 0.8)
        print(f"{len(pipeline.datasets)} datasets; jobs: {dict(endings)}")
        assert endings["right"] >= len(pipeline.jobs) - kills
        # The last request may have been accepted unheard. A repeated one made no second job.
        assert answer(server.http.get("/v1/jobs?limit=0"))["total"] - len(pipeline.jobs) in (0, 1)
        for dataset, seed in pipeline.datasets.items():
            result = answer(server.http.post(AUTO, json={"data": {"dataset": dataset}, **QUICK}))
            assert pairs_in(result) == pairs_above(planted(seed), 0.8)
        assert (tmp_path / "data" / "queue.sqlite").exists() == (database == "sqlite")
    finally:
        pipeline.stopped.set()
        server.stop()


def test_jobs_outlast_an_outage_of_postgres_and_then_of_the_server(postgres, tmp_path):
    settings = {"database_url": postgres.url, "quick_work": 0}
    with running_server(tmp_path / "data", **settings) as server:
        http, data = server.http, server.wait_until_ready().http.upload(planted())
        postgres.stop()
        try:
            running, waiting = http.submit(data, ENDLESS), http.submit(data, QUICK)
            eventually(lambda: "database does not answer" in http.get("/readyz").text)
            assert http.state(running)["status"] == "queued"
        finally:
            postgres.start()
        http.wait_for_progress(running)
        server.kill()
    assert "sesame" not in server.log()

    with running_server(tmp_path / "data", **settings) as server:
        for job, interruptions in ((running, 1), (waiting, 0)):
            record = server.data_dir / "users" / "default" / "jobs" / f"{job}.json"
            assert json.loads(record.read_text())["interruptions"] == interruptions
        server.http.wait_for_progress(running)
        server.http.delete(f"/v1/jobs/{running}")
        assert server.ended(waiting)["status"] == "succeeded"


def test_a_compute_process_that_dies_fails_one_job(server):
    http, data = server.http, server.http.upload(planted())
    victim = server.compute_pid("main")
    doomed, following = http.submit(data, ENDLESS), http.submit(data, ENDLESS)
    http.wait_for_progress(doomed)
    os.kill(victim, signal.SIGSEGV)
    assert server.ended(doomed)["status"] == "failed"
    assert "Segmentation fault" in detail(http.get(f"/v1/jobs/{doomed}/result"), 500)
    assert "being loaded" in detail(http.get("/readyz"), 503)
    http.wait_for_progress(following)

    # One that hangs is replaced when its job is cancelled.
    hung = server.compute_pid("main")
    os.kill(hung, signal.SIGSTOP)
    http.delete(f"/v1/jobs/{following}")
    eventually(lambda: not psutil.pid_exists(hung))


def test_a_reader_that_hangs_or_dies_refuses_one_upload(tmp_path):
    with running_server(tmp_path / "data", helpers=1, max_request_seconds=2) as server:
        computing = {server.compute_pid(lane) for lane in ("quick", "main")}

        def stop_helpers(seed):
            """Once the reader is known to have started."""
            server.http.upload(planted(seed))
            helpers = [child for child in server.children() if child.pid not in computing]
            for helper in helpers:
                helper.suspend()
            return helpers

        def post():
            return server.http.post("/v1/datasets", content=b"id\ta\tb\tc\nA\t1\t2\t4\n")

        stop_helpers(0)
        assert "GPUSCREEN_MAX_REQUEST_SECONDS" in detail(post(), 422)
        threading.Timer(1, lambda all: [one.kill() for one in all], [stop_helpers(1)]).start()
        assert "died" in detail(post(), 422)
        assert server.http.upload(planted(2))


def test_uploads_that_outlast_the_shutdown_are_told_to_try_again(tmp_path):
    with running_server(tmp_path / "data", helpers=1) as server:
        computing = {server.compute_pid(lane) for lane in ("quick", "main")}
        server.http.upload(planted())
        for helper in (child for child in server.children() if child.pid not in computing):
            helper.suspend()
        table = b"id\ta\tb\tc\nA\t1\t2\t4\n"
        # One is still being sent, and the other is being parsed.
        uploads = [HTTPConnection("127.0.0.1", server.http.base_url.port) for _ in range(2)]
        for upload, length in zip(uploads, (999, len(table)), strict=True):
            upload.request("POST", "/v1/datasets", table, {"Content-Length": length})
        server.http.get("/healthz")
        server.process.terminate()
        for upload in uploads:
            response = upload.getresponse()
            assert (response.status, response.getheader("Retry-After")) == (503, "5")
            assert "stopping" in json.load(response)["detail"]
        assert server.process.wait(60) == 0
    assert "Traceback" not in server.log()
