"""The figures and the report of a differential screen, and those of ranked pairs."""

import json
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen import plots
from gpuscreen.figures import catalogue
from tests.report.test_report import Page
from tests.support import module_study
from tests.support.figures import MARKUP, clicks, study, trace, xy


def two_groups(names=("ctl", "drug")):
    """0 and 1 lose their link in the second group, 2 and 3 gain one, and 4 and 5 reverse."""
    values = np.random.default_rng(0).normal(size=(100, 40))
    values[:50, 1] += 3 * values[:50, 0]
    values[50:, 3] += 3 * values[50:, 2]
    values[:, 5] += np.repeat([2, -2], 50) * values[:, 4]
    sheet = pd.DataFrame({"arm": np.repeat(names, 50), "batch": ["a", "b"] * 50})
    return gs.Matrix(values + 30, [f"g{k}" for k in range(40)], sample_info=sheet)


M = two_groups()
QUICK = {"by": "arm", "permutations": 39}


@pytest.fixture(scope="module")
def found():
    return gs.differential(M, method="pearson", **QUICK)


def drawn_r(figure):
    marks = [each for each in figure.data if each.hovertext]
    return [np.corrcoef(*xy(each))[0, 1] for each in marks]


def test_each_pair_is_drawn_at_its_two_correlations_and_beyond_the_threshold(found):
    figure = plots.r_against_r(found)
    for name, pair in {"Lost": [0, 1], "Gained": [2, 3], "Reversed": [4, 5]}.items():
        expected = [np.corrcoef(half[:, pair].T)[0, 1] for half in np.split(M.values, 2)]
        np.testing.assert_allclose(np.ravel(xy(trace(figure, name))), expected, atol=6e-4)
        assert len(trace(plots.network(found), name).x) == 3
    x, y = xy(trace(figure, "Threshold"))
    inner = np.maximum(np.abs(x), np.abs(y)) < 0.9
    gaps = np.abs(np.arctanh(y[inner]) - np.arctanh(x[inner]))
    np.testing.assert_allclose(gaps, found.threshold, atol=1e-3)
    assert {each["index"] for each in clicks(plots.network(found, "g4"), "index")} == {4, 5}


def test_a_perfect_link_that_is_not_significant_is_within_the_threshold():
    first, second = np.random.default_rng(0).normal(size=(2, 8, 40))
    second[:, 1] = second[:, 0]
    result = gs.differential([first, second], permutations=39, modules=False, top=780)
    link = result.edges.query("source == 0 and target == 1").iloc[0]
    assert not link["significant"]
    x, y = xy(trace(plots.r_against_r(result), "Threshold"))
    assert link["r_1"] > x[y == 1].max()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "spearman", "covariates": "batch"},
        {"remove_pcs": 1, "most_variable": 20, "top": 5},
        {"variables": "g5", "transform": "log2"},
    ],
)
def test_the_scatter_has_each_groups_values_as_they_were_correlated(options):
    result = gs.differential(M, **QUICK, **options)
    expected = result.edges[["r_ctl", "r_drug"]].iloc[0]
    np.testing.assert_allclose(drawn_r(plots.scatter(result, M)), expected, atol=1e-9)
    with pytest.raises(gs.InputError, match="exactly as it was screened"):
        plots.scatter(result, replace(M, values=M.values[::-1]))


def test_when_nothing_passes_the_candidates_are_marked(tmp_path):
    result = gs.differential(M, by="batch", permutations=39, variables="g9")
    assert not result.levels["found"].any()
    for entry in catalogue.entries(result, with_data=True):
        plot = catalogue.draw(result, entry.name, data=M)
        json.dumps(plot.to_dict(), allow_nan=False)
        assert any(words in plot.caption for words in ("No pair", "not significant", "None is"))
    assert "Strongest pairs that are not significant" in Page(result._repr_html_()).text
    assert not networkx.read_graphml(gs.io.write_cytoscape(result, tmp_path / "empty"))


def test_a_network_of_pairs_whose_genes_are_no_discoveries_is_written(tmp_path):
    result = gs.differential(M, by="batch", permutations=39, top=3)
    assert result.discoveries.empty
    gs.io.write(result, tmp_path, format="cytoscape")
    assert networkx.read_graphml(tmp_path / "cytoscape.graphml").number_of_edges() == 3
    assert len(trace(plots.network(result), "Not significant").x) == 3 * 3


def test_the_report_and_the_exports_keep_group_names_as_text(tmp_path):
    matrix = two_groups(MARKUP[:2])
    result = gs.load(gs.save(gs.differential(matrix, fdr=0.1, **QUICK), tmp_path))
    page = Page(plots.report_html(result, data=matrix))
    assert not {"img", "a"} & set(page.tags)
    assert [work[:5] for work in plots.methods(result).references] == ["Westf", "Yekut"]
    for name in catalogue.names(result, with_data=True):
        drawn = catalogue.draw(result, name, data=matrix).to_dict()
        assert "<img" not in json.dumps([drawn["data"], drawn["layout"]])
    graph = networkx.read_graphml(gs.io.write_cytoscape(result, tmp_path / "network"))
    assert graph.edges["g4", "g5"]["interaction"] == "reversed"


def test_partial_correlations_are_not_drawn_against_the_plain_null():
    matrix = study()
    result = gs.auto(matrix, method="partial", top=5)
    assert not {"phase-transition", "correlations"} & set(catalogue.names(result))
    assert (
        f"partial r = {result.edges['r'][0]:.3g}"
        in catalogue.draw(result, "scatter", data=matrix).caption
    )
    text = plots.methods(result).methods
    assert ("Strimmer" in text, "no error rate" in text, "nan" in text) == (True, True, False)


def test_neighbours_claim_no_threshold():
    result = gs.auto(study(), neighbours=3)
    assert trace(plots.correlations(result), "Weakest pair kept")
    text = plots.methods(result).methods
    assert ("3 strongest partners" in text, "discover" in text) == (True, False)


def test_the_scatter_of_modules_and_with_a_gene_as_covariate():
    matrix = module_study.study()
    for result in gs.modules(matrix, covariates="site"), gs.auto(matrix, covariates="G0"):
        edge = result.edges.iloc[9]
        figure = plots.scatter(result, matrix, edge["source"], edge["target"])
        assert drawn_r(figure) == [pytest.approx(edge["r"])]
