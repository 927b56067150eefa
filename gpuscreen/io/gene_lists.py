"""Genes and gene sets as the command line reads them, and as they travel to a service.

A list of genes, some modules and the findings of any result all become one kind of table, which
`enrichment` and `preservation` take.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io.archives import unpacked
from gpuscreen.io.gene_sets import read_gene_sets
from gpuscreen.io.limits import check_file_fits
from gpuscreen.io.reading import read_table
from gpuscreen.io.source import refusing_damage, start_reading, text_blocks
from gpuscreen.network.gene_sets import GeneSets, as_gene_sets, as_names
from gpuscreen.results import Result
from gpuscreen.runtime.files import PathName

_COLUMNS = ["variable", "symbol", "module", "membership", "selected", "reason"]
_FINDINGS = ("genes", "discoveries", "cases")
_BYTES_FOR_EACH_BYTE = 20


def read_genes(path: PathName) -> pd.DataFrame:
    """Read a list with one gene a line, a table of a result, or the folder of its tables."""
    opened = start_reading(path)
    if opened.file.is_dir():
        return _of_tables(_tables_in(opened.file), opened.name)
    with unpacked(opened) as (reading, kind):
        if kind == "text":
            check_file_fits(reading, _BYTES_FOR_EACH_BYTE)
            text = b"".join(text_blocks(reading)).decode()
            if not set("\t,;").intersection(text):
                names = [line.strip().strip('"') for line in text.splitlines() if line.strip()]
                return pd.DataFrame({"variable": names[names[:1] == ["variable"] :]}, dtype=object)
    return _of_table(read_table(path), opened.name)


def _tables_in(folder: Path) -> dict[str, pd.DataFrame]:
    if not (index := folder / "result.json").is_file():
        raise InputError(f"{folder.name} has no result.json. Give a folder that --out wrote.")
    with refusing_damage(index):
        listed = json.loads(index.read_bytes())
        return {
            name: read_table(folder / Path(listed[name]["file"]).name)
            for name in (*_FINDINGS, "dropped")
            if (listed.get(name) or {}).get("rows")
        }


def gene_table(given: Any) -> pd.DataFrame:
    """From a result, a table, a list of genes, or a dict of such lists."""
    if isinstance(given, Result):
        return _of_tables(given.tables, "This result")
    if isinstance(given, pd.DataFrame):
        return _of_table(given, "The table")
    if not isinstance(given, Mapping):
        return pd.DataFrame({"variable": as_names(given, "genes")}, dtype=object)
    rows = [(gene, key) for key, genes in given.items() for gene in as_names(genes, quoted(key))]
    return pd.DataFrame(rows, columns=["variable", "module"])


def _of_tables(tables: Mapping[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """A screen lists only its discoveries, so what it left out goes along, each with its reason."""
    if (which := next(filter(tables.__contains__, _FINDINGS), None)) is None:
        raise InputError(
            f"{name} has no genes. Give that of a screen, modules or mixture.discover."
        )
    table = _of_table(tables[which], name)
    if which == "discoveries" and len(tables.get("dropped", ())):
        table = pd.concat([table.assign(reason=""), _of_table(tables["dropped"], name)])
    return table.reset_index(drop=True)


def _of_table(table: pd.DataFrame, name: str) -> pd.DataFrame:
    if "id" in table and "selected" in table:  # A mixture's cases may carry columns of any name.
        tested = table[table["z"].notna()] if "z" in table else table
        table = tested.filter(["id", "symbol", "selected"]).rename(columns={"id": "variable"})
    if "variable" not in table:
        raise InputError(
            f"{name} has no column 'variable', only {some_of(list(table))}. Give that heading to "
            "the column of genes, or give a file with one gene a line."
        )
    return table.filter(_COLUMNS).reset_index(drop=True)


class _PackedSets(msgspec.Struct):
    sets: dict[str, list[str]]
    source: str | None = None
    digest: str | None = None


def packed_sets(given: Any) -> dict[str, Any]:
    """Anything that `gene_sets` takes, in a form that `pack` takes."""
    sets = as_gene_sets(given)
    return msgspec.structs.asdict(_PackedSets(dict(sets), sets.source, sets.digest))


def unpacked_sets(packed: Any) -> GeneSets:
    try:
        form = msgspec.convert(packed, _PackedSets)
    except msgspec.ValidationError as error:
        raise InputError(f"These are not gene sets ({error}). Give a GMT file.") from None
    sets = GeneSets(form.sets)
    sets.source, sets.digest = form.source, form.digest
    return sets


READERS: dict[str, Callable[[PathName], Any]] = {"gene_sets": read_gene_sets, "genes": read_genes}
PACKERS: dict[str, Callable[[Any], Any]] = {"gene_sets": packed_sets, "genes": gene_table}
"""Both by what an `Input` holds."""
