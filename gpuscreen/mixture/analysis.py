"""One set of scores under one set of options: the null in force, its checks and its fits.

The kind of input chooses the null. A test statistic keeps the null that it comes with, and a null
fitted to its centre is only a check. Plate values and replicates have none, so theirs is fitted.
Everything here is computed on first use.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import special

from gpuscreen.errors import InputError
from gpuscreen.mixture import models
from gpuscreen.mixture.inputs import as_scores
from gpuscreen.mixture.inputs.scores import UNDERFLOW_Z, Scores, require_z_scale, validated
from gpuscreen.mixture.models import STANDARD, Model, Normal, grid, kernel, robust_normal
from gpuscreen.mixture.options import ModelOptions
from gpuscreen.mixture.statistics import rules
from gpuscreen.mixture.statistics.global_tests import log_p_value
from gpuscreen.mixture.statistics.regression import t_to_z
from gpuscreen.results import Stopwatch
from gpuscreen.runtime.threads import by_chunks

FEWEST_TO_FIT = 100
NullKind = Literal["theoretical", "empirical", "both", "given", "permutation", "symmetric"]

_SIDES = {"both": 0, "up": 1, "down": -1}
_CHI2_5_PERCENT = 5.99  # On two degrees of freedom.
_CHI2_TENTH_PERCENT = 13.82  # A null narrower than N(0, 1) adds discoveries, so it needs more.
_PSEUDO_SIGNAL = 0.1


class NullUsed(NamedTuple):
    """A null, as a result reports it."""

    kind: NullKind
    mean: float | None
    sd: float | None
    words: str
    normal: Normal = STANDARD
    """In the units of the analysis; N(0, 1) stands for a null that is not normal."""


PERMUTED = NullUsed("permutation", None, None, "the permuted labels")
SYMMETRIC = NullUsed("symmetric", None, None, "symmetric noise of any shape")


class Analysis:
    """The state that detection, fitting, discovery and screening share.

    Attributes:
        given: The null that the user gave, if any.
        z: The scores that are present; under a given null, transformed to be N(0, 1) there.
        side: 1, -1 or 0 for signals that lie up, down or either way.
        earlier: The first stage, if this is a later one. Survivors are mostly signal, so they
            cannot show their own null, and take that stage's.
        papers_model: Whether the model is Cai and Sun's: known parameters, or their kernel fit.
        as_published: Whether the scores are taken to be independent, as in the papers.
    """

    def __init__(
        self, scores: Scores, options: ModelOptions, distribution: Any, earlier: Self | None = None
    ) -> None:
        self.scores, self.options, self.earlier = scores, options, earlier
        self.clock: Stopwatch = earlier.clock if earlier else Stopwatch()
        self.notes, self.steps = scores.notes, list(scores.steps)
        self.estimator: str = getattr(options, "estimator", "grid")
        self.min_effect: float = getattr(options, "min_effect", 1.0)
        self.known = None
        if options.proportion is not None and options.signal_mean is not None:
            self.known = models.TwoPoint(options.proportion, options.signal_mean, options.signal_sd)
        self.side = self._side()
        self.z, self.given = self._standardised(distribution)
        self.n = len(self.z)
        self._tolerance = max(0.1, 3 / math.sqrt((earlier or self).n))  # Of the null's SD.
        self.can_fit = self.n >= FEWEST_TO_FIT or self.known is not None
        self.papers_model = self.estimator == "kernel" or self.known is not None
        self.as_published = options.independent or self.papers_model
        self.auto_null = options.null == "auto" and not self.given
        self._chooses_null = self.auto_null and self.can_fit and not self.papers_model
        self._fits: dict[Normal, grid.GridFit] = {}

    @classmethod
    def of(cls, data: Any, options: ModelOptions, objects: dict[str, Any]) -> Self:
        clock = Stopwatch()
        with clock("scores"):
            scores = validated(as_scores(data, options, objects))
            analysis = cls(scores, options, objects.get("null"))
        analysis.clock = clock
        if not (analysis.given or options.null == "empirical" or scores.from_plates):
            require_z_scale(scores)
        return analysis

    def _side(self) -> int:
        options = self.options
        if self.scores.one_sided:
            if options.direction in ("both", "down"):
                raise InputError("One-sided p-values settle the direction. Leave direction out.")
            return 1
        needs_sign = options.changed("null_mean", "signal_mean")
        if options.direction in ("up", "down"):
            needs_sign.append("direction")
        if self.estimator == "kernel":
            needs_sign.append("estimator='kernel'")
        if needs_sign and not self.scores.signed:
            raise InputError(
                f"{needs_sign[0]} needs scores with a sign, which two-sided p-values lack. "
                "Give z or t, or the whole result table."
            )
        if self.known and self.known.mean:
            return 1 if self.known.mean > 0 else -1
        return _SIDES[options.direction or "both"]

    def _standardised(self, law: Any) -> tuple[np.ndarray, NullUsed | None]:
        """The scores in the units of any null given, as a SciPy `law` or by options; that null."""
        z, options = self.scores.present(self.scores.z), self.options
        described = options.changed("null_mean", "null_sd", "null_df")
        if law is not None:
            options.refuse(described, "conflicts with the distribution given as null")
            with np.errstate(divide="ignore"):
                below, above = law.logcdf(z), law.logsf(z)
            z = np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above))
            if np.isnan(z).any():
                raise InputError("The null distribution gave NaN. Check its parameters.")
            z = np.nan_to_num(z, posinf=UNDERFLOW_Z, neginf=-UNDERFLOW_Z)
            return z, NullUsed("given", None, None, "the distribution given")
        null, df = Normal(options.null_mean or 0.0, options.null_sd or 1.0), options.null_df
        words = f"the given {null.mean:g} + {null.sd:g} t({df:g})" if df else f"the given {null}"
        z = t_to_z(null.standardise(z), df) if df else null.standardise(z)
        return z, NullUsed("given", *null, words) if described else None

    def require_known(self, rule: str) -> models.TwoPoint:
        if self.known is None:
            raise InputError(
                f"rule={rule!r} needs known parameters. Give proportion and signal_mean."
            )
        return self.known

    def require_fit(self, for_what: str) -> None:
        if self.n < FEWEST_TO_FIT:
            raise InputError(
                f"{for_what} needs at least {FEWEST_TO_FIT} scores, and there are {self.n:,}. Give "
                "the scores of all the cases, or use discover or screen with their defaults."
            )

    # The nulls

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.z)

    @cached_property
    def _informative(self) -> np.ndarray:
        """Sorted, without the spike that untested cases make at p = 1 or z = 0."""
        ordered = self.ordered
        spike = ordered[0] if self.scores.one_sided and self.scores.discrete else 0
        first, end = np.searchsorted(ordered, spike), np.searchsorted(ordered, spike, "right")
        # Rounded scores tie everywhere, so only an excess over the neighbouring values is dropped.
        beside = ordered[[k for k in (first - 1, end) if 0 <= k < len(ordered)]]
        ties = np.searchsorted(ordered, beside, "right") - np.searchsorted(ordered, beside)
        excess = slice(first + 2 * ties.max(initial=0), end)
        enough = len(ordered) - len(ordered[excess]) >= FEWEST_TO_FIT / 2
        return np.delete(ordered, excess) if len(ordered[excess]) and enough else ordered

    def _fit(self, null: Normal, min_effect: float, **settings: Any) -> grid.GridFit:
        histogram = grid.Histogram(self._informative, null, not self.scores.signed)
        return grid.GridFit(histogram, null, min_effect, **settings).or_narrow()

    @cached_property
    def _fit_with_free_null(self) -> grid.GridFit:
        start = robust_normal(self._informative)
        if not self.scores.signed:
            start = Normal(0.0, start.mean / 0.6745 or start.sd)
        penalty = min(max(2 * math.sqrt(len(self._informative)), 10), 50)
        return self._fit(start, min_effect=2.0, null_penalty=penalty, free=True)

    @cached_property
    def empirical(self) -> Normal:
        """The normal that fits the centre of the scores."""
        if self.earlier:
            return self.earlier.empirical
        self.require_fit("An empirical null")
        if self.estimator == "kernel":
            return kernel.jin_cai_null(self._informative)
        return self._fit_with_free_null.null

    @property
    def _centre_could_be_null(self) -> bool:
        """A centre far from N(0, 1) means mostly signals, unless plates set the scale."""
        return self.scores.from_plates or (abs(self.empirical.mean) <= 1 and self.empirical.sd <= 2)

    @cached_property
    def centre_differs(self) -> bool:
        """Whether the scores show that their centre is not N(0, 1)."""
        mean, sd = self.empirical
        if not self._centre_could_be_null or not 0.5 <= sd <= 5 or abs(mean) > 5:
            return True
        free = self._fit_with_free_null
        fixed = replace(free, start=STANDARD, free=False)
        needed = _CHI2_5_PERCENT if sd >= 1 else _CHI2_TENTH_PERCENT
        return 2 * (free.log_likelihood - fixed.log_likelihood) > needed

    @property
    def named_null(self) -> Normal:
        """The null of a method chosen by name."""
        return self.empirical if self.options.null == "empirical" else STANDARD

    @cached_property
    def null(self) -> Normal:
        """The null that cases are claimed against."""
        if self.earlier:
            return self.earlier.null
        if not self._chooses_null:
            return self.named_null
        if not self.options.independent:
            return STANDARD if self.scores.has_stated_null else self.empirical
        # In the papers' setting, the fitted null is taken if the scores insist on it.
        if self.n < 1000:
            self.notes.append(
                "Under 1,000 scores, a null that is wider than N(0, 1) is often missed."
            )
        if not self._centre_could_be_null:
            self.notes.append(
                f"The centre of the scores is {self.empirical}, too far from N(0, 1) to be taken "
                "for the null. If they are mis-scaled, give null='empirical'."
            )
            return STANDARD
        return self.empirical if self.empirical.sd >= 0.5 and self.centre_differs else STANDARD

    @cached_property
    def screening_null(self) -> Normal:
        """The null that cases are discarded against, where doubtful mass counts as signal."""
        if self.earlier:
            return self.earlier.screening_null
        if not self._chooses_null:
            return self.null
        if not self.options.independent:  # Correlation can narrow the centre, and signals with it.
            sd, error = self.empirical.sd, self.n**-0.5  # Within this error of 1, the SD is 1.
            return Normal(self.null.mean, min(1.0, max(sd, 2 * (sd + error) - 1)))
        gain = 2 * (self._grid(self.null).score - self._grid(STANDARD).score)
        return self.null if gain > _CHI2_5_PERCENT else STANDARD

    @cached_property
    def checking_null(self) -> Normal | None:
        """The fitted null, where the stated one is in force by default."""
        first = self.earlier or self
        by_default = first._chooses_null and not self.options.independent
        return self.empirical if by_default and first.scores.has_stated_null else None

    def reported(self, null: Normal) -> NullUsed:
        if null == STANDARD:
            return self.given or NullUsed("theoretical", *null, str(null))
        return self.given or NullUsed("empirical", *null, f"the fitted {null}", null)

    def tested(self, null: Normal, z: np.ndarray) -> np.ndarray:
        """The extremity of scores. A fitted null is widened by about its own standard error."""
        if null != STANDARD and not self.as_published:
            null = Normal(null.mean, null.sd * (1 + (self.earlier or self).n ** -0.5))
        return models.extremity(null.standardise(z), self.side)

    def by_p_value(self, null: Normal) -> rules.Ranking:
        return rules.by_extremity(self.tested(null, self.z), self.side)

    def log10_p(self, null: Normal) -> np.ndarray:
        log_p = by_chunks(lambda z: log_p_value(self.tested(null, z), self.side), self.z)
        return log_p / math.log(10)

    # The fits

    def _grid(self, null: Normal) -> grid.GridFit:
        if null not in self._fits:
            self._fits[null] = self._fit(null, self.min_effect, side=self.side)
        return self._fits[null]

    def mixture(self, null: Normal) -> models.NormalMixture:
        """The signals as normal components, which a kernel estimate does not have."""
        return (self.known or self._grid(null)).mixture

    def model(self, null: Normal, screening: bool = False, monotone: bool = True) -> Model:
        if self.known:
            return Model(null, self.known.proportion, self.known.mixture.log_odds)
        self.require_fit("A fit")
        if self.estimator == "kernel":
            return kernel.fit_kernel(self.z, null, self.side)
        fit = self._grid(null)
        signals = (replace(fit, pseudo_signal=_PSEUDO_SIGNAL) if screening else fit).mixture
        return Model(null, signals.proportion, signals.tabulated(self.side, monotone))

    # Noise that is symmetric, but not normal

    def by_other_side(self) -> rules.Ranking:
        """The sign rule, with the side that has no signals as the measure of the noise."""
        median = robust_normal((self.earlier or self)._informative).mean
        return rules.by_sign(self.side * (self.z - median))

    @cached_property
    def _halves(self) -> np.ndarray | None:
        """The scores from the odd and the even replicates, centred."""
        if self.scores.halves is None:
            return None
        halves = self.scores.present(self.scores.halves)
        if self.earlier:
            return halves - robust_normal(self.earlier.ordered).mean / math.sqrt(2)
        return halves - np.nanmedian(halves, axis=1)[:, None]

    def by_sign(self) -> rules.Ranking:
        """The sign rule, on the replicates if there are any."""
        if self._halves is not None:
            return rules.by_sign(rules.agreement(self._halves, self.side))
        if not self.side:
            raise InputError("rule='sign' needs replicates, or direction 'up' or 'down'.")
        return self.by_other_side()

    @cached_property
    def other_tail_is_heavy(self) -> bool:
        if self.earlier:
            return self.earlier.other_tail_is_heavy
        has_other_tail = self.side and not self.scores.one_sided
        if not has_other_tail or not self.can_fit or self.as_published or self.given:
            return False
        return rules.has_outliers(self._informative, self.side)

    @cached_property
    def needs_sign_rule(self) -> bool:
        """Whether scores with no stated null show noise that a fitted normal cannot describe."""
        if self.earlier:
            return self.earlier.needs_sign_rule and bool(self.side or self._halves is not None)
        if self.scores.has_stated_null or self.as_published or self.null == STANDARD:
            return False
        if self._halves is None:
            return self.other_tail_is_heavy
        return rules.replicates_have_outliers(self._halves)

    # Checks: how many hits would be left if the stated null were wrong. They select nothing.

    @property
    def centre_departure(self) -> str:
        """How the scores' centre is clearly wider than the stated null, or off it; else ''."""
        mean, sd = self.checking_null or STANDARD
        if sd > 1 + self._tolerance:
            return f"{sd:.2f} times as wide as"
        return f"shifted by {mean:+.2f} from" if abs(mean) > 2 * self._tolerance else ""

    def check(self, hits: np.ndarray, fdr: float) -> tuple[str, dict[str, np.ndarray]]:
        """Judge the hits again, against a fitted null and, given a direction, by the sign rule.

        Returns the caveat for the headline and, by each check's column, the hits that pass.
        """
        caveats, survivors, count = [], {}, hits.sum()

        def ending(passed: np.ndarray, test: str) -> str:
            return f"; {passed.sum():,} of the {count:,} hits survive {test}." if count else "."

        if fitted := self.checking_null:
            extreme = self.tested(fitted, self.z.compress(hits))
            survivors["survives_fitted_null"] = passed = hits.copy()
            passed[hits] = rules.by_extremity(extreme, self.side, self.n).select(fdr)
            if self.centre_departure:
                caveats.append(
                    f"The centre of the scores is {self.centre_departure} the stated null, "
                    "which many weak signals, correlation or a bias can cause"
                    + ending(passed, "a null fitted to that centre")
                )
            elif fitted.sd < 1 - self._tolerance:
                self.notes.append(
                    f"The centre of the scores, {fitted}, is narrower than the stated null. "
                    "Correlation alone can do that. If you trust it, null='empirical' finds more."
                )
        if count and self.other_tail_is_heavy:
            survivors["survives_sign_rule"] = passed = hits & self.by_other_side().select(fdr)
            caveats.append(
                "The other tail is heavy, from signals that go the other way or from noise that is "
                f"not normal{ending(passed, 'the sign rule, which takes it for noise')}"
            )
        return " ".join(caveats), survivors
