"""What the form shows is what runs."""

import random
import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import gpuscreen as gs
from tests.browser.support import HOSTILE, expression, saved

_SUBMISSIONS = re.compile(r"/v1/(screens/\w+|mixture/\w+|modules)$")


def study(visitor, folder, seed):
    """Open a matrix with a sheet, as the page would have stored it."""
    genes = expression(seed)
    sheet = {"arm": ["ALL", "BCR", "NEG"] * 10, "batch": ["one", "two"] * 15}
    sheet = pd.DataFrame(sheet, genes.columns.rename("sample"))
    return visitor.open_stored(
        saved(genes, folder / "study.tsv"), saved(sheet, folder / "sheet.tsv")
    )


def submitted(visitor):
    """Press Run, and give the request, which is kept from the service. None if there was none."""
    page, requests = visitor.page, []

    def refuse(route):
        requests.append(
            {"path": route.request.url.partition("/v1/")[2]} | route.request.post_data_json
        )
        route.fulfill(status=422, json={"detail": "Kept back."})

    visitor.refusals.add(422)
    page.route(_SUBMISSIONS, refuse)
    visitor.button("Run the screen").click()
    expect(visitor.button("Run the screen")).not_to_have_attribute("aria-busy", "true")
    page.unroute(_SUBMISSIONS)
    return requests[0] if requests else None


def test_settings_show_beside_run_follow_the_question_and_end_with_the_screen(
    open_visitor, tmp_path
):
    visitor, page = open_visitor, study(open_visitor, tmp_path, 21)
    expect(visitor.chips).to_have_text(["Chance of any false discovery: 5%"])
    visitor.field("covariates").get_by_label("batch").check()
    visitor.field("where").fill("arm!=NEG")
    page.get_by_text("More options").click()
    visitor.field("sign").select_option("positive")
    visitor.field("permutations").fill("100,000")
    page.get_by_text("More options").click()
    visitor.button("Remove Permutations: 100,000").click()
    kept = ["Only samples where: arm!=NEG", "Adjust for: batch"]
    signed = ["Chance of any false discovery: 5%", "Sign of correlations: positive", *kept]
    expect(visitor.chips).to_have_text(signed)

    page.get_by_label("Which hold in every group?").check()
    visitor.field("by").select_option("arm")
    for arm in ("BCR", "ALL"):
        visitor.field("compare").get_by_label(arm).check()
    groups = ["Column of groups: arm", "Groups to compare: BCR, ALL"]
    expect(visitor.chips).to_have_text([*signed, *groups])
    page.get_by_label("Which hits can I claim?").check()
    assert set(visitor.chips.all_inner_texts()) == {*kept, *groups}
    expect(page.get_by_text("Not used by this question: Sign of correlations.")).to_be_visible()
    page.get_by_label("Which genes move together?").check()
    expect(visitor.chips).to_have_text(signed)
    visitor.check_view()
    visitor.run()
    title = "Correlated genes in study.tsv, where arm!=NEG, adjusted for batch"
    expect(page.locator("h1")).to_have_text(title)

    page.go_back()
    expect(visitor.chips).to_have_text(signed)
    page.get_by_role("link", name="New screen").click()
    entry = page.locator("tr", has=page.get_by_role("link", name=title))
    expect(entry).to_contain_text("Sign of correlations: positive")
    visitor.upload(tmp_path / "study.tsv")
    expect(visitor.chips).to_have_text(["Chance of any false discovery: 5%"])
    assert submitted(visitor).keys() == {"path", "data", "alpha", "curve"}


