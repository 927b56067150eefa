"""The command compile: run small simulated analyses, so that real ones find their kernels ready."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gpuscreen as gs
from gpuscreen.cli.terminal import show
from gpuscreen.errors import InputError
from gpuscreen.runtime.compiled import cache_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Otherwise each is compiled on first use. GPU kernels always are."


def run(given: argparse.Namespace) -> None:
    folder = cache_folder()
    if folder is None:
        raise InputError("Kernels cannot be kept. Set NUMBA_CACHE_DIR to a folder to write to.")
    random = np.random.default_rng(0)
    dense = _correlated(random, 60, 1_500)
    # The sizes decide which kernels a screen takes.
    for values in (dense, *(_correlated(random, n, p, 0) for n, p in ((12, 9_000), (400, 400)))):
        gs.auto(values, device="cpu")
    for data in _layouts(dense):
        gs.auto(data, device="cpu")
        gs.auto(data, method="spearman", device="cpu")
        gs.differential(data, by=np.arange(60) % 2, device="cpu")
    gs.modules(dense, device="cpu")
    for depth in (0.5, 200):
        gs.auto(random.poisson(depth * np.exp(dense / 2)), transform="counts", device="cpu")
    gs.auto(np.where(random.random(dense.shape) < 0.02, np.nan, dense), device="cpu")
    show(f"The common CPU kernels are compiled for this processor. New ones go to {folder}")


def _correlated(random: np.random.Generator, n: int, p: int, factors: int = 3) -> np.ndarray:
    values = random.normal(size=(n, p))
    values += random.normal(size=(n, factors)) @ random.normal(size=(factors, p))
    values[:, 1] = values[:, 0] + 0.01 * values[:, 1]
    return values


def _layouts(values: np.ndarray) -> Iterator[gs.Matrix]:
    """As from Python and from a text file, and each as the service stores it."""
    with TemporaryDirectory() as folder:
        read = gs.read(gs.io.write_matrix(values, Path(folder, "values.tsv")))
    for matrix in (gs.Matrix(values), read):
        yield matrix
        stored = matrix.values.view()
        stored.flags.writeable = False
        yield replace(matrix, values=stored)
