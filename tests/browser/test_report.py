"""Reports and notebook figures, opened from a file."""

import pytest

import gpuscreen as gs
from tests.support.figures import MARKUP, marked_up
from tests.support.module_study import SETS, study

# Points at the first marks of every trace that has a hover label, and gives the labels.
HOVER_ALL = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap(plot =>
    plot.data.flatMap(({hovertext = [], xaxis = "x", yaxis = "y"}, curveNumber) =>
        hovertext.slice(0, 6).map((_, pointNumber) => {
            Plotly.Fx.unhover(plot);
            Plotly.Fx.hover(plot, [{curveNumber, pointNumber}], xaxis + yaxis);
            return plot.querySelector(".hoverlayer").textContent;
        })))"""


@pytest.fixture
def opened(chromium):
    """Opens a file, which must log nothing and ask for nothing."""
    page, troubles = chromium.new_page(), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("request", lambda sent: sent.is_navigation_request() or troubles.append(sent.url))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert troubles == []


def drawn_text(page):
    return " ".join(page.locator("svg text").all_text_contents())


def test_names_stay_text_in_every_figure_of_a_report(opened, tmp_path):
    from axe_playwright_python.sync_playwright import Axe

    matrix = marked_up()
    result = gs.persistent(matrix, by=MARKUP[0], rho=0.5, calibration="theory")
    page = opened(gs.plots.report(result, tmp_path / "screen.html", data=matrix))
    assert page.locator(".js-plotly-plot").count() == 7
    labels, hovered = drawn_text(page), " ".join(page.evaluate(HOVER_ALL))
    assert [name for name in MARKUP if name[:15] not in labels or name not in hovered] == []
    assert page.locator("img, svg a, [data-title^=Share]").count() == 0
    violations = Axe().run(page).response["violations"]
    assert [rule["id"] for rule in violations if rule["impact"] in ("serious", "critical")] == []


def test_the_later_figures_of_modules_are_drawn_when_reached_or_printed(opened, tmp_path):
    result = gs.modules(study(), gene_sets=SETS)
    page = opened(gs.plots.report(result, tmp_path / "modules.html"))
    assert (page.locator("figure").count(), page.locator(".js-plotly-plot").count()) == (10, 8)
    page.locator("figure").last.scroll_into_view_if_needed()
    page.locator("#figure-module-network-3 svg").first.wait_for()
    page = opened(gs.plots.report(result, tmp_path / "to_print.html"))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".js-plotly-plot").count() == 10


def test_a_figure_for_a_notebook_has_plain_names_and_no_cloud_button(opened, tmp_path):
    result = gs.auto(marked_up(), calibration="theory")
    gs.plots.network(result, MARKUP[3]).write_html(tmp_path / "figure.html")
    page = opened(tmp_path / "figure.html")
    assert f"The partners of {MARKUP[3]}" in drawn_text(page)
    assert page.locator("[data-title^=Download]").count() == 1
    assert page.locator("[data-title^=Share]").count() == 0
