"""Find several measures of each sample in the headings, and choose the one to read.

"s1 TPM, s1 FPKM, s2 TPM, s2 FPKM" has the same form as "P1 tumour, P1 normal, P2 tumour, P2
normal". So the form says where a heading divides, and the words say whether it names a measure.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.io.source import Reading

Measures = dict[str, dict[int, str]]
"""For each measure, the sample that each of its columns holds."""


def words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


_AMOUNTS = frozenset(
    words(
        "tpm fpkm rpkm cpm rpm count counts readcount reads numreads intensity intensities lfq "
        "maxlfq ibaq abundance abundances quantity"
    )
)
# What is reported about an amount, and never screened.
_QUALITIES = frozenset(
    words(
        "pval pvalue qval qvalue detection stderr stdev nbeads narrays coverage peptides psms "
        "length"
    )
)
# These also name tissues and treatments, so one of them alone shows nothing.
_DOUBTFUL_AMOUNTS = frozenset(words("area beta expression height mean ratio signal value"))
_DOUBTFUL_QUALITIES = frozenset(words("call conf cov cv flag flags mz rt score sd se sem status"))
_SCALES = frozenset(words("raw norm normalised normalized scaled log log2 log10 rlog vst tmm"))
_MEASURE_WORDS = _SCALES | _AMOUNTS | _QUALITIES | _DOUBTFUL_AMOUNTS | _DOUBTFUL_QUALITIES
_VOCABULARY = _MEASURE_WORDS.union(
    words(
        "abs all average avg bead combined corrected eff effective est estimated expected grouped "
        "hi lo mapped max median methylated million min mirna ms ms1 ms2 p peak pep per pg range "
        "razor read reporter sequence spectral std sum total unique unmethylated"
    )
)
_CERTAIN = re.compile(r"(avg|average|peak|\w*methylated) \w+|beta value|p value|abs call")
# The measure that is read unless another is asked for: the first of these that a table has.
_USUAL = [
    re.compile(pattern)
    for pattern in (
        "(avg |average )?beta( value)?",
        "(max ?)?lfq( intensity)?",
        "reporter intensity corrected",
        "reporter intensity",
        "abundances? normali[sz]ed|normali[sz]ed abundances?",
        "(pg |pep )?quantity",
        "intensity",
        "(avg )?signal",
        "(peak )?area",
        "(raw |read |est |expected )?counts?|readcount|(num)?reads",
        "(raw )?abundances?",
        "tpm",
        "[fr]pkm",
    )
]
_SEPARATOR = re.compile(
    r"(?!\.raw[ .:](?!count|read))"  # the suffix of a mass spectrometer's file
    r"(\s+[-|]\s+|[:,;]?\s+|([-_.:;,|/#@~=])\2*|(?<=\w)(?=[(\[])|(?<=\d)(?=[A-Z][A-Za-z]{2}))"
)
_REPLICATE = re.compile(r"(r|rep|replicate)?[\W_]?\d+|[a-z]", re.IGNORECASE)
# Around a sample's name: its number in the run, a label such as "datafile:", or brackets.
_WRAPPED_NAME = re.compile(r"(?:\[\d+\] |[a-z]{4,}:(?! ))(.+)|[('\[]+([^()\[\]']+)[)'\]]+")
_LONGEST_MEASURE = 60
_HEADINGS_EXAMINED = 200
_AFFIXES_EXAMINED = 100
_SHARED = 0.75
"""The share of the samples that a measure must have."""


def is_measure(text: str) -> bool:
    """Whether it is wholly the name of a measure, such as "LFQ intensity"."""
    found = words(text)
    return _VOCABULARY.issuperset(found) and not _MEASURE_WORDS.isdisjoint(found)


def is_quality(measure: str) -> bool:
    found = set(words(measure))
    return bool(found & (_QUALITIES | _DOUBTFUL_QUALITIES)) or {"p", "value"} <= found


def are_replicates(samples: Iterable[str]) -> bool:
    """Whether the names only count, as what is left of WT_1 and KO_1 does."""
    return all(map(_REPLICATE.fullmatch, samples))


def _has_amount_or_quality(affix: str) -> bool:
    found = words(affix)
    return not (_AMOUNTS | _QUALITIES).isdisjoint(found) or bool(
        _CERTAIN.fullmatch(" ".join(found))
    )


def find_measures(headings: list[str], among: list[int]) -> Measures:
    """The measures that the headings give for one set of samples, or none.

    Columns that are headed by the samples' names alone have the measure "".
    """
    spread = among[:: len(among) // _HEADINGS_EXAMINED + 1]
    examined = " ".join(headings[k] for k in [*among[:_HEADINGS_EXAMINED], *spread])
    if (_MEASURE_WORDS - _DOUBTFUL_QUALITIES).isdisjoint(re.findall("[a-z]+", examined.lower())):
        return {}
    by_affix: Measures = defaultdict(dict)
    for k, heading in _with_repeats_numbered(headings, among).items():
        for affix, rest in divisions(heading):
            by_affix[affix][k] = rest
    named = {
        affix: {rest for rest in rests.values() if not is_summary(rest)}
        for affix, rests in by_affix.items()
        if len(rests) > 1 and not _MEASURE_WORDS.isdisjoint(words(affix))
        if "grouped" not in affix.lower()  # the mean of a treatment's samples
    }
    largest = sorted(named, key=lambda affix: -len(named[affix]))[:_AFFIXES_EXAMINED]

    def fit(samples: set[str]) -> tuple[int, int, int, int]:
        """Ties go to more known measures, then more samples, then longer names of measures."""
        shared = {affix: len(samples & named[affix]) for affix in largest}
        affixes = [affix for affix in largest if shared[affix] >= _SHARED * len(samples)]
        known = list(filter(is_measure, affixes))
        return (
            sum(shared[affix] for affix in affixes),
            len(known),
            len(samples),
            len("".join(known)),
        )

    candidates = [named[affix] for affix in largest if len(named[affix]) > 1]
    samples = max(candidates, key=fit, default=set())
    found = {
        affix: rests
        for affix, rests in by_affix.items()
        if sum(rest in samples for rest in rests.values()) >= max(2, _SHARED * len(samples))
    }
    if not _are_measures(list(found)):
        return {}
    # beta_1 and SD_1 are more likely treatments, and WT_mean beside WT_1 is a summary.
    of_treatments = are_replicates(samples) or any(affix.isdigit() for affix in found)
    if of_treatments and not any(map(_has_amount_or_quality, found)):
        return {}

    def is_sample(rest: str, affix: str) -> bool:
        """A known measure may have further samples, but "s1 MaxLFQ" is none beside "s1"."""
        if rest in samples or not is_measure(affix):
            return rest in samples
        return not is_summary(rest) and samples.isdisjoint(part for _, part in divisions(rest))

    return {
        affix: {k: _unwrapped(rest) for k, rest in rests.items() if is_sample(rest, affix)}
        for affix, rests in found.items()
    }


def with_affix(affix: str, headings: list[str], among: list[int]) -> dict[int, str]:
    """The columns whose headings start or end with it, each with the name of its sample."""
    rests = {
        k: _unwrapped(rest)
        for k in among
        for found, rest in divisions(headings[k])
        if found.lower() == affix.lower()
    }
    return {k: headings[k] for k in rests} if are_replicates(rests.values()) else rests


def _with_repeats_numbered(headings: list[str], among: list[int]) -> dict[int, str]:
    """A measure that is repeated without a sample's name gets "#1", "#2" and so on for one."""
    counts, seen = Counter(headings), Counter[str]()
    numbered = {k: headings[k] for k in among}
    for k, heading in numbered.items():
        bare = re.sub(r"\.\d+$", "", heading)  # R and pandas number the repeats after the first
        if bare in counts and (counts[bare] > 1 or f"{bare}.1" in counts) and is_measure(bare):
            seen[bare] += 1
            numbered[k] = f"{bare} #{seen[bare]}"
    return numbered


