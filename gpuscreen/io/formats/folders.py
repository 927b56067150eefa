"""Read a folder: Cell Ranger's output, or one file of counts for each sample."""

import os
import re
from dataclasses import replace
from pathlib import Path

from gpuscreen.errors import InputError, option_name, some_of
from gpuscreen.io.archives import files_in, relative_paths
from gpuscreen.io.formats import tenx
from gpuscreen.io.formats.merge import Merger
from gpuscreen.io.formats.text import read_text
from gpuscreen.io.source import Reading, refuse_column_options
from gpuscreen.matrix import Matrix
from gpuscreen.runtime.files import as_text, joint_digest

# These programs leave logs and much else beside their counts.
_COUNT_FILES = (
    "ReadsPerGene.out.tab",
    "quant.genes.sf",
    "quant.sf",
    "abundance.tsv",
    "genes.results",
)


def read_folder(reading: Reading) -> Matrix:
    files = files_in(reading)
    if matrices := [file for file in files if tenx.MATRIX_FILE.search(file.name)]:
        refuse_column_options(vars(reading), reading.name)
        reading = replace(reading, sheet=None)
        files = tenx.files_of(
            reading.file / reading.choose("sheet", relative_paths(reading, matrices))
        )
        matrix = tenx.read_tenx(files, reading)
    else:
        known = ([file for file in files if name in file.name] for name in _COUNT_FILES)
        files = next(filter(len, known), [file for file in files if file.suffix != ".summary"])
        matrix = _read_samples(files, reading)
    return replace(matrix, digest=joint_digest(files))


def _read_samples(files: list[Path], reading: Reading) -> Matrix:
    paths = list(map(as_text, relative_paths(reading, files)))
    remedy = (
        "A folder must hold 10x files, or one file of counts a sample. To read only some of "
        f"{some_of(paths, 6)}, set {option_name('sheet')} to a part of their names."
    )
    merger = Merger(reading)
    for file, sample in zip(files, _sample_names(paths), strict=True):
        one = replace(reading, file=file, notes=[], variables_in="rows")
        try:
            matrix = read_text(one)
        except InputError as error:
            raise InputError(f"{error} {remedy}") from error
        if matrix.n != 1 or matrix.variables is None:
            raise InputError(f"{file.name} is not one named column of values. {remedy}")
        if not merger.samples:  # the notes on the others would say the same
            reading.notes.extend(note for note in one.notes if "no header" not in note)
        merger.add(sample, [str(name) for name in matrix.variables], matrix.values[0].copy())
    if not merger.samples:
        raise InputError(f"{reading.name} holds no counts. {remedy}")
    reading.notes.append(f"Each of {len(files):,} files of {reading.name} was read as one sample.")
    return merger.matrix("one file a sample")


def _sample_names(paths: list[str]) -> list[str]:
    """The paths without the folders and the ending that all of them share."""
    if len(set(names := [path.rpartition("/")[2] for path in paths])) == len(paths) > 1:
        paths = names  # as in s1/s1_ReadsPerGene.out.tab
    start = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071
    ending = os.path.commonprefix([path[::-1] for path in paths])[::-1]  # noqa: RUF071
    found = re.search(r"[._/]?ReadsPerGene.*|(/|\.\D).*", ending)
    return [path[start:].removesuffix(found[0] if found else "") or path for path in paths]
