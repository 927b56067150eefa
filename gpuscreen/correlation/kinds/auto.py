"""All pairs within one matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from gpuscreen.correlation.kinds.base import Aligned, Kind
from gpuscreen.correlation.options import PairOptions
from gpuscreen.correlation.pairs.hubs import HubSearch
from gpuscreen.correlation.pairs.pair_set import PairSet
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.theory import poisson
from gpuscreen.declare import About, Input
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess import samples
from gpuscreen.preprocess.preprocessed import Preprocessed


@dataclass(frozen=True, kw_only=True)
class AutoOptions(PairOptions):
    hub_degree: Annotated[
        int,
        About(
            "Significant edges that a variable needs to be a discovery.", at_least=1, at_most=1_000
        ),
    ] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hub_degree > 1 and (self.top or self.neighbours):
            raise InputError(
                f"{'top' if self.top else 'neighbours'} selects pairs, and hub_degree selects "
                "variables. Use hub_degree with alpha, fdr or rho."
            )


@dataclass(frozen=True, eq=False)
class Auto(Kind):
    name = "auto"
    title = "Correlation screen"
    inputs = (Input("data", "The matrix."),)
    option_class = AutoOptions
    lowered_threshold_caveat = "one lucky correlation with a module can make a false hub"

    options: AutoOptions

    def __post_init__(self) -> None:
        if 1 < (p := self.sizes[0]) <= (degree := self.edges_needed):
            raise InputError(
                f"No variable can have {degree:,} edges among {p:,}. Lower hub_degree."
            )

    @classmethod
    def align(cls, matrices: list[Matrix], names: list[str] | None, options: Any) -> Aligned:
        return Aligned([Preprocessed.of(samples.selected(matrices, options)[0])])

    @classmethod
    def partner(cls, options: Mapping[str, Any], treatments: list[str] | None) -> str:
        degree = options["hub_degree"]
        return f"at least {degree:,} others" if degree > 1 else "another"

    @property
    def pair_family(self) -> poisson.Family:
        return poisson.Auto(self.sizes[0])

    @property
    def paper_family(self) -> poisson.Family:
        degree = self.edges_needed
        return poisson.Hub(self.sizes[0], degree) if degree > 1 else self.pair_family

    @property
    def edges_needed(self) -> int:
        return self.options.hub_degree

    @property
    def lowers_threshold(self) -> bool:
        options = self.options
        return options.hub_degree > 1 and options.calibration == "theory" and not options.fdr

    def search(self, pair_sets: list[PairSet]) -> Search:
        if self.edges_needed > 1:
            return HubSearch(pair_sets, self.family, self.edges_needed)
        return super().search(pair_sets)
