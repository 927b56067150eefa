"""What a kind of screen knows: its inputs, its error rate, what a discovery is, and its wording."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np

from gpuscreen.correlation.nulls.adaptive import orderings_suffice
from gpuscreen.correlation.nulls.base import Null
from gpuscreen.correlation.nulls.gaussian import Gaussian
from gpuscreen.correlation.options import RunOptions, ScreenOptions
from gpuscreen.correlation.pairs.pair_set import PairSet
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Findings, Search
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.thresholds import rule_of
from gpuscreen.correlation.thresholds.base import Calibration, Rule, Selection
from gpuscreen.declare import Input
from gpuscreen.matrix import Matrix, as_matrices
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.unit_vectors import UnitVectors

Columns = dict[str, Any]
Item = TypeVar("Item")

# By default there are enough permuted screens that this many pass, within these bounds.
ERRORS_SEEN = 10
ERRORS_SEEN_WITH_FEW_SAMPLES = 50
DEFAULT_PERMUTATIONS = (199, 1_999)
SHORT_SCAN = 5_000**2


class Aligned(NamedTuple):
    matrices: list[Preprocessed]
    treatments: list[str] | None = None
    """Their names, if they are treatments."""


@dataclass(frozen=True, eq=False)
class BaseKind(ABC):
    """The class says how a screen's inputs line up. An instance adds its options and sizes."""

    name: ClassVar[str]
    title: ClassVar[str]
    inputs: ClassVar[tuple[Input, ...]]
    option_class: ClassVar[type[RunOptions]]
    shared: ClassVar[Literal["samples", "variables"]] = "samples"
    """What its matrices have in common."""

    options: RunOptions
    sizes: list[int]
    """The variables that are screened in each matrix."""
    treatments: list[str] | None = None

    @classmethod
    def matrices(
        cls, given: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[list[Matrix], dict[str, Any]]:
        """The data as matrices, with the options that are arrays moved into their sample sheets."""
        keywords = named = dict(keywords)
        matrices = as_matrices(given, cls.shared, keywords.pop("layer", None))
        for k in range(len(matrices) if cls.shared == "variables" else 1):
            matrices[k], named = sample_sheet.attach(given[k], matrices[k], keywords)
        return matrices, named

    @classmethod
    @abstractmethod
    def align(cls, matrices: list[Matrix], names: list[str] | None, options: Any) -> Aligned:
        """`names` are those that the matrices were given under, if any."""

    @abstractmethod
    def permutations(self, log_orderings: float) -> int:
        """How many permuted screens are run, if the smallest treatment has so many orderings."""

    def scans(self, permutations: int) -> int:
        """The most passes over all pairs that the screen takes."""
        return 1 + permutations


@dataclass(frozen=True, eq=False)
class Kind(BaseKind):
    """A screen for high correlation, which `pipeline.run` carries out."""

    option_class: ClassVar[type[ScreenOptions]]
    lowered_threshold_caveat: ClassVar[str] = ""
    takes_calibration: ClassVar[bool] = True
    """Whether the user's call has that option, for an error to advise."""

    options: ScreenOptions

    @classmethod
    @abstractmethod
    def partner(cls, options: Mapping[str, Any], treatments: list[str] | None) -> str:
        """Completes "A discovery is correlated with ..."."""

    @property
    @abstractmethod
    def pair_family(self) -> poisson.Family:
        """The family of tests in which a single false edge is an error."""

    @property
    def paper_family(self) -> poisson.Family:
        """The family in which the paper counts this kind of discovery."""
        return self.pair_family

    @property
    def edges_needed(self) -> int:
        """Those that make a variable a discovery."""
        return 1

    @property
    def fewest_variables(self) -> int:
        """In each matrix, for any discovery to be possible."""
        return self.edges_needed + 1

    @property
    def lowers_threshold(self) -> bool:
        """Whether a finding counts as unlikely because it takes several edges, as in the paper.

        That holds only if no edge at all is real, so it is never the default.
        """
        return False

    @property
    def family(self) -> poisson.Family:
        return self.paper_family if self.lowers_threshold else self.pair_family

    @property
    def rule(self) -> Rule:
        return rule_of(vars(self.options))

    @cached_property
    def log_p(self) -> float:
        """The familywise threshold on a pair's p-value. No rule sets a stricter one."""
        return self.family.pair_log_p(self.options.error_rate)

    @property
    def loosest_log_p(self) -> float:
        """The samples are too few to find anything if no correlation can reach this."""
        return self.log_p

    @property
    def paper_log_p(self) -> float:
        return self.paper_family.pair_log_p(self.options.error_rate)

    def permutations(self, log_orderings: float) -> int:
        """How many permuted screens are run; 0 where the null alone settles the error rates.

        `log_orderings` is that of the samples of the smallest treatment: log n!, unless strata
        leave fewer, and 0 if the adaptive null cannot be relied on.
        """
        options, errors = self.options, ERRORS_SEEN
        if options.calibration == "theory":
            return 0
        if options.calibration == "adaptive":
            short = self.sizes[0] * self.sizes[-1] <= SHORT_SCAN
            # Where a handful of orderings use up the whole rate, classes cannot share it out.
            coarse = short and not orderings_suffice(log_orderings, math.log(options.error_rate))
            needed = self.rule.controls and (coarse or not log_orderings)
            if orderings_suffice(log_orderings, self.log_p) or not (needed or options.permutations):
                return 0
            # Power hangs steeply on the threshold, which is worth more scans if they are short.
            if options.alpha and short and self.shared == "samples":
                errors = ERRORS_SEEN_WITH_FEW_SAMPLES
        wanted, (fewest, most) = round(errors / options.error_rate, 6) - 1, DEFAULT_PERMUTATIONS
        return options.permutations or int(max(min(wanted, most), fewest))

    def scans(self, permutations: int) -> int:
        return super().scans(permutations) + self.options.curve

    def search(self, pair_sets: list[PairSet]) -> Search:
        return Search(pair_sets, self.family)

    def select(self, calibration: Calibration) -> Selection:
        return self.rule.select(calibration, self.options)

    def discovery_columns(self, in_each: list[Columns]) -> Columns:
        """From those that describe the discoveries in each set of pairs."""
        return in_each[0]

    def edge_columns(self, r: list[np.ndarray], shared_samples: np.ndarray | None) -> Columns:
        """From the correlations in each set of pairs."""
        return {"r": r[0]} if shared_samples is None else {"r": r[0], "n": shared_samples}

    def result_fields(
        self, findings: Findings, named: Callable[[np.ndarray], Columns]
    ) -> dict[str, Any]:
        """Any that only this kind has. `named` gives the columns that identify some variables."""
        return {}


@dataclass(frozen=True, eq=False)
class PreparedScreen:
    """The prepared matrices and the options of one screen."""

    kind: Kind
    sides: list[UnitVectors]
    """One for each matrix or treatment."""

    @property
    def options(self) -> ScreenOptions:
        return self.kind.options

    @property
    def digests(self) -> list[str]:
        """Of the files that were read."""
        return list(dict.fromkeys(filter(None, (side.data.matrix.digest for side in self.sides))))

    def grouped(self, items: Sequence[Item]) -> list[list[Item]]:
        """One item for each side, as a list for each set of pairs."""
        return [[item] for item in items] if self.kind.shared == "variables" else [list(items)]

    def gaussian_nulls(self) -> list[Gaussian]:
        one_sided = bool(self.options.direction)
        return [Gaussian(sides[0].effective_n, one_sided) for sides in self.grouped(self.sides)]

    def search(
        self, scanner: Scanner, nulls: Sequence[Null], classes: Sequence[np.ndarray] = ()
    ) -> Search:
        by_set = self.grouped(classes) if classes else [[] for _ in nulls]
        pair_sets = [
            PairSet.of(sides, labels, null, self.options.direction, scanner)
            for sides, labels, null in zip(self.grouped(self.sides), by_set, nulls, strict=True)
        ]
        return self.kind.search(pair_sets)
