"""Variables and pairs that are correlated in every treatment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import numpy as np
import pandas as pd

from gpuscreen.correlation.kinds.base import Aligned, Columns, Kind
from gpuscreen.correlation.kinds.treatments import aligned_treatments, check_compare
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs.pair_set import PairSet
from gpuscreen.correlation.pairs.search import Findings, Search
from gpuscreen.correlation.pairs.treatments import PersistentSearch
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.theory.study import MOST_TREATMENTS
from gpuscreen.correlation.thresholds import adaptive_filtering
from gpuscreen.correlation.thresholds.base import Calibration, Selection
from gpuscreen.declare import About, Input
from gpuscreen.errors import InputError, option_name, quoted
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.covariates import Names

MOST_OVERLAPS = 15
# With fewer samples, only correlations near 1 can pass.
SMALL_TREATMENT = 10


@dataclass(frozen=True, kw_only=True)
class PersistentOptions(ScreenOptions):
    by: Annotated[
        str | None, About("The column of the sample sheet that splits one matrix into treatments.")
    ] = None
    compare: Annotated[
        Names, About("Those of its groups to use as treatments. Default: all of them.")
    ] = None
    require: Annotated[
        Literal["jointly", "each"],
        About(
            "Judge the treatments together, which finds more at the same error rate, "
            "or ask for significance in each on its own."
        ),
    ] = "jointly"
    subsets: Annotated[
        bool,
        About(
            "Also list the treatments in which each variable has an edge. Chance alone makes these "
            "differ: to test which correlations change, use a differential screen."
        ),
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_compare(self.by, self.compare)


@dataclass(frozen=True, kw_only=True)
class Overlap:
    treatments: Annotated[list[str], About("A set of treatments.")]
    variables: Annotated[int, About("The variables with an edge in these and in no other.")]


@dataclass(frozen=True, eq=False)
class Persistent(Kind):
    name = "persistent"
    title = "Persistent correlation screen"
    inputs = (
        Input("data", "One matrix for each treatment, or one with `by`.", several="treatments"),
    )
    option_class = PersistentOptions
    shared = "variables"
    lowered_threshold_caveat = (
        "a variable with real edges in all treatments but one passes far more often"
    )

    options: PersistentOptions

    @classmethod
    def align(cls, matrices: list[Matrix], names: list[str] | None, options: Any) -> Aligned:
        (first, *others), names = aligned_treatments(matrices, names, options, _check_count)
        sizes = [data.matrix.n for data in (first, *others)]
        if note := _small_treatments(dict(zip(names, sizes, strict=True))):
            first = first.recording("check treatments", note)
        return Aligned([first, *others], names)

    @classmethod
    def partner(cls, options: Mapping[str, Any], treatments: list[str] | None) -> str:
        return f"another in each of the {len(treatments or ())} treatments"

    @property
    def jointly(self) -> bool:
        return self.options.require == "jointly"

    @property
    def pair_family(self) -> poisson.Family:
        return poisson.Persistent(self.sizes[0], 1)

    @property
    def paper_family(self) -> poisson.Family:
        return poisson.Persistent(self.sizes[0], len(self.sizes))

    @property
    def lowers_threshold(self) -> bool:
        return self.jointly and self.options.calibration == "theory" and not self.options.fdr

    @property
    def paper_log_p(self) -> float:
        return super().paper_log_p if self.jointly else self.log_p

    @property
    def loosest_log_p(self) -> float:
        return self.paper_log_p

    def scans(self, permutations: int) -> int:
        return super().scans(permutations) + self._filters(permutations)

    def search(self, pair_sets: list[PairSet]) -> Search:
        return PersistentSearch.of(pair_sets, self.family)

    def select(self, calibration: Calibration) -> Selection:
        if not self._filters(calibration.permutations):
            return super().select(calibration)
        search = cast(PersistentSearch, calibration.search)
        return adaptive_filtering.select(search, calibration, self.options, self.jointly)

    def _filters(self, permutations: int) -> bool:
        return not self.lowers_threshold and bool(self.jointly or self.options.fdr or permutations)

    def discovery_columns(self, in_each: list[Columns]) -> Columns:
        names = "degree", "max_r", "partner"
        differing = [name for name in (*names, "partner_symbol") if name in in_each[0]]
        stacked = {name: np.stack([columns[name] for columns in in_each]) for name in differing}
        weakest = np.abs(stacked["max_r"]).argmin(axis=0), np.arange(len(in_each[0]["index"]))
        columns = in_each[0] | {name: values[weakest] for name, values in stacked.items()}
        columns["degree"] = stacked["degree"].min(axis=0)
        for k, treatment in enumerate(self.treatments or ()):
            columns |= {f"{name}_{treatment}": stacked[name][k] for name in names}
        return columns

    def edge_columns(self, r: list[np.ndarray], shared_samples: np.ndarray | None) -> Columns:
        stacked = np.stack(r)
        weakest = stacked[np.abs(stacked).argmin(axis=0), np.arange(len(r[0]))]
        each = {f"r_{name}": values for name, values in zip(self.treatments or (), r, strict=True)}
        same_sign = (np.sign(stacked) == np.sign(weakest)).all(axis=0)
        return {"r": weakest, **each, "same_sign": same_sign}

    def result_fields(
        self, findings: Findings, named: Callable[[np.ndarray], Columns]
    ) -> dict[str, Any]:
        linked = np.stack([edges.degree > 0 for edges in findings.by_set])
        names = self.treatments or []
        subsets = _subsets(linked, names, named) if self.options.subsets else None
        return {"overlaps": _overlaps(linked, names), "subsets": subsets}


def _small_treatments(samples: dict[str, int]) -> str | None:
    bound = min(SMALL_TREATMENT, max(samples.values()) / 2)
    if not (small := {name: n for name, n in samples.items() if n < bound}):
        return None
    sizes = ", ".join(f"{quoted(name)} has {n}" for name, n in small.items())
    return (
        f"A discovery must pass in every treatment, and some have very few samples: {sizes}. "
        f"To screen without them, name the others in {option_name('compare')}."
    )


def _check_count(count: int, subject: str) -> None:
    if not 2 <= count <= MOST_TREATMENTS:
        raise InputError(
            f"A persistent screen needs from 2 to {MOST_TREATMENTS} treatments, and {subject} "
            f"{count:,}. Give one matrix for each, or one matrix and the column to split it by."
        )


def _overlaps(linked: np.ndarray, treatments: list[str]) -> list[Overlap]:
    """The set of all treatments, then the commonest others. `linked` is treatments x variables."""
    everywhere = linked.all(axis=0)
    linked = linked.compress(linked.any(axis=0) & ~everywhere, axis=1)
    linked = linked.take(np.lexsort(linked), axis=1)
    starts = np.flatnonzero(np.diff(linked, prepend=False).any(axis=0))
    counts = np.diff(starts, append=linked.shape[1])
    return [Overlap(treatments=list(treatments), variables=int(everywhere.sum()))] + [
        Overlap(
            treatments=[treatments[t] for t in np.flatnonzero(linked[:, starts[k]])],
            variables=int(counts[k]),
        )
        for k in np.argsort(-counts, kind="stable")[: MOST_OVERLAPS - 1]
    ]


def _subsets(
    linked: np.ndarray, treatments: list[str], named: Callable[[np.ndarray], Columns]
) -> pd.DataFrame:
    """The variables with an edge in any treatment, those in most treatments first."""
    found = np.flatnonzero(linked.any(axis=0))
    patterns, pattern = np.unique(~linked[:, found].T, axis=0, return_inverse=True)
    labels = np.array([" & ".join(np.array(treatments)[~absent]) for absent in patterns], object)
    columns = named(found) | {"subset": labels[pattern.ravel()]}
    columns |= {f"in_{name}": row[found] for name, row in zip(treatments, linked, strict=True)}
    order = np.lexsort((columns["index"], pattern.ravel(), patterns.sum(axis=1)[pattern.ravel()]))
    return pd.DataFrame({name: values[order] for name, values in columns.items()}, copy=False)
