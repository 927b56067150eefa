"""The queue, the time that a job takes, and a connection that drops."""

import re

import psutil
from playwright.sync_api import expect

from tests.browser.results import finished, opened, study
from tests.browser.support import expression, saved
from tests.support.planted import ENDLESS, planted
from tests.support.service import eventually

OFFLINE = "Lost touch with the service"


def test_a_job_shows_its_place_in_the_queue_and_then_its_time(open_visitor):
    server = open_visitor.site.server
    http, data = server.http, server.http.upload(planted())
    jobs = [http.submit(data, ENDLESS) for _ in range(3)]
    eventually(lambda: http.state(jobs[0])["seconds_left"])
    computing = psutil.Process(server.compute_pid("main"))
    computing.suspend()  # The job would take every core from the browser.
    try:
        page = opened(open_visitor, jobs[2])
        expect(page.get_by_role("timer")).to_contain_text("It is number 2 in the queue")
        http.delete(f"/v1/jobs/{jobs[1]}")
        expect(page.get_by_role("timer")).to_have_text("It is next in the queue.")
        page.goto(page.url.replace(jobs[2], jobs[0]))
        timer = page.get_by_role("timer")
        expect(timer).to_have_text(re.compile(r"\d+% done · .*\d s so far · about \d+ \w+.* left"))
        expect(timer).not_to_have_text(timer.inner_text())
    finally:
        page.goto("about:blank")
        computing.resume()
        for job in reversed(jobs):
            http.delete(f"/v1/jobs/{job}")


def test_a_result_carries_on_when_the_connection_is_back(open_visitor):
    page = opened(open_visitor, finished(open_visitor, data=study()[1]))
    open_visitor.wait_for_figures()
    page.route("**/v1/**", lambda route: route.abort())
    page.get_by_role("link", name="TP53", exact=True).click()
    expect(page.get_by_text(OFFLINE)).to_be_visible()
    page.unroute("**/v1/**")
    expect(page.get_by_text("It has 3 partners")).to_be_visible()
    expect(page.get_by_text(OFFLINE)).to_be_hidden()
    assert all("net::ERR_FAILED" in fault for fault in open_visitor.faults)
    open_visitor.faults.clear()


def test_a_run_whose_answer_is_lost_starts_one_job(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    visitor.refusals.add(502)
    visitor.upload(saved(expression(31), tmp_path / "lost.tsv"))

    def lose_the_answer(route):
        route.fetch()
        route.fulfill(status=502, body="Bad gateway")

    page.route("**/v1/screens/auto", lose_the_answer, times=1)
    visitor.run()
    jobs = visitor.site.server.http.get("/v1/jobs?limit=1000").json()["items"]
    names = [each["name"] for job in jobs for each in job["request"]["inputs"]]
    assert names.count("lost.tsv") == 1
