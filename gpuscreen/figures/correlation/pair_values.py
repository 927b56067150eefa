"""The values of one pair as the screen correlated them, from the data and the result's options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpuscreen.correlation.options import (
    FOR_COUNTS,
    AutoOptions,
    CrossOptions,
    PersistentOptions,
    ScreenOptions,
)
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.errors import InputError, quoted
from gpuscreen.matrix import as_matrices
from gpuscreen.preprocess import alignment, covariates, sample_sheet
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import dense, to_host

_PREPARATION = (
    "method",
    "transform",
    "min_mean",
    "most_variable",
    "covariates",
    "factors",
    "continuous",
    "remove_pcs",
    "sample_weights",
    "missing",
    "seed",
    "by",
    "variables",
)
_OPTIONS = {"auto": AutoOptions, "cross": CrossOptions, "persistent": PersistentOptions}
GIVE_THE_SAME = "Give the data exactly as it was screened."


def drafts_of(result: ScreenResult, data: Any, per_sample: dict[str, Any]) -> list[Draft]:
    """The sides of the screen, or its treatments, lined up as they were."""
    given = list(data.values()) if isinstance(data, Mapping) else data
    # A list of lists of numbers is one matrix.
    several = isinstance(given, list | tuple) and not (given and _is_row(given[0]))
    options, names = result.run.options, result.treatments
    matrices = as_matrices(given if several else [given], "variables" if names else "samples")
    allowed = [len(names)] if names and not options["by"] else [1]
    if result.kind == "cross":
        allowed = [1, 2] if options["variables"] else [2]
    if len(matrices) not in allowed:
        raise InputError(
            f"The screen had {allowed[-1]} {'matrix' if allowed == [1] else 'matrices'}, and data "
            f"has {len(matrices)}. {GIVE_THE_SAME}"
        )
    own = 1 if result.kind == "cross" else len(matrices)
    matrices[:own] = sample_sheet.attach(dict(per_sample), matrices[:own])
    named = dict(zip(names or "ab", matrices, strict=False))
    drafts, _ = alignment.line_up(result.kind, named, _settings(result))
    _check_sizes(result, drafts)
    return drafts


def _settings(result: ScreenResult) -> ScreenOptions:
    """The options that decided which values were correlated."""
    recorded = result.run.options
    options = {name: recorded[name] for name in _PREPARATION if name in recorded}
    if "factors" not in recorded:  # Results saved without it have only a note of each one's type.
        names, notes = covariates.listed(recorded["covariates"]), " ".join(result.notes)
        options["continuous"] = [name for name in names if f"{name!r} (as a number)" in notes]
        options["factors"] = [name for name in names if name not in options["continuous"]]
    return _OPTIONS[result.kind](**options, device="cpu", kernel="blas")


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple) and bool(item) and np.ndim(item[0]) == 0


def _check_sizes(result: ScreenResult, drafts: list[Draft]) -> None:
    had = np.broadcast_arrays(np.atleast_1d(result.n), result.p_input)
    screened = [f"{n:,} x {p:,}" for n, p in zip(*had, strict=True)]
    given = [f"{draft.matrix.n:,} x {draft.matrix.p:,}" for draft in drafts]
    if given != screened:
        raise InputError(
            f"The screen had {' and '.join(screened):.200} samples x variables, and data has "
            f"{' and '.join(given):.200}. {GIVE_THE_SAME}"
        )


def prepared_pair(
    result: ScreenResult, drafts: list[Draft], pair: tuple[int, int]
) -> list[np.ndarray]:
    """For each treatment, samples x 2, with NaN where a value is missing."""
    cross = result.kind == "cross"
    wanted = [pair[:1], pair[1:]] if cross else [pair] * len(drafts)
    _check_screened(result, drafts, pair)
    if any("thinned at random" in note for note in result.notes):
        raise InputError(
            "This result's counts were thinned, which gpuscreen no longer does, so their values "
            "cannot be drawn. Run the screen again."
        )
    settings = _settings(result)
    if not settings.remove_pcs and settings.sample_weights != "auto":
        # No other variable is needed, except to measure sequencing depth.
        settings = replace(settings, most_variable=None)
        for draft, own in zip(drafts, wanted, strict=True):
            draft.wanted = np.isin(np.arange(draft.matrix.p), own)
            if not np.isin(settings.transform, FOR_COUNTS).any():
                draft.keep_wanted()
    with memory.limited(result.run.options.get("memory_limit")):
        sides = prepare(drafts, settings, Scanner(settings, None), result.kind == "persistent")
    columns = []
    for side, own in zip(sides, wanted, strict=True):
        if not np.isin(own, side.index).all():
            raise InputError(f"This pair cannot be correlated in data. {GIVE_THE_SAME}")
        block = side.values[:, np.searchsorted(side.index, own)]
        columns.append(to_host(dense(block)).astype(float))
    return [np.hstack(columns)] if cross else columns


def _check_screened(result: ScreenResult, drafts: list[Draft], pair: tuple[int, int]) -> None:
    cross = result.kind == "cross"
    if not cross and pair[0] == pair[1]:
        raise InputError("Both ends are the same variable. Give two.")
    for index, side, draft in zip(pair, "ab", (drafts[0], drafts[cross]), strict=True):
        if draft.wanted is not None and not draft.wanted[index]:
            raise InputError(
                f"The variable at index {index:,} is not on side {side}. Swap the two."
            )
        dropped = result.dropped[result.dropped["side"] == side] if cross else result.dropped
        for row in dropped[dropped["index"] == index].itertuples():
            raise InputError(
                f"{quoted(row.variable)} was left out of the screen: {row.reason}. Choose another."
            )
