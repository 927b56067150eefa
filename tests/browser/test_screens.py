"""From a file to an understood result of a correlation screen."""

import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import gpuscreen as gs
from gpuscreen.demo import demo_matrix
from tests.browser.support import HOSTILE, MODULE, expression, saved
from tests.support.probes import write_study


@pytest.fixture(scope="module")
def found():
    return str(len(gs.auto(demo_matrix()).discoveries))


def test_the_demo_takes_one_click(visitor, found):
    page = visitor.new_tab()
    expect(visitor.button("Run the demo")).to_be_visible()
    visitor.check_view()
    visitor.button("Run the demo").click()
    expect(visitor.tile("Genes found")).to_have_text(found)
    expect(page.locator(".headline")).to_contain_text(found)
    visitor.wait_for_figures()
    expect(page.get_by_role("cell", name=re.compile("planted_")).first).to_be_visible()
    visitor.check_view()
    page.set_viewport_size({"width": 400, "height": 720})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_file_is_corrected_screened_explored_and_taken_away(visitor, tmp_path):
    genes = expression(1)
    path = saved(genes.T.rename_axis("x"), tmp_path / "<b>it's $(touch ran).tsv")
    batches = pd.DataFrame({HOSTILE: ["one", "two"] * 15}, genes.columns.rename("sample"))
    page = visitor.new_tab()

    visitor.refusals.add(422)
    visitor.give_file("Choose a matrix", path)
    visitor.button("Each row is a gene").click()
    expect(page.locator("h1")).to_have_text(path.name)
    expect(page.get_by_text("30 genes by 60 samples")).to_be_visible()
    visitor.field("alpha").fill("0.01")
    visitor.button("Swap genes and samples").click()
    expect(page.get_by_text("60 genes by 30 samples")).to_be_visible()
    batches["organism"] = "human"
    visitor.give_file("Attach a sample sheet", saved(batches, tmp_path / "sheet.tsv"))
    expect(page.locator(".pairs dd div")).to_have_text(["one (15)", "two (15)", "human (30)"])
    expect(visitor.field("alpha")).to_have_value("0.01")
    page.get_by_text("More options").click()
    visitor.field("covariates").get_by_label(HOSTILE).check()
    assert "organism" not in visitor.field("covariates").inner_text()
    visitor.check_view()
    visitor.run()
    expect(visitor.tile("Genes found")).to_have_text("4")
    expect(visitor.tile("Pairs")).to_have_text("6")

    page.get_by_label("Search Genes").fill("tp5")
    expect(page.get_by_text(re.compile("1 to [1-3] of"))).to_be_visible()
    visitor.button("TP53").click()
    dialog = page.get_by_role("dialog", name="TP53")
    expect(dialog.locator("tbody tr")).to_have_count(3)
    assert set(dialog.locator("td:first-child").all_inner_texts()) == set(MODULE) - {"TP53"}
    expect(dialog.locator("svg text", has_text="<img").first).to_be_visible()
    shown = dialog.locator("tr", has_text="<img").get_by_title("Show the samples")
    residuals = genes.T - genes.T.groupby(batches[HOSTILE].to_numpy()).transform("mean")
    assert abs(float(shown.inner_text()) - residuals["TP53"].corr(residuals[HOSTILE])) < 5e-4
    shown.click()
    expect(dialog.locator("h3")).to_contain_text(HOSTILE[:30])
    expect(dialog.locator(".scatterlayer .point").nth(29)).to_be_attached()
    dialog.get_by_label("Colour the samples by").select_option(HOSTILE)
    expect(dialog.locator(".legendtext")).to_have_text(["one", "two"])
    visitor.check_view()
    page.keyboard.press("Escape")
    expect(visitor.button("TP53")).to_be_focused()

    assert "TP53" in pd.read_csv(visitor.download("TSV"), sep="\t")["variable"].tolist()
    visitor.field("format").select_option(label="Tab-separated text")
    with zipfile.ZipFile(visitor.download("Download")) as archive:
        assert len(pd.read_csv(archive.open("edges.tsv"), sep="\t")) == 6
    report = visitor.download("Download the report").read_text()
    assert "TP53" in report
    assert "<img src=x" not in report

    again = json.loads(visitor.run_copied("curl", tmp_path))
    assert {row["variable"] for row in again["discoveries"]} == set(MODULE)
    assert again["run"]["options"]["alpha"] == 0.01
    python = "Python" if visitor.site.key else "Python, on your files"
    assert visitor.run_copied(python, tmp_path).startswith(again["summary"].splitlines()[0])