def test_a_form_is_checked_before_it_is_submitted(open_visitor, tmp_path):
    visitor, page = open_visitor, study(open_visitor, tmp_path, 22)
    for cut in ("rho", "fdr"):
        visitor.field("cut").select_option(cut)
        visitor.field(cut).fill("")
        assert submitted(visitor) is None
        expect(visitor.field(cut)).to_be_focused()
        expect(visitor.problem(cut)).to_have_text("Enter a number.")
    visitor.field("fdr").fill("5")
    expect(visitor.problem("fdr")).to_have_text("Enter a number, above 0% and at most 50%.")
    visitor.field("fdr").fill("5%")
    request = submitted(visitor)
    assert (request["fdr"], "alpha" in request) == (0.05, False)

    page.get_by_label("Which hits can I claim?").check()
    assert submitted(visitor) is None
    expect(visitor.problem("groups")).to_contain_text("Choose the column of groups")
    visitor.field("groups").select_option("arm")
    page.get_by_label("Baseline").select_option("ALL")
    assert submitted(visitor) is None
    expect(visitor.problem("compare")).to_have_text("Choose two groups, or neither.")
    page.wait_for_url(re.compile("ALL"))
    page.get_by_role("link", name="History").click()
    page.go_back()
    expect(visitor.field("compare").locator("option:checked")).to_have_text(["ALL", "Not set"])
    visitor.field("groups").select_option("batch")
    page.get_by_label("Baseline").select_option("two")
    assert submitted(visitor)["compare"] == ["two", "one"]


def test_columns_to_skip_are_skipped_by_run_alone(open_visitor, tmp_path):
    visitor, page = open_visitor, study(open_visitor, tmp_path, 23)
    page.get_by_text("More ways to read it").click()
    visitor.field("skip_columns").fill("K1, K2")
    expect(visitor.chips.first).to_have_text("Skip columns: K1, K2")
    visitor.run()
    assert visitor.result()["n"] == 28


# For each control: what can be put in it, and the value that this stands for.
_FAULTY = object()
_BOXES = {
    "alpha": {"5%": 0.05, "0,01": 0.01, "1e-3": 0.001, "": _FAULTY},
    "fdr": {"5%": 0.05, "10 %": 0.1, ".2": 0.2, "5": _FAULTY},
    "rho": {"0.8": 0.8, "0.65": 0.65, "0.1": 0.1, "": _FAULTY},
    "top": {"1,000": 1000, "20.000": 20000, "7": 7, "500": 500},
    "neighbours": {"20": 20, "3": 3, "5": 5},
    "permutations": {"1 999": 1999, "many": _FAULTY},
    "most_variable": {"50": 50, "2.5": _FAULTY},
    "remove_pcs": {"2": 2},
    "where": {"arm=ALL": "arm=ALL", "arm!=ALL, batch=one": ["arm!=ALL", "batch=one"]},
    "skip_samples": {"K3": "K3"},
    "variables": {"TP53": "TP53"},
}
_MENUS = {
    "sign": {"both": None, "negative": "negative"},
    "method": {"auto": None, "Pearson": None, "Spearman": "spearman"},
    "transform": {"auto": None, "log2": "log2", "counts": "counts", "rank": "rank"},
    "by": {"Not set": None, "arm": "arm", "batch": "batch"},
    "groups": {"Not set": None, "arm": "arm", "batch": "batch"},
}
_TICKED = ("covariates", "compare", "one_per_gene")
_SHOWN = """() => Object.fromEntries([...document.querySelectorAll("form [name]")].map(control => {
  const chosen = [...control.querySelectorAll("option:checked, label:has(:checked)")];
  const shown = control.type === "checkbox" ? control.checked
    : control.matches("input, textarea") ? control.value : chosen.map((each) => each.textContent);
  return [control.getAttribute("name"), shown];
}))"""
_PATHS = {"auto": "screens/auto", "neighbours": "screens/auto", "partial": "screens/auto"}


