"""The result of `modules`, and the columns of its tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gpuscreen.correlation import network
from gpuscreen.correlation.result import Dropped, Edge, Index, Name, Symbol
from gpuscreen.declare import REQUIRED, About, parameters
from gpuscreen.network.options import FDR
from gpuscreen.network.summary import headline, summarise
from gpuscreen.results import Notes, Result, Run

NO_MODULE = ("0", "0.0", "", "grey")
"""How tables, WGCNA's among them, mark a gene that is in none."""
NODES_IN_NETWORK = 2_000
"""About as many as Cytoscape lays out in a few seconds."""

Number = Annotated[int, About("The module; 1 is the largest.")]
Sample = Annotated[str | int, About("The sample's name; without names, its index.")]
VarianceExplained = Annotated[float, About("The share of its genes' variance in its eigengene.")]
OverTable = Annotated[float, About("P-value, adjusted for the false discovery rate of the table.")]


@dataclass(frozen=True, kw_only=True)
class Gene:
    variable: Name
    symbol: Symbol = None
    index: Index
    module: Annotated[int, About("Its module; 1 is the largest, and 0 is none.")]
    membership: Annotated[
        float, About("Its correlation with the eigengene of nearest_module; kME in WGCNA.")
    ]
    nearest_module: Annotated[int, About("Its module or, for a gene in none, the most alike.")]


@dataclass(frozen=True, kw_only=True)
class Module:
    module: Number
    size: Annotated[int, About("Its genes.")]
    variance_explained: VarianceExplained
    hubs: Annotated[str, About("Its five genes of highest membership, between commas.")]
    expected_false_members: Annotated[float, About("The most that chance puts in it, on average.")]
    trait: Annotated[str | None, About("Its most significant trait; empty for none.")] = None
    gene_set: Annotated[str | None, About("Its most significant gene set; empty for none.")] = None


@dataclass(frozen=True, kw_only=True)
class EigengeneRow:
    """Has a column module_K for each module K, with mean 0 and standard deviation 1."""

    sample: Sample


@dataclass(frozen=True, kw_only=True)
class SampleRow:
    """Has a column for each trait, of text if it is groups."""

    sample: Sample


@dataclass(frozen=True, kw_only=True)
class ExpressionRow:
    """Has a column sample_K for row K of `eigengenes`, from 0; of 500 rows, if there are more."""

    variable: Name
    symbol: Symbol = None
    index: Index
    module: Number


@dataclass(frozen=True, kw_only=True)
class TraitTest:
    module: Number
    trait: Annotated[str, About("The column of the sample sheet.")]
    groups: Annotated[int, About("The groups that it has; 0 for a measurement.")]
    group: Annotated[
        str, About("Of two groups, the one that r is for; of more, that of the highest mean.")
    ]
    n: Annotated[int, About("The samples that have a value.")]
    r: Annotated[
        float, About("Its correlation with the eigengene; over three groups or more, unsigned.")
    ]
    p_value: OverTable
    p_unadjusted: Annotated[float, About("P-value of the F test of this row alone.")]
    p_shuffled: Annotated[
        float, About("The share of all shuffled tests that do as well. The larger is adjusted.")
    ]


@dataclass(frozen=True, kw_only=True)
class SetTest:
    gene_set: Annotated[str, About("The name of the set.")]
    overlap: Annotated[int, About("The genes in both.")]
    size: Annotated[int, About("The distinct genes of the module or list.")]
    set_size: Annotated[int, About("The genes of the set that are in the background.")]
    fold: Annotated[float, About("The overlap, over what chance gives.")]
    p_value: OverTable
    p_unadjusted: Annotated[float, About("P-value of the hypergeometric test of this row alone.")]
    log10_p: Annotated[float, About("Base-10 log of p_unadjusted, finite even where that is 0.")]
    p_by_probes: Annotated[
        float | None,
        About(
            "If genes have unequal numbers of probes, the p-value allowing for it. It is adjusted."
        ),
    ] = None
    genes: Annotated[str, About("The genes in both, between spaces.")]


@dataclass(frozen=True, kw_only=True)
class _OfModule:
    module: Number


@dataclass(frozen=True, kw_only=True)
class ModuleSetTest(SetTest, _OfModule):
    pass


def table_of(row: type, columns: Mapping[str, Any] | pd.DataFrame | None = None) -> pd.DataFrame:
    """The declared `columns`, in their order; without any, an empty table."""
    declared = parameters(row)
    if columns is None:
        required = {name: each.kind for name, each in declared.items() if each.default is REQUIRED}
        columns = {k: np.empty(0, object if kind is str else kind) for k, kind in required.items()}
    return pd.DataFrame({name: np.asarray(columns[name]) for name in declared if name in columns})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModulesResult(Result):
    """Modules of co-expressed genes, and what they follow."""

    tag = "network.modules"
    fdr = FDR
    kind, treatments, bipartite = "modules", None, False  # as the figures of pairs ask of a screen

    n: Annotated[int, About("Samples.")]
    p: Annotated[int, About("Variables screened.")]
    p_input: Annotated[int, About("Variables given, which indices refer to.")]
    placed_by_chance: Annotated[
        float, About("The chance that a gene which is related to nothing is put in a module.")
    ]
    modules: Annotated[pd.DataFrame, About("Largest first.", row=Module)]
    genes: Annotated[
        pd.DataFrame, About("Every variable screened, in the order of the input.", row=Gene)
    ]
    eigengenes: Annotated[pd.DataFrame, About("Samples x modules.", row=EigengeneRow)]
    traits: Annotated[
        pd.DataFrame, About("Each module and trait, most significant first.", row=TraitTest)
    ]
    enrichment: Annotated[
        pd.DataFrame | None,
        About(
            "Modules and sets with p_unadjusted up to 0.05, if sets were given.", row=ModuleSetTest
        ),
    ]
    edges: Annotated[
        pd.DataFrame, About("Neighbours, strongest first; at most a million.", row=Edge)
    ]
    expression: Annotated[
        pd.DataFrame,
        About("Prepared values of each module's top 20 genes, standardised.", row=ExpressionRow),
    ]
    samples: Annotated[pd.DataFrame, About("The traits, as they were read.", row=SampleRow)]
    dropped: Annotated[pd.DataFrame, About("Variables left out.", row=Dropped)]
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    def summary(self) -> str:
        return summarise(self)

    def headline(self) -> str:
        return headline(self)

    def to_network_tables(
        self, genes_per_module: int | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The nodes and edges of `to_networkx`, as tables.

        A node has its `name` and the columns of `genes`. An edge's `source` and `target` are rows
        of the nodes.
        """
        placed = self.genes[self.genes["module"] > 0]
        ranks = placed["membership"].abs().groupby(placed["module"]).rank("first", ascending=False)
        if genes_per_module is None:
            beyond = np.sort(ranks)[NODES_IN_NETWORK:]
            genes_per_module = max(int(beyond[0]) - 1, 2) if len(beyond) else len(ranks)
        nodes = placed[ranks <= genes_per_module].drop(columns="nearest_module")
        ends = self.edges[["source_index", "target_index"]]
        edges = self.edges.take(
            np.flatnonzero(np.isin(ends, nodes["index"]).all(axis=1))
        ).reset_index(drop=True)
        return network.linked_tables(nodes, edges, self.p_input)

    def to_networkx(self, genes_per_module: int | None = None) -> Any:
        """Each module's genes of highest membership, and the edges among them.

        By default there are up to 2,000 genes in all, which Cytoscape opens at once.
        """
        return network.graph(*self.to_network_tables(genes_per_module))
