"""Notice several measures of each sample by their values, where their names are unfamiliar.

"A1_Ct, A1_Quality, A2_Ct, A2_Quality" is headed like a design. But the treatments of a design hold
one kind of value, and measures mostly do not.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuscreen.io.source import Reading
from gpuscreen.io.table.measures import divisions, which_measure
from gpuscreen.parsing.names import resemble_samples

_FEWEST_VALUES, _MOST_ROWS = 10, 300
_SAMPLES_EXAMINED, _MOST_MEASURES, _HEADINGS_EXAMINED = 6, 20, 2_000
_LARGER = 30


class _Kind(NamedTuple):
    """Describes the values of a column that are not zero."""

    low: float
    high: float
    size: float
    whole: bool


def check_for_unnamed_measures(headings: list[str], values: np.ndarray, reading: Reading) -> None:
    """Ask which to read, if repeated groups of headings differ in scale, range or type."""
    if len(values) < _FEWEST_VALUES:
        return
    part = values[:: -(-len(values) // _MOST_ROWS)]
    for groups in sorted(_repeated_groups(headings), key=len):
        kinds = [
            [kind for k in columns if (kind := _kind(part[:, k]))]
            for affix, columns in groups.items()
            if not resemble_samples([affix])  # A blank or a control may well be far lower.
        ]
        pairs = itertools.permutations([group for group in kinds if len(group) > 1], 2)
        if any(itertools.starmap(_differ, pairs)):
            raise which_measure(list(groups), reading)


def _repeated_groups(headings: list[str]) -> Iterator[dict[str, list[int]]]:
    """For each way to divide most headings into samples and affixes, some columns of each affix."""
    middle = headings[len(headings) // 2]
    for its_affix, sample in itertools.islice(divisions(middle), _MOST_MEASURES):
        alike = [h for h in headings if h.startswith(sample) or h.endswith(sample)]
        around = {
            affix: (heading.removesuffix(sample), "")
            if heading.endswith(sample)
            else ("", heading.removeprefix(sample))
            for heading in [*alike[:_HEADINGS_EXAMINED], middle]
            for affix, rest in divisions(heading)
            if rest == sample
        }
        if not 1 < len(around) <= _MOST_MEASURES:
            continue
        positions, (before, after) = {h: k for k, h in enumerate(headings)}, around[its_affix]
        samples = [
            heading.removeprefix(before).removesuffix(after)
            for heading in headings
            if heading.startswith(before) and heading.endswith(after)
        ]
        samples = [s for s in samples if all(a + s + b in positions for a, b in around.values())]
        if len(samples) > 1 and 2 * len(samples) * len(around) > len(headings):
            yield {
                affix: [positions[a + name + b] for name in samples[:_SAMPLES_EXAMINED]]
                for affix, (a, b) in around.items()
            }


def _kind(column: np.ndarray) -> _Kind | None:
    found = np.sort(column[np.isfinite(column) & (column != 0)])
    if len(found) < _FEWEST_VALUES:
        return None
    low, high = found[len(found) // 10], found[-1 - len(found) // 10]
    return _Kind(low, high, max(abs(low), abs(high)), bool((found == found.round()).all()))


def _differ(first: list[_Kind], second: list[_Kind]) -> bool:
    """Whether every column of the first is far larger, higher, or the only one of whole numbers."""
    pairs = list(itertools.product(first, second))
    return (
        all(a.size > _LARGER * b.size for a, b in pairs)
        or all(a.low - b.high > b.high - b.low for a, b in pairs)
        or all(a.whole and not b.whole for a, b in pairs)
    )
