"""The options that say how values are prepared for correlating."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.preprocess.covariates import Continuous, Factors, Names
from gpuscreen.preprocess.measures import MEASURES, Measure
from gpuscreen.preprocess.samples import SampleOptions

Transform = Literal[
    "auto", "none", "log2", "log1p", "logit", "counts", "log-normalise", "residuals"
]

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[*MEASURES]


@dataclass(frozen=True, kw_only=True)
class PreprocessingOptions(SampleOptions):
    takes_partial: ClassVar[bool] = False
    covariates_may_be_variables: ClassVar[bool] = True

    method: Annotated[
        Method,
        About(
            "The measure of correlation. 'partial' ranks direct links, given all other variables."
        ),
    ] = "pearson"
    transform: Annotated[
        Transform | Sequence[Transform],
        About(
            "Applied to the values first; one, or one for each matrix. "
            "'counts' removes sequencing depth, by whichever of 'log-normalise' and 'residuals' "
            "suits them. 'auto' does that to evident raw counts, and changes nothing else."
        ),
    ] = "auto"
    min_mean: Annotated[
        float | None, About("Leave out variables whose mean, before any log, is below this.")
    ] = None
    most_variable: Annotated[
        int | None, About("Keep this many variables, those of largest variance.", at_least=1)
    ] = None
    one_per_gene: Annotated[
        bool, About("Of the probes that have the same gene symbol, keep the one of highest mean.")
    ] = False
    covariates: Annotated[
        Names, About("Columns of the sample sheet, or variables of the matrix, to regress out.")
    ] = None
    factors: Factors = None
    continuous: Continuous = None
    remove_pcs: Annotated[
        int, About("Leading principal components to regress out.", at_least=0, at_most=1_000)
    ] = 0
    sample_weights: Annotated[
        str | None,
        About(
            "A column of the sample sheet holding precision weights, or 'auto' to estimate them."
        ),
    ] = None
    missing: Annotated[
        Literal["pairwise", "drop", "error"],
        About("Judge each pair on the samples it shares, drop incomplete variables, or refuse."),
    ] = "pairwise"

    def __post_init__(self) -> None:
        if not (self.measure.pairwise or self.takes_partial):
            raise InputError(
                f"method={self.method!r} has no error rates, so it only ranks the pairs of an "
                "auto or a cross screen. Use another method here."
            )
        if self.adjustments and not self.measure.allows_adjustments:
            raise InputError(
                f"method={self.method!r} cannot be combined with {self.adjustments[0]}. "
                "Use method='spearman' or 'rank-normal', which also resist outliers."
            )

    @property
    def measure(self) -> Measure:
        return MEASURES[self.method]

    @property
    def adjustments(self) -> list[str]:
        """The options in use that regress something out of the variables."""
        names = ("covariates", "remove_pcs", "sample_weights")
        return [name for name in names if getattr(self, name)]

    @property
    def subtracts_mean(self) -> bool:
        """False where weighted regression, or the measure, has centred the variables already."""
        return self.measure.subtracts_mean and not self.sample_weights