def divisions(heading: str) -> Iterator[tuple[str, str]]:
    """Each way to divide a heading into a prefix or suffix, and the rest."""
    yield "", heading
    for cut in _SEPARATOR.finditer(heading[:1000]):
        left, right = heading[: cut.start()], heading[cut.end() :]
        for affix, rest, edge in ((left, right, left[-1:]), (right, left, right[:1])):
            if rest and 0 < len(affix) <= _LONGEST_MEASURE and not _SEPARATOR.match(edge):
                yield affix, rest


def is_summary(rest: str) -> bool:
    """Whether it is no sample's name, as in "Combined Spectral Count" or "iBAQ peptides"."""
    found = words(rest)
    return (
        "ratio" in found
        or "grouped" in found
        or (_VOCABULARY.issuperset(found) and len("".join(found)) > 2)
    )


def _unwrapped(sample: str) -> str:
    match = _WRAPPED_NAME.fullmatch(sample)
    return match[1] or match[2] if match else sample


def _are_measures(affixes: list[str]) -> bool:
    known = list(filter(is_measure, affixes))
    amounts = {word for affix in affixes for word in words(affix) if word in _AMOUNTS}
    scales = [affix for affix in known if _SCALES.issuperset(words(affix))]
    doubtful = [affix for affix in known if affix not in scales]
    return (
        any(map(_has_amount_or_quality, known))
        or len(scales) > 1
        or (len(doubtful) > 1 and not all(map(is_quality, doubtful)))
        or len(amounts) > 1  # in the middle, as in WT_TPM_1 and WT_counts_1
    )


