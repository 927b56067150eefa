"""The views of a result: its overview, a gene, a pair and a comparison."""

import re
import zipfile

import networkx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import gpuscreen as gs
from tests.browser.results import (
    column,
    finished,
    link,
    matrix_of,
    numbers,
    opened,
    saved_as,
    study,
)
from tests.browser.support import HOSTILE, MODULE, expression

GENES, MATRIX = study()


def test_findings_come_first_and_lead_to_next_steps(open_visitor):
    visitor = open_visitor
    result = gs.auto(MATRIX, rho=0.1)
    page = opened(visitor, finished(visitor, data=MATRIX, rho=0.1))
    expect(page.locator(".part > h2")).to_have_text(
        ["Findings", "Diagnostics", "Downloads", "Methods"]
    )
    paper = page.get_by_label("Diagnostics").locator(".card", has_text="The paper's Poisson rate")
    shown = numbers(paper.locator("dt:text-matches('^(Poisson rate|Critical)') + dd"))
    np.testing.assert_allclose(shown, [result.poisson.rate, result.rho_c], rtol=5e-3)
    expect(page.get_by_label("Summary").locator(".help")).to_contain_text("1 constant")
    expect(page.locator(".notes")).to_have_count(0)
    assert "Poisson" not in page.get_by_label("Summary").inner_text()
    visitor.wait_for_figures()
    assert page.locator(".modebar").count() == 0
    visitor.check_view()
    page.set_viewport_size({"width": 375, "height": 720})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")

    link(page, "Keep the strongest 1,000 pairs").click()
    visitor.run()
    expect(visitor.tile("Pairs")).to_have_text("1,000")


def test_the_user_chooses_what_to_adjust_for(open_visitor):
    visitor, columns = open_visitor, gs.auto(MATRIX).columns
    page = opened(visitor, finished(visitor, data=MATRIX))
    expect(page.get_by_label("Summary")).to_contain_text("batch (")
    visitor.button("Choose what to adjust for").click()
    table = page.get_by_role("group", name="Columns of the sample sheet")
    expect(column(table, 1)).to_have_text([HOSTILE, "batch", "age"])
    expect(table).to_be_in_viewport()
    expect(column(table, 2).first).to_have_text(f"{100 * columns['share'][0]:.3g}%")
    expect(column(table, 3)).to_have_text(["batch", HOSTILE, "\N{EN DASH}"])
    link(page, "Adjust for this: batch").click()
    visitor.run()
    expect(page.locator("h1")).to_contain_text("adjusted for batch")
    assert visitor.result()["run"]["options"]["covariates"] == "batch"


def test_a_gene_has_all_its_partners_though_no_pair_was_kept(open_visitor):
    visitor = open_visitor
    page = opened(visitor, finished(visitor, data=MATRIX, max_edges=0))
    page.get_by_label("Search Genes").fill("tp5")
    # The other genes of its module have it for their best partner, and are not listed for that.
    expect(column(page.get_by_role("group", name="Genes"), 1)).to_have_text(["TP53"])
    link(page, "TP53").click()
    expect(page.locator("h1")).to_have_text("TP53")
    partners = page.get_by_role("group", name="partners")
    expected = GENES.T.corr()["TP53"].drop("TP53").dropna().sort_values(key=abs, ascending=False)
    expect(column(partners, 1)).to_have_text(list(expected.index[:3]))
    np.testing.assert_allclose(numbers(column(partners, 2)), expected[:3], atol=5e-4)
    partners.locator("tr", has_text="<img").get_by_title("Show the samples").click()
    expect(page.locator("figure h2")).to_contain_text(HOSTILE[:30])
    page.get_by_label("Colour the samples by").select_option(HOSTILE)
    expect(page.locator(".legendtext")).to_have_text(["one", "two"])
    visitor.check_view()
    page.get_by_label("Partners to list").select_option("Every gene")
    expect(page.get_by_text("1 to 10 of 58")).to_be_visible()

    page.go_back()
    expect(page.get_by_label("Search Genes")).to_have_value("tp5")