def _edit(visitor, chance):
    page = visitor.page
    names = [name for name in page.evaluate(_SHOWN) if name in (*_BOXES, *_MENUS, *_TICKED, "cut")]
    name = chance.choice([*names, *["question", "chip"] * 3, "reload"])
    control = visitor.field(name)
    if name == "reload":
        page.wait_for_timeout(300)  # The address follows the settings a moment later.
        page.reload()
        page.get_by_text("More options").click()
    elif name in _BOXES:
        control.fill(chance.choice([*_BOXES[name], ""]))
    elif name in _MENUS or name == "cut":
        offered = control.locator("option").all_inner_texts()
        control.select_option(
            label=chance.choice([o for o in offered if o in _MENUS.get(name, offered)])
        )
    elif (menus := control.locator("select")).count():
        menus.nth(chance.randrange(2)).select_option(index=chance.randrange(3))
    else:
        own = {"chip": page.locator(".chips .remove"), "question": control, "one_per_gene": control}
        if targets := own.get(name, control.locator("input")).all():
            chance.choice(targets).click()


def _put_right(page):
    """A form that is not submitted must point out a faulty entry, or one that is needed."""
    if page.locator(".faulty .remove").count():
        page.locator(".faulty .remove").first.click()
    elif page.locator("select[aria-invalid]").count():
        page.locator("select[aria-invalid]").select_option("arm")
    else:
        page.locator("[name=variables][aria-invalid]").fill("TP53")


def _expected(shown):
    """The options that the controls stand for, worked out without the page's own code."""
    options = {name: _MENUS[name][shown[name][0]] for name in _MENUS.keys() & shown}
    options |= {
        name: _BOXES[name].get(shown[name], _FAULTY)
        for name in _BOXES.keys() & shown
        if shown[name]
    }
    options |= {name: shown[name] for name in _TICKED if name in shown}
    options["compare"] = [name for name in options.get("compare", []) if name != "Not set"]
    return {name: value for name, value in options.items() if value}


def _comparable(options):
    return {name: sorted(np.atleast_1d(value).tolist()) for name, value in options.items()}


def test_after_any_edits_the_job_submitted_equals_the_settings_shown(open_visitor, tmp_path):
    visitor, page = open_visitor, study(open_visitor, tmp_path, 24)
    chance = random.Random(0)
    visitor.refusals.add(422)  # The samples cannot be shown under every setting.
    page.get_by_text("More options").click()
    for _ in range(8):
        for _ in range(5):
            _edit(visitor, chance)
        while not (request := submitted(visitor)):
            _put_right(page)
        shown, chips = page.evaluate(_SHOWN), visitor.chips.all_inner_texts()
        question, expected = page.locator("[name=question]:checked").input_value(), _expected(shown)
        assert request.pop("path").endswith(_PATHS.get(question, question))
        assert request.pop("curve", None) == shown.get("curve")
        if question == "partial":
            assert request.pop("method") == "partial"
        options = {name: value for name, value in request.items() if not isinstance(value, dict)}
        assert len(chips) == len(options)
        if question == "differential" and options.get("method") == "pearson":  # Not its default.
            expected["method"] = "pearson"
        # A control may spell out the service's default, which is then not sent.
        usual = {name: 0.05 for name in ("alpha", "fdr") if expected.get(name) == 0.05}
        assert _comparable(usual | options) == _comparable(expected)
        for name, value in options.items():
            label = page.locator(f"[data-control={name}] label").first.inner_text()
            (chip,) = [
                chip
                for chip in chips
                if chip.startswith(label.replace("The two groups", "Groups to"))
            ]
            if name == "compare" and visitor.field(name).locator("select").count():
                assert value == shown[name]
            if name in ("where", "covariates", "compare", "by", "groups"):
                assert chip.endswith(", ".join(np.atleast_1d(value)))


