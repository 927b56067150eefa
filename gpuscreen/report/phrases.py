"""Wording that the methods texts of both kinds of screen use."""

from collections.abc import Iterator
from typing import Any

BENJAMINI_HOCHBERG = "the Benjamini-Hochberg procedure (Benjamini and Hochberg, 1995)"
SIZE_FACTORS = (
    "size factors (the median of ratios of Anders and Huber, 2010, or from all genes if few were "
    "seen in every sample)"
)
TRANSFORMS = {
    "log2": "log2-transformed",
    "log1p": "transformed to log(1 + x)",
    "logit": "logit-transformed",
    "rank": "replaced by their ranks",
}


def samples_chosen(options: dict[str, Any]) -> Iterator[str]:
    if conditions := options.get("where"):
        yield f"Only the samples with {listed(conditions)} were used."
    if skipped := options.get("skip_samples"):
        yield f"These samples were left out: {listed(skipped)}."


def listed(items: Any) -> str:
    *others, last = [items] if isinstance(items, str) else map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
