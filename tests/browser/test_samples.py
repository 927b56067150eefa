"""Seeing the samples, leaving some out, and choosing what to adjust for."""

import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import gpuscreen as gs
from tests.browser.support import HOSTILE, expression, saved


def test_samples_are_shown_left_out_and_adjusted(open_visitor, tmp_path):
    genes, random = expression(41, genes=400), np.random.default_rng(41)
    sheet = pd.DataFrame(
        {
            "batch": ["one"] * 15 + ["two"] * 15,
            "disease": ["well"] * 13 + ["ill"] * 17,
            "sex": ["f", "m", "m", "f", "NA"] * 6,
            "age": random.uniform(20, 80, 30).round(1),
        },
        genes.columns.rename("sample"),
    )
    genes += np.outer(random.normal(size=400), sheet["batch"] == "two")
    genes[f"<b>{HOSTILE}"] *= 4
    paths = saved(genes, tmp_path / "batches.tsv"), saved(sheet, tmp_path / "sheet.tsv")
    visitor, page = open_visitor, open_visitor.open_stored(*paths)
    bar, legend = page.get_by_label("What will run"), page.locator(".legendtext")

    share = gs.samples(gs.read(paths[0], sample_sheet=paths[1])).columns["share"][0]
    batch = page.get_by_label("Variance explained").locator("tbody tr").first
    expect(batch.locator("td")).to_have_text(["batch", f"{share:.0%}", "disease"])
    expect(legend).to_have_text(["one", "two", "Outlier"])
    expect(page.get_by_text(f"1 outlier: <b>{HOSTILE}")).to_be_visible()
    page.get_by_text("List the samples").click()
    expect(page.locator("tr", has=page.locator(".flag", has_text="outlier"))).to_have_count(1)
    visitor.check_view()

    visitor.button("Leave it out").click()
    page.get_by_label("K2", exact=True).uncheck()
    visitor.field("colour_by").select_option("sex")
    page.get_by_label("f (12)").uncheck()
    expect(bar).to_contain_text("in 17 of 30 samples")  # Those of unknown sex stay.
    expect(page.get_by_label("K3", exact=True)).to_be_disabled()
    expect(legend).to_have_text(["(blank)", "m"])
    visitor.field("colour_by").select_option("age")
    expect(page.locator(".colorbar")).to_contain_text("age")
    page.get_by_label("Adjust for batch").check()
    expect(batch).to_contain_text("batch0%")
    expect(visitor.field("covariates").get_by_label("batch")).to_be_checked()
    visitor.run()
    result = visitor.result()
    assert (result["n"], result["run"]["options"]["covariates"]) == (17, "batch")


def test_a_sheet_attached_later_colours_a_result_and_can_be_adjusted_for(open_visitor, tmp_path):
    genes = expression(42)
    sheet = pd.DataFrame({"site": ["north", "south"] * 15}, genes.columns.rename("sample"))
    visitor, page = open_visitor, open_visitor.open_stored(saved(genes, tmp_path / "early.tsv"))
    visitor.run()
    result = page.url
    page.go_back()
    visitor.give_file("Attach a sample sheet", saved(sheet, tmp_path / "sheet.tsv"))
    expect(visitor.button("Replace the sample sheet")).to_be_visible()
    page.goto(f"{result}?pair=1-2")
    page.get_by_label("Colour the samples by").select_option("site")
    expect(page.locator(".legendtext")).to_have_text(["north", "south"])
    page.goto(result)
    page.get_by_role("link", name="Change the options").click()
    expect(visitor.field("covariates").get_by_label("site")).to_be_visible()


def test_a_large_matrix_is_plotted_only_when_asked(open_visitor, tmp_path):
    def as_large(route):
        route.fulfill(json=route.fetch().json() | {"p": 10**7})

    visitor, page = (
        open_visitor,
        open_visitor.open_stored(saved(expression(43), tmp_path / "large.tsv")),
    )
    page.route(re.compile(r"/v1/datasets/\w+$"), as_large)
    page.reload()
    expect(visitor.button("Plot the samples")).to_be_visible()
    expect(page.locator("figure")).to_be_hidden()
    visitor.button("Plot the samples").click()
    expect(page.locator(".scatterlayer .point").nth(29)).to_be_visible()
    expect(visitor.button("Plot the samples")).to_be_hidden()
