"""Results that the first release saved still print, plot and report."""

import pytest

import gpuscreen as gs
from gpuscreen import plots
from tests import STORED

FILES = sorted((STORED / "saved_mixtures_v1").glob("*.zip"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_saved_result_prints_plots_and_reports(file):
    result = gs.load(file)
    assert repr(result).startswith(result.summary())
    assert result.headline().split(";")[0].split("'")[0] in plots.report_html(result)
    assert result._repr_html_()
    assert "gpuscreen" in plots.methods(result).methods
    assert plots.figures(result) or file.stem == "limit_law"


def test_a_saved_result_is_described_as_it_ran():
    two_nulls, permuted = (
        plots.methods(gs.load(FILES[0].with_name(f"{name}.zip"))).methods
        for name in ("discover", "discover_permuted")
    )
    assert "both N(0, 1) and a normal distribution fitted" in two_nulls
    assert "on condition that a test for any signal rejected" in two_nulls
    assert "pooled over permutations" in permuted
