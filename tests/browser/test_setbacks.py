"""Bad files, bad options, cancelled jobs, closed tabs and wrong keys."""

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import expect

from tests.browser.support import KEY, expression

_DROP = """([zone, name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.querySelector(zone).dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


def test_errors_stand_beside_their_cause_and_nothing_typed_is_lost(visitor):
    visitor.refusals.add(422)
    page = visitor.new_tab()
    expect(visitor.button("Choose a matrix")).to_be_visible()
    page.evaluate(_DROP, [".drop", "<b>notes.txt", "Dear all,\nthe data will follow.\n"])
    expect(page.locator(".drop").first.get_by_role("alert")).to_contain_text("<b>notes.txt")
    visitor.check_view()

    page.evaluate(_DROP, [".drop", "good.tsv", expression(7).to_csv(sep="\t")])
    page.get_by_text("More options").click()
    visitor.field("min_abs_r").fill("strong")
    visitor.field("most_variable").fill("1,000")
    page.get_by_text("More options").click()
    visitor.button("Run the screen").click()
    expect(visitor.field("min_abs_r")).to_be_focused()
    expect(visitor.field("min_abs_r")).to_have_value("strong")
    expect(visitor.problem("min_abs_r")).to_contain_text("Enter a number")


def test_a_job_outlives_its_tab_and_can_be_cancelled_and_deleted(visitor, request):
    visitor.refusals.add(404)
    genes = pd.DataFrame(np.random.default_rng(8).normal(size=(1000, 30)).round(3))
    genes = genes.add_prefix("S").add_prefix("G", axis=0)
    http, content = visitor.site.server.http, genes.to_csv()
    dataset = http.post("/v1/datasets", params={"name": "slow.tsv"}, content=content).json()["id"]
    job = http.submit({"dataset": dataset}, {"calibration": "permutation", "permutations": 10**6})
    page = visitor.new_tab(f"#/jobs/{job}")
    expect(page.get_by_role("heading", name="Screening")).to_be_visible()
    expect(page.locator("progress[value]")).to_be_visible()
    computing = psutil.Process(visitor.site.server.compute_pid("main"))
    computing.suspend()  # The job would take every core from the browser.
    request.addfinalizer(lambda: computing.is_running() and computing.resume())
    visitor.check_view()
    address = page.url
    page.close()

    page = visitor.new_tab("#/history")
    row = page.get_by_label("Results", exact=True).locator("tr", has_text="slow.tsv")
    expect(row).to_contain_text("Running")
    visitor.check_view()
    visitor.refusals.add(503)
    page.route("**/events", lambda route: route.fulfill(status=503))
    row.get_by_role("link").click()
    expect(page.get_by_text("Lost touch")).to_be_visible()
    page.unroute("**/events")
    expect(page.get_by_text("Lost touch")).to_be_hidden()
    computing.resume()
    visitor.button("Cancel").click()
    expect(page.get_by_role("heading", name="The screen was cancelled")).to_be_visible()
    assert page.url == address

    page.go_back()
    expect(row).to_contain_text("Cancelled")
    for left in (1, 0):
        page.locator("tr", has_text="slow.tsv").first.get_by_role("button").click()
        visitor.button("Delete for good").click()
        expect(page.locator("tr", has_text="slow.tsv")).to_have_count(left)
    page.goto(address)
    expect(page.locator("h1")).to_have_text("This page cannot be shown")


def test_the_key_is_asked_for_corrected_remembered_and_forgotten(visitor):
    page = visitor.new_tab("#/history", give_key=False)
    key = page.get_by_label("Key", exact=True)
    key.fill("wrong")
    key.press("Enter")
    expect(page.get_by_text("did not accept this key")).to_be_visible()
    expect(key).to_have_value("wrong")
    visitor.check_view()
    key.fill(KEY)
    page.get_by_label("Remember it on this computer").check()
    visitor.button("Continue").click()
    expect(page.get_by_role("status").first).not_to_be_empty()

    page = visitor.new_tab(give_key=False)
    expect(visitor.button("Run the demo")).to_be_visible()
    visitor.button("Forget key").click()
    visitor.button("Close").click()
    expect(page.get_by_role("heading", name="This service needs a key.")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
