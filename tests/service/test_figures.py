"""The service's figures and reports are the library's."""

import numpy as np
import pytest

import gpuscreen as gs
from gpuscreen.figures import catalogue
from tests.support.figures import MARKUP, scores, study
from tests.support.service import answer, detail

M = study(seed=71)
THEORY = {"calibration": "theory"}


def finished(server, data, options, path="/v1/screens/auto"):
    job = server.http.submit(data, options, path)
    assert server.ended(job)["status"] == "succeeded"
    return f"/v1/jobs/{job}"


@pytest.fixture(scope="module")
def job(server):
    data = server.http.upload(M, name=MARKUP[0])
    return finished(server, data, THEORY | {"by": "batch"}, "/v1/screens/persistent")


def test_every_listed_figure_is_the_librarys(server, job):
    result = gs.persistent(M, by="batch", **THEORY)
    listed = answer(server.http.get(f"{job}/figures"))
    assert listed["headline"] == result.headline()
    assert listed["methods"] == gs.plots.methods(result).methods
    assert [entry["name"] for entry in listed["figures"]] == list(gs.plots.figures(result, M))
    for entry in listed["figures"]:
        figure = answer(server.http.get(entry.pop("url")))
        del entry["diagnostic"], entry["options"]
        assert figure == entry | catalogue.draw(result, entry["name"], data=M).to_dict()
        assert figure.items() >= entry.items()


def test_what_a_click_carries_asks_for_the_next_figure(server, job):
    *_, edges, variables = answer(server.http.get(f"{job}/figures/network"))["data"]
    edge, variable = edges["customdata"][-1], variables["customdata"][-1]
    scatter = answer(server.http.get(f"{job}/figures/scatter", params=edge))
    assert scatter["data"][1]["x"] == M.values[::2, edge["source_index"]].tolist()
    near = server.http.get(f"{job}/figures/network", params={"index": variable["index"]})
    assert answer(near)["title"] == f"The partners of {variable['name']}"


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("pie", 404, "This result has network"),
        ("funnel", 404, "needs a mixture screen"),
        ("hubs?edges=3", 422, "takes no options"),
        ("network?edges=0", 422, "at least 1"),
        ("network?variable=nobody", 422, "'nobody' is not among"),
        ("scatter?source_index=0&target_index=999", 422, "no variable at index 999"),
    ],
)
def test_refusals(server, job, path, status, words):
    assert words in detail(server.http.get(f"{job}/figures/{path}"), status)


def test_the_report_is_a_download_named_for_its_input(server, job):
    response = server.http.get(f"{job}/report")
    assert response.headers["content-disposition"].startswith("attachment;")
    assert "<h1>Persistent correlation screen: &lt;img src=x" in response.text
    assert 'id="figure-scatter"' in response.text


def test_only_the_scatter_needs_the_dataset(server):
    data = server.http.upload(study(seed=72))
    job = finished(server, data, THEORY)
    assert server.http.delete(f"/v1/datasets/{data['dataset']}").status_code == 204
    listed = answer(server.http.get(f"{job}/figures"))["figures"]
    assert [entry["name"] for entry in listed][-1] == "degrees"
    assert "deleted" in detail(server.http.get(f"{job}/figures/scatter"), 410)
    assert 'id="figure-network"' in server.http.get(f"{job}/report").text


def test_a_mixture_job_has_its_figures_and_report(server):
    job = finished(server, server.http.upload(scores()), {}, "/v1/mixture/screen")
    result = gs.mixture.screen(scores())
    for name in "histogram", "higher-criticism", "phase-diagram", "funnel":
        figure = answer(server.http.get(f"{job}/figures/{name}"))
        assert figure["data"] == catalogue.draw(result, name).to_dict()["data"]
    assert result.headline() in server.http.get(f"{job}/report").text


def test_figures_that_need_no_data(server):
    def figure(name, **query):
        return server.http.get(f"/v1/figures/{name}", params=query)

    weakest = gs.theory.minimum_detectable_correlation(n=20, p=22_283)
    assert answer(figure("detectable", n=20, p=22_283))["data"][-1]["y"] == [weakest]
    power = gs.theory.power(n=[20, 30], p=500, r=0.8, kind="persistent")
    marked = answer(figure("power", n=[20, 30], p=500, r=0.8, kind="persistent"))["data"][-1]
    np.testing.assert_allclose(marked["y"], [power])
    assert "named discoverable" in answer(figure("phase-diagram", beta=0.7, r=0.25))["alt"]
    assert "51,840" in answer(figure("funnel", n=51_840, signals=451, effect=1))["alt"]
    assert "p is required" in detail(figure("power", n=20), 422)
