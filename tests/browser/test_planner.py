"""The planners, and how typed numbers are read."""

from playwright.sync_api import expect

import gpuscreen as gs


def test_a_study_is_planned_without_data(visitor):

    page = visitor.new_tab("#/planner")
    visitor.field("p").fill("5,000")
    visitor.field("r").fill("0.7")
    visitor.field("n").fill("2")
    expect(visitor.problem("n")).to_contain_text("at least 3")
    expect(visitor.tile("Threshold")).to_be_hidden()
    visitor.field("n").fill("60")
    expect(visitor.tile("Threshold")).to_have_text(f"{gs.theory.threshold(n=60, p=5000):.3f}")
    expect(visitor.tile("Power")).to_have_text(f"{100 * gs.theory.power(n=60, p=5000, r=0.7):.3g}%")
    page.reload()
    needed = gs.theory.samples_needed(p=5000, r=0.7)
    expect(visitor.tile("Samples needed")).to_have_text(str(needed))
    visitor.wait_for_figures()
    visitor.check_view()

    page.goto(f"{visitor.site.url}/#/planner?kind=persistent&n=20&n=22&n=23&p=5000&r=0.7")
    needed = gs.theory.samples_needed(p=5000, r=0.7, kind="persistent", treatments=3)
    expect(visitor.tile("Samples needed")).to_have_text(str(needed))

    page.goto(f"{visitor.site.url}/#/planner/replicates?n=51840&signals=451&effect=1&capacity=4000")
    expect(visitor.tile("First stage")).to_have_text("10")
    expect(visitor.tile("Second stage")).to_have_text("18")
    visitor.wait_for_figures()

    page.goto(f"{visitor.site.url}/#/planner/replicates?n=1000&signals=10&effect=8")
    expect(visitor.tile("One stage is enough")).to_have_text("1")


def test_numbers_are_read_in_one_way_and_shown_as_understood(open_visitor):
    visitor, page = open_visitor, open_visitor.new_tab("#/planner")
    for typed, genes in {"20.000": 20_000, "1,000": 1000, "22 283": 22_283}.items():
        visitor.field("p").fill(typed)
        expect(page.get_by_text(f"For {genes:,} genes in 20 samples")).to_be_visible()
        expect(visitor.tile("Threshold")).to_have_text(f"{gs.theory.threshold(n=20, p=genes):.3f}")
    expect(page.get_by_text("Read as 22,283")).to_be_visible()
    page.get_by_role("link", name="Two-stage screen for hits").click()
    visitor.field("signals").fill("1,000")
    expect(page.get_by_text("For 1,000 real hits among 50,000 cases")).to_be_visible()

    count, share = {"type": "integer", "minimum": 1}, {"type": "number", "maximum": 1}
    amount, counts = {"type": "number", "minimum": 1}, count | {"many": True}
    whole = "Enter a whole number, at least 1."
    cases = [
        *[(text, count, 1_200_000) for text in ("1,200,000", "1.200.000", "1'200'000", "1.2e6")],
        *[(text, count, whole) for text in ("2.5", "0x10", "1,00.0", "5%", "1 2", "Infinity")],
        *[(text, share, 0.057) for text in ("5.7%", "5,7 %", "0,057", ".057", "0.057")],
        ("1.000", share, 1),
        ("1,234.5", amount, 1234.5),
        ("1.500", amount, "This could mean 1.5 or 1500. Write which."),
        *[
            (text, counts, [20, 22, 23])
            for text in ("20 22 23", "20, 22, 23", "20,22,23", "20;22;23")
        ],
        ("20 000", counts, 20_000),
        ("20,000 1.500", counts, [20_000, 1500]),
    ]
    read = """(cases, {readNumber}) => cases.map(([text, option]) => {
      try { return readNumber(text, option); } catch (problem) { return problem.message; }
    })"""
    assert visitor.call("form/numbers.js", read, list(map(list, cases))) == [
        case[2] for case in cases
    ]


def test_a_change_between_groups_is_planned(open_visitor):
    visitor, page = open_visitor, open_visitor.new_tab("#/planner")
    page.get_by_role("link", name="Change between two groups").click()
    visitor.field("r_second").fill("0,8")
    visitor.field("n").fill("40 60")
    plan = gs.theory.differential_plan(n=[40, 60], p=20_000, r_second=0.8)
    expect(page.get_by_text("in groups of 40 and 60 samples")).to_be_visible()
    expect(visitor.tile("Power")).to_have_text(f"{100 * plan.power:.3g}%")
    expect(visitor.tile("Samples needed")).to_have_text(str(plan.samples_needed))
