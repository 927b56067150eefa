"""The result of a differential screen, and the columns of its tables."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pandas as pd

from gpuscreen.changes.summary import headline, summarise
from gpuscreen.correlation import network
from gpuscreen.correlation.result import Dropped, Index, Name, Symbol
from gpuscreen.declare import About
from gpuscreen.results import Notes, Result, Run

Z = Annotated[float, About("The size of the change, as a normal deviate.")]
Adjusted = Annotated[
    float, About("P-value by permutation, adjusted for its level: familywise, or for fdr.")
]
Unadjusted = Annotated[
    float, About("The share of the level's permuted statistics that are as large.")
]
Significant = Annotated[bool, About("Whether p_value is within the error rate.")]
ModuleNumber = Annotated[int, About("The number of a module; 1 is the largest.")]


@dataclass(frozen=True, kw_only=True)
class Level:
    level: Annotated[Literal["pairs", "genes", "modules"], About("What is tested.")]
    tested: Annotated[int, About("How many of them.")]
    found: Annotated[int, About("How many change significantly.")]
    control: Annotated[Literal["familywise", "fdr"], About("The kind of error rate.")]
    error_rate: Annotated[float, About("That rate, for this level alone.")]
    threshold: Annotated[float, About("What a significant z must exceed.")]
    p_value: Annotated[float, About("Of the test that nothing changes at this level.")]
    permutations: Annotated[int, About("Those run; fewer than planned if nothing could pass.")]


@dataclass(frozen=True, kw_only=True)
class ChangedPair:
    """Has a further column r_T for each of the two groups T: the r tested, by `method`."""

    source: Name
    target: Name
    source_symbol: Symbol = None
    target_symbol: Symbol = None
    source_index: Index
    target_index: Index
    difference: Annotated[float, About("r in the second group, less r in the first.")]
    change: Annotated[
        Literal["gained", "lost", "reversed"],
        About("In the second group the link is stronger, weaker, or clearly of the other sign."),
    ]
    z: Annotated[float, About("The difference of Fisher's z, over its standard error.")]
    p_value: Adjusted
    p_unadjusted: Unadjusted
    significant: Significant
    n: Annotated[
        int | None, About("If values are missing, the fewest samples that it shares in a group.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ChangedGene:
    """Has a column rms_r_T for each group T: its root mean square r, less chance."""

    variable: Name
    symbol: Symbol = None
    index: Index
    rms_difference: Annotated[
        float, About("The root mean square change of its correlations, less chance.")
    ]
    change: Annotated[
        Literal["gained", "lost", "rewired"],
        About("In the second group its links are stronger, weaker, or as strong but others."),
    ]
    z: Z
    p_value: Adjusted
    p_unadjusted: Unadjusted
    significant: Significant
    degree: Annotated[int, About("Its significant pairs in the table of edges.")]
    module: Annotated[int | None, About("Its module; 0 for none.")] = None


@dataclass(frozen=True, kw_only=True)
class ChangedModule:
    """Has a further column r_T for each group T: the mean correlation among its members."""

    module: ModuleNumber
    size: Annotated[int, About("Its variables.")]
    hubs: Annotated[str, About("Its most central variables, where it holds together best.")]
    difference: Annotated[float, About("The mean r in the second group, less that in the first.")]
    change: Annotated[
        Literal["gained", "lost"], About("In the second group it holds together better, or worse.")
    ]
    z: Z
    p_value: Adjusted
    p_unadjusted: Unadjusted
    significant: Significant


@dataclass(frozen=True, kw_only=True)
class ModuleMember:
    variable: Name
    symbol: Symbol = None
    index: Index
    module: ModuleNumber


@dataclass(frozen=True, kw_only=True)
class RandomPair:
    r_first: Annotated[float, About("Its correlation in the first group.")]
    r_second: Annotated[float, About("Its correlation in the second group.")]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DifferentialResult(Result):
    """Which correlations change between two groups, and how far to trust that."""

    tag = "correlation.differential"
    bipartite = False

    kind: Annotated[Literal["differential"], About("The screen.")] = "differential"
    treatments: Annotated[list[str], About("The names of the two groups, the reference first.")]
    n: Annotated[list[int], About("The samples in each.")]
    p: Annotated[int, About("Variables screened.")]
    p_input: Annotated[int, About("Variables given, which indices refer to.")]
    levels: Annotated[
        pd.DataFrame, About("What was found among pairs, genes and modules.", row=Level)
    ]
    threshold: Annotated[
        float, About("What a significant pair's |atanh r2 - atanh r1| must exceed.")
    ]
    detectable_r: Annotated[
        float | None,
        About(
            "The smallest change that could have been found: a pair with r = 0 in one group "
            "passes in 80% of studies if it has this |r| in the other. None if no r would do."
        ),
    ]
    edges: Annotated[
        pd.DataFrame, About("The pairs that change, the largest |z| first.", row=ChangedPair)
    ]
    n_edges: Annotated[int, About("The exact number of edges.")]
    edges_truncated: Annotated[bool, About("Whether max_edges cut the table of edges short.")]
    discoveries: Annotated[
        pd.DataFrame, About("The genes whose correlations change as a whole.", row=ChangedGene)
    ]
    modules: Annotated[
        pd.DataFrame | None,
        About("Every module tested, the most changed first.", row=ChangedModule),
    ]
    module_genes: Annotated[
        pd.DataFrame | None, About("The members of those modules.", row=ModuleMember)
    ]
    candidate_edges: Annotated[
        pd.DataFrame, About("The strongest pairs that are not significant.", row=ChangedPair)
    ]
    candidate_genes: Annotated[
        pd.DataFrame, About("The strongest genes that are not significant.", row=ChangedGene)
    ]
    background: Annotated[
        pd.DataFrame, About("Pairs drawn at random, to plot r against r.", row=RandomPair)
    ]
    dropped: Annotated[pd.DataFrame, About("Variables left out.", row=Dropped)]
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    def summary(self) -> str:
        return summarise(self)

    def headline(self) -> str:
        return headline(self)

    def to_network_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The nodes and edges of `to_networkx`, as tables.

        A node has its `name` and the columns of `discoveries`, which are blank unless it is one.
        An edge's `source` and `target` are rows of the nodes.
        """
        return network.linked_tables(self.discoveries, network.all_edges(self), self.p_input)

    def to_networkx(self) -> Any:
        """The changed pairs and genes as a `networkx.Graph`, with their columns as attributes."""
        return network.graph(*self.to_network_tables())
