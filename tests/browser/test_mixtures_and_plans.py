"""Screening scores for hits, and the planners."""

import json

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from scipy import stats

import gpuscreen as gs
from tests.browser.support import HOSTILE, expression, saved, scores


def test_scores_are_screened_for_hits(visitor, tmp_path):
    table = scores(1)
    page = visitor.new_tab()
    visitor.upload(saved(table, tmp_path / "primary.tsv"), "Choose a table")
    visitor.field("fdr").fill("0.01")
    visitor.check_view()
    visitor.run()
    hits = gs.mixture.discover(table["z"], fdr=0.01).selected.tolist()
    expect(visitor.tile("Selected")).to_have_text(str(len(hits)))
    expect(page.get_by_text(f"1 to 10 of {len(hits)}")).to_be_visible()
    page.get_by_label("Cases to list").select_option("Every case")
    expect(page.get_by_text("1 to 10 of 2,000")).to_be_visible()
    page.get_by_label("Search cases").fill("<IMG")
    expect(page.locator("td:first-child")).to_have_text([HOSTILE])
    visitor.wait_for_figures()
    visitor.check_view()
    assert json.loads(visitor.run_copied("curl", tmp_path))["selected"] == hits


def test_the_other_questions_about_scores(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    first, second = scores(2), scores(3)
    np.save(tmp_path / "stage1.npy", first["z"])
    visitor.upload(tmp_path / "stage1.npy", "Choose a table")
    share = gs.mixture.fit(first["z"]).proportion
    answers = {
        "Is there any signal?": ("Cases", "2,000"),
        "How much signal is there?": ("Share of signals", f"{100 * share:.3g}%"),
        "Which can I discard?": ("Selected", f"{len(gs.mixture.screen(first['z']).selected):,}"),
    }
    for question, (tile, answer) in answers.items():
        page.get_by_label(question).check()
        visitor.run()
        expect(visitor.tile(tile)).to_contain_text(answer)
        page.go_back()

    page.get_by_label("What survives several stages?").check()
    second["z"].to_csv(tmp_path / "stage2.tsv", index=False)
    visitor.give_file("Upload another file", tmp_path / "stage2.tsv")
    expect(page.locator("option:checked", has_text="stage2.tsv")).to_be_attached()
    visitor.run()
    staged = gs.mixture.multistage([first["z"].to_numpy(), second["z"].to_numpy()])
    expect(visitor.tile("Selected")).to_have_text(str(len(staged.selected)))
    assert visitor.run_copied("Python, on your files", tmp_path).startswith(staged.summary())


def test_results_of_limma_dropped_as_a_matrix_become_scores(open_visitor, tmp_path):
    open_visitor.refusals.add(422)
    page = open_visitor.new_tab()
    z = scores(4)["z"]
    p = 2 * stats.norm.sf(z.abs())
    table = pd.DataFrame({"logFC": z / 3, "t": z, "P.Value": p, "adj.P.Val": p**0.5})
    open_visitor.give_file("Choose a matrix", saved(table, tmp_path / "limma.tsv"))
    open_visitor.button("Read it as a table of scores").click()
    expect(page.get_by_text("2,000 rows by 5 columns")).to_be_visible()


def test_two_of_a_matrix_s_groups_are_compared(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    genes = expression(9, genes=300)
    doses = pd.DataFrame(
        {"dose": [0, 5, 10] * 10, "batch": ["a", "b"] * 15}, genes.columns.rename("sample")
    )
    genes.loc["G10", doses["dose"] == 10] += 9
    visitor.upload(saved(genes, tmp_path / "doses.tsv"))
    page.get_by_label("Which hits can I claim?").check()
    visitor.give_file("Attach a sample sheet", saved(doses, tmp_path / "sheet.tsv"))
    visitor.field("groups").select_option("dose")
    page.get_by_label("Baseline").select_option("10")
    page.get_by_label("Other group").select_option("0")
    visitor.field("covariates").get_by_label("batch").check()
    page.get_by_text("More options").click()
    visitor.field("moderated").select_option("Never")
    visitor.check_view()
    visitor.run()
    name, effect, z = (page.locator("tbody td").nth(k) for k in range(3))
    expect(name).to_have_text("G10")
    assert -11 < float(effect.inner_text()) < -7
    assert float(z.inner_text()) < -5
    expect(page.get_by_text("Scores are pooled t statistics")).to_be_visible()
    expect(page.get_by_text("Scores are adjusted for 'batch'")).to_be_visible()


def test_a_wide_centre_is_told_beside_the_hits(open_visitor, tmp_path):
    visitor, page = open_visitor, open_visitor.new_tab()
    table = scores(5) * 1.5
    visitor.upload(saved(table, tmp_path / "wide.tsv"), "Choose a table")
    visitor.run()
    survivors = gs.mixture.discover(table).n_survive_fitted_null
    expect(page.locator(".headline")).to_contain_text("times as wide as the stated null")
    expect(visitor.tile("Survive a fitted null")).to_have_text(str(survivors))
