"""What is computed from a result on request, and what is told of a job that has none yet."""

import io
import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen_api.jobs.pace import Pace
from tests.support.planted import ENDLESS, planted
from tests.support.screen_cases import awkward
from tests.support.service import answer, detail, eventually

SYMBOLS = ["MYCN", "MYC", *(f"S{k}" for k in range(2, 120))]
MATRIX = gs.Matrix(
    awkward(np.random.default_rng(0)), [f"p{k}" for k in range(120)], symbols=SYMBOLS
)


def screened(http, path="auto", **body):
    return "/v1/jobs/" + answer(http.post(f"/v1/screens/{path}", json=body))["job"]


def rows(http, path, **query):
    return pd.DataFrame(answer(http.get(path, params={"limit": 500, **query}))["items"])


@pytest.fixture(scope="module")
def job(server):
    return screened(server.http, data=server.http.upload(MATRIX), rho=0.4, max_edges=3)


def test_any_variable_is_looked_up_by_its_own_name_and_has_its_partners(http, job):
    result = gs.auto(MATRIX, rho=0.4, max_edges=None)
    every = rows(http, f"{job}/variables").set_index("variable")
    degrees = result.discoveries.set_index("variable")["degree"]
    assert every["degree"].dropna().to_dict() == degrees.to_dict()
    assert every["reason"].dropna().to_dict() == {"p30": "constant"}
    assert rows(http, f"{job}/variables", search="myc")["symbol"].tolist() == ["MYC", "MYCN"]
    # p60 has MYCN for its best partner, which is no reason to list it.
    assert rows(http, f"{job}/discoveries", search="mycn")["variable"].tolist() == ["p0"]

    partners = rows(http, f"{job}/partners", variable="MYC", where="passes=true")
    edges = result.edges.query("source == 'p1' or target == 'p1'")
    np.testing.assert_allclose(partners["r"], edges["r"])
    saved = http.get(f"{job}/partners", params={"index": 1, "format": "tsv"})
    assert len(pd.read_csv(io.BytesIO(saved.content), sep="\t")) == 118
    assert "constant" in detail(http.get(f"{job}/partners?index=30"), 422)


def test_each_side_of_a_cross_screen_has_its_partners_until_its_data_is_deleted(http):
    a, b = (http.upload(gs.Matrix(MATRIX.values[:, at])) for at in (slice(20), slice(60, 90)))
    job = screened(http, "cross", a=a, b=b)
    assert rows(http, f"{job}/variables", index=4)["side"].tolist() == ["a", "b"]
    best = rows(http, f"{job}/partners", index=4, side="b").iloc[0]
    assert (best["side"], best["index"], best["passes"]) == ("a", 4, True)
    http.delete(f"/v1/datasets/{b['dataset']}")
    assert "deleted" in detail(http.get(f"{job}/partners?index=4&side=b"), 410)
    assert len(rows(http, f"{job}/variables")) == len(rows(http, f"{job}/discoveries"))


def test_two_results_are_compared(http, job):
    other = screened(http, data=http.upload(MATRIX))
    address = f"{job}/comparison/{other.rpartition('/')[2]}"
    expected = gs.compare(gs.auto(MATRIX, rho=0.4, max_edges=3), gs.auto(MATRIX))
    assert answer(http.get(address)) == expected.to_dict({"variables": 0})
    only = rows(http, f"{address}/variables", where="found_in=first")
    assert len(only) == expected.variable_overlap.first_only > 0
    detail(http.get(f"{job}/comparison/{'0' * 32}"), 404)


def test_a_job_tells_its_place_in_the_queue_and_then_its_time(http):
    data = http.upload(planted())
    jobs = [http.submit(data, ENDLESS) for _ in range(3)]
    try:
        http.wait_for_progress(jobs[0])
        assert [http.state(job)["queue_place"] for job in jobs] == [None, 1, 2]
        with http.stream("GET", f"/v1/jobs/{jobs[2]}/events") as stream:
            events = (json.loads(line[5:]) for line in stream.iter_lines() if line[:5] == "data:")
            assert next(events)["queue_place"] == 2
            http.delete(f"/v1/jobs/{jobs[1]}")
            assert next(events)["queue_place"] == 1
        eventually(lambda: http.state(jobs[0])["seconds_left"])
        assert http.state(jobs[0])["seconds_running"] >= 1
    finally:
        for job in reversed(jobs):
            http.delete(f"/v1/jobs/{job}")


def test_the_time_left_leaves_out_preparing_and_starts_again_with_more_work():
    pace, estimates = Pace(), []
    for second, progress in [(0, 0), (50, 0.1), (50.5, 0.15), (52, 0.3), (53, 0.2), (63, 0.4)]:
        with mock.patch("gpuscreen_api.jobs.pace.time", monotonic=mock.Mock(return_value=second)):
            pace.note(progress)
        estimates.append(pace.seconds_left)
    assert estimates == [None, None, None, 7, None, 30]
