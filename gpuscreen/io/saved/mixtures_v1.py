"""What version 1 of a mixture result kept only in its options and in the words of its notes."""

import re
from collections.abc import Iterator
from typing import Any

_STEP_OF_NOTE = {
    r"The values look like raw sequencing counts.* through (?P<log>log)\(.*": "log-normalise",
    r"Scores are from (?P<columns>.*), read as [\w-]+\.": "choose-columns",
    r"Scores are from .*, read as (?!z\.)(?P<kind>[\w-]+)\.": "to-z",
    r"Scores are (?P<columns>.*), standardised within each plate\.": "standardise-plates",
    r"Scores are (?P<statistic>(the correlations|\w+ t statistics).*)\.": "score",
    r"Their signs are those of (?P<column>.*)\.": "take-signs",
    r"Variances are moderated.*": "moderate",
}


def completed(result: dict[str, Any]) -> dict[str, Any]:
    """The saved fields, with the steps."""
    steps = [{"name": name, "details": details} for name, details in _steps(result)]
    return result | {"run": result["run"] | {"steps": steps}}


def _steps(result: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    options = result["run"]["options"]
    if options["where"]:
        yield "filter-rows", {"where": options["where"]}
    if options["transform"] not in ("auto", "none"):
        yield options["transform"], {}
    if options["kind"] not in (None, "z"):
        yield "to-z", {"kind": options["kind"]}
    for note in (note.removeprefix("Stage 1: ") for note in result["notes"]):
        for pattern, name in _STEP_OF_NOTE.items():
            if found := re.fullmatch(pattern, note, re.DOTALL):
                yield name, found.groupdict()
        # This count includes any rows that where left out.
        missing = re.match(r"([\d,]+) of [\d,]+ cases have no score", note)
        if missing and not options["where"]:
            yield "drop-missing", {"cases": int(missing[1].replace(",", ""))}
    if options["replicate_by"] or (isinstance(options["column"], list) and options["column"][1:]):
        yield "combine-replicates", {}
    if result.get("null") == "both":
        yield "combine-nulls", {}
    if result.get("null") == "permutation":
        yield "permute", {"count": options["permutations"] + 1, "complete": None, "strata": 1}
