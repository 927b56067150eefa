"""`gs.Client` and --server behind a proxy that loses answers, and when they are interrupted."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.client import Client, ServiceError
from tests import ROOT

KEY = "a-key-that-must-not-be-shown"
X = np.random.default_rng(1).normal(size=(12, 50))
QUICK = {"rho": 0.6, "calibration": "theory"}
LONG = {"calibration": "permutation", "permutations": 1_000_000}
WIDE = np.random.default_rng(2).normal(size=(20, 4_000))


class Relay(BaseHTTPRequestHandler):
    """Passes a request on. The proxy's `fault` may lose, cut or replace the answer."""

    def relay(self):
        proxy, request = self.server, f"{self.command} {self.path}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.seen.append((request, self.headers, len(body)))
        answer = proxy.http.request(
            self.command, self.path, content=body, headers=list(self.headers.items())
        )
        fault = proxy.fault(request, len(body))
        if fault == "lose":
            return
        answer = fault if isinstance(fault, httpx.Response) else answer
        self.send_response(answer.status_code)
        for name in {"content-type", "location", "retry-after"} & set(answer.headers):
            self.send_header(name, answer.headers[name])
        self.send_header("Content-Length", str(len(answer.content)))
        self.end_headers()
        self.wfile.write(answer.content[:-1] if fault == "cut" else answer.content)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(server):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy,
        httpx.Client(base_url=server.url, timeout=120) as proxy.http,
    ):
        proxy.url, proxy.seen = f"http://127.0.0.1:{proxy.server_port}", []
        proxy.fault = lambda request, size: None
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def new_jobs(server):
    """Lists the jobs made since the test began, as the server itself tells of them."""
    with Client(server.url) as direct:
        before = {job.id for job in direct.jobs()}

        def listed():
            return [job for job in direct.jobs() if job.id not in before]

        yield listed
        for job in listed():
            job.cancel()


def first_time(fault):
    tries = Counter()

    def choose(*request):
        tries[request] += 1
        return fault if tries[request] == 1 else None

    return choose


@pytest.mark.parametrize("fault", ["lose", "cut", httpx.Response(502, text="<html>")])
def test_every_answer_fails_once_and_the_job_runs_once(proxy, new_jobs, fault):
    proxy.fault = first_time(fault)
    values = X + np.frombuffer(str(fault).encode()[:1], np.uint8)  # new to the server
    client = Client(proxy.url)
    result = client.auto(values, **QUICK)

    assert result.edges.equals(gs.auto(values, **QUICK).edges)
    assert [job.status for job in new_jobs()] == ["succeeded"]
    assert sum(request == "POST /v1/screens/auto" for request, _, _ in proxy.seen) == 2
    assert sum(size > X.nbytes for _, _, size in proxy.seen) == 1  # The matrix went once.
    client.job(new_jobs()[0].id).delete()
    assert not new_jobs()


def test_the_same_call_again_is_a_new_job_but_no_new_upload(proxy, new_jobs):
    client = Client(proxy.url)
    client.auto(X, **QUICK)
    proxy.seen.clear()
    client.auto(X, **QUICK)
    assert len(new_jobs()) == 2
    assert max(size for _, _, size in proxy.seen) < X.nbytes


def test_a_full_queue_is_waited_for_as_long_as_it_asks(proxy, monkeypatch):
    proxy.fault = first_time(httpx.Response(429, headers={"Retry-After": "17"}))
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    assert Client(proxy.url).service()["version"] == gs.__version__
    assert pauses == [17]


def test_losing_the_service_names_the_job_and_leaves_it(proxy, new_jobs):
    proxy.fault = lambda request, _: "lose" if request.startswith("GET /v1/jobs/") else None
    with pytest.raises(ServiceError, match="did not answer") as failure:
        Client(proxy.url, patience=0).auto(WIDE, progress=lambda *_: None, **LONG)
    (job,) = new_jobs()
    assert (failure.value.job, job.done) == (job.id, False)
    with pytest.raises(TimeoutError, match=job.id):
        job.result(timeout=0)
    with pytest.raises(ServiceError) as failure:
        job.cancel().result()
    assert failure.value.code == "cancelled"


def test_progress_that_raises_cancels(server, new_jobs):
    def impatient(done, total):
        assert 0 <= done <= total
        if done:
            raise StopIteration

    with pytest.raises(StopIteration):
        Client(server.url).auto(WIDE, progress=impatient, **LONG)
    assert [job.status for job in new_jobs()] == ["cancelled"]


@pytest.mark.parametrize(
    ("stop", "told_of_job", "status"), [(signal.SIGINT, False, 130), (signal.SIGTERM, True, 143)]
)
def test_stopping_the_command_cancels_its_job(proxy, new_jobs, tmp_path, stop, told_of_job, status):
    np.save(file := tmp_path / "wide.npy", WIDE)
    flags = [f"--{name}={value}" for name, value in LONG.items()]
    stopper = threading.Timer(0.3 * told_of_job, lambda: command.send_signal(stop))

    def interrupt(request, _):
        if request != "POST /v1/screens/auto" or stopper.ident:
            return None
        stopper.start()
        if told_of_job:
            return None
        stopper.join()
        return "lose"

    proxy.fault = interrupt
    command = subprocess.Popen(
        [sys.executable, "-m", "gpuscreen", "auto", file, "--server", proxy.url, *flags],
        cwd=ROOT,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # ignored under nohup
    )
    assert (command.communicate(timeout=120)[1], command.returncode) == (b"", status)
    assert [job.status for job in new_jobs()] == ["cancelled"]


def test_the_key_is_not_taken_along_a_redirect(proxy, monkeypatch):
    elsewhere = proxy.url.replace("127.0.0.1", "localhost")
    proxy.fault = lambda *_: httpx.Response(307, headers={"Location": f"{elsewhere}/v1/service"})
    monkeypatch.setenv("GPUSCREEN_API_KEY", f"{KEY}\n")
    with pytest.raises(ServiceError, match="redirects are not followed"):
        Client(proxy.url).service()
    assert [headers["Authorization"] for _, headers, _ in proxy.seen] == [f"Bearer {KEY}"]


def test_loopback_does_not_go_through_the_sites_proxy(server, proxy, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", proxy.url)
    assert Client(server.url, KEY).service()["version"] == gs.__version__
    assert not proxy.seen


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("{}", f"{KEY}\r\nX-More: 1"),
        ("{}", f"é{KEY}"),
        ("{}/?key=" + KEY, None),
        (f"http://me:{KEY}@localhost:0", None),
        (KEY, None),
        ("", None),
    ],
)
def test_a_misplaced_key_is_refused_and_not_shown(proxy, url, key):
    with pytest.raises(gs.InputError) as refusal:
        Client(url.format(proxy.url), key)
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("lose", "did not answer"),
        (httpx.Response(200, text="<html>"), "did not answer with JSON"),
        (httpx.Response(413, text="<html>"), "proxy"),
        (
            httpx.Response(
                401,
                text=json.dumps({"detail": "No key."}),
                headers={"Content-Type": "application/problem+json"},
            ),
            "Set GPUSCREEN_API_KEY",
        ),
    ],
)
def test_a_failure_of_the_service_exits_3_with_one_line(proxy, capsys, answer, message):
    proxy.fault = lambda *_: answer
    assert main(["doctor", "--server", proxy.url, "--patience", "0"]) == 3
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert len(proxy.seen) == 1
