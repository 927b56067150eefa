"""The command demo: screen the simulated study, and count what was planted in it."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpuscreen as gs
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import show, show_table, tell, tell_notes, wants_progress
from gpuscreen.demo import CORRELATION, GENES, PLANTED, SAMPLES, demo_matrix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, demo_matrix, "simulation")
    parser.add_argument(
        "--out", metavar="DIR", help="Also write the study there, as demo.tsv and demo_samples.tsv."
    )
    add_server(parser)


def run(given: argparse.Namespace) -> None:
    matrix = demo_matrix(**options_given(given, demo_matrix))
    if given.out is not None:
        _write(matrix, Path(given.out))
    blocks = np.split(matrix.values, np.cumsum(list(SAMPLES.values()))[:-1])
    study = dict(zip(SAMPLES, blocks, strict=True))
    sizes = ", ".join(map(str, SAMPLES.values()))
    show(
        f"Simulated data: {GENES:,} Gaussian genes in treatments {', '.join(SAMPLES)}, with "
        f"{sizes} samples.\nAll are independent, except {len(PLANTED)} planted groups whose genes "
        f"correlate at {CORRELATION} in some treatments.\n"
    )
    # The genes are Gaussian, so the closed form holds and nothing needs calibrating.
    options: dict[str, Any] = {"calibration": "theory", "progress": wants_progress()}
    library = given.client or gs
    start = time.perf_counter()
    results = {f"auto {name}": library.auto(values, **options) for name, values in study.items()}
    results["persistent"] = persistent = library.persistent(study, **options)
    seconds = time.perf_counter() - start

    genes = np.array(matrix.variables)
    found = [genes[result.discoveries["index"]] for result in results.values()]
    groups = {f"planted in {', '.join(where)}": f"planted_{where}_" for _, where in PLANTED}
    rows: list[list[object]] = [["Genes found by each screen", *results]]
    for group, prefix in (groups | {"independent": "gene_"}).items():
        total, *counts = (np.char.startswith(names, prefix).sum() for names in (genes, *found))
        rows.append([f"of {total:,} {group}", *counts])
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
