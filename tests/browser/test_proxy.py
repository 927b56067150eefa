"""The page behind the real nginx, set up by docker/nginx.conf."""

import copy
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests import ROOT
from tests.browser.support import KEY, MODULE, expression, saved
from tests.support.programs import free_port, program
from tests.support.service import eventually

NAME = "gpu.localhost"  # Chromium takes any such name for this machine.
_FRAME = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    {}
}}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def proxied_visitor(chromium, keyed_site, tmp_path):
    nginx, openssl, port = program("nginx"), program("openssl"), free_port()
    certify = "req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj"
    subprocess.run(
        [openssl, *certify.split(), f"/CN={NAME}"], cwd=tmp_path, check=True, capture_output=True
    )
    settings = (ROOT / "docker" / "nginx.conf").read_text("utf-8")
    for theirs, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "gpu.example.org": NAME,
        "/etc/ssl/gpuscreen": str(tmp_path),
        "http://127.0.0.1:8000": keyed_site.url,
    }.items():
        assert theirs in settings
        settings = settings.replace(theirs, ours)
    (tmp_path / "nginx.conf").write_text(_FRAME.format(settings), "utf-8")
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            eventually(lambda: proxy.poll() is not None or is_listening(port))
            site = copy.copy(keyed_site)
            site.url = f"https://{NAME}:{port}"
            site.context = chromium.new_context(ignore_https_errors=True)
            yield from site.visit()
            site.context.close()
        finally:
            proxy.terminate()


def test_the_key_is_asked_for_and_then_a_file_is_screened(proxied_visitor, tmp_path):
    visitor, page = proxied_visitor, proxied_visitor.new_tab(give_key=False)
    key = page.get_by_label("Key", exact=True)
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_text("did not accept this key")).to_be_visible()
    key.fill(KEY)
    key.press("Enter")
    visitor.upload(saved(expression(42), tmp_path / "proxied.tsv"))
    visitor.run()
    expect(visitor.tile("Genes found")).to_have_text(str(len(MODULE)))
    assert "TP53" in visitor.download("Download the report").read_text("utf-8")
    expect(page.locator("pre")).to_contain_text(f"{visitor.site.url}/v1/screens/auto")
