"""The command uscores."""

import argparse

import numpy as np

import gpuscreen as gs
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.output import Output, add_output
from gpuscreen.cli.reading import add_inputs, files_given, load_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import show, show_json_pieces, tell, tell_notes
from gpuscreen.declare import Input
from gpuscreen.io import write_matrix
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.samples import SampleOptions, selected
from gpuscreen.report.answers import uscores_json

_INPUTS = [Input("data", "The matrix.")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "npy", report=False)
    add_inputs(parser, _INPUTS)
    add_options(parser, SampleOptions, "choosing samples")
    add_server(parser)


def run(given: argparse.Namespace) -> None:
    (file,) = files_given(given, _INPUTS)
    chosen = SampleOptions(**options_given(given, SampleOptions))
    output = Output(given, file.paths, ["uscores"])
    (matrix,) = selected([load_matrix(given, file, local=True)], chosen)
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
