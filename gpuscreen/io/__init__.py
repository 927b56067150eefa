"""Reading matrices and tables from files, and writing results to them."""

from gpuscreen.io.gene_sets import read_gene_sets
from gpuscreen.io.reading import VariablesIn, read, read_table
from gpuscreen.io.saved import load, pack, save, unpack
from gpuscreen.io.writers import (
    NetworkFormat,
    TableFormat,
    write,
    write_cytoscape,
    write_graphml,
    write_matrix,
    write_table,
)
from gpuscreen.io.writers.into_anndata import add_to_anndata

__all__ = [
    "NetworkFormat",
    "TableFormat",
    "VariablesIn",
    "add_to_anndata",
    "load",
    "pack",
    "read",
    "read_gene_sets",
    "read_table",
    "save",
    "unpack",
    "write",
    "write_cytoscape",
    "write_graphml",
    "write_matrix",
    "write_table",
]