def usual_measure(measures: Sequence[str], reading: Reading) -> str:
    """The measure to read, of those that hold numbers. Asks if none is the usual one."""
    amounts = [measure for measure in measures if not is_quality(measure)]
    spelt = {measure: " ".join(words(measure)) for measure in amounts}
    if len(amounts) == 1:
        return amounts[0]
    # Beside ratios, or columns without a measure, an intensity may be only a by-product.
    if not any(not text or "ratio" in text.split() for text in spelt.values()):
        for pattern in _USUAL:
            usual = [measure for measure, text in spelt.items() if pattern.fullmatch(text)]
            if len(usual) == 1:
                return usual[0]
    raise which_measure(amounts or measures, reading)


def which_measure(measures: Sequence[str], reading: Reading) -> InputError:
    named = list(filter(None, measures))
    bare = " To read the columns that name no measure, list the others in skip_columns."
    return InputError(
        f"{reading.name} seems to have several measures for each sample: {some_of(named, 12)}. Set "
        f"{option_name('columns')} to one of them, to a pattern such as "
        f"{quoted(f'*{named[0]}*')}, or to '*' if every column is a sample."
        + (bare if "" in measures else "")
    )


def joined_header(rows: list[list[str]]) -> list[str] | None:
    """One header of "sample measure", if one of these rows gives several measures for each sample.

    A cell that a spreadsheet had merged is filled in from its left.
    """
    for position, row in enumerate(rows):
        labels = set(row[1:]) - {""}
        known = [label for label in labels if is_measure(label)] if len(labels) < 100 else []
        if len(rows) < 2 or len(labels) < 2 or not _are_measures(known):
            continue
        others = [k for k in range(len(rows)) if k != position]
        naming = max(others, key=lambda k: len(set(rows[k])))
        upper, lower = rows[min(position, naming)], rows[max(position, naming)]
        header, merged = [lower[0] or upper[0]], ""
        for above, below in zip(upper[1:], lower[1:], strict=True):
            merged = above or (merged if below else "")
            sample, measure = (merged, below) if naming < position else (below, merged)
            header.append(sample if sample == measure else f"{sample} {measure}".strip())
        if len(find_measures(header, list(range(1, len(header))))) > 1:
            return header
    return None
