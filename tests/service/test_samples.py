"""The samples of a stored matrix."""

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from tests.support.service import answer, detail, packed


@pytest.fixture(scope="module")
def matrix():
    values = np.random.default_rng(0).normal(size=(24, 300))
    values[5] *= 4
    names = [f"s{k}" for k in range(24)]
    sheet = pd.DataFrame({"arm": ["x", "y,z"] * 12, "share": [*"pqr"] * 8}, names)
    return gs.Matrix(values, samples=names, sample_info=sheet)


def test_samples_are_listed_described_and_drawn_as_the_library_does(http, matrix):
    url = f"/v1/datasets/{http.upload(matrix)['dataset']}/samples"
    page = answer(http.get(url, params={"search": "S2", "offset": 1, "limit": 1}))
    assert (page["total"], page["items"]) == (
        5,
        [{"sample": "s20", "sheet": {"arm": "x", "share": "r"}}],
    )

    query = {"where": '"arm=y,z"', "skip_samples": "s1"}
    expected = gs.samples(matrix, where="arm=y,z", skip_samples="s1")
    overview = answer(http.get(f"{url}/overview", params=query))
    assert (overview["n"], overview["outliers"]) == (11, ["s5"])
    assert set(overview["left_out"]) == set(matrix.samples) - set(expected.samples["sample"])
    assert overview["variance"] == pytest.approx(expected.variance)
    figure = answer(http.get(f"{url}/figure", params=query | {"colour_by": "share"}))
    drawn = {trace["name"]: trace["x"] for trace in figure["data"]}
    assert list(drawn) == ["p", "q", "r", "Outlier"]
    assert drawn["p"] == pytest.approx(
        expected.samples.query("`share (sheet)` == 'p'")["PC1"].tolist()
    )


def test_what_has_no_samples_or_no_such_column_is_refused(http, matrix):
    url = f"/v1/datasets/{http.upload(matrix)['dataset']}/samples"
    assert "'site'" in detail(http.get(f"{url}/figure", params={"colour_by": "site"}), 422)
    scores = http.post("/v1/datasets", params={"holds": "table"}, content=packed(np.arange(9.0)))
    assert "no samples" in detail(http.get(f"/v1/datasets/{scores.json()['id']}/samples"), 422)
