"""The figures and the report of modules, enrichment and preservation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen import plots
from gpuscreen.figures import catalogue
from tests.report.test_report import Page
from tests.support.figures import MARKUP, clicks, trace
from tests.support.module_study import SETS, study

M = study()


@pytest.fixture(scope="module")
def found():
    return gs.modules(M, gene_sets=SETS)


def test_the_heat_map_has_the_scaled_values_in_order_of_the_eigengene(found):
    cells = plots.module_expression(found, 2).data[0]
    genes = [row[0]["index"] for row in cells.customdata]
    values = M.values[np.argsort(found.eigengenes["module_2"])][:, genes]
    assert set(genes) <= set(range(50, 85))
    scaled = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    np.testing.assert_allclose(cells.z, scaled.T, atol=0.006)
    assert np.mean(trace(plots.module_expression(found, 2), "y").y) > 0.4


def test_each_cell_is_the_correlation_of_its_module_and_trait(found):
    figure = plots.module_traits(found)
    signed, unsigned = (np.array(each.z, float) for each in figure.data)
    names = [cell["trait"] for cell in figure.data[0].customdata[0]]
    eigengenes = found.eigengenes.drop(columns="sample")
    for name, values in ("group", M.sample_info["group"] == "y"), ("age", M.sample_info["age"]):
        expected = eigengenes.corrwith(pd.Series(values.to_numpy(float)))
        np.testing.assert_allclose(signed[:, names.index(name)], expected, atol=1e-6)
    assert np.isnan(unsigned).all(axis=0).tolist() == [name != "site" for name in names]
    assert "*" in figure.data[0].text[1][names.index("group")]


def test_the_hub_network_has_the_leading_genes_and_all_their_edges(found):
    figure = plots.module_network(found, 1)
    hubs = found.genes.query("module == 1").nlargest(24, "membership")["index"].tolist()
    assert [each["index"] for each in clicks(figure, "index")] == hubs
    among = found.edges.query("source_index in @hubs and target_index in @hubs")
    assert clicks(figure, "source_index") == among.filter(like="_index").to_dict("records")


def test_enrichment_that_does_not_pass_is_marked():
    result = gs.enrichment(["G10", "G11", "G200"], SETS, background=M, fdr=0.001)
    assert "not significant" in catalogue.draw(result, "enrichment").caption


AWKWARD = {
    "no module": lambda: gs.modules(replace(M, values=M.values[:, 110:], variables=None)),
    "no names": lambda: gs.modules(M.values, signed=False),
    "missing values": lambda: gs.modules(
        replace(M, values=np.where(M.values > 6, np.nan, M.values))
    ),
    "nothing enriched": lambda: gs.enrichment(["G200"], SETS, background=M),
    "preservation": lambda: gs.preservation(SETS, M, permutations=19),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_result_has_strict_figures_and_methods(name):
    result = AWKWARD[name]()
    for entry in catalogue.entries(result):
        plot = catalogue.draw(result, entry.name)
        json.dumps(plot.to_dict(), allow_nan=False)
        assert " nan" not in plot.caption + plot.alt
        assert plot.to_plotly().layout.title.text == entry.title
    assert plots.methods(result).references
    assert result.headline() in Page(result._repr_html_()).text


def test_the_report_leads_with_findings_and_keeps_names_as_text():
    genes = [f"{k}{MARKUP[k % 5]}" for k in range(400)]
    sheet = pd.DataFrame({MARKUP[0]: np.resize(MARKUP[1:3], M.n)})
    matrix = replace(M, variables=genes, samples=genes[: M.n], sample_info=sheet)
    result = gs.modules(matrix, gene_sets={MARKUP[1]: genes[:30], MARKUP[3]: genes[50:80]})
    page = Page(plots.report_html(result))
    assert page.tags.count("figure") == 4 + 2 * 3
    assert not {"img", "a"} & set(page.tags)
    headings = ["Findings", "Summary and checks", "Methods", "Options"]
    assert [text for text in page.text if text in headings] == headings
    for name in catalogue.names(result):
        drawn = catalogue.draw(result, name).to_dict()
        for each in drawn["data"]:
            each.pop("customdata", None)  # which is never shown
        shown = json.dumps([drawn["data"], drawn["layout"]])
        assert [text for text in ("<img", "<a ", "</script", "%{x}", "$x") if text in shown] == []


def test_refusals_name_the_choices(found):
    with pytest.raises(gs.InputError, match="from 1 to 3"):
        plots.module_network(found, 4)
    with pytest.raises(gs.InputError, match="Choose from 'group'"):
        plots.eigengene(found, trait="height")
