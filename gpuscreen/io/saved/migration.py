"""Bring the manifest of a saved result from format version 1 to version 2.

Version 1 named a result by its module and class, and each record inside it by its class. Version 2
names the result by its tag, and writes a record as a plain object. The data files are the same.
"""

from typing import Any

from gpuscreen.io.saved import mixtures_v1, screens_v1

_TAG_OF_CLASS = {
    "Matrix": "matrix",
    "ScreenResult": "correlation.screen",
    "Estimate": "correlation.estimate",
    "Detection": "mixture.detection",
    "Fit": "mixture.fit",
    "Discovery": "mixture.discovery",
    "Screen": "mixture.screen",
    "Multistage": "mixture.multistage",
    "Design": "mixture.design",
    "Boundaries": "mixture.boundaries",
    "LimitLaw": "mixture.limit_law",
}


def from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """The version 2 manifest that holds what a version 1 manifest does."""
    saved, result = manifest["result"], _without_class_names(manifest["result"])
    tag = _TAG_OF_CLASS.get(saved["class"], saved["class"]) if _is_record(saved) else None
    if tag == "correlation.screen":
        result = screens_v1.completed(result)
    elif str(tag).startswith("mixture.") and "run" in result:
        result = mixtures_v1.completed(result)
    return {
        "format": manifest["format"],
        "format_version": 2,
        "tag": tag,
        "result": result,
        "digests": manifest["digests"],
    }


def _is_record(entry: Any) -> bool:
    return isinstance(entry, dict) and entry.get("$") == "record"


def _without_class_names(entry: Any) -> Any:
    if _is_record(entry):
        return {name: _without_class_names(field) for name, field in entry["fields"].items()}
    if isinstance(entry, list) and entry and _is_record(entry[0]):
        return [_without_class_names(item) for item in entry]
    return entry
