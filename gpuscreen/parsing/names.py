"""Find names as people type them, and tell the names of samples from those of variables."""

import difflib
import re
from collections.abc import Hashable, Iterable, Sequence

from gpuscreen.errors import InputError, quoted, some_of

VARIABLE_WORDS = (
    "gene|probe|feature|transcript|protein|symbol|variable|ensembl|entrez|orf|mirna|peptide|"
    "metabolite|locus|ref"
)
"""A pattern found in the heading of a column that names variables."""
SAMPLE_WORDS = "sample|patient|subject|cell|barcode"

_SAMPLE_ID = re.compile(
    r"(gsm|[sed]r[rxs]|samn)\d{4}|(tcga|gtex)[-.]|(sample|patient)[\W_]?\d|[acgt]{14,16}(-\d|$)",
    re.I,
)
_VARIABLE_ID = re.compile(
    r"ens[a-z]{1,5}\d{9}|ilmn_\d|fbgn\d|x?\d+(_.)?_at$|affx-|gene[\W_]?\d", re.I
)
_NAMES_EXAMINED = 20
# Nearly any long list of human or mouse gene symbols has several of these.
_COMMON_SYMBOLS = frozenset(
    spell(symbol)
    for symbol in ("actb", "b2m", "cd44", "egfr", "fos", "gapdh", "jun", "myc", "stat1", "vim")
    for spell in (str.upper, str.capitalize)
)
_SYMBOLS_NEEDED = 3


def heads_variables(heading: str) -> bool:
    """Whether it is wholly one such as "gene_id", unlike "generation" or "specimen_ref"."""
    pattern = rf"(id|hgnc|hugo)?[\W_]?(({VARIABLE_WORDS})(s|set)?[\W_]?){{1,2}}(id|name)?s?"
    return bool(re.fullmatch(pattern, heading.lower()))


def are_sample_ids(names: Sequence[Hashable] | None) -> bool:
    return _all_match(_SAMPLE_ID, names)


def are_variable_ids(names: Sequence[Hashable] | None, others: Sequence[Hashable] | None) -> bool:
    """`others` name the other axis. Where both are gene symbols, one lists the genes perturbed."""
    return _all_match(_VARIABLE_ID, names) or (_are_symbols(names) and not _are_symbols(others))


def _all_match(pattern: re.Pattern[str], names: Sequence[Hashable] | None) -> bool:
    return bool(names) and all(pattern.match(str(name)) for name in (names or ())[:_NAMES_EXAMINED])


def _are_symbols(names: Sequence[Hashable] | None) -> bool:
    return len(_COMMON_SYMBOLS.intersection(names or ())) >= _SYMBOLS_NEEDED


def spellings(typed: str, names: Iterable[str]) -> list[str]:
    """The names that `typed` may stand for: itself, or else any that differ only in case."""
    folded = typed.strip().casefold()
    alike = sorted({name for name in names if name == typed or name.casefold() == folded})
    return [typed] if typed in alike else alike


def positions(typed: Iterable[Hashable], names: Iterable[Hashable], among: str) -> list[int]:
    """Where the variables so named are. Case is ignored, unless it tells two of them apart."""
    text, wanted, found = list(map(str, names)), list(map(str, typed)), []
    by_case: dict[str, list[int]] = {name.strip().casefold(): [] for name in wanted}
    for position, name in enumerate(text):
        if (alike := by_case.get(name.strip().casefold())) is not None:
            alike.append(position)
    for name in wanted:
        alike = by_case[name.strip().casefold()]
        meant = spellings(name, (text[position] for position in alike))
        if len(meant) > 1:
            raise InputError(
                f"{quoted(name)} could be any of {some_of(meant)}, which differ only in case. "
                "Write it as one of them."
            )
        if not meant:
            close = difflib.get_close_matches(name[:60], text[:30_000])
            hint = (
                f"Did you mean {some_of(close)}?"
                if close
                else f"They are like {some_of(text[:3])}."
            )
            raise InputError(f"{quoted(name)} is not among {among}. {hint}")
        found += [position for position in alike if text[position] == meant[0]]
    return found


def position(typed: Hashable, names: Iterable[Hashable], among: str) -> int:
    """Where the one variable so named is."""
    first, *others = positions([typed], names, among)
    if others:
        raise InputError(
            f"{1 + len(others)} variables are named {quoted(str(typed))}. "
            "Give the index of one, or rename it."
        )
    return first