def test_any_gene_can_be_looked_up(open_visitor):
    visitor = open_visitor
    page = opened(visitor, finished(visitor, data=MATRIX))
    search = page.get_by_label("Look up any gene")
    search.fill("g5")
    expect(page.locator(".matches a").first).to_have_text("G5not found")
    search.press("Enter")
    expect(page.get_by_text("It has no partner among the 58 other genes")).to_be_visible()
    closest = GENES.T.corr()["G5"].drop("G5").abs().idxmax()
    expect(column(page.get_by_role("group", name="partners"), 1).first).to_have_text(closest)
    search.fill("g59")
    page.get_by_role("link", name="G59 left out: constant").click()
    expect(page.locator("h1 + p")).to_have_text("Left out: constant")
    search.fill("brca")
    expect(page.get_by_text("No gene of the data has this")).to_be_visible()


def test_the_kept_pairs_stand_in_once_the_data_is_deleted(open_visitor):
    visitor, http = open_visitor, open_visitor.site.server.http
    visitor.refusals |= {404, 410}
    job = finished(visitor, data=study(21)[1], max_edges=5)
    dataset = http.state(job)["request"]["inputs"][0]["dataset"]
    http.delete(f"/v1/datasets/{dataset}").raise_for_status()
    page = opened(visitor, job, "?gene=1")
    expect(page.get_by_text("Only the strongest were kept")).to_be_visible()
    names = column(page.get_by_role("group", name="partners"), 1)
    expect(names.first).to_be_visible()
    assert set(names.all_inner_texts()) <= set(MODULE) - {"TP53"}


def test_genes_and_pairs_can_be_clicked_in_a_figure(open_visitor):
    page = opened(open_visitor, finished(open_visitor, data=MATRIX))
    for key, title in [("index", "Partners"), ("source_index", "The pair")]:
        open_visitor.wait_for_figures()
        page.mouse.move(*page.evaluate(_FIND_POINT, key))
        expect(page.locator(".hovertext")).to_be_visible()
        page.mouse.down()
        page.mouse.up()
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
        expect(page.locator(".scatterlayer .point").nth(29)).to_be_attached()
        address = page.url.partition("?")[0]
        page.goto("about:blank")  # Or plotly may take the second click for a double click.
        page.goto(address)


# Where on the screen the network has a point whose click data has `key`.
_FIND_POINT = """key => {
  const has = (trace) => trace.customdata?.[0]?.[key] !== undefined;
  const plot = [...document.querySelectorAll(".canvas")].find((each) => each.data.some(has));
  plot.scrollIntoView({block: "center"});
  const [trace, box] = [plot._fullData.find(has), plot.getBoundingClientRect()];
  const {xaxis, yaxis} = plot._fullLayout;
  return [
    box.x + xaxis._offset + xaxis.d2p(trace.x[0]), box.y + yaxis._offset + yaxis.d2p(trace.y[0]),
  ];
}"""


def test_a_gene_of_the_second_matrix_and_a_pair_across_the_two(open_visitor):
    second = (expression(4) * 0.01).rename(index=lambda name: f"mir-{name}").iloc[4:]
    second.iloc[0] -= GENES.loc["TP53"]
    b = matrix_of(second)
    page = opened(open_visitor, finished(open_visitor, "/v1/screens/cross", a=MATRIX, b=b))
    page.get_by_role("tab", name="Pairs").click()
    column(page.get_by_role("group", name="Pairs"), 3).first.get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("TP53 and mir-G4")
    expect(page.locator(".scatterlayer .point").nth(29)).to_be_attached()
    open_visitor.check_view()
    link(page, "Partners of mir-G4").click()
    partners = column(page.get_by_role("group", name="partners"), 1)
    expect(partners).to_have_count(4)
    assert set(partners.all_inner_texts()) == set(MODULE)
    expect(page.locator("figure h2").first).to_have_text("The pair TP53 and mir-G4")


