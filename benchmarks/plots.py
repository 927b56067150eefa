"""Time the figures and reports of two large results, from the result to its JSON or HTML."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import gpuscreen as gs
from benchmarks.mixture import TARGET_SCORES, scores
from benchmarks.timing import best, print_heading, print_row
from gpuscreen.demo import demo_matrix
from gpuscreen.figures import catalogue


def tables(files: list[Path]) -> None:
    matrix = gs.read(files[0]) if files else demo_matrix()
    screen = gs.auto(matrix)
    gs.plots.report_html(screen, data=matrix)  # Late imports are not part of the work.
    print_heading("Result", "Slowest figure", "Its time", "Report")
    _row(f"{len(screen.edges):,} edges", screen, matrix)
    _row(f"{TARGET_SCORES:,} scores", gs.mixture.discover(scores(TARGET_SCORES)), None)


def _row(title: str, result: Any, data: Any) -> None:
    # The first report of a mixture result also builds its table of cases.
    report = best(partial(gs.plots.report_html, result, data=data), seconds=0)[0]

    def drawn(name: str) -> str:
        return json.dumps(catalogue.draw(result, name, data=data).to_dict())

    names = catalogue.names(result, with_data=data is not None)
    seconds, slowest = max((best(partial(drawn, name), 0.2)[0], name) for name in names)
    print_row(title, slowest, f"{seconds:.3g} s", f"{report:.3g} s")
