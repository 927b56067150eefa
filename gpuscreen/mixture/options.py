"""The options of the mixture calls, declared once for Python, the command line and HTTP."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from gpuscreen.declare import About, check_keywords
from gpuscreen.errors import InputError
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.covariates import Continuous, Factors, Names
from gpuscreen.preprocess.samples import SkipSamples, with_names_as_text

MOST_STAGES = 20

Kind = Literal["z", "t", "r", "p", "log-p", "log10-p", "minus-log10-p"]
OrderTestName = Literal["berk-jones", "berk-jones-two-sided", "hc", "hc-abs", "hc-plus"]
Direction = Literal["both", "up", "down"]
Alpha = Annotated[
    float, About("The chance of detecting a signal where there is none.", at_least=1e-12, below=1)
]
Fdr = Annotated[
    float,
    About("False discovery rate: the share of claims that may be false.", at_least=1e-12, below=1),
]
Mdr = Annotated[
    float,
    About("Missed discovery rate: the share of signals a stage may lose.", at_least=1e-12, below=1),
]
MinEffect = Annotated[
    float, About("The weakest signal that matters, in null SDs.", at_least=0.25, at_most=10)
]


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How the data become one score a case."""

    kind: Annotated[
        Kind | None,
        About(
            "What the numbers are: z-scores, t statistics, correlations, p-values or their logs. "
            "By default the column's name decides, and otherwise they are z-scores."
        ),
    ] = None
    df: Annotated[
        float | None,
        About("Degrees of freedom of t; for r, the samples less 2.", at_least=1, at_most=10**12),
    ] = None
    p_sides: Annotated[
        int, About("Whether p-values are one-sided or two-sided.", at_least=1, at_most=2)
    ] = 2
    column: Annotated[
        Names,
        About(
            "The table's column of scores, or several columns of replicates. By default a z "
            "column, or the p-value column signed by the statistic, as in limma and DESeq2."
        ),
    ] = None
    id_column: Annotated[Names, About("The column, or columns, that name the cases.")] = None
    where: Annotated[
        Names,
        About("Use only the rows, or a matrix's samples, that match, as in type=a or age>30."),
    ] = None
    skip_samples: SkipSamples = None
    plate: Annotated[
        str | None,
        About("The column of plates. Values become z-scores by their plate's median and spread."),
    ] = None
    reference: Annotated[
        Names,
        About("The wells that set each plate's median and spread, as COLUMN=VALUE. Default: all."),
    ] = None
    replicate_by: Annotated[
        str | None, About("Rows that agree in this column are replicates of one case.")
    ] = None
    groups: Annotated[
        str | None, About("For a matrix: the sample sheet's column of groups, compared by t.")
    ] = None
    compare: Annotated[
        Names, About("The two groups to compare, the baseline first. Default: in sorted order.")
    ] = None
    outcome: Annotated[
        str | None,
        About("For a matrix: a variable, or a column of the sample sheet, to correlate with all."),
    ] = None
    covariates: Annotated[
        Names, About("For a matrix: columns of the sample sheet to adjust for, such as the pair.")
    ] = None
    factors: Factors = None
    continuous: Continuous = None
    transform: Annotated[
        Literal["auto", "none", "log2", "log1p", "rank"],
        About(
            "Applied first to a matrix, or to the values on plates. 'auto' log-normalises a "
            "matrix of evident raw sequencing counts and changes nothing else."
        ),
    ] = "auto"
    moderated: Annotated[
        bool | None,
        About(
            "For a matrix: whether to use limma's moderated t, with a mean-variance trend. By "
            "default it is used for groups that leave fewer than 30 degrees of freedom."
        ),
    ] = None
    permutations: Annotated[
        int,
        About("For a matrix: how many permutations of the labels.", at_least=0, at_most=100_000),
    ] = 999
    seed: Annotated[int, About("The seed of the permutations.", at_least=0, below=2**63)] = 0

    @classmethod
    def checked(cls, keywords: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The options, and apart from them the Python objects given in place of a name.

        `groups`, `outcome` and `covariates` may be values by sample, `null` a SciPy distribution.
        `progress`, a function of (done, total), is called between permutations and may raise.
        """
        marks = {"groups": "__len__", "outcome": "__len__", "null": "logsf", "progress": "__call__"}
        objects = {
            name: keywords[name]
            for name, mark in marks.items()
            if hasattr(keywords.get(name), mark) and not isinstance(keywords[name], str)
        }
        if keywords.get("layer") is not None:  # Of an AnnData in memory.
            objects["layer"] = keywords["layer"]
        if sample_sheet.are_values("covariates", keywords.get("covariates")):
            objects["covariates"] = keywords["covariates"]
        named = {name: value for name, value in keywords.items() if name not in objects}
        if named.get("covariates") in ([], ()):
            del named["covariates"]
        named = with_names_as_text(named)
        if isinstance(named.get("outcome"), numbers.Integral):  # An unnamed variable's index.
            named["outcome"] = str(named["outcome"])
        return cls(**check_keywords(cls, named)), objects

    def changed(self, *names: str) -> list[str]:
        """Those of `names` that are not at their defaults."""
        defaults = {entry.name: entry.default for entry in fields(self)}
        return [name for name in names if getattr(self, name) != defaults[name]]

    def refuse(self, names: Sequence[str], because: str) -> None:
        """Raise InputError if any of `names` was set, so that no option is silently ignored."""
        if given := self.changed(*names):
            raise InputError(f"{given[0]} {because}. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(InputOptions):
    """What is assumed of the nulls and the signals."""

    direction: Annotated[
        Direction | None,
        About("Where signals lie, if known beforehand. Default: both, or a named test's own."),
    ] = None
    independent: Annotated[
        bool, About("Declare the scores independent, as the papers assume. Gene scores are not.")
    ] = False
    null: Annotated[
        Literal["auto", "theoretical", "empirical"],
        About(
            "The null: N(0, 1), or a normal fitted to the scores. 'auto' fits it for plates and "
            "replicates, and only checks it for p-values, z and t."
        ),
    ] = "auto"
    null_mean: Annotated[
        float | None, About("The centre of a known null.", above=-(10**12), below=10**12)
    ] = None
    null_sd: Annotated[
        float | None, About("The scale of a known null.", above=1e-12, below=10**12)
    ] = None
    null_df: Annotated[
        float | None,
        About("Makes the known null a t with these degrees of freedom.", at_least=1, at_most=10**6),
    ] = None
    proportion: Annotated[
        float | None,
        About("The known share of signals; with signal_mean, nothing is fitted.", above=0, below=1),
    ] = None
    signal_mean: Annotated[
        float | None, About("The known mean of signals, in null SDs.", at_least=-100, at_most=100)
    ] = None
    signal_sd: Annotated[
        float, About("Their known SD, in null SDs.", at_least=0.01, at_most=100)
    ] = 1.0

    def __post_init__(self) -> None:
        if self.null != "auto":
            self.refuse(["null_mean", "null_sd", "null_df"], f"conflicts with null={self.null!r}")
        if (self.proportion is None) != (self.signal_mean is None):
            raise InputError("Known parameters need both proportion and signal_mean. Give both.")
        if self.proportion is None:
            self.refuse(["signal_sd"], "goes with proportion and signal_mean")
        elif abs(self.signal_mean or 0) < 1e-9 and self.signal_sd == 1:
            raise InputError("Such signals are the null itself. Change signal_mean or signal_sd.")
        else:
            self.refuse(["direction"], "is settled by the sign of signal_mean")


@dataclass(frozen=True, kw_only=True)
class DetectOptions(ModelOptions):
    test: Annotated[
        Literal["auto", "simes", OrderTestName, "max", "mean", "lrt"],
        About("'auto' allows for correlated scores. A test chosen by name runs as published."),
    ] = "auto"
    alpha: Alpha = 0.05


@dataclass(frozen=True, kw_only=True)
class FitOptions(ModelOptions):
    estimator: Annotated[
        Literal["grid", "kernel"],
        About("A mixture on a grid, or the papers' Jin-Cai estimators with a kernel density."),
    ] = "grid"
    min_effect: MinEffect = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.proportion is not None:
            self.refuse(["estimator"], "has nothing to fit when the parameters are known")


@dataclass(frozen=True, kw_only=True)
class DiscoverOptions(FitOptions):
    fdr: Fdr = 0.05
    rule: Annotated[
        Literal["auto", "lfdr", "bh", "sign", "oracle", "bayes", "min-p", "min-l"],
        About(
            "'auto' is Benjamini-Hochberg with checks on the null. By name: the mean local FDR, "
            "plain Benjamini-Hochberg, the sign rule, the oracle or Bayes rule for known "
            "parameters, or the single best case."
        ),
    ] = "auto"
    false_positive_cost: Annotated[
        float, About("For the Bayes rule: a false claim's cost, where a miss costs 1.", above=0)
    ] = 1.0


@dataclass(frozen=True, kw_only=True)
class _Screening(FitOptions):
    mdr: Mdr = 0.05
    rule: Annotated[
        Literal["auto", "lfdr", "guaranteed", "oracle", "distilled"],
        About(
            "'auto' screens by local FDR if a signal is detected, and otherwise by the cut that "
            "is guaranteed for min_effect. 'oracle' needs known parameters; 'distilled' keeps half."
        ),
    ] = "auto"


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(_Screening):
    capacity: Annotated[
        int | None, About("The most cases that the next stage can take.", at_least=1)
    ] = None


@dataclass(frozen=True, kw_only=True)
class MultistageOptions(_Screening):
    fdr: Fdr = 0.05
    capacity: Annotated[
        int | Sequence[int] | None,
        About("The most cases that may leave a screening stage; one, or one for each.", at_least=1),
    ] = None
    planned_stages: Annotated[
        int | None,
        About(
            "All the stages, the last of which makes the claims. With fewer given, the result "
            "lists the cases to measure next. Default: as many as are given.",
            at_least=2,
            at_most=MOST_STAGES,
        ),
    ] = None


def as_list(value: Any) -> list[Any]:
    """An option that may be absent, one value or several."""
    return [] if value is None else value if isinstance(value, list) else [value]
