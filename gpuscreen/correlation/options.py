"""The options that all screens share, declared once for Python, the command line and HTTP."""

import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from gpuscreen.declare import About
from gpuscreen.engine.confirm import RESOLUTION
from gpuscreen.errors import InputError
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.samples import with_names_as_text

DEFAULT_ALPHA = 0.05
DEFAULT_TOP = 500
DEFAULT_MAX_EDGES = 1_000_000
MaxEdges = Annotated[
    int | None, About("The strongest edges to keep in the result; none keeps all.", at_least=0)
]
RULE_OPTIONS = ("alpha", "rho", "fdr", "top")
"""Each of these chooses a rule of `thresholds.RULES`."""


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions:
    """Which pairs pass, and how that is judged."""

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


@dataclass(frozen=True, kw_only=True)
class RunOptions(PreprocessingOptions):
    """What every screen takes: how to prepare its matrices, and where to scan them."""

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

    @staticmethod
    def spelled_out(keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords, with text in place of the other forms that Python callers may give."""
        spelled = dict(keywords)
        if isinstance(path := keywords.get("edges_to"), os.PathLike):
            spelled["edges_to"] = os.fspath(path)
        if isinstance(size := keywords.get("memory_limit"), numbers.Real):
            spelled["memory_limit"] = str(size)
        # A result keeps its options, and must not keep a Dask client.
        if not isinstance(cluster := keywords.get("cluster"), str | None):
            spelled["cluster"] = type(cluster).__name__
        if keywords.get("neighbours"):  # Keeping only the strongest would leave some with none.
            spelled.setdefault("max_edges", None)
        return with_names_as_text(spelled)

    def edges_asked(self, variables: int) -> int:
        """Among so many variables, the most edges that the options set by number; or else 0."""
        return 0

    @property
    def shuffled_copies(self) -> int:
        """Of the prepared data, held at one time while calibrating."""
        return 1


@dataclass(frozen=True, kw_only=True)
class ScreenOptions(RunOptions, ThresholdOptions):
    """What the screens for high correlation take."""

    max_edges: MaxEdges = DEFAULT_MAX_EDGES
    edges_to: Annotated[
        str | None, About("A Parquet file to stream every edge to.", local=True)
    ] = None
    components: Annotated[
        bool, About("Give each discovery the number of its connected component.")
    ] = False
    curve: Annotated[
        bool, About("Also count discoveries against the threshold, observed beside predicted.")
    ] = False

    def __post_init__(self) -> None:
        rules = [name for name in RULE_OPTIONS if getattr(self, name, None) is not None]
        if len(rules) > 1:
            raise InputError(
                f"{' and '.join(rules)} each set the threshold. Give only one of them; "
                "min_abs_r adds a floor on |r| to any."
            )
        if not rules and not getattr(self, "neighbours", None):
            object.__setattr__(self, "alpha", DEFAULT_ALPHA)
        if self.permutations and self.calibration == "theory":
            raise InputError("calibration='theory' runs no permutations. Leave one of them out.")
        if self.fdr and self.calibration == "permutation":
            raise InputError(
                "calibration='permutation' gives familywise rates only. "
                "For fdr use the default, calibration='adaptive'."
            )
        super().__post_init__()

    @property
    def error_rate(self) -> float:
        """The one that was asked for or, under a rule that controls none, the customary one."""
        return self.alpha or self.fdr or DEFAULT_ALPHA

    @property
    def min_r(self) -> float:
        """The |r| that every edge exceeds, whatever its p-value."""
        return max((self.min_abs_r or 0) - RESOLUTION / 2, self.rho or 0)

    @property
    def shuffled_copies(self) -> int:
        return int(self.calibration != "theory")

    @property
    def direction(self) -> int:
        """+1 or -1 for a one-sided screen, otherwise 0."""
        return {"both": 0, "positive": 1, "negative": -1}[self.sign]


@dataclass(frozen=True, kw_only=True)
class PairOptions(ScreenOptions):
    """What auto and cross screens take as well."""

    takes_partial = True

    top: Annotated[int | None, About("Keep this many pairs, the strongest.", at_least=1)] = None
    neighbours: Annotated[
        int | None,
        About(
            "Keep this many partners for each variable, its strongest. "
            "With alpha, fdr or rho, keep only those of them that pass.",
            at_least=1,
            at_most=1_000,
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.top and self.neighbours:
            raise InputError(
                "top keeps the strongest pairs of all, and neighbours those of each variable. "
                "Give only one of them."
            )
        if not self.measure.pairwise:
            self._only_ranking()
        super().__post_init__()

    def _only_ranking(self) -> None:
        for name in ("alpha", "fdr", "permutations", "curve"):
            if getattr(self, name):
                raise InputError(
                    f"method={self.method!r} has no error rates, so it cannot take {name}. "
                    "Rank its pairs with top, neighbours or rho."
                )
        if self.rho is None and not (self.top or self.neighbours):
            object.__setattr__(self, "top", DEFAULT_TOP)

    def edges_asked(self, variables: int) -> int:
        return self.top or (self.neighbours or 0) * variables
