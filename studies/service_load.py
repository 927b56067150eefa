"""Many clients at once against a real server: python -m studies.service_load

Each client uploads, screens, polls, pages, cancels and deletes, without pause and without retrying
anything but a full queue. Every result is checked against `numpy.corrcoef`. The exit status is 1
if an answer was a 5xx or wrong, memory kept growing, or health checks were slow.
"""

import argparse
import io
import multiprocessing
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.timing import print_heading, print_row
from tests.support.service import running_server

SAMPLES, GENES, RHO = 20, 300, 0.7
SCREEN = {"rho": RHO, "calibration": "theory", "transform": "none"}
ENDLESS = {"calibration": "permutation", "permutations": 1_000_000}
HEALTH_SECONDS = 0.1
GROWTH = 0.05
"""How much more memory the last quarter of the run may use than the second."""


@dataclass(frozen=True)
class Table:
    text: bytes
    edges: dict[tuple[int, int], float]


def new_table(random: np.random.Generator) -> Table:
    values = random.normal(size=(GENES, SAMPLES)).round(4)
    text = io.BytesIO()
    heading = "\t".join(["gene", *(f"s{k}" for k in range(SAMPLES))])
    layout = "g%d" + "\t%.4f" * SAMPLES
    np.savetxt(text, np.c_[np.arange(GENES), values], layout, header=heading, comments="")
    r = np.triu(np.corrcoef(values), 1)
    return Table(text.getvalue(), {(i, j): r[i, j] for i, j in np.argwhere(abs(r) > RHO).tolist()})


class WrongError(Exception):
    pass


class User:
    """One client, with a connection of its own."""

    def __init__(self, url: str, seed: int, common: Table) -> None:
        self.http = httpx.Client(base_url=url, timeout=120)
        self.random = np.random.default_rng(seed)
        self.common = common
        self.statuses: Counter[int] = Counter()
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.faults: list[str] = []

    def work(self, until: float) -> None:
        actions = [self.upload_and_poll, self.screen_a_form, self.screen_a_dataset, self.cancel]
        with self.http:
            while (start := time.time()) < until:
                action = actions[self.random.choice(len(actions), p=[0.35, 0.2, 0.35, 0.1])]
                try:
                    action()
                except (WrongError, httpx.HTTPError) as error:
                    self.faults.append(f"{action.__name__}: {error!r:.300}")
                self.seconds[action.__name__].append(time.time() - start)

    def upload_and_poll(self) -> None:
        table = new_table(self.random)
        dataset = self.upload(table)
        job = self.start(dataset, SCREEN)
        while self.ask("GET", job)["status"] in ("queued", "running"):
            time.sleep(0.2)
        check(self.ask("GET", f"{job}/edges", params={"limit": 10_000})["items"], table)
        self.ask("DELETE", job)
        self.ask("DELETE", f"/v1/datasets/{dataset}")

    def screen_a_form(self) -> None:
        table = new_table(self.random)
        form = {"data": SCREEN, "files": {"file": ("expr.tsv", table.text)}}
        check(self.ask("POST", "/v1/screens/auto", **form)["edges"], table)

    def screen_a_dataset(self) -> None:
        body = SCREEN | {"data": {"dataset": self.upload(self.common)}}
        check(self.ask("POST", "/v1/screens/auto", json=body)["edges"], self.common)

    def cancel(self) -> None:
        """A job that would run for minutes; half are cancelled at once, and half once running."""
        job = self.start(self.upload(self.common), ENDLESS)
        if self.random.random() < 0.5:
            while self.ask("GET", job)["status"] == "queued":
                time.sleep(0.2)
        self.ask("POST", f"{job}/cancel")
        if (status := self.ask("GET", job)["status"]) != "cancelled":
            raise WrongError(f"a cancelled job is {status}")

    def upload(self, table: Table) -> str:
        return self.ask("POST", "/v1/datasets?name=expr.tsv", content=table.text)["id"]

    def start(self, dataset: str, options: dict[str, Any]) -> str:
        body, prefer = options | {"data": {"dataset": dataset}}, {"Prefer": "respond-async"}
        return "/v1/jobs/" + self.ask("POST", "/v1/screens/auto", json=body, headers=prefer)["id"]

    def ask(self, method: str, path: str, **request: Any) -> Any:
        while True:
            answer = self.http.request(method, path, **request)
            self.statuses[answer.status_code] += 1
            if answer.is_success:
                return answer.content and answer.json()
            if answer.status_code != 429:
                raise WrongError(f"{method} {path}: {answer.status_code} {answer.text}")
            time.sleep(int(answer.headers["Retry-After"]))


