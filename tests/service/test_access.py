"""Who may ask, and what each may see."""

import os
import re
import socket
import stat
import struct
import sys
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient

from gpuscreen.errors import InputError
from gpuscreen_api.app import create_app
from gpuscreen_api.peers import can_tell_users, is_own_user
from gpuscreen_api.server import _default_data_dir, _show_link, _stored_key
from gpuscreen_api.settings import Settings, load_settings
from gpuscreen_api.storage.folder import DataFolder
from tests.support.planted import ENDLESS, QUICK, planted
from tests.support.service import AUTO, answer, detail, eventually, packed, running_server

THEORY = "/v1/theory/threshold?n=20&p=500"
LAB = "https://lab.example"
OTHER_USER = 54_321
SECRETS = dict.fromkeys(["PGPASSWORD", "LAB_TOKEN", "NVIDIA_API_KEY", "LD_API_KEY"], "sesame")
NEEDED = {"OMP_NUM_THREADS": "1", "CUDA_CACHE_DISABLE": "1"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("keyed") / "data", "alice=sesame-a, bob=sesame-b"
    settings = {"api_keys": keys, "cors_origins": LAB, "log_level": "debug"}
    with running_server(folder, environment=SECRETS | NEEDED, **settings) as server:
        server.alice, server.bob = server.client("sesame-a"), server.client("sesame-b")
        yield server
    assert "sesame" not in server.log()
    assert not any(b"sesame" in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def routes(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return [(method, path) for path, operations in paths.items() for method in operations]


def unstarted(base_url="http://localhost", **settings):
    """The app in this process, with no service behind it: enough to reach the guard."""
    return TestClient(create_app(Settings(**settings)), base_url=base_url)


def test_every_route_but_the_probes_needs_a_key(keyed):
    closed = [(method, path) for method, path in routes(keyed) if not path.endswith("z")]
    assert len(closed) > 35
    for method, path in [*closed, ("get", "/absent"), ("get", "/assets")]:
        for offered in (None, b"sesame-a", b"Basic sesame-a", b"Bearer sesame-", b"Bearer \xff"):
            headers = {"authorization": offered} if offered else {}
            response = keyed.http.request(method, path, headers=headers)
            assert "Bearer KEY" in detail(response, 401)
            assert response.headers["www-authenticate"] == "Bearer"
    right = {"authorization": "bearer sesame-a", "host": "node.example"}
    assert answer(keyed.http.get("/v1/service", headers=right))["user"] == "alice"
    assert [keyed.http.get(path).status_code for path in ("/healthz", "/docs", "/")] == [200] * 3


def test_no_route_shows_or_changes_what_another_key_stored(keyed):
    alice, bob = keyed.alice, keyed.bob
    data, key = alice.upload(planted()), {"idempotency-key": "same"}
    dataset, job = data["dataset"], alice.submit(data, QUICK, headers=key)
    assert keyed.ended(job, alice)["status"] == "succeeded"

    with_id = [(method, path) for method, path in routes(keyed) if "{id}" in path]
    assert len(with_id) >= 12
    for method, path in with_id:
        id = dataset if "datasets" in path else job
        url = path.format(id=id, other=job, table="edges", name="hubs")
        url += "?index=0" if path.endswith("partners") else ""
        assert "There is no" in detail(bob.request(method, url), 404)
        if method != "delete":
            assert alice.request(method, url).status_code == 200
    for method, path in routes(keyed):
        if method == "post" and re.fullmatch("/v1/(screens|mixture|uscores).*(?<!design)", path):
            body = {"a" if "cross" in path else "data": data}
            assert "no dataset" in detail(bob.post(path, json=body), 404)
    digest = answer(alice.get(f"/v1/datasets/{dataset}"))["digest"]
    assert "no upload" in detail(bob.post("/v1/datasets", params={"digest": digest}), 404)
    assert [answer(bob.get(f"/v1/{all}"))["total"] for all in ("jobs", "datasets")] == [0, 0]
    assert answer(bob.get("/v1/service"))["storage_bytes"] == 0
    assert answer(bob.get("/v1/uploads"))["total"] == 0
    for method in ("get", "delete"):
        assert "no upload" in detail(bob.request(method, f"/v1/uploads/{digest}"), 404)
    assert not re.search(f"alice|{job}|{dataset}", bob.get("/metrics").text)

    # The same content and the same Idempotency-Key are his own, and say nothing of hers.
    assert bob.post("/v1/datasets", content=packed(planted())).status_code == 201
    his = bob.submit(data, QUICK, headers=key)
    assert his != job
    keyed.ended(his, bob)
    assert "There is no" in detail(bob.get(f"/v1/jobs/{his}/comparison/{job}"), 404)
    assert bob.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert alice.post(AUTO, json={"data": data, **QUICK}).status_code == 200


def test_users_take_turns(keyed):
    alice, bob = keyed.alice, keyed.bob
    hers = [alice.submit(alice.upload(planted()), ENDLESS) for _ in range(2)]
    eventually(lambda: alice.state(hers[0])["progress"])
    hers += [alice.submit(alice.upload(planted()), ENDLESS) for _ in range(3)]
    his = bob.submit(data := bob.upload(planted()), ENDLESS)
    for job in hers[:2]:
        eventually(
            lambda job=job: "running" in (alice.state(job)["status"], bob.state(his)["status"])
        )
        alice.post(f"/v1/jobs/{job}/cancel")
    eventually(lambda: bob.state(his)["status"] == "running" or alice.state(hers[2])["started"])
    assert [alice.state(job)["status"] for job in hers[2:]] == ["queued"] * 3
    for http, job in [*((alice, job) for job in hers), (bob, his)]:
        http.delete(f"/v1/jobs/{job}")
    bob.delete(f"/v1/datasets/{data['dataset']}")


def test_only_the_origins_named_get_cors(keyed):
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,prefer,idempotency-key",
    }
    allowed = "access-control-allow-origin"
    assert keyed.http.options(AUTO, headers=asking | {"origin": LAB}).headers[allowed] == LAB
    assert keyed.http.get(THEORY, headers={"origin": LAB}).headers[allowed] == LAB  # a 401, too
    other = {"origin": "https://other.example"}
    assert allowed not in keyed.http.options(AUTO, headers=asking | other).headers
    assert allowed not in keyed.alice.get(THEORY, headers=other).headers


@pytest.mark.parametrize(
    ("settings", "status"), [({"api_key": "k"}, 401), ({"max_body_bytes": 9}, 413)]
)
def test_a_refused_body_is_never_read(settings, status):
    def body():
        pytest.fail("the body was read")
        yield b""

    response = unstarted(**settings).post(AUTO, content=body(), headers={"content-length": "99"})
    assert detail(response, status)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "127.0.0.1:8000"}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ({"host": "site.example"}, 403),
        ({"host": "localhost.site.example"}, 403),
        ({"host": "["}, 403),
        ({"origin": "http://site.example"}, 403),
        ({"origin": "http://localhost:9999"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_without_a_key_only_this_machine_is_served(server, headers, status):
    assert server.http.get(THEORY, headers=headers).status_code == status


def test_without_a_key_a_site_must_be_named_and_a_host_header_opens_no_interface():
    client = unstarted(cors_origins=f"*,{LAB}")
    assert client.get(THEORY, headers={"origin": LAB}).status_code == 200
    assert detail(client.get(THEORY, headers={"origin": "https://other.example"}), 403)
    in_process = unstarted("http://192.0.2.1:8000")
    assert detail(in_process.get(THEORY, headers={"host": "localhost"}), 403)


@contextmanager
def connection_of(user, port, host="127.0.0.1"):
    """A socket belongs to the user who opened it. It is bound, so that no other has its port."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    os.seteuid(user)
    try:
        connection = socket.create_connection((host, port), source_address=(host, 0))
    finally:
        os.seteuid(0)
    with connection:
        yield connection


def test_without_a_key_another_user_of_the_machine_is_refused(server):
    dataset = f"/v1/datasets/{server.http.upload(planted(77))['dataset']}"
    key = (server.data_dir / "api-key").read_text().strip()
    port = server.http.base_url.port

    def status(user, request, *headers):
        lines = [f"{request} HTTP/1.1", "Host: localhost", *headers, "\r\n"]
        with connection_of(user, port) as connection:
            connection.sendall("\r\n".join(lines).encode())
            return int(connection.recv(99).split()[1])

    for request in ("GET /v1/datasets", f"GET {dataset}", f"DELETE {dataset}", "GET /metrics"):
        assert status(OTHER_USER, request) == 401
        assert status(OTHER_USER, request, "Authorization: Bearer wrong") == 401
    with connection_of(0, port) as own:
        for claimed in ("{}:{}".format(*own.getsockname()), "testclient"):
            assert status(OTHER_USER, f"GET {dataset}", f"X-Forwarded-For: {claimed}") == 401
    assert status(OTHER_USER, "GET /healthz") == status(0, f"GET {dataset}") == 200
    assert status(OTHER_USER, f"GET {dataset}", f"Authorization: Bearer {key}") == 200
    assert key not in server.log()


@pytest.mark.parametrize("header", ["x-forwarded-for", "forwarded"])
def test_a_proxy_of_the_same_user_does_not_lend_its_callers_that_user(server, header):
    assert "api-key" in detail(server.http.get(THEORY, headers={header: "127.0.0.1"}), 401)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_only_an_open_connection_shows_its_user(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"this machine has no address {host}")
    with listener:
        address = listener.getsockname()
        assert can_tell_users(listener)
        with connection_of(OTHER_USER, address[1], host) as other:
            client = other.getsockname()
            assert not is_own_user(client, address)
        assert not is_own_user(client, address)  # Linux now says that it is root's.
        with connection_of(0, address[1], host) as own:
            client = own.getsockname()
            assert is_own_user(client, address)
            own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with socket.create_server(client[:2], family=family):
            assert not is_own_user(client, address)


def test_a_terminal_is_shown_a_link_with_the_key(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _show_link("http://0.0.0.0:8000", "sesame", DataFolder(Settings(data_dir=tmp_path)))
    assert "http://localhost:8000/#key=sesame" in capsys.readouterr().err


def test_with_a_read_only_home_data_is_kept_in_a_private_folder_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = tmp_path / "home" / "gpuscreen"
    assert (_default_data_dir(usual), list(tmp_path.iterdir())) == (usual, [])
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    here = _default_data_dir(usual).resolve()
    assert (here.parent, stat.S_IMODE(here.stat().st_mode)) == (tmp_path, 0o700)
    here.chmod(0o777)
    assert _default_data_dir(usual) == usual


def test_children_inherit_only_what_they_need(keyed):
    computing = {keyed.compute_pid(lane) for lane in ("quick", "main")}
    keyed.alice.upload(planted())
    assert len(keyed.children()) > len(computing)
    for child in keyed.children():
        variables = child.environ()
        assert "sesame" not in str(variables)
        assert variables["OMP_NUM_THREADS"] == "1"
        assert ("CUDA_CACHE_DISABLE" in variables) == (child.pid in computing)


def test_the_port_that_kubernetes_injects_is_ignored(monkeypatch):
    monkeypatch.setenv("GPUSCREEN_PORT", "tcp://10.96.0.7:80")
    monkeypatch.setenv("GPUSCREEN_PORT_80_TCP_PORT", "80")
    assert (load_settings().port, load_settings(port=9).port) == (8000, 9)


ON_MACOS = """
import sys, types
from gpuscreen.cli import main
from gpuscreen_api import peers
peers.sys = types.SimpleNamespace(platform="darwin")
sys.exit(main())
"""


# "127.1" binds loopback, but the server does not take it for certain to be so.
@pytest.mark.parametrize("settings", [{"host": "127.1"}, {"launcher": ("-c", ON_MACOS)}])
def test_where_users_cannot_be_told_apart_a_private_key_is_needed(tmp_path, settings):
    with running_server(tmp_path / "data", **settings) as server:
        file = tmp_path / "data" / "api-key"
        key = file.read_text().strip()
        assert detail(server.http.get(THEORY), 401)
        assert server.client(key).get(THEORY).status_code == 200
    assert (stat.S_IMODE(file.stat().st_mode), len(key)) == (0o600, 64)
    assert str(file) in server.log()
    assert key not in server.log()
    assert _stored_key(DataFolder(Settings(data_dir=file.parent))) == key


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_KEY", "open sesame"),
        ("API_KEYS", "sesame"),
        ("API_KEYS", "../up=sesame"),
        ("API_KEYS", "a=sesame,b=sesame"),
        ("API_KEYS", "a=sesame1,a=sesame2"),
        ("DATABASE_URL", "mysql://me:sesame@localhost/db"),
        ("CORS_ORIGINS", "lab.example"),
        ("DEVICES", "gpu"),
        ("MAX_BODY_BYTES", "plenty"),
        ("RETENTION_DAYS", "0"),
    ],
)
def test_a_bad_setting_is_named_but_not_repeated(monkeypatch, name, value):
    monkeypatch.setenv(f"GPUSCREEN_{name}", value)
    with pytest.raises(InputError, match=f"GPUSCREEN_{name} cannot be used") as refusal:
        load_settings()
    assert "sesame" not in str(refusal.value)
