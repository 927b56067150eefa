"""A visitor who notices whatever the page should never do, and the files that visitors bring."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

KEY = "k3y-for-the-browser-tests"
# Text that would act as markup, as a shell command or as Python, if it were not kept as text.
HOSTILE = "<img src=x onerror=alert(1)><b>it's $(touch ran) `touch ran` \\ é"
MODULE = [HOSTILE, "TP53", "MDM2", "CDKN1A"]

expect.set_options(timeout=60_000)


class Site:
    def __init__(self, chromium, server, key=None):
        self.server, self.url, self.key = server, server.url, key
        # One context, so that plotly is fetched and compiled once.
        self.context = chromium.new_context(
            viewport={"width": 1280, "height": 720}, permissions=["clipboard-read"]
        )
        self.context.set_default_timeout(60_000)

    def visit(self):
        visitor = Visitor(self)
        yield visitor
        for page in self.context.pages:
            page.close()
        assert visitor.faults == [], visitor.faults


class Visitor:
    def __init__(self, site):
        self.site, self.faults, self.page = site, [], None
        # Chromium logs every refusal as a console error, so a test lists those that it provokes.
        self.refusals = {401} if site.key else set()

    def new_tab(self, address="", *, give_key=True):
        self.page = page = self.site.context.new_page()
        page.on("console", self._on_console)
        page.on("request", self._on_request)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: self.faults.append(f"{dialog.type}()") or dialog.dismiss())
        page.goto(f"{self.site.url}/{address}")
        if self.site.key and give_key:
            page.get_by_label("Key", exact=True).fill(self.site.key)
            page.keyboard.press("Enter")
        return page

    def _on_console(self, message):
        refused = re.match(r"Failed to load resource: .* status of (\d+)", message.text)
        if message.type == "error" and not (refused and int(refused[1]) in self.refusals):
            self.faults.append(f"{message.text} at {message.location}")

    def _on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.site.url}/"):
            self.faults.append(f"request to {request.url}")
        if KEY in request.url:
            self.faults.append(f"key in {request.url}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.locator(f"[name={name}]")

    def problem(self, name):
        return self.page.locator(f"[data-control={name}] .error")

    @property
    def chips(self):
        """The settings that show beside Run."""
        return self.page.locator(".chips .setting")

    def open_stored(self, path, sample_sheet=None):
        """A new tab with the page of a matrix, which is stored without the page."""
        paths = {"file": path, "sample_sheet": sample_sheet}
        files = {field: (each.name, each.read_bytes()) for field, each in paths.items() if each}
        id = self.site.server.http.post("/v1/datasets", files=files).json()["id"]
        page = self.new_tab(f"#/datasets/{id}")
        expect(page.locator("h1")).to_have_text(path.name)
        return page

    def result(self):
        """That of the job whose page this is, as the service gives it."""
        job = re.search(r"#/jobs/(\w+)", self.page.url)[1]
        return self.site.server.http.get(f"/v1/jobs/{job}/result").json()

    def call(self, module, function, argument=None):
        """What `function(argument, exports)` gives, for those of one of the page's modules."""
        address = f"new URL('{module}', document.querySelector('script').src)"
        return self.page.evaluate(
            f"async (given) => ({function})(given, await import({address}))", argument
        )

    def give_file(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(path)

    def upload(self, path, button="Choose a matrix"):
        self.give_file(button, path)
        expect(self.page.locator("h1")).to_have_text(path.name)

    def run(self):
        self.button("Run the screen").click()
        expect(self.page.locator(".headline")).to_be_visible()

    def tile(self, label):
        return self.page.locator(f".tiles dt:text-is('{label}') + dd")

    def wait_for_figures(self):
        expect(self.page.locator("figure .main-svg").first).to_be_visible()
        expect(self.page.locator(".canvas:empty, figure[aria-busy]")).to_have_count(0)

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value.path()

    def run_copied(self, tab, folder):
        """Copy the call in a tab, run it in `folder`, and give what it printed."""
        calls = self.page.locator("section", has=self.page.get_by_role("tablist", name="Calls"))
        calls.get_by_role("tab", name=tab, exact=True).click()
        calls.get_by_role("button", name="Copy").click()
        source = self.page.evaluate("navigator.clipboard.readText()")
        assert KEY not in source
        program = ["sh", "-c"] if tab == "curl" else [sys.executable, "-c"]
        settings = {"GPUSCREEN_API_KEY": self.site.key or ""}
        done = subprocess.run(
            [*program, source],
            cwd=folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, source + done.stdout + done.stderr
        assert not Path(folder, "ran").exists()
        return done.stdout

    def check_view(self):
        """No injected markup, no overflow, and nothing that axe-core counts as serious."""
        assert self.page.locator("main img, dialog img, main b, dialog b").count() == 0
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        if self.site.key and not self.page.get_by_label("Key", exact=True).count():
            return  # The same view is checked without a key.
        found = Axe().run(self.page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []


def expression(seed, genes=60):
    """Genes x 30 samples, all independent but for the genes of MODULE."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(genes, 30))
    values[: len(MODULE)] += 8 * random.normal(size=30)
    names = MODULE + [f"G{k}" for k in range(len(MODULE), genes)]
    # Not S1, S2...: those would show the reader which way a transposed table lies.
    samples = [f"<b>{HOSTILE}", *(f"K{k}" for k in range(1, 30))]
    return pd.DataFrame(values.round(4), pd.Index(names, name="gene"), samples)


def scores(seed, cases=2000):
    """z-scores, of which the first 40 are strong signals."""
    z = np.random.default_rng(seed).normal(size=cases) + 7 * (np.arange(cases) < 40)
    names = [HOSTILE, *(f"C{k}" for k in range(1, cases))]
    return pd.DataFrame({"z": z.round(4)}, pd.Index(names, name="id"))


def saved(table, path):
    table.to_csv(path, sep="\t")
    return path