def test_a_gene_with_another_partner_in_each_group_shows_both(open_visitor):
    treated = expression(5).rename(index={"TP53": "G9", "G9": "TP53"}).loc[GENES.index]
    treated.loc["TP53"] += 9 * treated.loc["G7"]
    both = [gs.Matrix(each.T.to_numpy(), list(each.index)) for each in (GENES, treated)]
    names = {"treatment_names": ["plain", "treated"]}
    job = finished(open_visitor, "/v1/screens/persistent", treatments=both, **names)
    page = opened(open_visitor, job, "?gene=1")
    expect(page.get_by_text("It has no partner common to every group")).to_be_visible()
    page.get_by_label("Partners to list").select_option("Partners in treated")
    expect(column(page.get_by_role("group", name="partners"), 1)).to_have_text(["G7"])


def test_tables_are_paged_and_sorted_by_keyboard(open_visitor):
    visitor = open_visitor
    page = opened(visitor, finished(visitor, data=MATRIX, top=25))
    page.get_by_role("tab", name="Genes").press("ArrowRight")
    expect(page.get_by_text("1 to 10 of 25")).to_be_visible()
    page.get_by_label("Findings").get_by_role("button", name="Next").press("Enter")
    expect(page.get_by_text("11 to 20 of 25")).to_be_visible()

    strongest = np.sort(np.abs(np.corrcoef(GENES[:59])[np.triu_indices(59, 1)]))[::-1]
    r = column(page.get_by_role("group", name="Pairs"), 3)
    np.testing.assert_allclose(abs(numbers(r)), strongest[10:20], atol=5e-4)
    visitor.button("r").press("Enter")
    expect(page.locator("[aria-sort=descending] button")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("[aria-sort=ascending] button")).to_be_focused()
    assert abs(numbers(r)[0]) == pytest.approx(strongest[24], abs=5e-4)


def test_downloads_say_what_was_run_on_what(visitor):
    job = finished(visitor, data=MATRIX, covariates=["batch"], where=["age<70"], max_edges=5)
    page = opened(visitor, job)
    stem = f"correlated-genes-in-liver-where-age-under-70-adjusted-for-batch-{job[:4]}"
    findings = page.get_by_label("Findings")

    name, report = saved_as(visitor, visitor.button("Download the report"))
    assert name == f"{stem}-report.html"
    assert "TP53" in report.read_text()
    assert "<img src=x" not in report.read_text()
    name, network = saved_as(visitor, visitor.button("Network for Cytoscape"))
    assert (name, networkx.read_graphml(network).size()) == (f"{stem}-network.graphml", 5)
    expect(page.get_by_text("File > Import > Network from File")).to_be_visible()
    name, table = saved_as(visitor, findings.get_by_role("button", name="TSV"))
    assert name == f"{stem}-genes.tsv"
    assert set(pd.read_csv(table, sep="\t")["variable"]) >= set(MODULE)
    name, tables = saved_as(visitor, visitor.button("All tables"))
    with zipfile.ZipFile(tables) as archive:
        assert (name, len(pd.read_excel(archive.open("edges.xlsx")))) == (f"{stem}-xlsx.zip", 5)
    name, picture = saved_as(visitor, findings.get_by_role("button", name="SVG").first)
    title = findings.locator("figure h2").first.inner_text()
    assert name == f"{stem}-{title.lower().replace(' ', '-')}.svg"
    assert "TP53" in picture.read_text()


