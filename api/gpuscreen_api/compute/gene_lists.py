"""Gene sets and tables of genes, which are stored as datasets like a job's other inputs."""

from pathlib import Path
from typing import Any

from gpuscreen.io import gene_lists, pack, unpack
from gpuscreen.io.saved import is_packed
from gpuscreen_api.compute.stored import StoredJob


def read(file: Path, holds: str) -> Any:
    """An upload, checked and in the form in which it is stored."""
    if not is_packed(file):
        value = gene_lists.READERS[holds](file)
    elif holds == "gene_sets":
        value = gene_lists.unpacked_sets(unpack(file))
    else:
        value = unpack(file)
    return gene_lists.PACKERS[holds](value)


def facts_of_sets(packed: dict[str, Any]) -> dict[str, Any]:
    genes = set().union(*packed["sets"].values())
    return {"n": len(packed["sets"]), "p": len(genes), "notes": []}


def pack_findings(job: StoredJob, file: Path) -> None:
    """A copy, so that the job that asks for them does not depend on this one's staying."""
    pack(gene_lists.gene_table(job.result()), file)