def test_messages_name_controls_and_lead_to_them(open_visitor, tmp_path):
    visitor, page = (
        open_visitor,
        open_visitor.open_stored(saved(expression(25), tmp_path / "m.tsv")),
    )
    visitor.refusals.add(422)
    visitor.field("where").fill("arm=x")
    page.get_by_text("More options").click()
    visitor.field("most_variable").fill("1,000")
    visitor.button("Run the screen").click()
    expect(page.get_by_role("heading", name="The screen failed")).to_be_visible()
    words = (
        "Only samples where chooses samples by their sample sheet, and there is none. Give one as "
        "Sample sheet, or name samples in Samples to leave out."
    )
    expect(page.get_by_role("alert")).to_have_text(words)
    page.get_by_role("link", name="Samples to leave out").click()
    expect(visitor.field("skip_samples")).to_be_focused()
    expect(visitor.field("most_variable")).to_have_value("1,000")
    page.get_by_label("What will run").get_by_role("link", name="Sample sheet").click()
    expect(visitor.button("Attach a sample sheet")).to_be_focused()

    worded = {
        "Set variables_in (--variables-in) to 'rows'.": "Set [Genes are in] to 'rows'.",
        "Use method='spearman', or max_edges=None.": (
            "Use [Measure: Spearman], or [Most pairs to keep: no limit]."
        ),
        "Use covariates=['age', 'min_mean'].": "Use [Adjust for: age, min_mean].",
        "Find modules (gs.modules, or gpuscreen modules).": "Find modules.",
        "Name it in by, to sort by.": "Name it in [Column of groups], to sort by.",
        "Lower max_edges. Or use edges_to.": "Lower [Most pairs to keep]. ",
        "There is no job 'x'. GET /v1/jobs lists yours.": "There is no job 'x'. ",
    } | dict.fromkeys([kept := "max_edges.tsv has 'rho', and 5 match batch=3, treated=True."], kept)
    reword = """(texts, {partsOf}) => texts.map((text) =>
      partsOf(text).map((part) => part.name ? `[${part.words}]` : part).join(""))"""
    assert visitor.call("messages.js", reword, list(worded)) == list(worded.values())
    headline = "rho differs between alpha and beta."
    as_remark = "(text, {partsOf}) => partsOf(text, false)"
    assert visitor.call("messages.js", as_remark, headline) == [headline]


def test_every_option_has_words_of_its_own(open_visitor, tmp_path):
    page = study(open_visitor, tmp_path, 24)
    page.get_by_text("More options").click()
    page.get_by_text("More ways to read it").click()
    names = set()
    for question in page.locator("[name=question]").all():
        question.check()
        names |= set(page.evaluate(_SHOWN)) - {"question", "cut", "b"}
        assert not re.findall(r"\w+_\w+|--\w+|/v1/|`", page.locator("form").inner_text())
    assert names <= set(open_visitor.call("words.js", "(_, {LABELS}) => Object.keys(LABELS)"))


def test_a_run_of_hours_is_asked_about(open_visitor, tmp_path):
    genes = pd.DataFrame(np.random.default_rng(8).normal(size=(8000, 30)).round(1))
    path = saved(genes.add_prefix("S").add_prefix("G", axis=0), tmp_path / "long.tsv")
    visitor, page = open_visitor, open_visitor.open_stored(path)
    page.get_by_text("More options").click()
    visitor.field("calibration").select_option("permutations")
    visitor.field("permutations").fill("1,000,000")
    page.get_by_text("More options").click()
    visitor.button("Run the screen").click()
    dialog = page.get_by_role(
        "dialog", name=re.compile(r"would take about \d+ (minutes|hours|days)")
    )
    expect(dialog).to_contain_text(re.compile(r"every pair 1,000,00\d times"))
    visitor.check_view()
    visitor.button("Use fewer genes").click()
    expect(visitor.field("most_variable")).to_be_focused()

    page.route("**/estimate", lambda route: route.fulfill(json={"seconds": 9000, "scans": 1}))
    page.route(_SUBMISSIONS, lambda route: route.fulfill(status=422, json={"detail": "Kept back."}))
    visitor.refusals.add(422)
    visitor.button("Run the screen").click()
    expect(page.get_by_role("dialog", name="This would take about 3 hours")).to_be_visible()
    visitor.button("Run it anyway").click()
    expect(page.get_by_text("Kept back.")).to_be_visible()


