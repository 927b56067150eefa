"""The result of a correlation screen, and the columns of its tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pandas as pd

from gpuscreen.correlation import network
from gpuscreen.correlation.kinds import KINDS
from gpuscreen.correlation.kinds.persistent import Overlap
from gpuscreen.correlation.nulls.background import Background
from gpuscreen.correlation.summary import headline, summarise
from gpuscreen.correlation.theory.fields import FalseDiscoveries, FalseEdges, FalsePositiveRate
from gpuscreen.declare import About
from gpuscreen.diagnostics.columns import Columns
from gpuscreen.results import Notes, Result, Run

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KINDS]

Name = Annotated[str | int, About("The variable's name; without names, its index.")]
Index = Annotated[int, About("Its position in the input, before anything was dropped.")]
Symbol = Annotated[str | None, About("Its gene symbol, if the matrix has any; empty for none.")]
SideName = Annotated[Literal["a", "b"] | None, About("Its side, in a cross screen.")]
Adjusted = Annotated[
    float,
    About("P-value, adjusted for the whole screen: familywise, or for fdr. None for partial."),
]


@dataclass(frozen=True, kw_only=True)
class Discovery:
    """A persistent screen adds degree_T, max_r_T and partner_T for each treatment T."""

    variable: Name
    symbol: Symbol = None
    index: Index
    degree: Annotated[int, About("Its edges; over treatments, the fewest.")]
    max_r: Annotated[float, About("Its strongest edge's r; over treatments, the weakest such.")]
    partner: Annotated[str | int, About("The other end of that edge.")]
    partner_symbol: Symbol = None
    p_value: Adjusted
    log10_p: Annotated[float, About("Base-10 log of p_value, finite even where that is 0.")]
    side: SideName = None
    significant_in_each: Annotated[
        bool | None, About("Whether require='each' would report it too.")
    ] = None
    component: Annotated[int | None, About("Its connected component; 1 is the largest.")] = None


@dataclass(frozen=True, kw_only=True)
class Edge:
    """A persistent screen adds r_T for each treatment T."""

    source: Name
    target: Name
    source_symbol: Symbol = None
    target_symbol: Symbol = None
    source_index: Index
    target_index: Index
    r: Annotated[float, About("The correlation; over treatments, the weakest.")]
    p_value: Adjusted
    p_unadjusted: Annotated[
        float | None, About("P-value of this pair alone; over treatments, the largest.")
    ] = None
    n: Annotated[int | None, About("Samples that the pair shares, if values are missing.")] = None
    same_sign: Annotated[bool | None, About("Whether r has one sign in all treatments.")] = None
    source_rank: Annotated[
        int | None, About("With neighbours, the target's place among the source's; 1 is strongest.")
    ] = None
    target_rank: Annotated[
        int | None, About("The source's place among the target's neighbours, if it is one.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Dropped:
    variable: Name
    symbol: Symbol = None
    index: Index
    reason: Annotated[str, About("Why it was left out.")]
    side: SideName = None


@dataclass(frozen=True, kw_only=True)
class Threshold:
    rho: Annotated[float, About("The |r| that a pair must exceed; at 1, none can.")]
    pairs: Annotated[int, About("The pairs that it applies to.")]
    rho_without_floor: Annotated[
        float | None,
        About(
            "Before `min_abs_r`, if values are missing. It rises where a pair has fewer samples."
        ),
    ] = None
    treatment: Annotated[str | None, About("The treatment, in a persistent screen.")] = None
    class_a: Annotated[int | None, About("Class of one variable; higher has heavier tails.")] = None
    class_b: Annotated[int | None, About("Class of the other variable.")] = None


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    rho: Annotated[float, About("A threshold; over treatments, the lowest at a common tail.")]
    observed: Annotated[int, About("Variables discovered at it.")]
    predicted: Annotated[float, About("Mean number for independent Gaussian variables.")]


@dataclass(frozen=True, kw_only=True)
class Membership:
    """Has a further column in_T for each treatment T."""

    variable: Name
    symbol: Symbol = None
    index: Index
    subset: Annotated[str, About("The treatments in which it has an edge, joined by ' & '.")]


@dataclass(frozen=True, kw_only=True)
class Poisson:
    """Hero and Rajaratnam's closed forms, which assume independent Gaussian variables."""

    rate: Annotated[float, About("Mean of the Poisson count of false findings.")]
    false_positive_rate: FalsePositiveRate
    expected_false_discoveries: FalseDiscoveries
    rho_at_alpha: Annotated[
        float | None, About("Their lowest threshold for alpha, or for 0.05.")
    ] = None
    rate_at_typical: Annotated[
        float | None, About("The rate at the median pair's threshold, in place of the lowest.")
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ScreenResult(Result):
    """What a screen found, and how far to trust it."""

    tag = "correlation.screen"

    kind: Annotated[KindName, About("The screen.")]
    n: Annotated[int | list[int], About("Samples; in a persistent screen, for each treatment.")]
    p: Annotated[
        int | tuple[int, int], About("Variables screened; in a cross screen, for each side.")
    ]
    p_input: Annotated[int | tuple[int, int], About("Variables given, which indices refer to.")]
    treatments: Annotated[list[str] | None, About("Their names, in a persistent screen.")]
    rho: Annotated[float, About("The lowest threshold on |r| in force.")]
    thresholds: Annotated[pd.DataFrame, About("Every threshold in force.", row=Threshold)]
    rho_c: Annotated[
        float | list[float] | None,
        About("The critical threshold, below which false discoveries multiply; needs n >= 5."),
    ]
    false_positive_rate: FalsePositiveRate
    expected_false_discoveries: FalseDiscoveries
    expected_false_edges: FalseEdges
    attainable: Annotated[bool, About("False if no correlation below 0.999 can reach alpha.")]
    samples_needed: Annotated[int | None, About("The fewest samples that would make it so.")]
    poisson: Annotated[Poisson, About("The closed forms at rho, whatever the calibration.")]
    inflation: Annotated[
        float, About("Mean r^2 of a sample of pairs, over its value for independent variables.")
    ]
    discoveries: Annotated[pd.DataFrame, About("Most significant first.", row=Discovery)]
    edges: Annotated[pd.DataFrame, About("Strongest first.", row=Edge)]
    n_edges: Annotated[int, About("The exact number of edges.")]
    edges_truncated: Annotated[bool, About("Whether max_edges cut the table of edges short.")]
    dropped: Annotated[pd.DataFrame, About("Variables left out.", row=Dropped)]
    curve: Annotated[
        pd.DataFrame | None, About("Discoveries against threshold, if asked for.", row=CurvePoint)
    ]
    subsets: Annotated[
        pd.DataFrame | None, About("Where each variable has edges, if asked for.", row=Membership)
    ] = None
    background: Annotated[
        list[Background] | None, About("Correlations of random pairs; one for each treatment.")
    ] = None
    overlaps: Annotated[
        list[Overlap] | None, About("The commonest sets of treatments in which to have an edge.")
    ] = None
    columns: Columns = None
    typical_rho: Annotated[
        float | None, About("The threshold on |r| of the median pair, which is the one to quote.")
    ] = None
    lowered_threshold: Annotated[
        bool | None,
        About("Whether the rates of hubs or persistent variables assume that no edge is real."),
    ] = None
    effective_samples: Annotated[
        list[float] | None,
        About("If samples vary unequally, the effective sample size of each treatment."),
    ] = None
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    @property
    def bipartite(self) -> bool:
        """Whether every edge joins two sides, as in a cross screen."""
        return isinstance(self.p, tuple)

    def summary(self) -> str:
        return summarise(self)

    def headline(self) -> str:
        return headline(self)

    def adjacency(self) -> Any:
        """The edges as a SciPy sparse array of r, indexed like the input.

        It is symmetric, except in a cross screen, where it is side a x side b.
        """
        return network.adjacency(self)

    def to_network_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The nodes and edges of `to_networkx`, as tables.

        A node has its `name` and the columns of `discoveries`. An edge's `source` and `target` are
        rows of the nodes.
        """
        return network.tables(self)

    def to_networkx(self) -> Any:
        """The edges as a `networkx.Graph`, with the columns of the tables as attributes.

        A node is a variable's name. Where names repeat, the side and index are added to them.
        """
        return network.graph(*self.to_network_tables())
