"""Gene sets, and how the names of genes are compared."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.results import Run


class GeneSets(dict[str, list[str]]):
    """The genes of each set, by its name. One that was read has its file's name and digest."""

    source: str | None = None
    digest: str | None = None

    def named_in(self, run: Run) -> Run:
        """With their file among the inputs."""
        digests, files = filter(None, [self.digest]), filter(None, [self.source])
        return replace(run, digests=[*run.digests, *digests], files=[*run.files, *files])


def as_gene_sets(given: Any) -> GeneSets:
    if isinstance(given, str | PathLike):
        from gpuscreen.io.gene_sets import read_gene_sets  # io also saves this package's results.

        return read_gene_sets(given)
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            "gene_sets must be the path of a GMT file, or a dict with the genes of each set, "
            f"not {quoted(given)}."
        )
    if isinstance(given, GeneSets):
        return given
    return GeneSets(
        {
            str(name): as_names(genes, f"The gene set {quoted(name)}")
            for name, genes in given.items()
        }
    )


def as_names(genes: Any, what: str) -> list[str]:
    if isinstance(genes, str | bytes | Mapping | pd.DataFrame) or not isinstance(genes, Iterable):
        raise InputError(f"{what} must be a list of gene names, not {quoted(genes)}.")
    return [str(gene) for gene in genes if not pd.isna(gene)]


def keys_of(names: Iterable[object]) -> pd.Index:
    """Names as they are compared: in any letter case, and without an Ensembl id's version."""
    keys = (str(name).strip().upper() for name in names)
    return pd.Index(
        [key.partition(".")[0] if key[:3] == "ENS" else key for key in keys], dtype=object
    )
