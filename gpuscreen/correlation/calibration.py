"""Choose what a screen's pairs are judged against, and whether it must also be permuted."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.nulls import adaptive, spread
from gpuscreen.correlation.nulls.adaptive import SPARE_ORDERINGS, Adaptive, Shapes
from gpuscreen.correlation.nulls.gaussian import Gaussian
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.thresholds.base import HIGHEST_THRESHOLD, Calibration
from gpuscreen.correlation.thresholds.permutation import rank_at
from gpuscreen.errors import InputError
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step

# Where permuted screens set the threshold, its log p-value may be this much below theory's.
EXTRA_DEPTH = 4.0
NEARLY_COMPLETE = 0.99
_GAUSSIAN_ONLY = "calibration='theory', which holds for Gaussian data only."
UNTESTABLE = "too many ties for any one pair to be significant"
TOO_FEW_VALUES = "too many missing values for any one pair to be significant"


def calibrate(screen: PreparedScreen, scanner: Scanner) -> tuple[PreparedScreen, Calibration]:
    """The screen, less any variables that cannot be tested, and how it is to be judged."""
    kind, nulls = screen.kind, screen.gaussian_nulls()
    if not screen.options.measure.pairwise:
        return _given_all_others(screen, scanner)
    if kind.rule.controls == "familywise" and any(
        null.log_p_of(HIGHEST_THRESHOLD) > kind.loosest_log_p for null in nulls
    ):
        search = screen.search(scanner, nulls)
        return screen, Calibration(search, kind.loosest_log_p, enough_samples=False)
    log_orderings = min(map(_log_orderings, screen.sides))
    if screen.options.calibration == "adaptive":
        return _adaptive(screen, log_orderings, scanner)
    count, steps = _permutations(screen, log_orderings), [Step("gaussian null")]
    if count:
        steps = [Step("permutations", {"count": count})]
        for sides in screen.grouped(screen.sides):
            if (variances := spread.sample_variances(sides)) is not None:
                note = spread.note(sides[0], variances)
                steps.append(sides[0].data.step("check spread", note))
    return screen, Calibration(screen.search(scanner, nulls), kind.log_p, count, nulls, steps=steps)


def _given_all_others(
    screen: PreparedScreen, scanner: Scanner
) -> tuple[PreparedScreen, Calibration]:
    """No null is known for such a measure, so its pairs are only ranked."""
    sides, note = screen.sides, None
    found = screen.options.measure.conditioned([side.vectors for side in sides], sides[0].n)
    if found.shrinkage > NEARLY_COMPLETE:
        note = (
            "Most correlations here are no larger than chance gives, so the shrinkage is all but "
            "complete. Partial correlations are then tiny, and in the order of the plain ones."
        )
    each = zip(sides, found.vectors, strict=True)
    screen = replace(screen, sides=[replace(s, vectors=v, scale=found.scale) for s, v in each])
    steps = [Step("shrinkage", {"intensity": found.shrinkage}, note)]
    search = screen.search(scanner, screen.gaussian_nulls())
    return screen, Calibration(search, screen.kind.log_p, steps=steps)


def _adaptive(
    screen: PreparedScreen, log_orderings: float, scanner: Scanner
) -> tuple[PreparedScreen, Calibration]:
    options, rule, shapes = screen.options, screen.kind.rule, shapes_of(screen, scanner.threads)
    _check_shapes(screen, shapes)
    if not adaptive.orderings_suffice(log_orderings, screen.kind.log_p):
        log_orderings = log_orderings if all(map(adaptive.can_count, shapes)) else 0.0
    elif rule.controls and (testable := _testable(screen, shapes)):
        screen, shapes = testable
    elif rule.controls:
        log_orderings = 0.0
    count, kind = _permutations(screen, log_orderings), screen.kind
    nulls, shuffled_nulls, steps, effective, methods = [], [], [], [], set[str]()
    for sides, their_shapes in zip(
        screen.grouped(screen.sides), screen.grouped(shapes), strict=True
    ):
        lead, fewest = sides[0], _fewest_shared(screen, sides[0].n)
        if fewest > 3 and any(side.data.has_missing for side in sides):
            note = lead.data.about(f"Pairs that share fewer than {fewest} samples were not tested.")
            steps.append(lead.data.step("fewest shared samples", note, count=fewest))
        tails = adaptive.estimate_tails(
            *(each.take(side.order) for side, each in zip(sides, their_shapes, strict=True)),
            log_q=kind.log_p - (EXTRA_DEPTH if count else 0),
            sign=options.direction,
            fewest_shared=fewest,
            to_rank=bool(count) and rule.controls != "fdr",
            seed=options.seed,
            threads=scanner.threads,
            check=scanner.report,
        )
        methods |= tails.methods
        shuffled_nulls.append(Adaptive(tails, lead.n, fewest))
        effective.append(float(lead.effective_n))
        if (variances := spread.sample_variances(sides)) is not None:
            tails = spread.widened_tails(tails, variances)
            effective[-1] *= spread.effective_share(variances)
            steps.append(lead.data.step("unequal spread"))
        nulls.append(Adaptive(tails, lead.n, fewest))
    worth = effective if any(step.name == "unequal spread" for step in steps) else None
    steps.append(Step("adaptive null", {"methods": sorted(methods)}))
    if count:
        steps.append(Step("permutations", {"count": count}))
    search = screen.search(scanner, nulls, [each.labels for each in shapes])
    return screen, Calibration(search, kind.log_p, count, shuffled_nulls, worth, steps=steps)


def shapes_of(screen: PreparedScreen, threads: int) -> list[Shapes]:
    def of(side: UnitVectors, log_p: float) -> Shapes:
        if side.adjustment and not side.exchangeable:
            values, fit = side.columns_of(side.data.unadjusted), side.adjustment
            weights = fit.root_weights if screen.options.sample_weights else None
            return adaptive.describe_residuals(
                values, fit.design, log_p, root_weights=weights, threads=threads
            )
        return adaptive.describe(
            side.vectors,
            side.n,
            log_p,
            n_missing=side.missing_counts,
            strata=side.strata,
            threads=threads,
        )

    return [of(side, screen.kind.log_p) for side in screen.sides]


def samples_needed(screen: PreparedScreen) -> int | None:
    """The fewest samples, in each treatment, that reach alpha; None if ties are to blame."""
    log_p, one_sided = screen.kind.loosest_log_p, bool(screen.options.direction)
    n = 3
    while Gaussian(n, one_sided).log_p_of(HIGHEST_THRESHOLD) > log_p or (
        screen.options.measure.uses_ranks and math.lgamma(n + 1) < math.log(2) - log_p
    ):
        n += 1
    n += max(side.n - side.effective_n for side in screen.sides)
    return n if n > min(side.n for side in screen.sides) else None


def _fewest_shared(screen: PreparedScreen, n: int) -> int:
    """On fewer samples, chance gives r = 1 too often for any pair to be significant."""
    shared, log_p = 3, screen.kind.log_p
    while screen.options.rho is None and 2 * shared < n and math.lgamma(shared + 1) < -log_p:
        shared += 1
    return shared


def _check_shapes(screen: PreparedScreen, shapes: list[Shapes]) -> None:
    for side, its_shapes in zip(screen.sides, shapes, strict=True):
        if side.exchangeable:
            continue
        testable = its_shapes.take(np.flatnonzero(~its_shapes.untestable))
        if not testable.holds_with_covariates(screen.kind.log_p):
            last = _GAUSSIAN_ONLY if screen.kind.takes_calibration else "more samples."
            raise InputError(
                f"No error rate can be promised after {' and '.join(screen.options.adjustments)}: "
                f"in the {side.n} samples of {side.data.name}, too many variables look sparse or "
                "two-valued. Leave any sparse ones out with min_mean, use covariates that are "
                f"groups, or {last}"
            )


def _log_orderings(side: UnitVectors) -> float:
    """The log of the number of ways to shuffle a variable that has no ties."""
    sizes = side.n if side.strata is None else np.bincount(side.strata)
    return float(np.sum(special.gammaln(sizes + 1)))


def _testable(
    screen: PreparedScreen, shapes: list[Shapes]
) -> tuple[PreparedScreen, list[Shapes]] | None:
    """Less the variables with too few orderings to be significant; None if too few would remain."""
    kind, tied = screen.kind, [each.untestable for each in shapes]
    unwanted = [np.any(tied, axis=0)] * len(tied) if kind.shared == "variables" else tied
    if any(np.count_nonzero(~out) < kind.fewest_variables for out in unwanted):
        return None
    sides = [
        _with_reasons(side, its_tied, kind.log_p).without(out)
        for side, its_tied, out in zip(screen.sides, tied, unwanted, strict=True)
    ]
    # An estimate screens a few variables, and keeps the sizes of the screen that they stand for.
    if kind.sizes == list(map(len, screen.sides)):
        kind = replace(kind, sizes=list(map(len, sides)))
    shapes = [each.take(np.flatnonzero(~out)) for each, out in zip(shapes, unwanted, strict=True)]
    return PreparedScreen(kind, sides), shapes


def _with_reasons(side: UnitVectors, untestable: np.ndarray, log_p: float) -> UnitVectors:
    """Missing values are to blame where the rest leave hardly any orderings to spare for ties."""
    log_spare = special.gammaln(side.n - side.missing_counts + 1) + log_p
    too_few = untestable & (log_spare < math.log(SPARE_ORDERINGS))
    return side.marking(too_few, TOO_FEW_VALUES).marking(untestable & ~too_few, UNTESTABLE)


def _permutations(screen: PreparedScreen, log_orderings: float) -> int:
    """`Kind.permutations`, unless they cannot be run or could not show the error rate."""
    if not (count := screen.kind.permutations(log_orderings)):
        return 0
    options, alpha = screen.options, screen.options.error_rate
    needed_by = "A screen with so few samples or distinct values"
    if options.calibration == "permutation":
        needed_by = "calibration='permutation'"
    if not all(side.exchangeable for side in screen.sides):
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
