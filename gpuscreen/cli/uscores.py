"""The command uscores."""

import argparse

import gpuscreen as gs
from gpuscreen.cli.output import Output, add_output
from gpuscreen.cli.reading import add_reading, read_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import Run, show, show_json_pieces, tell, tell_notes
from gpuscreen.io import write_matrix
from gpuscreen.matrix import Matrix
from gpuscreen.report.answers import uscores_json


def uscores(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("file", metavar="FILE", help="The matrix.")
    add_output(parser, "npy")
    add_reading(parser)
    add_server(parser)
    return _run


def _run(given: argparse.Namespace) -> None:
    output = Output(given, [given.file, given.sample_sheet], ["uscores"])
    matrix = read_matrix(given, given.file)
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
    if constant := int((scores[0] != scores[0]).sum()):
        show(f"Constant variables, whose scores are missing: {constant:,}.")
    if not output.folder:
        show("Add --out DIR to write them, or --json to print them.")
