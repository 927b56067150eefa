"""A variable's partners are the screen's edges, whether or not the result kept those."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.explore.partners import finder_for
from tests.support.screen_cases import CASES, THEORY, Case, awkward, gaussian, skewed, with_missing

MORE = [
    Case("auto", {"rho": 0.5}, with_missing),
    Case("auto", {"fdr": 0.5, "min_abs_r": 0.7}, with_missing),
    Case("auto", {"fdr": 0.3}, skewed),
    Case("cross", {"fdr": 0.3}, skewed),
]


def edges_at(result, index, end):
    """The other end of each edge of a variable, with its row."""
    ends = ["source_index", "target_index"]
    sides = [end] if result.bipartite else [0, 1]
    parts = [result.edges[result.edges[ends[k]] == index].set_index(ends[1 - k]) for k in sides]
    return pd.concat(parts).sort_index()


@pytest.mark.parametrize("case", CASES + MORE, ids=str)
def test_a_result_without_its_edges_gives_them_all_back(case):
    whole = replace(case, options=case.options | {"max_edges": None}).run()
    cut = replace(whole, edges=whole.edges.head(1), edges_truncated=True)
    data = case.matrices()
    data = data[0] if len(data) == 1 else data
    if "neighbours" in case.options or (whole.treatments and "fdr" in case.options):
        with pytest.raises(gs.InputError, match="max_edges=None"):
            finder_for(cut, data)
        cut = whole
    finder = finder_for(cut, data)
    strong, weak = whole.edges.iloc[0], whole.edges.iloc[-1]
    for edge in (strong, weak):
        for end, name in enumerate(["source_index", "target_index"]):
            end *= whole.bipartite
            table = finder.partners(edge[name], end)
            found = table[table["passes"]].set_index("index").sort_index()
            expected = edges_at(whole, edge[name], end)
            assert found.index.tolist() == expected.index.tolist()
            for column in ("r", "p_unadjusted"):
                np.testing.assert_allclose(found[column], expected[column], rtol=1e-6)
    for row in whole.discoveries.head(3).to_dict("records"):
        table = finder.partners(row["index"], int(row.get("side") == "b"))
        for suffix in [f"_{name}" for name in whole.treatments or ()] or [""]:
            assert table[f"passes{suffix}"].sum() == row[f"degree{suffix}"]


def test_a_floor_on_r_does_not_replace_the_threshold_where_values_are_missing():
    random = np.random.default_rng(0)
    data = [gaussian(random)[:, :80] + 1.2 * random.normal(size=(24, 1)) for _ in range(2)]
    for values in data:
        values[random.random(values.shape) < 0.12] = np.nan
    result = gs.persistent(data, min_abs_r=0.78, max_edges=1, **THEORY)
    finder = finder_for(result, data)
    assert sum(finder.partners(k)["passes"].sum() for k in range(80)) == 2 * result.n_edges > 2


def test_a_persistent_screen_under_fdr_gives_its_edges_back_if_they_are_many():
    random = np.random.default_rng(0)
    data = [random.normal(size=(24, 30)) + random.normal(size=(24, 1)) for _ in range(2)]
    result = gs.persistent(data, fdr=0.3, max_edges=1, **THEORY)
    finder = finder_for(result, data)
    assert sum(finder.partners(k)["passes"].sum() for k in range(30)) == 2 * result.n_edges


def test_a_variable_that_was_not_found_has_its_correlations_and_no_edge():
    values = np.random.default_rng(1).normal(size=(20, 50))
    matrix = gs.Matrix(values, [f"p{k}" for k in range(50)], symbols=[f"G{k}" for k in range(50)])
    table = gs.partners(gs.auto(matrix), matrix, "g7")
    expected = np.corrcoef(values.T)[7]
    assert table["index"].tolist() == np.argsort(-abs(expected))[1:].tolist()
    np.testing.assert_allclose(table["r"], expected[table["index"]])
    assert table["symbol"].tolist() == [f"G{k}" for k in table["index"]]
    assert not table["passes"].any()


@pytest.mark.parametrize("missing", [0, 0.03])
def test_a_differential_screen_gives_r_in_each_group(missing):
    random = np.random.default_rng(2)
    a, b = random.normal(size=(2, 50, 40))
    b[:, 1] = b[:, 0] + 0.1 * b[:, 1]
    b[random.random(b.shape) < missing] = np.nan
    result = gs.differential({"a": a, "b": b}, method="pearson", top=200)
    table = gs.partners(result, [a, b], index=0)
    assert table["index"][table["passes"]].tolist() == [1]
    for name, values in (("r_a", a), ("r_b", b)):
        np.testing.assert_allclose(table[name], pd.DataFrame(values).corr()[0][table["index"]])


def test_what_cannot_be_answered_says_why():
    case = Case("auto", {}, awkward)
    result, (matrix,) = case.run(), case.matrices()
    other = replace(matrix, values=np.roll(matrix.values, 1, axis=1))
    for data, arguments, message in [
        (matrix, {"variable": "g30"}, "left out of the screen: constant"),
        (matrix, {"variable": "h3"}, "not among the variables"),
        (matrix, {"index": 120}, "from 0 to 119"),
        (matrix, {}, "by its name or by its index"),
        (other, {"index": 0}, "exactly as it was screened"),
    ]:
        with pytest.raises(gs.InputError, match=message):
            gs.partners(result, data, **arguments)
    case = Case("cross")
    with pytest.raises(gs.InputError, match="Give its side"):
        gs.partners(case.run(), case.matrices(), "g0")
    assert set(gs.partners(case.run(), case.matrices(), "g60")["side"]) == {"a"}


def test_a_bladder_probe_has_as_many_partners_as_its_degree(shared):
    matrix = gs.read(shared / "data/matrices/bladder_u133a.tsv.gz")
    result = gs.auto(matrix, max_edges=1000)
    finder = finder_for(result, matrix)
    for row in result.discoveries.sample(20, random_state=0).to_dict("records"):
        assert finder.partners(row["index"])["passes"].sum() == row["degree"]
