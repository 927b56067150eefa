"""Real Chromium against a real server, once without a key and once with one."""

import shutil

import pytest

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
NO_BROWSER = "The browser tests were skipped: put chromium on PATH to run them."
QUIET = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    # Or each new page starts processes for an address bar, which doubles its cost.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
]


def pytest_terminal_summary(terminalreporter):
    if not CHROMIUM:
        terminalreporter.write_line(NO_BROWSER, yellow=True)


# Not for the session: Playwright keeps an event loop running, which other tests would trip over.
@pytest.fixture(scope="package")
def chromium():
    if not CHROMIUM:
        pytest.skip(NO_BROWSER)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture(scope="package")
def open_site(chromium, request):
    from tests.browser.support import Site

    return Site(chromium, request.getfixturevalue("server"))


@pytest.fixture(scope="package")
def keyed_site(chromium, tmp_path_factory):
    from tests.browser.support import KEY, Site
    from tests.support.service import running_server

    with running_server(tmp_path_factory.mktemp("keyed") / "data", api_key=KEY) as server:
        yield Site(chromium, server, KEY)


@pytest.fixture
def open_visitor(open_site):
    yield from open_site.visit()


@pytest.fixture
def visitor(keyed_site):
    """For journeys. They are made with a key, which every request must then carry."""
    yield from keyed_site.visit()
