"""One z-score a case, and the ways to it from t, r and p."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.mixture.models import by_chunks
from gpuscreen.mixture.options import InputOptions

_LARGEST_SCORE = 1e12
_LOG_SMALLEST_P = math.log(5e-324)
UNDERFLOW_Z = 38.5  # The z of the smallest positive p.
_LOG_BASES = {"log-p": 1.0, "log10-p": math.log(10), "minus-log10-p": -math.log(10)}


class Relabellings(Protocol):
    """The scores of the cases present under each permutation of labels, the true ones first."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[np.ndarray]: ...

    def smallest_p(self, side: int) -> float: ...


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
    from_plates: bool = False
    halves: np.ndarray | None = None
    """For replicates: 2 x cases, the scores from the odd and from the even ones."""
    relabellings: Relabellings | None = None
    notes: list[str] = field(default_factory=list)
    digests: Sequence[str] = ()

    @cached_property
    def missing(self) -> np.ndarray:
        return np.flatnonzero(np.isnan(self.z))

    def present(self, values: np.ndarray) -> np.ndarray:
        """One value a case, less those whose score is missing."""
        return np.delete(values, self.missing, axis=-1) if len(self.missing) else values

    def spread(self, values: np.ndarray, filler: object = np.nan) -> np.ndarray:
        """The inverse of `present`."""
        if not len(self.missing):
            return values
        every = np.full(len(self.z), filler, dtype=values.dtype)
        every[~np.isnan(self.z)] = values
        return every

    def names(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.ids is None else self.ids[positions]

    def take(self, positions: np.ndarray) -> Self:
        """These cases alone. Their labels are no longer permuted."""
        return replace(
            self,
            z=self.z[positions],
            ids=self.names(positions),
            halves=None if self.halves is None else self.halves[:, positions],
            relabellings=None,
        )


def from_values(
    values: np.ndarray, kind: str, options: InputOptions, ids: np.ndarray | None
) -> Scores:
    """Convert numbers of one kind, which are not changed, and check their range."""
    scores = Scores(values, ids)
    if kind in ("t", "r"):
        if options.df is None:
            raise InputError(
                f"{kind} needs its degrees of freedom. Give df: for a pooled t or a correlation, "
                "the number of samples less 2."
            )
    else:
        options.refuse(["df"], "goes with kind='t' or kind='r'")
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
        if (values == 0).any() and (steps := _common_denominator(values)):
            values = np.minimum((steps * values + 1) / (steps + 1), 1)
            scores.notes.append(
                f"The p-values are counts out of {steps:,}, or rounded so, and some are 0, which "
                f"overstates them. Each is taken as (count + 1) / {steps + 1:,}."
            )
        with np.errstate(divide="ignore"):
            log_p = np.log(values)
    else:
        log_p = values * _LOG_BASES[kind]
        _require(scores, log_p > 0, f"values of {kind} stand for p-values above 1")
    zeros, ones = log_p == -np.inf, log_p == 0
    if zeros.any():
        log_p[zeros] = log_p[~zeros & ~np.isnan(log_p)].min(initial=_LOG_SMALLEST_P)
        scores.notes.append(
            f"{zeros.sum():,} p-values of 0 were raised to the smallest positive number. If they "
            "underflowed, give z or log p."
        )
    z = by_chunks(lambda own: 0.0 - special.ndtri_exp(own - math.log(sides)), log_p)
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


def finished(scores: Scores) -> Scores:
    """Refuse scores that cannot be analysed, bound infinite ones, and report those left out."""
    z = scores.present(scores.z)
    if not len(z):
        raise InputError("There are no scores: all are missing, or none was given.")
    low, high = z.min(), z.max()
    if len(z) > 1 and low == high:
        raise InputError(
            f"All {len(z):,} scores are equal, so nothing can be told apart. Check the column."
        )
    notes = list(scores.notes)
    if max(-low, high) > _LARGEST_SCORE:
        infinite = np.isinf(scores.z)
        _require(scores, (np.abs(scores.z) > _LARGEST_SCORE) & ~infinite, "scores exceed 1e12")
        bound = np.abs(z[np.isfinite(z)]).max(initial=UNDERFLOW_Z)
        halves = None if scores.halves is None else np.clip(scores.halves, -bound, bound)
        scores = replace(scores, z=np.clip(scores.z, -bound, bound), halves=halves)
        notes.append(f"{infinite.sum():,} infinite scores were set to {bound:.3g}, signs kept.")
    if len(scores.missing):
        names = scores.names(scores.missing[:3]).tolist() + [None] * (len(scores.missing) - 3)
        notes.append(
            f"{len(scores.missing):,} of {len(scores.z):,} cases have no score and are left out: "
            f"{some_of(names)}. The others keep their positions."
        )
    return replace(scores, notes=notes)


def as_numbers(data: Any, what: str) -> np.ndarray:
    """A float64 copy, with NaN for each spelling of a missing value that pandas or NumPy has."""
    try:
        if isinstance(data, pd.Series | pd.Index | pd.DataFrame):
            return data.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        if np.iscomplexobj(data):
            raise TypeError("they are complex")
        return np.ma.array(data, dtype=np.float64, copy=True).filled(np.nan)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{what} must be numbers ({error!s:.120}). Leave a missing value empty or write NA."
        ) from error


def t_to_z(t: np.ndarray, df: np.ndarray | float | None) -> np.ndarray:
    """The z with the same tail probability, right even where that underflows."""
    size, df = np.broadcast_arrays(np.abs(t), np.asarray(df, dtype=float))
    with np.errstate(divide="ignore"):
        log_tail = np.log(special.stdtr(df, -size))
    far = (log_tail < -600) & np.isfinite(size)
    if far.any():  # The density's Mills ratio, whose next term is below 1e-8 this far out.
        x, k = size[far], df[far]
        log_stretch = np.logaddexp(0, 2 * np.log(x) - np.log(k))
        log_density = -(k + 1) / 2 * log_stretch - np.log(k) / 2 - special.betaln(k / 2, 0.5)
        step = k / x / x / (k + 2)
        series = np.log1p(-step + 3 * step**2 * (k + 2) / (k + 4))
        log_tail[far] = log_density + log_stretch - np.log(x) + series
    return -np.sign(t) * special.ndtri_exp(log_tail)


def r_to_z(r: np.ndarray, df: np.ndarray | float | None) -> np.ndarray:
    r = np.clip(r, -1 + 1e-15, 1 - 1e-15)
    return t_to_z(r * np.sqrt(df / ((1 - r) * (1 + r))), df)


def transformed(values: np.ndarray, transform: str) -> np.ndarray:
    """Apply the `transform` option; ranks are taken down each column."""
    if transform in ("auto", "none"):
        return values
    if transform == "rank":
        return pd.DataFrame(values).rank().to_numpy().reshape(values.shape)
    floor = 0 if transform == "log2" else -1
    if (values <= floor).any():
        raise InputError(
            f"transform={transform!r} needs values above {floor}, and the smallest is "
            f"{np.nanmin(values):g}. Use {'log1p' if floor == 0 else 'rank'}, or no transform."
        )
    return np.log2(values) if transform == "log2" else np.log1p(values)
