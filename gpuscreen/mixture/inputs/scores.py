"""One z-score a case, and the ways to it from t, r and p."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.mixture.options import InputOptions
from gpuscreen.mixture.statistics.regression import Permutations, r_to_z, t_to_z
from gpuscreen.results import Step
from gpuscreen.runtime.threads import by_chunks

_LARGEST_SCORE = 1e12
_LARGEST_TYPICAL_Z = 50
_LOG_SMALLEST_P = math.log(5e-324)
UNDERFLOW_Z = 38.5  # The z of the smallest positive p.
_LOG_BASES = {"log-p": 1.0, "log10-p": math.log(10), "minus-log10-p": -math.log(10)}


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores in the order of the input, with NaN where one is missing."""

    z: np.ndarray
    ids: np.ndarray | None = None
    signed: bool = True
    """False for two-sided p-values alone, whose z is never negative."""
    one_sided: bool = False
    """Whether they were one-sided p-values, which declare that signals lie upwards."""
    discrete: bool = False
    """Whether some p-value was exactly 1."""
    assumed_z: bool = False
    """Whether nothing said what the numbers are."""
    from_plates: bool = False
    halves: np.ndarray | None = None
    """For replicates: 2 x cases, the scores from the odd and from the even ones."""
    permutations: Permutations | None = None
    filtered: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    """The positions of cases that were left out on purpose, whose z is NaN too."""
    effect: np.ndarray | None = None
    input_columns: Callable[[], pd.DataFrame] = pd.DataFrame
    """Makes the user's table, with a row for each case."""
    steps: Sequence[Step] = ()
    digests: Sequence[str] = ()

    @property
    def has_stated_null(self) -> bool:
        """A test statistic comes with its null; plate values and replicates do not."""
        return not self.from_plates and self.halves is None

    @cached_property
    def unscored(self) -> np.ndarray:
        return np.flatnonzero(np.isnan(self.z))

    @cached_property
    def missing(self) -> np.ndarray:
        return np.delete(self.unscored, np.searchsorted(self.unscored, self.filtered))

    @property
    def notes(self) -> list[str]:
        return [step.note for step in self.steps if step.note]

    def recording(self, name: str, note: str | None = None, **details: Any) -> Self:
        return replace(self, steps=[*self.steps, Step(name, details, note)])

    def present(self, values: np.ndarray) -> np.ndarray:
        """One value a case, less those whose score is missing."""
        return np.delete(values, self.unscored, axis=-1) if len(self.unscored) else values

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `present`, filled with NaN or False."""
        if not len(self.unscored):
            return values
        every = np.full(len(self.z), False if values.dtype == bool else np.nan)
        every[~np.isnan(self.z)] = values
        return every

    def names(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.ids is None else self.ids[positions]


def from_values(
    values: np.ndarray, kind: str | None, options: InputOptions, ids: np.ndarray | None
) -> Scores:
    """Convert numbers of one kind, which are not changed, and check their range."""
    scores = Scores(values, ids, assumed_z=kind is None)
    if kind not in ("t", "r"):
        options.refuse(["df"], "goes with kind='t' or kind='r'")
    elif options.df is None:
        raise InputError(
            f"{kind} needs its degrees of freedom. Give df: for a pooled t or a correlation, "
            "the number of samples less 2."
        )
    if kind not in (None, "z"):
        scores = scores.recording("to-z", kind=kind)
    if kind == "p" or kind in _LOG_BASES:
        return _from_p(scores, kind, options.p_sides)
    options.refuse(["p_sides"], "goes with p-values")
    if kind == "r":
        _require(scores, np.abs(values) > 1 + 1e-9, "correlations are outside [-1, 1]")
        values = by_chunks(lambda r: r_to_z(r, options.df), values)
    elif kind == "t":
        values = by_chunks(lambda t: t_to_z(t, options.df), values)
    return replace(scores, z=values)


def _from_p(scores: Scores, kind: str, sides: int) -> Scores:
    values = scores.z
    if kind == "p":
        _require(scores, (values < 0) | (values > 1), "p-values are outside [0, 1]")
        if (values == 0).any() and (count := _common_denominator(values)):
            values = np.minimum((count * values + 1) / (count + 1), 1)
            scores = scores.recording(
                "add-one-to-counts",
                f"The p-values are counts out of {count:,}, or rounded so, and some are 0, which "
                f"overstates them. Each is taken as (count + 1) / {count + 1:,}.",
            )
        with np.errstate(divide="ignore"):
            log_p = np.log(values)
    else:
        log_p = values * _LOG_BASES[kind]
        _require(scores, log_p > 0, f"values of {kind} stand for p-values above 1")
    zeros, ones = log_p == -np.inf, log_p == 0
    if zeros.any():
        log_p[zeros] = log_p[~zeros & ~np.isnan(log_p)].min(initial=_LOG_SMALLEST_P)
        scores = scores.recording(
            "raise-zeros",
            f"{zeros.sum():,} p-values of 0 were raised to the smallest positive number. If they "
            "underflowed, give z or log p.",
        )
    z = by_chunks(lambda logs: 0.0 - special.ndtri_exp(logs - math.log(sides)), log_p)
    if sides == 1 and ones.any():  # At minus infinity they would pass for a heavy lower tail.
        z[ones] = z[np.isfinite(z)].min(initial=special.ndtri(0.5 / len(z)))
    return replace(scores, z=z, signed=sides == 1, one_sided=sides == 1, discrete=bool(ones.any()))


def _common_denominator(p: np.ndarray) -> int | None:
    """B, if enough p-values to be sure are all multiples of 1 / B."""
    known = p[~np.isnan(p)]
    step = np.diff(np.unique(known)).min(initial=1)
    if len(known) < 20 or step < 1e-8:
        return None
    counts = known * round(1 / step)
    return round(1 / step) if np.abs(counts - counts.round()).max() < 0.05 else None


def _require(scores: Scores, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        first = int(faulty.argmax())
        name = scores.names(np.array([first])).tolist()[0]
        raise InputError(
            f"{faulty.sum():,} of the {fault}, such as {scores.z[first]:g} for case "
            f"{quoted(name)}. Check the column, and that kind says what it holds."
        )


def validated(scores: Scores) -> Scores:
    """Refuse scores that cannot be analysed, bound infinite ones, and report those left out."""
    z = scores.present(scores.z)
    if not len(z):
        why = " ".join(scores.notes) or "All are missing, or none was given."
        raise InputError(f"There are no scores. {why}")
    low, high = z.min(), z.max()
    if len(z) > 1 and low == high:
        raise InputError(
            f"All {len(z):,} scores are equal, so nothing can be told apart. Check the column."
        )
    if max(-low, high) > _LARGEST_SCORE:
        infinite = np.isinf(scores.z)
        _require(scores, (np.abs(scores.z) > _LARGEST_SCORE) & ~infinite, "scores exceed 1e12")
        bound = np.abs(z[np.isfinite(z)]).max(initial=UNDERFLOW_Z)
        halves = None if scores.halves is None else np.clip(scores.halves, -bound, bound)
        scores = replace(scores, z=np.clip(scores.z, -bound, bound), halves=halves)
        note = f"{infinite.sum():,} infinite scores were set to {bound:.3g}, signs kept."
        scores = scores.recording("bound-infinities", note)
    if count := len(scores.missing):
        names = scores.names(scores.missing[:3]).tolist() + [None] * (count - 3)
        note = (
            f"{count:,} of {len(scores.z):,} cases have no score and are left out: "
            f"{some_of(names)}. The others keep their positions."
        )
        scores = scores.recording("drop-missing", note, cases=count)
    return scores


def require_z_scale(scores: Scores) -> None:
    """Refuse numbers that cannot be mostly N(0, 1), such as raw readings or mean expression."""
    z = scores.present(scores.z)
    some = np.sort(z[:: len(z) // 1000 + 1])
    typical = np.sort(np.abs(some))[len(some) // 2]
    off_centre = abs(some[len(some) // 2]) > 3 or some[0] >= 0 or some[-1] <= 0
    if len(z) >= 3 and typical > _LARGEST_TYPICAL_Z:
        remedy = ""
    elif scores.assumed_z and len(z) >= 20 and (typical > 4 or off_centre):
        remedy = " If they are z-scores, give kind='z'."
    else:
        return
    raise InputError(
        "These do not look like z-scores, which lie around 0 with a typical size near 1: they run "
        f"from {z.min():,.4g} to {z.max():,.4g}, with a typical size of {typical:,.4g}. "
        "Use the column of p-values or of the statistic. For raw readings give plate, or "
        f"null='empirical' to have their centre and spread fitted.{remedy}"
    )
