"""From a file to an understood result of a correlation screen."""

import json
import re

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
    expect(page.locator(".pairs dd span")).to_have_text(["one (15)", "two (15)", "human (30)"])
    expect(visitor.field("alpha")).to_have_value("0.01")
    visitor.field("covariates").get_by_label(HOSTILE).check()
    assert "organism" not in visitor.field("covariates").inner_text()
    visitor.check_view()
    visitor.run()
    expect(visitor.tile("Genes found")).to_have_text("4")
    expect(visitor.tile("Pairs")).to_have_text("6")

    again = json.loads(visitor.run_copied("curl", tmp_path))
    assert {row["variable"] for row in again["discoveries"]} == set(MODULE)
    assert again["run"]["options"]["alpha"] == 0.01
    python = "Python" if visitor.site.key else "Python, on your files"
    assert visitor.run_copied(python, tmp_path).startswith(again["summary"].splitlines()[0])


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

    page.get_by_role("link", name="Change the options").click()
    expect(page.locator("option:checked", has_text="mirna.tsv")).to_be_attached()
    page.get_by_label("Which hold in every group?").check()
    page.get_by_role("button", name="Run the screen").click()
    expect(visitor.problem("by")).to_contain_text("Choose the column of groups")
    treated = expression(5).rename(index={"TP53": "G9", "G9": "TP53"})
    treated.loc["TP53"] += 9 * treated.loc["G7"]
    visitor.give_file("Upload another file", saved(treated, tmp_path / "treated.tsv"))
    expect(page.locator("option:checked", has_text="treated.tsv")).to_be_attached()
    visitor.run()
    expect(visitor.tile("Genes found")).to_have_text("4")
    assert json.loads(visitor.run_copied("curl", tmp_path))["treatments"] == ["mrna", "treated"]


def test_probes_get_symbols_and_samples_are_chosen(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    visitor.upload(write_study(tmp_path) / "genes.tsv")
    visitor.give_file("Attach an annotation", tmp_path / "array.chip")
    expect(page.get_by_role("cell", name="MDM2")).to_be_visible()
    visitor.give_file("Attach a sample sheet", tmp_path / "sheet.csv")
    expect(visitor.button("Replace the sample sheet")).to_be_visible()
    expect(page.get_by_text("Symbols are known for 79 of 80 genes")).to_be_visible()

    page.get_by_label("Which hold in every group?").check()
    visitor.field("by").select_option("arm")
    for arm in "xy":
        visitor.field("compare").get_by_label(arm, exact=True).check()
    page.get_by_label("Only samples where").fill("lineage=B")
    page.get_by_text("More options").click()
    page.get_by_label("Keep one probe for each gene").check()
    visitor.field("skip_samples").fill("s0")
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
    expect(page.get_by_role("group", name="Genes").locator("td").nth(1)).to_have_text("MDM2")

    page.get_by_role("link", name="Change the options").click()
    expect(visitor.field("compare").get_by_label("y", exact=True)).to_be_checked()
    page.get_by_label("Which hits can I claim?").check()
    expect(page.get_by_label("Other group").locator("option:checked")).to_have_text("y")
    visitor.button("Remove Only samples where: lineage=B").click()
    visitor.run()
    expect(page.locator("tr", has_text="1005_at").locator("td").nth(1)).to_have_text("G5")
