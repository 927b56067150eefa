"""Choose what a screen's pairs are judged against, and whether it must also be permuted."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import special

from gpuscreen.correlation.kinds.base import Outline, rank_at, tails_reach
from gpuscreen.correlation.nulls import Gaussian, Null, Sampled, adaptive, spread
from gpuscreen.correlation.nulls.adaptive import Shapes
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs.pair_set import Pairing
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import HubSearch, PersistentSearch, Search
from gpuscreen.errors import InputError
from gpuscreen.preprocess.prepare import Side

HIGHEST_THRESHOLD = 0.999
# Where permuted screens set the cut, it may lie this much deeper, in logs, than theory has it.
EXTRA_DEPTH = 4.0
_GAUSSIAN_ONLY = "calibration='theory', which holds for Gaussian data only."
UNTESTABLE = "too many ties for any one pair to be significant"


@dataclass(frozen=True, eq=False)
class Calibrated:
    search: Search
    permutations: int
    """How many permuted screens settle the error rates; 0 where the null alone does."""
    shuffled_nulls: list[Null]
    """What those are judged against: shuffling gives all samples the same spread."""
    effective_samples: list[float] | None = None
    """For each pairing, where the samples of any have unequal spread."""


@dataclass(frozen=True, eq=False)
class Design(Outline):
    """An outline with its data. A probe has fewer variables than `sizes`, whose levels it takes."""

    sides: list[Side]

    @classmethod
    def of(cls, kind: str, sides: list[Side], options: ScreenOptions) -> Self:
        return cls(kind, options, [len(side) for side in sides], sides)

    @property
    def groups(self) -> list[list[int]]:
        """The sides of each pairing."""
        count = len(self.sides)
        return [[k] for k in range(count)] if self.kind == "persistent" else [list(range(count))]

    def gaussians(self) -> list[Gaussian]:
        one_sided = bool(self.options.direction)
        return [Gaussian(self.sides[group[0]].effective_n, one_sided) for group in self.groups]

    def theory_thresholds(self) -> list[float]:
        family = self.pair_family if self.in_each else self.paper_family
        return [null.thresholds(family.pair_level(self.alpha)).item() for null in self.gaussians()]

    def samples_needed(self) -> int | None:
        """The fewest samples, in each treatment, that reach alpha; None if ties are to blame."""
        level, one_sided = self.level_to_reach, bool(self.options.direction)
        ranked = self.options.method in ("spearman", "rank-normal")
        n = 3
        while Gaussian(n, one_sided).level(HIGHEST_THRESHOLD) > level or (
            ranked and math.lgamma(n + 1) < math.log(2) - level
        ):
            n += 1
        n += max(side.n - side.effective_n for side in self.sides)
        return n if n > min(side.n for side in self.sides) else None

    def search(
        self, scanner: Scanner, nulls: list[Null], labels: list[np.ndarray] | None = None
    ) -> Search:
        pairings = [
            Pairing.of(
                [self.sides[k] for k in group],
                labels and [labels[k] for k in group],
                null,
                self.options.direction,
                scanner,
            )
            for group, null in zip(self.groups, nulls, strict=True)
        ]
        if self.kind == "persistent":
            ranks = np.argsort(np.argsort(pairings[0].rows.index))
            positions = [np.argsort(own.rows.index).astype(np.int32)[ranks] for own in pairings]
            return PersistentSearch(pairings, self.family, positions)
        if self.hub_degree > 1:
            return HubSearch(pairings, self.family, self.hub_degree)
        return Search(pairings, self.family)


def calibrate(design: Design, scanner: Scanner) -> tuple[Design, Calibrated]:
    """The design, less the variables that cannot be tested, and how it is to be judged."""
    options, orderings = design.options, min(map(_log_orderings, design.sides))
    if options.calibration != "adaptive":
        count = _permutations(design, orderings)
        for group in design.groups if count else ():
            sides = [design.sides[k] for k in group]
            if (variances := spread.sample_variances(sides)) is not None:
                spread.note(sides[0], variances, allowed_for=False)
        nulls: list[Null] = [*design.gaussians()]
        return design, Calibrated(design.search(scanner, nulls), count, nulls)

    shapes = shapes_of(design, scanner.threads)
    _check_shapes(design, shapes)
    enough_samples = tails_reach(design.level, orderings)
    if enough_samples and options.rho is None and not options.given("top"):
        design, shapes, enough_samples = _without_untestable(design, shapes)
        orderings = orderings if enough_samples else 0.0
    count = _permutations(design, orderings)
    nulls, effective = [], {}
    shuffled_nulls: list[Null] = []
    for group in design.groups:
        lead = design.sides[group[0]]
        fewest_shared = _fewest_shared(design, lead.n)
        if fewest_shared > 3 and any(design.sides[k].draft.incomplete for k in group):
            lead.draft.note(f"Pairs that share fewer than {fewest_shared} samples were not tested.")
        tails = adaptive.estimate_tails(
            *(shapes[k].take(design.sides[k].order) for k in group),
            log_q=design.level - EXTRA_DEPTH * bool(count),
            sign=options.direction,
            fewest_shared=fewest_shared,
            to_rank=not enough_samples and not options.given("fdr"),
            seed=options.seed,
            threads=scanner.threads,
            check=scanner.report,
        )
        shuffled_nulls.append(Sampled(tails, lead.n, fewest_shared))
        if (variances := spread.sample_variances([design.sides[k] for k in group])) is not None:
            tails = tails.raised(partial(spread.widened, variances=variances))
            effective[group[0]] = spread.note(lead, variances, allowed_for=True)
        nulls.append(Sampled(tails, lead.n, fewest_shared))
    search = design.search(scanner, nulls, [own.labels for own in shapes])
    samples = [effective.get(k, float(design.sides[k].effective_n)) for k, *_ in design.groups]
    return design, Calibrated(search, count, shuffled_nulls, samples if effective else None)


def shapes_of(design: Design, threads: int) -> list[Shapes]:
    def of(side: Side) -> Shapes:
        if side.adjustment and not side.exchangeable:
            values, fit = side.among(side.draft.unadjusted), side.adjustment
            weights = fit.root_weights if design.options.sample_weights else None
            return adaptive.describe_residuals(
                values, fit.design, design.level, root_weights=weights, threads=threads
            )
        gaps = side.draft.gap_counts()[side.columns]
        return adaptive.describe(
            side.vectors, side.n, design.level, gaps=gaps, strata=side.strata, threads=threads
        )

    return [of(side) for side in design.sides]


def _fewest_shared(design: Design, n: int) -> int:
    """On fewer samples, chance gives r = 1 more often than the level, and would hide all else."""
    shared = 3
    while design.options.rho is None and 2 * shared < n and math.lgamma(shared + 1) < -design.level:
        shared += 1
    return shared


def _check_shapes(design: Design, shapes: list[Shapes]) -> None:
    for side, own in zip(design.sides, shapes, strict=True):
        if side.exchangeable:
            continue
        testable = own.take(np.flatnonzero(~own.untestable))
        if not testable.holds_with_covariates(design.level):
            raise InputError(
                f"No error rate can be promised after {' and '.join(design.options.adjustments)}: "
                f"{side.draft.name} has too many sparse or two-valued variables for its {side.n} "
                "samples. Leave those out with min_mean, use covariates that are groups, or "
                f"{_GAUSSIAN_ONLY}"
            )


def _log_orderings(side: Side) -> float:
    """Of a variable without ties."""
    sizes = side.n if side.strata is None else np.bincount(side.strata)
    return float(np.sum(special.gammaln(sizes + 1)))


def _without_untestable(design: Design, shapes: list[Shapes]) -> tuple[Design, list[Shapes], bool]:
    """Drop variables with too few orderings to reach the level, unless that leaves no screen."""
    tied = [own.untestable for own in shapes]
    unwanted = [np.any(tied, axis=0)] * len(tied) if design.kind == "persistent" else tied
    fewest = 1 if design.kind == "cross" else design.hub_degree + 1
    if any(np.count_nonzero(~own) < fewest for own in unwanted):
        return design, shapes, False
    for side, own in zip(design.sides, tied, strict=True):
        side.draft.dropped.append((UNTESTABLE, side.index[own]))
    sides = [side.without(own) for side, own in zip(design.sides, unwanted, strict=True)]
    shapes = [own.take(np.flatnonzero(~out)) for own, out in zip(shapes, unwanted, strict=True)]
    # A probe keeps the sizes that it stands for.
    whole = design.sizes == [len(side) for side in design.sides]
    sizes = [len(side) for side in sides] if whole else design.sizes
    return replace(design, sides=sides, sizes=sizes), shapes, True


def _permutations(design: Design, log_orderings: float) -> int:
    """`Outline.permutations`, unless they cannot be run or could not show the error rate."""
    if not (count := design.permutations(log_orderings)):
        return 0
    options, alpha = design.options, design.alpha
    needed_by = "A screen with so few samples or distinct values"
    if options.calibration == "permutation":
        needed_by = "calibration='permutation'"
    if not all(side.exchangeable for side in design.sides):
        raise InputError(
            f"{needed_by} shuffles samples that are alike, and after "
            f"{' and '.join(options.adjustments)} too few are. "
            f"Use covariates that are groups, or {_GAUSSIAN_ONLY}"
        )
    if rank_at(alpha, count) < 1:
        raise InputError(
            f"{needed_by} counts errors in permuted data, and {count:,} permutations cannot show "
            f"a rate of {alpha:g}. Give permutations={math.ceil(round(min(1 / alpha, 1e18), 6))} "
            f"or more, or a larger rate, or {_GAUSSIAN_ONLY}"
        )
    return count