def test_modules_partners_direct_links_and_changes_are_questions(open_visitor, tmp_path):
    random = np.random.default_rng(27)
    values = random.normal(size=(120, 60))
    values[:25] += 2 * random.normal(size=60)
    values[100, :30] += 9 * values[101, :30]
    genes = pd.DataFrame(values.round(3)).add_prefix("S").add_prefix("G", axis=0)
    sheet = pd.DataFrame({"arm": np.repeat(["old", "new"], 30)}, genes.columns.rename("sample"))
    paths = saved(genes, tmp_path / "asked.tsv"), saved(sheet, tmp_path / "sheet.tsv")
    (sets := tmp_path / "sets.gmt").write_text("\t".join(["FIRST", "", *genes.index[:25]]))
    visitor, page = open_visitor, open_visitor.open_stored(*paths)

    def answered(title):
        visitor.run()
        expect(page.locator("h1")).to_have_text(title)
        result = visitor.result()
        page.get_by_role("link", name="Change the options").click()
        return result

    page.get_by_label("Who are each gene's closest partners?").check()
    visitor.field("neighbours").fill("3")
    matrix = gs.read(paths[0])
    assert (
        answered("Nearest partners in asked.tsv")["n_edges"]
        == gs.auto(matrix, neighbours=3).n_edges
    )
    page.get_by_label("Which links are direct?").check()
    visitor.field("cut").select_option("top")
    options = answered("Direct links in asked.tsv")["run"]["options"]
    assert (options["method"], options["top"], options["neighbours"]) == ("partial", 500, None)

    page.get_by_label("Which pairs change between two groups?").check()
    visitor.field("cut").select_option("alpha")
    visitor.field("by").select_option("arm")
    page.get_by_label("Baseline").select_option("old")
    edge = answered("Changed correlations in asked.tsv, arm new against old")["edges"][0]
    assert (edge["source"], edge["target"], edge["difference"] < 0) == ("G100", "G101", True)

    page.get_by_label("Which modules do they form?").check()
    visitor.give_file("Upload gene sets", sets)
    expect(visitor.chips).to_have_text(["With sets.gmt"])
    visitor.run()
    assert visitor.result()["modules"][0]["gene_set"] == "FIRST"
    assert visitor.run_copied("Python, on your files", tmp_path).startswith(
        visitor.result()["summary"][:40]
    )
    page.get_by_role("link", name="Change the options").click()
    expect(visitor.chips).to_have_text(["With sets.gmt"])


def test_plates_are_screened_from_the_main_form(open_visitor, tmp_path):
    values = np.random.default_rng(26).normal(100, 5, size=(4, 96)) + 30 * np.arange(4)[:, None]
    values[:, 10] -= 60
    wells = pd.DataFrame(
        {
            "well": np.tile([f"W{k}" for k in range(96)], 4),
            HOSTILE: np.repeat([*"ABCD"], 96),
            "content": np.tile(["control"] * 4 + ["compound"] * 92, 4),
            "reading": values.ravel().round(2),
        }
    )
    wells.to_csv(path := tmp_path / "plates.csv", index=False)
    visitor, page = open_visitor, open_visitor.new_tab()
    visitor.upload(path, "Choose a table")
    visitor.field("column").get_by_label("reading").check()
    visitor.field("direction").select_option("down")
    page.get_by_label("Only rows where").fill("content=compound")
    visitor.field("plate").select_option(HOSTILE)
    visitor.field("id_column").get_by_label("well").check()
    visitor.field("id_column").get_by_label(HOSTILE).check()
    visitor.check_view()
    visitor.run()
    options = {"column": "reading", "direction": "down", "where": "content=compound"}
    hits = gs.mixture.discover(wells, plate=HOSTILE, id_column=["well", HOSTILE], **options)
    assert visitor.result()["selected"] == hits.selected.tolist()
    assert len(hits.selected) >= 4
