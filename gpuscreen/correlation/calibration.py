"""Choose what a screen's pairs are judged against, and whether it must also be permuted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gpuscreen.correlation import class_tails, rates
from gpuscreen.correlation.class_tails import Shapes
from gpuscreen.correlation.nulls import Gaussian, Null, Sampled
from gpuscreen.correlation.options import DEFAULT_ALPHA, ScreenOptions
from gpuscreen.correlation.pairing import Pairing
from gpuscreen.correlation.permutation import rank_at
from gpuscreen.correlation.prepare import Side
from gpuscreen.correlation.scanner import Scanner
from gpuscreen.correlation.searches import HubSearch, PersistentSearch, Search
from gpuscreen.errors import InputError

HIGHEST_THRESHOLD = 0.999
# Sampled tails are relied on while the level spans this many orderings, which leaves room for ties.
SPARE_ORDERINGS = 64
# Where permuted screens set the cut, it may lie this much deeper, in logs, than theory has it.
EXTRA_DEPTH = 4.0
ERRORS_SEEN = 10
DEFAULT_PERMUTATIONS = (199, 1_999)
_GAUSSIAN_ONLY = "calibration='theory', which holds for Gaussian data only."
UNTESTABLE = "too many ties for any one pair to be significant"


@dataclass(frozen=True, eq=False)
class Calibrated:
    search: Search
    permutations: int
    """How many permuted screens settle the error rates; 0 where the null alone does."""
    pairs_trusted: bool
    """Whether the null holds for single pairs, out to their familywise level."""


@dataclass(frozen=True, eq=False)
class Design:
    """The kind of screen, and its sides: one, two, or one for each treatment."""

    kind: str
    sides: list[Side]
    options: ScreenOptions
    stands_for: list[int] | None = None
    """For a probe, the variables on each side of the whole screen, whose levels it takes."""

    @property
    def sizes(self) -> list[int]:
        return self.stands_for or [len(side) for side in self.sides]

    @property
    def hub_degree(self) -> int:
        return getattr(self.options, "hub_degree", 1)

    @property
    def in_each(self) -> bool:
        return getattr(self.options, "require", None) == "each"

    @property
    def alpha(self) -> float:
        """The level that was asked for or, with a fixed cut, the customary one."""
        return self.options.alpha or getattr(self.options, "fdr", None) or DEFAULT_ALPHA

    @property
    def paper_family(self) -> rates.Auto | rates.Cross | rates.Hub | rates.Persistent:
        p = self.sizes[0]
        if self.kind == "cross":
            return rates.Cross(p, self.sizes[1])
        if self.kind == "persistent":
            return rates.Persistent(p, len(self.sides))
        return rates.Hub(p, self.hub_degree) if self.hub_degree > 1 else rates.Auto(p)

    @property
    def pair_family(self) -> rates.Family:
        """The family in which a single edge makes a finding."""
        if self.kind == "persistent":
            return rates.Persistent(self.sizes[0], 1)
        return self.paper_family if self.kind == "cross" else rates.Auto(self.sizes[0])

    @property
    def family(self) -> rates.Family:
        return self.pair_family if self.in_each else self.paper_family

    @property
    def level(self) -> float:
        return self.family.pair_level(self.alpha)

    @property
    def groups(self) -> list[list[int]]:
        """The sides of each pairing."""
        count = len(self.sides)
        return [[k] for k in range(count)] if self.kind == "persistent" else [list(range(count))]

    def gaussians(self) -> list[Gaussian]:
        one_sided = bool(self.options.direction)
        return [Gaussian(self.sides[group[0]].effective_n, one_sided) for group in self.groups]

    def theory_thresholds(self) -> list[float]:
        return [null.thresholds(self.level).item() for null in self.gaussians()]

    def samples_needed(self) -> int | None:
        """The fewest samples, in each treatment, that reach alpha; None if ties are to blame."""
        level, one_sided = self.level, bool(self.options.direction)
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
    options = design.options
    if options.calibration == "theory":
        return design, Calibrated(design.search(scanner, [*design.gaussians()]), 0, True)
    if options.calibration == "permutation":
        count = _permutations(design, "calibration='permutation'")
        return design, Calibrated(design.search(scanner, [*design.gaussians()]), count, False)

    shapes = shapes_of(design, scanner.threads)
    orderings = min(map(_log_orderings, design.sides)) - math.log(SPARE_ORDERINGS)
    enough_samples = orderings >= -design.level
    _check_shapes(design, shapes)
    if enough_samples and options.rho is None and not options.given("top"):
        design, shapes, enough_samples = _without_untestable(design, shapes)
    count = 0
    if design.hub_degree > 1 or design.family.treatments > 1:
        # These multiply tails, which magnifies the differences within a class.
        count = _permutations(design, "A hub screen" if design.kind == "auto" else "A joint screen")
    elif not enough_samples:
        # Its scans are short, and its power hangs on the cut more steeply than with many samples.
        subject = "A screen with so few samples or distinct values"
        count = _permutations(design, subject, errors=50 if options.alpha else ERRORS_SEEN)
    pair_level = design.pair_family.pair_level(design.alpha)
    nulls: list[Null] = []
    for group in design.groups:
        lead = design.sides[group[0]]
        fewest_shared = _fewest_shared(design, lead.n)
        if fewest_shared > 3 and any(design.sides[k].draft.incomplete for k in group):
            lead.draft.note(f"Pairs that share fewer than {fewest_shared} samples were not tested.")
        tails = class_tails.estimate_tails(
            *(shapes[k] for k in group),
            log_q=min(pair_level, design.level - EXTRA_DEPTH * bool(count)),
            sign=options.direction,
            fewest_shared=fewest_shared,
            to_rank=not enough_samples and not options.given("fdr"),
            seed=options.seed,
            threads=scanner.threads,
            check=scanner.report,
        )
        nulls.append(Sampled(tails, lead.n, fewest_shared))
    search = design.search(scanner, nulls, [own.labels for own in shapes])
    return design, Calibrated(search, count, enough_samples and orderings >= -pair_level)


def shapes_of(design: Design, threads: int) -> list[Shapes]:
    def of(side: Side) -> Shapes:
        if side.adjustment and not side.exchangeable:
            values, fit = side.among(side.draft.unadjusted), side.adjustment
            weights = fit.root_weights if design.options.sample_weights else None
            return class_tails.describe_residuals(
                values, fit.design, design.level, root_weights=weights, threads=threads
            )
        gaps = side.draft.gap_counts()[side.columns] if side.draft.incomplete else None
        return class_tails.describe(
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
    return replace(design, sides=sides), shapes, True


def _permutations(design: Design, needed_by: str, errors: int = ERRORS_SEEN) -> int:
    """By default, enough that `errors` of them pass the cut."""
    alpha, (fewest, most) = design.alpha, DEFAULT_PERMUTATIONS
    jointly = design.family.treatments > 1 and design.options.calibration == "adaptive"
    otherwise = "require='each', or " * jointly + _GAUSSIAN_ONLY
    if not all(side.exchangeable for side in design.sides):
        raise InputError(
            f"{needed_by} shuffles samples that are alike, and after "
            f"{' and '.join(design.options.adjustments)} too few are. "
            f"Use covariates that are groups, or {otherwise}"
        )
    count = design.options.permutations or int(max(min(round(errors / alpha, 6) - 1, most), fewest))
    if rank_at(alpha, count) < 1:
        raise InputError(
            f"{needed_by} counts errors in permuted data, and {count:,} permutations cannot show "
            f"a rate of {alpha:g}. Give permutations={min(1 / alpha, 1e18):.0f} or more, or a "
            f"larger rate, or {otherwise}"
        )
    return count
