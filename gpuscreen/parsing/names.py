"""Tell the names of samples from those of variables."""

import re
from collections.abc import Hashable, Sequence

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
