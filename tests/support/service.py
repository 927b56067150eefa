"""Real server processes for tests and benchmarks."""

import io
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

import gpuscreen as gs
from tests import ROOT

PATIENCE = 180  # seconds; kernels may have to be compiled
AUTO = "/v1/screens/auto"
ASYNC = {"prefer": "respond-async"}


def packed(value):
    gs.io.pack(value, stream := io.BytesIO())
    return stream.getvalue()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def detail(response, status):
    """The message of a problem document."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() >= {"type", "title", "status", "detail", "code"}
    assert response.json()["status"] == status
    return response.json()["detail"]


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


class Http(httpx.Client):
    """A client with the requests that most tests make."""

    def upload(self, value, **query):
        """The reference to a stored matrix, as a request takes it."""
        response = self.post("/v1/datasets", content=packed(value), params=query)
        assert response.status_code in (200, 201), response.text
        return {"dataset": response.json()["id"]}

    def submit(self, data, options, path=AUTO, headers=()):
        """The id of a new job."""
        response = self.post(path, json={"data": data, **options}, headers=ASYNC | dict(headers))
        return answer(response, 202)["id"]

    def state(self, job):
        return answer(self.get(f"/v1/jobs/{job}"))

    def wait_for_progress(self, job):
        return eventually(lambda: self.state(job)["progress"])


class Server:
    """`gpuscreen serve` on a free port. `http` sends the key given as `api_key`, if any."""

    def __init__(self, data_dir, *, launcher=("-m", "gpuscreen"), environment=(), **settings):
        self.data_dir = Path(data_dir)
        self.log_file = self.data_dir.with_name(f"{self.data_dir.name}-{time.time_ns()}.log")
        settings = {"data_dir": data_dir, "port": 0, "shutdown_seconds": 0} | settings
        variables = (
            {name: v for name, v in os.environ.items() if not name.startswith("GPUSCREEN_")}
            | {"PYTHONDONTWRITEBYTECODE": ""}  # or each of its processes compiles the package
            | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "api")])}
            | {f"GPUSCREEN_{name.upper()}": str(value) for name, value in settings.items()}
            | dict(environment)
        )
        with self.log_file.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, *launcher, "serve"], env=variables, stdout=output, stderr=output
            )
        self.pid = self.process.pid
        self.url = f"http://127.0.0.1:{eventually(self._port)}"
        self.http = self.client(settings.get("api_key"))

    def _port(self):
        assert self.process.poll() is None, self.log()
        return (found := re.search(r"Serving http://\S+?:(\d+)", self.log())) and found[1]

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return Http(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)

    def log(self):
        return self.log_file.read_text()

    def events(self, name):
        """The log's entries of one kind."""
        lines = (json.loads(line) for line in self.log().splitlines() if line.endswith("}"))
        return [line for line in lines if line["event"] == name]

    def children(self):
        return psutil.Process(self.pid).children()

    def wait_until_ready(self):
        eventually(lambda: self.http.get("/readyz").status_code == 200)
        return self

    def ended(self, job, http=None):
        waited = (http or self.http).get(f"/v1/jobs/{job}", headers={"prefer": "wait=170"})
        assert answer(waited)["finished"]
        return waited.json()

    def compute_pid(self, lane):
        """That of the lane's process, once it is warm."""
        ready = self.wait_until_ready().events("Compute process ready")
        return [entry["pid"] for entry in ready if entry["lane"] == lane][-1]

    def kill(self):
        """As kill -9. Its children must end by themselves."""
        children = self.children()
        self.process.kill()
        self.process.wait()
        eventually(lambda: not any(map(_is_alive, children)))

    def stop(self):
        self.http.close()
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def running_server(data_dir, **settings):
    server = Server(data_dir, **settings)
    try:
        yield server
    finally:
        server.stop()
