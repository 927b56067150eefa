"""The command demo: screen the simulated study, and count what was planted in it."""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

import gpuscreen as gs
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import Run, show, show_table, tell, tell_notes, wants_progress
from gpuscreen.declare import About
from gpuscreen.demo import CORRELATION, GENES, PLANTED, SAMPLES, demo_matrix, simulate


@dataclass(frozen=True)
class DemoOptions:
    seed: Annotated[int, About("The seed of the simulation.", at_least=0)] = 0


def demo(parser: argparse.ArgumentParser) -> Run:
    add_options(parser, DemoOptions, "simulation")
    parser.add_argument(
        "--out", metavar="DIR", help="Also write the study there, as demo.tsv and demo_samples.tsv."
    )
    add_server(parser)
    return _run


def _run(given: argparse.Namespace) -> None:
    seed = DemoOptions(**options_given(given, DemoOptions)).seed
    if given.out is not None:
        _write(demo_matrix(seed), Path(given.out))
    study, groups = simulate(seed)
    sizes = ", ".join(map(str, SAMPLES.values()))
    show(
        f"Simulated data: {GENES:,} Gaussian genes in treatments {', '.join(SAMPLES)}, with "
        f"{sizes} samples.\nAll are independent, except {len(PLANTED)} planted groups whose genes "
        f"correlate at {CORRELATION} in some treatments.\n"
    )
    # The genes are Gaussian, so the closed form holds and nothing needs calibrating.
    options: dict[str, Any] = {"calibration": "theory", "progress": wants_progress()}
    calls = given.client or gs
    start = time.perf_counter()
    results = {f"auto {name}": calls.auto(values, **options) for name, values in study.items()}
    results["persistent"] = persistent = calls.persistent(study, **options)
    seconds = time.perf_counter() - start

    found = [set(result.discoveries["index"]) for result in results.values()]
    rows: list[list[object]] = [["Genes found by each screen", *results]]
    for genes, (size, treatments) in zip(groups, PLANTED, strict=True):
        label = f"of {size} planted in {', '.join(treatments)}"
        rows.append([label, *(len(genes & each) for each in found)])
    others = set(range(GENES)).difference(*groups)
    rows.append([f"of {len(others):,} independent", *(len(others & each) for each in found)])
    show_table(rows)
    chance = persistent.false_positive_rate
    show(f"Each screen has a {chance:.0%} chance of finding any independent gene.")

    show(f"\n{persistent.summary()}\n")
    tell_notes(persistent.notes)
    show(f"The {len(results)} screens took {seconds:.2f} s, loading the kernels included.")
    show("To screen your own table: gpuscreen auto FILE")


def _write(matrix: gs.Matrix, folder: Path) -> None:
    sheet = pd.DataFrame(matrix.sample_info).reset_index(names="sample")
    paths = (
        gs.io.write_matrix(replace(matrix, values=matrix.values.round(4)), folder / "demo.tsv"),
        gs.io.write_table(sheet, folder / "demo_samples.tsv"),
    )
    tell(f"Wrote {' and '.join(map(str, paths))}")
