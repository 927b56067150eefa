"""The options of the three screens, declared once for Python, the command line and HTTP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.preprocess.covariates import Continuous, Covariates, Factors

DEFAULT_ALPHA = 0.05

Transform = Literal[
    "auto", "none", "log2", "log1p", "logit", "counts", "log-normalise", "residuals"
]
FOR_COUNTS = ("counts", "log-normalise", "residuals")


@dataclass(frozen=True, kw_only=True)
class ScreenOptions:
    """What every screen takes."""

    alpha: Annotated[
        float | None,
        About(
            "Familywise error rate: the chance of any false discovery. "
            f"{DEFAULT_ALPHA} unless another way to cut is given.",
            above=0,
            below=1,
        ),
    ] = None
    rho: Annotated[
        float | None, About("A fixed cut: keep pairs with |r| above this.", at_least=0, below=1)
    ] = None
    fdr: Annotated[
        float | None,
        About(
            "False discovery rate: among pairs and, in a persistent screen, among variables too.",
            above=0,
            at_most=0.5,
        ),
    ] = None
    min_abs_r: Annotated[
        float | None,
        About("Keep only pairs with at least this |r| as well.", at_least=0, at_most=1),
    ] = None
    sign: Annotated[
        Literal["both", "positive", "negative"],
        About("Keep correlations of one sign only, which makes the test one-sided."),
    ] = "both"
    calibration: Annotated[
        Literal["adaptive", "permutation", "theory"],
        About(
            "Where error rates come from: the shapes of your variables (adaptive), "
            "whole permuted screens (exact), or the closed form for Gaussian data (theory)."
        ),
    ] = "adaptive"
    permutations: Annotated[
        int | None,
        About(
            "Permuted screens to run where the calibration needs them; "
            "by default 199 to 1,999, by alpha and the size of the screen.",
            at_least=19,
            at_most=1_000_000,
        ),
    ] = None
    method: Annotated[
        Literal["pearson", "spearman", "rank-normal", "bicor"], About("The measure of correlation.")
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
    covariates: Covariates = None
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
    max_edges: Annotated[
        int | None, About("The strongest edges to keep in the result; none keeps all.", at_least=0)
    ] = 1_000_000
    edges_to: Annotated[
        str | None, About("A Parquet file to stream every edge to.", local=True)
    ] = None
    components: Annotated[
        bool, About("Give each discovery the number of its connected component.")
    ] = False
    curve: Annotated[
        bool, About("Also count discoveries against the threshold, observed beside predicted.")
    ] = False
    device: Annotated[
        Literal["auto", "cpu", "gpu"],
        About("Where to run; 'auto' takes a working GPU if there is one."),
    ] = "auto"
    kernel: Annotated[
        Literal["auto", "fused", "blas"], About("How pairs are filtered. The answer is the same.")
    ] = "auto"
    threads: Annotated[
        int | None,
        About("CPU threads; by default one a core.", at_least=1, at_most=1_024, local=True),
    ] = None
    memory_limit: Annotated[
        str | None,
        About(
            "The most memory to use, on the host and on a GPU, such as '8GB'. "
            "By default, what is free.",
            local=True,
        ),
    ] = None
    cluster: Annotated[
        str | None,
        About("The address of a Dask scheduler to scan on; in Python, also a client.", local=True),
    ] = None
    seed: Annotated[int, About("Seed of every random step.", at_least=0, below=2**53)] = 0

    def __post_init__(self) -> None:
        cuts = [name for name in ("alpha", "rho", "fdr", "top") if self.given(name)]
        if len(cuts) > 1:
            raise InputError(
                f"{' and '.join(cuts)} each set the threshold. Give only one of them; "
                "min_abs_r adds a floor on |r| to any."
            )
        if not cuts:
            object.__setattr__(self, "alpha", DEFAULT_ALPHA)
        if self.permutations and self.calibration == "theory":
            raise InputError("calibration='theory' runs no permutations. Leave one of them out.")
        if self.fdr and self.calibration == "permutation":
            raise InputError(
                "calibration='permutation' gives familywise rates only. "
                "For fdr use the default, calibration='adaptive'."
            )
        if self.method == "bicor" and self.adjustments:
            raise InputError(
                f"method='bicor' cannot be combined with {self.adjustments[0]}. "
                "Use method='spearman' or 'rank-normal', which also resist outliers."
            )

    def given(self, name: str) -> bool:
        return getattr(self, name, None) is not None

    @property
    def adjustments(self) -> list[str]:
        """The options in use that regress something out of the variables."""
        names = ("covariates", "remove_pcs", "sample_weights")
        return [name for name in names if getattr(self, name)]

    @property
    def direction(self) -> int:
        """+1 or -1 for a one-sided screen, otherwise 0."""
        return {"both": 0, "positive": 1, "negative": -1}[self.sign]


@dataclass(frozen=True, kw_only=True)
class PairOptions(ScreenOptions):
    """What auto and cross screens take as well."""

    top: Annotated[int | None, About("Keep this many pairs, the strongest.", at_least=1)] = None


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
        if self.hub_degree > 1 and self.top:
            raise InputError(
                "top selects pairs, and hub_degree selects variables. "
                "Use hub_degree with alpha, fdr or rho."
            )


@dataclass(frozen=True, kw_only=True)
class CrossOptions(PairOptions):
    variables: Annotated[
        str | Sequence[str] | None,
        About("Names of variables to screen against the rest of the first matrix, or the second."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class PersistentOptions(ScreenOptions):
    by: Annotated[
        str | None, About("The column of the sample sheet that splits one matrix into treatments.")
    ] = None
    require: Annotated[
        Literal["jointly", "each"],
        About(
            "Judge the treatments together, which finds more at the same error rate, "
            "or ask for significance in each on its own."
        ),
    ] = "jointly"
    subsets: Annotated[
        bool, About("Also list the treatments in which each variable has an edge.")
    ] = False
