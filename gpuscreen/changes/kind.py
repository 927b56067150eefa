"""The inputs and options of a differential screen."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from gpuscreen.correlation.kinds import base
from gpuscreen.correlation.kinds.treatments import aligned_treatments, check_compare
from gpuscreen.correlation.options import DEFAULT_ALPHA, DEFAULT_MAX_EDGES, MaxEdges, RunOptions
from gpuscreen.declare import About, Input
from gpuscreen.errors import InputError, option_name
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.covariates import Names
from gpuscreen.preprocess.measures import MEASURES, Measure

LOWEST_RATE = 1e-4
# Up to this many variables, more permutations take little time and steady the thresholds.
FEW_VARIABLES = 2_000
# Two find the strongest pairs, observed and permuted; one counts the observed, and one lists them.
OTHER_SCANS = 4


@dataclass(frozen=True, kw_only=True)
class DifferentialOptions(RunOptions):
    method: Annotated[
        Literal["auto", "rank-normal", "spearman", "pearson"],
        About(
            "The measure of correlation. 'auto' is Pearson's, with rank-based normal scores in "
            "place of the variables that do not look normal."
        ),
    ] = "auto"
    by: Annotated[
        str | None, About("The column of the sample sheet that splits one matrix into two groups.")
    ] = None
    compare: Annotated[
        Names, About("Its two groups, the reference first. Differences are second less first.")
    ] = None
    alpha: Annotated[
        float | None,
        About(
            "Familywise error rate at each level: the chance of any false pair, gene or module. "
            f"{DEFAULT_ALPHA} unless fdr or top is given.",
            at_least=LOWEST_RATE,
            at_most=0.5,
        ),
    ] = None
    fdr: Annotated[
        float | None,
        About("False discovery rate at each level.", at_least=LOWEST_RATE, at_most=0.5),
    ] = None
    top: Annotated[
        int | None,
        About("Keep this many pairs, those that change most, significant or not.", at_least=1),
    ] = None
    variables: Annotated[
        Names, About("Names or symbols of the variables to test, each against all others.")
    ] = None
    modules: Annotated[bool, About("Also find modules, and test whether each changes.")] = True
    permutations: Annotated[
        int | None,
        About(
            "The most permutations of the samples to run; by default 199, or 999 for up to "
            f"{FEW_VARIABLES:,} variables, and more for a lower error rate.",
            at_least=19,
            at_most=100_000,
        ),
    ] = None
    max_edges: MaxEdges = DEFAULT_MAX_EDGES

    def __post_init__(self) -> None:
        rules = [name for name in ("alpha", "fdr", "top") if getattr(self, name) is not None]
        if len(rules) > 1:
            raise InputError(
                f"{' and '.join(rules)} each set the threshold. Give only one of them."
            )
        if not rules:
            object.__setattr__(self, "alpha", DEFAULT_ALPHA)
        if self.permutations and self.permutations < self.fewest_permutations:
            raise InputError(
                f"{self.permutations:,} permutations cannot show an error rate of "
                f"{self.error_rate:g}. Set permutations to at least {self.fewest_permutations:,}."
            )
        check_compare(self.by, self.compare)
        super().__post_init__()

    @property
    def measure(self) -> Measure:
        return MEASURES["rank-normal" if self.method == "auto" else self.method]

    @property
    def error_rate(self) -> float:
        return self.alpha or self.fdr or DEFAULT_ALPHA

    @property
    def fewest_permutations(self) -> int:
        return math.ceil(round(1 / self.error_rate, 6)) - 1

    @property
    def shuffled_copies(self) -> int:
        return 2

    def edges_asked(self, variables: int) -> int:
        return self.top or 0


@dataclass(frozen=True, eq=False)
class Differential(base.BaseKind):
    name = "differential"
    title = "Differential correlation screen"
    inputs = (
        Input("data", "One matrix for each of two groups, or one with `by`.", several="treatments"),
    )
    option_class = DifferentialOptions
    shared = "variables"

    options: DifferentialOptions

    @classmethod
    def align(cls, matrices: list[Matrix], names: list[str] | None, options: Any) -> base.Aligned:
        return base.Aligned(*aligned_treatments(matrices, names, options, _check_count))

    def permutations(self, log_orderings: float = math.inf) -> int:
        options, (fewest, most) = self.options, base.DEFAULT_PERMUTATIONS
        quick = self.sizes[0] <= FEW_VARIABLES
        errors = base.ERRORS_SEEN_WITH_FEW_SAMPLES if quick else base.ERRORS_SEEN
        wanted = int(round(errors / options.error_rate, 6)) - 1
        return options.permutations or max(min(wanted, most), fewest, options.fewest_permutations)

    def scans(self, permutations: int) -> int:
        return permutations + OTHER_SCANS


def _check_count(count: int, subject: str) -> None:
    if count != 2:
        raise InputError(
            f"A differential screen compares two groups, and {subject} {count:,}. Give two "
            f"matrices, or one with {option_name('by')} and its two groups in "
            f"{option_name('compare')}."
        )