def check(edges: list[dict[str, Any]], table: Table) -> None:
    found = {tuple(sorted((e["source_index"], e["target_index"]))): e["r"] for e in edges}
    if len(edges) != len(table.edges) or any(
        abs(found.get(pair, 0) - r) > 1e-12 for pair, r in table.edges.items()
    ):
        raise WrongError(f"the edges differ: {len(edges)} for {len(table.edges)}")


def health_checks(url: str, until: float) -> list[float]:
    """Seconds for each. They are made in a process of their own, which the clients cannot stall."""
    seconds = []
    with httpx.Client(base_url=url, timeout=60) as http:
        while time.time() < until:
            start = time.perf_counter()
            http.get("/healthz").raise_for_status()
            seconds.append(time.perf_counter() - start)
            time.sleep(0.05)
    return seconds


def memory(pid: int, until: float) -> np.ndarray:
    """Twice a second: resident MB of the server, the mean of its children, and their number."""
    server, samples = psutil.Process(pid), []
    while time.time() < until:
        with suppress(psutil.NoSuchProcess):  # Cancelling may replace a compute process.
            children = [child.memory_info().rss / 1e6 for child in server.children(recursive=True)]
            samples.append((server.memory_info().rss / 1e6, np.mean(children), len(children)))
        time.sleep(0.5)
    return np.array(samples)


def report(users: list[User], health: list[float], megabytes: np.ndarray) -> bool:
    statuses = sum((user.statuses for user in users), Counter())
    faults = [fault for user in users for fault in user.faults]
    print_heading("Action", "Times", "Median", "Longest")
    for name in sorted({name for user in users for name in user.seconds}):
        seconds = [each for user in users for each in user.seconds[name]]
        print_row(name, len(seconds), f"{np.median(seconds):.2f} s", f"{max(seconds):.2f} s")

    quarters = np.array([np.median(part, axis=0) for part in np.array_split(megabytes, 4)])
    median, p99 = np.quantile(health, [0.5, 0.99])
    print(f"\n{statuses.total():,} requests, by status: {dict(sorted(statuses.items()))}")
    print(f"Failed or wrong: {len(faults)}", *faults[:10], sep="\n  ")
    print(
        f"{len(health):,} health checks: median {1e3 * median:.1f} ms, 99th percentile "
        f"{1e3 * p99:.1f} ms, longest {1e3 * max(health):.0f} ms"
    )
    names = "MB of the server", "MB of each child", "Children"
    for name, column in zip(names, quarters.T, strict=True):
        print(f"{name}, median by quarter: {', '.join(f'{value:.0f}' for value in column)}")
    # Children start on demand, up to a fixed number, so only their size tells of a leak.
    flat = (quarters[3, :2] <= (1 + GROWTH) * quarters[1, :2]).all()
    return not faults and flat and p99 <= HEALTH_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--database-url", help="An empty PostgreSQL database. Default: SQLite.")
    given = parser.parse_args()
    settings = {"database_url": given.database_url} if given.database_url else {}
    common = new_table(np.random.default_rng(0))
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(Path(folder, "data"), **settings) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as prober,
        ThreadPoolExecutor(given.clients) as threads,
    ):
        while not server.http.get("/readyz").is_success:
            time.sleep(0.2)
        prober.submit(health_checks, server.url, 0).result()  # waits for its imports
        users = [User(server.url, seed + 1, common) for seed in range(given.clients)]
        until = time.time() + given.seconds
        health = prober.submit(health_checks, server.url, until)
        working = threads.map(lambda user: user.work(until), users)
        megabytes = memory(server.pid, until)
        list(working)
        passed = report(users, health.result(), megabytes)
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
