"""How the page and its assets are served."""

import re

import httpx
from playwright.sync_api import expect
from plotly.offline import get_plotlyjs

from tests.browser.support import KEY


def test_the_page_and_its_assets_need_no_key_and_are_compressed_and_cacheable(keyed_site):
    with httpx.Client(base_url=keyed_site.url) as http:
        page = http.get("/")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'; script-src 'self';" in policy
        assert not re.search("unsafe-(inline|eval)", policy)
        assert page.headers["cache-control"] == "no-cache"

        assets = re.search(r'src="\.(\S+)/main\.js"', page.text)[1]
        plotly = http.get(f"{assets}/plotly.min.js")
        assert plotly.text == get_plotlyjs()
        assert plotly.num_bytes_downloaded < len(plotly.content) / 2
        assert "immutable" in plotly.headers["cache-control"]
        plain = http.get(f"{assets}/main.js", headers={"Accept-Encoding": "identity"})
        assert "content-encoding" not in plain.headers
        assert http.get(f"{assets}/%2e%2e/__init__.py").status_code == 404
        assert http.get("/assets/older/main.js").status_code == 404


def test_a_link_carries_the_key_and_does_not_replace_one_that_works(visitor):
    page = visitor.new_tab(f"#key={KEY}", give_key=False)
    expect(visitor.button("Run the demo")).to_be_visible()
    assert KEY not in page.url
    page.evaluate("location.hash = 'key=other'")
    page.wait_for_url("**/#/")
    assert page.evaluate("Object.values(sessionStorage)") == [KEY]


def test_the_policy_stops_inline_scripts(open_visitor):
    page = open_visitor.new_tab()
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("document.body.innerHTML = `<button onclick='window.ran = 1'>Go</button>`")
        page.get_by_text("Go").click()
    assert page.evaluate("window.ran") is None
    open_visitor.faults.clear()
