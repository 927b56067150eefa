"""The command uscores."""

import argparse

import numpy as np

import gpuscreen as gs
from gpuscreen.cli.output import Output, add_output
from gpuscreen.cli.reading import add_reading, load_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import show, show_json_pieces, tell, tell_notes
from gpuscreen.io import write_matrix
from gpuscreen.matrix import Matrix
from gpuscreen.report.answers import uscores_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="The matrix.")
    add_output(parser, "npy", report=False)
    add_reading(parser)
    add_server(parser)


def run(given: argparse.Namespace) -> None:
    output = Output(given, [given.file], ["uscores"])
    matrix = load_matrix(given, given.file, local=True)
    scores = (given.client or gs).uscores(matrix)
    if output.folder:
        labelled = Matrix(scores, matrix.variables, [f"u{k + 1}" for k in range(len(scores))])
        path = output.folder / f"uscores.{output.format}"
        tell(f"Wrote {write_matrix(labelled, path, inputs=output.inputs)}")
    tell_notes(matrix.notes)
    if output.json:
        show_json_pieces(uscores_json(matrix, scores))
        return
    show(f"U-scores of {matrix.p:,} variables in {len(scores):,} dimensions.")
    if constant := np.isnan(scores[0]).sum():
        show(f"Constant variables, whose scores are missing: {constant:,}.")
    if not output.folder:
        show("Add --out DIR to write them, or --json to print them.")