def test_genes_and_pairs_can_be_clicked_in_a_figure(open_visitor, tmp_path):
    page = open_visitor.new_tab()
    open_visitor.upload(saved(expression(2), tmp_path / "clicks.tsv"))
    open_visitor.run()
    for key, title in [("index", "The partners of"), ("source_index", "The pair")]:
        page.reload()  # Or plotly may take the second click for a double click.
        open_visitor.wait_for_figures()
        page.mouse.move(*page.evaluate(_FIND_POINT, key))
        expect(page.locator(".hovertext")).to_be_visible()
        page.mouse.down()
        page.mouse.up()
        dialog = page.get_by_role("dialog")
        expect(dialog.locator("h3")).to_contain_text(title)
        expect(dialog.locator(".scatterlayer .point").first).to_be_attached()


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


def test_screens_of_two_files(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    first = expression(3)
    second = (expression(4) * 0.01).rename(index=lambda name: f"mir-{name}").iloc[4:]
    second.iloc[0] -= first.loc["TP53"]
    visitor.upload(saved(first, tmp_path / "mrna.tsv"))
    page.get_by_label("Which follow another set?").check()
    visitor.give_file("Upload another file", saved(second, tmp_path / "mirna.tsv"))
    expect(page.locator("option:checked", has_text="mirna.tsv")).to_be_attached()
    visitor.field("cut").select_option(label="By the share of false findings")
    visitor.field("fdr").fill("0.001")
    visitor.run()
    expect(visitor.tile("Pairs")).to_have_text("4")
    expect(visitor.tile("False discovery rate")).to_have_text("0.1%")
    expect(visitor.tile("Chance of any false gene")).to_have_count(0)
    visitor.button("mir-G4").click()
    expect(page.locator("dialog tbody tr")).to_have_count(4)
    assert set(page.locator("dialog td:first-child").all_inner_texts()) == set(MODULE)
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Change the options").click()
    expect(page.locator("option:checked", has_text="mirna.tsv")).to_be_attached()
    page.get_by_label("Which do so in every treatment?").check()
    page.get_by_role("button", name="Run the screen").click()
    expect(page.get_by_text("by is not set")).to_be_visible()
    treated = expression(5).rename(index={"TP53": "G9", "G9": "TP53"})
    treated.loc["TP53"] += 9 * treated.loc["G7"]
    visitor.give_file("Upload another file", saved(treated, tmp_path / "treated.tsv"))
    expect(page.locator("option:checked", has_text="treated.tsv")).to_be_attached()
    visitor.run()
    expect(visitor.tile("Genes found")).to_have_text("4")
    assert json.loads(visitor.run_copied("curl", tmp_path))["treatments"] == ["mrna", "treated"]

    # TP53 has another partner in each treatment, so none of its pairs is in the table.
    visitor.button("TP53").click()
    best = page.get_by_label("Best partners").locator("tr", has_text="treated")
    expect(best.locator("td").nth(2)).to_have_text("G7")
    best.get_by_role("button").click()
    expect(page.locator("dialog h3")).to_have_text("The pair TP53 and G7")
    visitor.check_view()


def test_a_gene_has_its_best_partner_when_no_pair_was_kept(open_visitor, tmp_path):
    genes, page = expression(11), open_visitor.new_tab()
    open_visitor.upload(saved(genes, tmp_path / "none-kept.tsv"))
    page.get_by_text("More options").click()
    open_visitor.field("max_edges").fill("0")
    open_visitor.run()
    open_visitor.button("TP53").click()
    page.get_by_label("Best partners").get_by_role("button").click()
    best = genes.T.corr()["TP53"].drop("TP53").max()
    expect(page.locator("dialog figcaption")).to_contain_text(f"r = {best:.4f}")
    expect(page.locator("dialog .main-svg").first).to_be_visible()


def test_too_few_samples_get_a_remedy_and_no_error_rate(open_visitor, tmp_path):
    page = open_visitor.new_tab()
    open_visitor.upload(saved(expression(10).iloc[:, :4], tmp_path / "four.tsv"))
    open_visitor.run()
    expect(page.get_by_label("Summary")).to_contain_text("list the strongest pairs")
    expect(page.locator(".tiles")).to_have_count(0)


def test_tables_are_paged_and_sorted_by_keyboard(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    genes = expression(6)
    genes.iloc[30:] **= 3  # Skewed genes have their own thresholds, except under a fixed cut.
    visitor.upload(saved(genes, tmp_path / "top.tsv"))
    visitor.field("cut").select_option(label="To keep the strongest pairs")
    visitor.field("top").fill("25")
    page.keyboard.press("Enter")
    expect(visitor.tile("Threshold")).to_be_visible()
    page.get_by_role("tab", name="Genes").press("ArrowRight")
    expect(page.get_by_text("1 to 10 of 25")).to_be_visible()
    visitor.button("Next").press("Enter")
    expect(page.get_by_text("11 to 20 of 25")).to_be_visible()

    strongest = np.sort(np.abs(np.corrcoef(genes)[np.triu_indices(len(genes), 1)]))[::-1]
    shown = [abs(float(r)) for r in page.get_by_title("Show the samples").all_inner_texts()]
    np.testing.assert_allclose(shown, strongest[10:20], atol=5e-4)
    visitor.button("r").press("Enter")
    expect(page.locator("[aria-sort=descending] button")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("[aria-sort=ascending] button")).to_be_focused()
    weakest = page.get_by_title("Show the samples").first.inner_text()
    assert abs(abs(float(weakest)) - strongest[24]) < 5e-4


def test_probes_get_symbols_and_samples_are_chosen(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    visitor.upload(write_study(tmp_path) / "genes.tsv")
    visitor.give_file("Attach an annotation", tmp_path / "array.chip")
    expect(page.get_by_role("cell", name="MDM2")).to_be_visible()
    visitor.give_file("Attach a sample sheet", tmp_path / "sheet.csv")
    expect(visitor.button("Replace the sample sheet")).to_be_visible()
    expect(page.get_by_text("Symbols are known for 79 of 80 genes")).to_be_visible()

    page.get_by_label("Which do so in every treatment?").check()
    visitor.field("by").select_option("arm")
    for arm in "xy":
        visitor.field("compare").get_by_label(arm, exact=True).check()
    page.get_by_label("Only samples where").fill("lineage=B")
    page.get_by_text("More options").click()
    page.get_by_label("Keep one probe for each gene").check()
    page.get_by_label("Samples to leave out").fill("s0")
    visitor.check_view()
    visitor.run()
    expect(visitor.tile("Genes found")).to_have_text("4")
    again = json.loads(visitor.run_copied("curl", tmp_path))
    options = again["run"]["options"]
    assert again["treatments"] == ["x", "y"]
    assert (options["where"], options["skip_samples"]) == ("lineage=B", ["s0"])
    printed = visitor.run_copied("Python, on your files", tmp_path)
    assert printed.startswith(again["summary"].splitlines()[0])

    page.get_by_label("Search Genes").fill("mdm2")
    row = page.locator("tr", has=visitor.button("1002_at"))
    expect(row.locator("td").nth(1)).to_have_text("MDM2")
    visitor.button("1002_at").click()
    dialog = page.get_by_role("dialog", name="1002_at (MDM2)")
    symbols = dialog.get_by_role("group", name="partners", exact=True).locator("td:nth-child(2)")
    expect(symbols).to_have_count(3)
    assert set(symbols.all_inner_texts()) == {"TP53", "<b>X</b>", ""}
    visitor.check_view()
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Change the options").click()
    expect(visitor.field("compare").get_by_label("y", exact=True)).to_be_checked()
    page.get_by_label("Which hits can I claim?").check()
    visitor.field("groups").select_option("arm")
    page.get_by_label("Only samples where").fill("arm!=z")
    visitor.run()
    expect(page.locator("tr", has_text="1005_at").locator("td").nth(1)).to_have_text("G5")
