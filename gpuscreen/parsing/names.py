"""Find names as people type them, and tell the names of samples from those of variables."""

import difflib
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from gpuscreen.errors import InputError, quoted, some_of

VARIABLE_WORDS = (
    "gene|probe|feature|transcript|protein|symbol|variable|ensembl|entrez|orf|mirna|peptide|"
    "metabolite|locus|ref"
)
"""A pattern found in the heading of a column that names variables."""
SAMPLE_WORDS = "sample|patient|subject|cell|barcode"

_SAMPLE_ID = re.compile(
    r"(gsm|[sed]r[rxs]|samn)\d{4}|(tcga|gtex)[-.]|(sample|patient)[\W_]?\d|[acgt]{14,16}(-\d|$)"
    r"|ach-\d{6}|sidm\d{5}",
    re.I,
)
_VARIABLE_ID = re.compile(
    r"ens[a-z]{1,5}\d{9}|ilmn_\d|fbgn\d|x?\d+(_.)?_at$|affx-|gene[\W_]?\d|cg\d{8}",
    re.I,
)
_NAMES_EXAMINED = 20
# Nearly any long list of human or mouse gene symbols has several of these.
_COMMON_SYMBOLS = frozenset(
    spell(symbol)
    for symbol in ("actb", "b2m", "cd44", "egfr", "fos", "gapdh", "jun", "myc", "stat1", "vim")
    for spell in (str.upper, str.capitalize)
)
_SYMBOLS_NEEDED = 3

# The patterns below are weaker signs: enough to spare a question, and never to refuse a DataFrame.
_KNOWN_SYMBOL = re.compile(
    r"(abc[a-g]|akt|aldh|atp|bcl|brca|casp|ccl|ccn[a-e]|cdk|cdkn|col\d+a|cxc[lr]|cyp|erbb|esr|fam|fgfr?|"
    r"fox[a-p]|gata|hox[a-d]|igf|irf|itg[ab]|jak|krt|linc|loc|mapk|mdm|mmp|ndufa|notch|pik|rp[ls]|"
    r"slc|smad|sox|stat|tgfb|tlr|tmem|tspan|wnt|znf|zfp|c\d+orf)\d[a-z\d]*|(hla|mt)-[a-z]+\d?|"
    r"a1bg|a2m|actb|alb|apoe|b2m|braf|cd44|egfr|fos|gapdh|ifng|jun|[hkn]ras|mki67|myc|pten|rb1|"
    r"tp53|vegfa|vim|xist|dpm1|ddx\d+[a-z\d]*",
    re.I,
).fullmatch
_LIKE_A_VARIABLE = re.compile(
    r"(g|var(iable)?|feature|probe|prot(ein)?|pep(tide)?|met(abolite)?|z?otu|asv|taxon|peak|rs)"
    r"[\W_]?\d|[nx][mrp]_\d|at[1-5]g\d{5}|y[a-p][lr]\d{3}[wc]|wbgene|(\w{3}-)?(mir|let)-?\d|"
    r"(sp\|)?[opq]\d[a-z\d]{3}\d\b|chr\w+[:_-]\d|[dkpcofgs]__|(bacteria|archaea)\b|a_\d\d_p"
    r"|(?-i:[A-Z][A-Z\d-]+) \(\d+\)$",
    re.I,
).match
_LIKE_A_SAMPLE = re.compile(
    r"(s|smp|samp|pt|subj(ect)?|donor|mouse|rat|animal|cell|run|array|chip|lib|[sed]r[rxs])"
    r"[\W_]?\d+(?![a-z\d]{2})|.*\.(bam|cel|raw|mzx?ml|cdf|rcc|d)(\.gz)?$|(.*[\W_\d])?"
    r"(wt|ko|ctrl?|control|mock|(un)?treated|vehicle|dmso|tumou?r|normal|case|rep(licate)?|"
    r"blank|qc|input)([\W_\d]|$)",
    re.I,
).match
_TRAIT = re.compile(
    r"(age|sex|gender|bmi|(body.?)?weight|glucose|insulin|cholesterol|diagnosis|batch|genotype)"
    r"([\W_][a-z\W_]*)?",
    re.I,
).fullmatch
_NAMES_COMPARED = 200
_FILE_SUFFIX = re.compile(
    r"([._]?aligned\.\w+\.out|[._](markdup[._])?sorted)?\.(bam|sam|cel)(\.gz)?$"
)

LOOSELY = "without regard to letter case, punctuation, paths and file suffixes"
"""What a note says of a loose match."""


def heads_variables(heading: str) -> bool:
    """Whether it is wholly one such as "gene_id", unlike "generation" or "specimen_ref"."""
    pattern = rf"(id|hgnc|hugo)?[\W_]?(({VARIABLE_WORDS})(s|set)?[\W_]?){{1,2}}(id|name)?s?"
    return bool(re.fullmatch(pattern, heading.lower()))


def are_sample_ids(names: Sequence[Hashable] | None) -> bool:
    return _all_match(_SAMPLE_ID, names)


def are_variable_ids(names: Sequence[Hashable] | None, others: Sequence[Hashable] | None) -> bool:
    """`others` name the other axis. Where both are gene symbols, one lists the genes perturbed."""
    return _all_match(_VARIABLE_ID, names) or (_are_symbols(names) and not _are_symbols(others))


def has_variable_ids(names: Sequence[Hashable]) -> bool:
    return _all_match(_VARIABLE_ID, names)


def count_known_symbols(names: Iterable[str]) -> int:
    """How many are well-known genes, or members of the large families of genes."""
    return sum(bool(_KNOWN_SYMBOL(name[:40])) for name in names)


