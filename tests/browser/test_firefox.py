"""The main journey in Firefox, which Playwright can drive only in a build of its own."""

import networkx
import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.marionette import Marionette

from tests.browser.support import MODULE, expression, saved
from tests.support.programs import free_port, program
from tests.support.service import PATIENCE, eventually

_WATCH = """
window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
"""


@pytest.fixture
def firefox(tmp_path):
    downloads = {
        "browser.download.dir": str(tmp_path),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
    }
    browser = Marionette(
        bin=program("firefox-esr", "firefox"),
        port=free_port(),
        headless=True,
        prefs=downloads,
        gecko_log=str(tmp_path / "firefox.log"),
        startup_timeout=PATIENCE,
    )
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()


def test_a_file_becomes_a_report_and_a_network(firefox, server, tmp_path):
    wait = Wait(firefox, PATIENCE, 0.2, (NoSuchElementException, StaleElementException))

    def find(css):
        return wait.until(lambda _: firefox.find_element(By.CSS_SELECTOR, css))

    def click(text):
        path = f"//*[self::a or self::button][normalize-space() = '{text}']"
        wait.until(lambda _: firefox.find_element(By.XPATH, path).click() or True)

    def downloaded(pattern):
        def whole():
            files = [file for file in tmp_path.glob(pattern) if file.stat().st_size]
            return not list(tmp_path.glob("*.part")) and files

        return eventually(whole)[0]

    firefox.navigate(server.url)
    firefox.execute_script(_WATCH, sandbox=None)
    chooser = find("[type=file]")
    firefox.execute_script("arguments[0].hidden = false", [chooser])  # Or it takes no keys.
    chooser.send_keys(str(saved(expression(41), tmp_path / "fox.tsv")))
    click("Run the screen")
    assert find(".tiles dd").text == str(len(MODULE))
    find("figure .main-svg")
    click("Download the report")
    assert "TP53" in downloaded("correlated-genes-in-fox-*-report.html").read_text("utf-8")
    click("Network for Cytoscape")
    assert networkx.read_graphml(downloaded("*-network.graphml")).size() == 6
    click("TP53")
    find(".explorer .scatterlayer .point")
    find(".explorer td")
    partners = firefox.find_elements(By.CSS_SELECTOR, ".explorer td:first-child")
    assert {cell.text for cell in partners} == set(MODULE) - {"TP53"}
    assert firefox.execute_script("return faults", sandbox=None) == []
