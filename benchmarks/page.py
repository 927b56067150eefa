"""Seconds from a job's end until the page shows its result.

The first round is a new server's first job, in a browser with an empty cache.
"""

import shutil
import tempfile
from datetime import datetime
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import print_heading, print_row
from tests.support.service import running_server

ROUNDS = 5
PARTS = {
    "Sentence and notes": "document.querySelector('.headline')",
    "Table": "document.querySelector('[role=tabpanel] td')",
    "First figure": "document.querySelector('.main-svg')",
    "Every figure": "!document.querySelector('.canvas:empty')",
}


def tables(files: list[Path]) -> None:
    """For the first of `files`. It needs Chromium."""
    if not (files and (chromium := shutil.which("chromium"))):
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(Path(folder, "data")) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(server.wait_until_ready().url)
        page.locator("[type=file]").first.set_input_files(files[0])
        print_heading("Round", *PARTS)
        for number in range(1, ROUNDS + 1):
            page.get_by_role("button", name="Run the screen").click()
            shown = [
                page.wait_for_function(f"() => {test} && Date.now() / 1000").json_value()
                for test in PARTS.values()
            ]
            job = server.ended(page.url.rpartition("/")[2])
            ended = datetime.fromisoformat(job["finished"]).timestamp()
            print_row(number, *(f"{moment - ended:.2f}" for moment in shown))
            page.go_back()