def resemble_variables(names: Sequence[str]) -> bool:
    """Whether most are written like the ids of variables, or some are known genes or traits."""
    some = _spread(names)
    alike = sum(bool(_VARIABLE_ID.match(name) or _LIKE_A_VARIABLE(name)) for name in some)
    known = count_known_symbols(some) + sum(bool(_TRAIT(name)) for name in some)
    return 2 * alike > len(some) or known > len(some) / 40


def resemble_samples(names: Sequence[str]) -> bool:
    """Whether most are written like S1, ctrl_2 or a sample's file."""
    some = _spread(names)
    return 2 * sum(bool(_SAMPLE_ID.match(name) or _LIKE_A_SAMPLE(name)) for name in some) > len(
        some
    )


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they form a few series, such as a1, a2, b1, b2."""
    some = _spread(names)
    return 0 < 2 * len({re.sub(r"\d+", "", name) for name in some}) <= len(some)


def _spread(names: Sequence[str]) -> list[str]:
    return [name[-200:] for name in names[:: len(names) // _NAMES_COMPARED + 1]]


def _all_match(pattern: re.Pattern[str], names: Sequence[Hashable] | None) -> bool:
    return bool(names) and all(pattern.match(str(name)) for name in (names or ())[:_NAMES_EXAMINED])


def _are_symbols(names: Sequence[Hashable] | None) -> bool:
    return len(_COMMON_SYMBOLS.intersection(names or ())) >= _SYMBOLS_NEEDED


def spellings(typed: str, names: Iterable[str]) -> list[str]:
    """The names that `typed` may stand for: itself, or else any that differ only in case."""
    folded = typed.strip().casefold()
    alike = sorted({name for name in names if name == typed or name.casefold() == folded})
    return [typed] if typed in alike else alike


def positions(
    typed: Iterable[Hashable],
    names: Iterable[Hashable],
    among: str,
    symbols: Sequence[str] | None = None,
) -> list[int]:
    """Where those so named are. Case is ignored, unless it tells two of them apart.

    What is no name may be one of the gene `symbols`, and then stands for all that have it.
    """
    text, wanted, found = list(map(str, names)), list(map(str, typed)), []
    by_name = _alike(wanted, text)
    by_symbol = _alike(wanted, symbols or ()) if not all(by_name.values()) else by_name
    for name in wanted:
        key = name.strip().casefold()
        alike = by_name[key] or (by_symbol[key] if key else {})
        meant = spellings(name, alike)
        if len(meant) > 1:
            raise InputError(
                f"{quoted(name)} could be any of {some_of(meant)}, which differ only in case. "
                "Write it as one of them."
            )
        if not meant:
            close = difflib.get_close_matches(
                name[:60], {*text[:30_000], *(symbols or ())[:30_000]}
            )
            hint = (
                f"Did you mean {some_of(close)}?" if close else f"Choose from {some_of(text, 8)}."
            )
            raise InputError(f"{quoted(name)} is not among {among}. {hint}")
        found += alike[meant[0]]
    return found


def _alike(wanted: list[str], names: Iterable[str]) -> dict[str, dict[str, list[int]]]:
    """For each wanted name in lower case, the positions of each of its spellings among `names`."""
    alike: dict[str, dict[str, list[int]]] = {name.strip().casefold(): {} for name in wanted}
    for position, name in enumerate(names):
        if (spelled := alike.get(name.strip().casefold())) is not None:
            spelled.setdefault(name, []).append(position)
    return alike


def position(
    typed: Hashable, names: Iterable[Hashable], among: str, symbols: Sequence[str] | None = None
) -> int:
    """Where the only one so named is."""
    names = list(names)
    first, *others = found = positions([typed], names, among, symbols)
    if len(ids := list(dict.fromkeys(names[k] for k in found))) > 1:
        raise InputError(f"{quoted(str(typed))} has several probes. Give one of {some_of(ids, 8)}.")
    if others:
        raise InputError(
            f"{len(found)} variables are named {quoted(str(typed))}. "
            "Give the index of one, or rename it."
        )
    return first


def matched(names: Iterable[Hashable], others: Iterable[Hashable]) -> tuple[list[int], bool]:
    """The position of each name in `others`, or -1, and whether any of them matched only loosely.

    Names are compared as text, and one that `others` repeats gets its first position. A name with
    no exact match is compared without what programs change: case, R's make.names, and the path and
    suffix of a file. That counts only if no second name on either side then looks the same.
    """
    wanted, first = list(map(str, names)), dict[str, int]()
    for k, other in enumerate(others):
        first.setdefault(str(other), k)
    if not set(wanted) - first.keys():
        return [first[name] for name in wanted], False
    by_key = {key: first[other] for key, other in _distinct_when_normalised(first).items()}
    loose = {
        name: by_key[key]
        for key, name in _distinct_when_normalised(set(wanted)).items()
        if key in by_key and name not in first
    }
    return [first.get(name, loose.get(name, -1)) for name in wanted], bool(loose)


def _distinct_when_normalised(names: Iterable[str]) -> dict[str, str]:
    """Each name by its normalised form, unless that is blank or another name's too."""
    keys = {name: _normalised(name) for name in names}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1 and key.strip(".")}


def _normalised(name: str) -> str:
    folded = name.strip().casefold()
    bare = _FILE_SUFFIX.sub("", folded)
    if bare != folded:
        bare = bare.rpartition("/")[2]
    return re.sub(r"[\W_]", ".", re.sub(r"^x(?=\d)", "", bare))