def test_two_results_are_compared(open_visitor):
    visitor = open_visitor
    plain = finished(visitor, name="two.tsv", data=MATRIX, rho=0.6)
    finished(visitor, name="two.tsv", data=MATRIX, rho=0.6, covariates=["batch"])
    expected = gs.compare(gs.auto(MATRIX, rho=0.6), gs.auto(MATRIX, rho=0.6, covariates="batch"))
    page = opened(visitor, plain)
    link(page, "Compare with another result").click()
    link(page, "Correlated genes in two.tsv, adjusted for batch").click()
    counts = [vars(each).values() for each in (expected.variable_overlap, expected.edge_overlap)]
    expect(page.locator(".tiles dt + dd")).to_have_text([str(k) for each in counts for k in each])
    page.get_by_label("Found in").select_option("First only")
    only = expected.variable_overlap.first_only
    expect(page.get_by_text(re.compile(f"^1 to \\d+ of {only}$"))).to_be_visible()
    visitor.check_view()


def test_too_few_samples_get_a_next_step_and_no_error_rate(open_visitor):
    page = opened(open_visitor, finished(open_visitor, data=MATRIX.take_samples(np.arange(4))))
    expect(page.get_by_label("Summary").locator(".tiles")).to_have_count(0)
    link(page, "List the strongest pairs anyway").click()
    open_visitor.run()
    expect(open_visitor.tile("Pairs")).to_have_text("1,000")


def two_groups():
    """Two modules, one of which follows the arm, and a pair that is linked in one arm only."""
    random, arm = np.random.default_rng(27), np.repeat(["old", "new"], 30)
    values = random.normal(size=(60, 120))
    values[:, :30] += 2 * random.normal(size=(60, 1))
    values[:, 30:55] += (random.normal(size=60) + 4 * (arm == "new"))[:, None]
    values[:30, 100] += 9 * values[:30, 101]
    return gs.Matrix(values, [f"G{k}" for k in range(120)], sample_info=pd.DataFrame({"arm": arm}))


def test_a_module_leads_to_its_genes_and_a_gene_to_its_module(open_visitor):
    visitor, matrix = open_visitor, two_groups()
    page = opened(visitor, finished(visitor, "/v1/modules", data=matrix))
    expect(visitor.tile("Genes in a module")).to_have_text("55")
    link(page, "Module 2").click()
    expect(visitor.tile("Genes")).to_have_text("25")
    expect(page.locator(".pairs dd").last).to_have_text("arm")
    visitor.wait_for_figures()
    visitor.check_view()
    page.get_by_role("group", name="Genes").get_by_role("link").first.click()
    assert 30 <= int(page.get_by_role("heading", name=re.compile(r"^G\d+$")).inner_text()[1:]) < 55
    expect(page.locator(".explorer .scatterlayer .point").nth(59)).to_be_attached()
    expect(link(page, "Open module 2")).to_be_visible()


def test_a_changed_pair_shows_its_r_in_each_group(open_visitor):
    visitor, matrix = open_visitor, two_groups()
    options = {"by": "arm", "compare": ["old", "new"], "method": "pearson"}
    page = opened(visitor, finished(visitor, "/v1/screens/differential", data=matrix, **options))
    expect(visitor.tile("Pairs that change")).to_have_text("1")
    page.get_by_label("Look up any gene").fill("g100")
    page.keyboard.press("Enter")
    partners = page.get_by_role("group", name="partners")
    expect(column(partners, 1)).to_have_text(["G101"])
    r = [np.corrcoef(part[:, 100], part[:, 101])[0, 1] for part in np.split(matrix.values, 2)]
    np.testing.assert_allclose([numbers(column(partners, k))[0] for k in (2, 3)], r, atol=5e-4)
    expect(page.locator("figcaption")).to_contain_text("significant")


def test_a_ranking_claims_no_threshold_or_error_rate(open_visitor):
    for options in ({"neighbours": 2}, {"method": "partial", "top": 20}):
        page = opened(open_visitor, finished(open_visitor, data=MATRIX, **options))
        expect(page.get_by_label("Summary").locator("dt")).to_have_text(["Genes listed", "Pairs"])
    expect(page.get_by_text("Poisson")).to_have_count(0)
    expect(page.get_by_role("columnheader", name="Strongest partial r")).to_be_visible()
