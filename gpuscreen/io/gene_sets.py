"""Read gene sets from a GMT file."""

import re

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.archives import unpacked
from gpuscreen.io.limits import check_file_fits
from gpuscreen.io.source import refusing_damage, start_reading, text_blocks
from gpuscreen.network.gene_sets import GeneSets
from gpuscreen.runtime.files import PathName, digest

MOST_ENTRIES = 30_000_000
"""Genes, counted once for each set. All of MSigDB has about 4 million."""
_BYTES_FOR_EACH_BYTE = 12
_DECIMAL = re.compile(r"-?\d+[.,]\d+")
_LAYOUT = "Each line of a GMT file has a set's name, a description and its genes, between tabs."


def read_gene_sets(path: PathName) -> GeneSets:
    r"""Read a GMT file, which may be compressed, as a dict of each set's genes.

    Each line has a set's name, a description and then its genes, between tabs.

    Examples
    --------
    >>> import pathlib, gpuscreen as gs
    >>> _ = pathlib.Path("sets.gmt").write_text("p53\tIts targets\tMDM2\tCDKN1A\n")
    >>> list(gs.io.read_gene_sets("sets.gmt")["p53"])
    ['MDM2', 'CDKN1A']
    """
    opened, sets, entries = start_reading(path), GeneSets(), 0
    with unpacked(opened) as (reading, kind):
        if kind != "text":
            raise InputError(f"{opened.name} is not a text file. {_LAYOUT}")
        check_file_fits(reading, _BYTES_FOR_EACH_BYTE)
        lines = (line for block in text_blocks(reading) for line in block.decode().split("\n")[:-1])
        with refusing_damage(reading.file):
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                place = f"Line {number:,} of {opened.name}"
                name, genes = _parsed(line, place)
                if sets.setdefault(name, genes) != genes:
                    raise InputError(f"{place} names {quoted(name)} again. Rename one of the sets.")
                if (entries := entries + len(genes)) > MOST_ENTRIES:
                    raise InputError(
                        f"{opened.name} lists more than the limit of {MOST_ENTRIES:,} genes in "
                        "all. Give fewer sets."
                    )
    if not entries:
        raise InputError(f"{opened.name} has no genes. {_LAYOUT}")
    sets.source = opened.name
    sets.digest = digest(opened.file) if opened.file.is_file() else None
    return sets


def _parsed(line: str, place: str) -> tuple[str, list[str]]:
    if "\t" not in line:
        raise InputError(f"{place} has no tabs: {quoted(line)}. {_LAYOUT}")
    # A spreadsheet quotes a cell that has a comma. Read as CSV, a lone mark would hide the genes.
    name, _, *cells = (cell.strip().strip('"').strip() for cell in line.split("\t"))
    if not name:
        raise InputError(f"{place} has no name for its set. {_LAYOUT}")
    genes = list(filter(None, cells))
    if genes and all(map(_DECIMAL.fullmatch, genes[:3])):
        raise InputError(f"{place} has numbers such as {quoted(genes[0])}, not genes. {_LAYOUT}")
    return name, genes
