"""The requests that /docs offers to try. Those that name no dataset work as they are."""

from typing import Any


def _matrix(*rows: list[float], names: str) -> dict[str, Any]:
    return {"values": list(rows), "variables_in": "rows", "variables": list(names)}


_FIRST = _matrix([1, 2, 3, 4, 5, 6], [2, 1, 4, 3, 5, 7], [5, 4, 6, 2, 1, 3], names="ABC")
_SECOND = _matrix([2, 4, 5, 8, 9, 12], [1, 3, 2, 6, 7, 8], [3, 9, 1, 5, 2, 7], names="ABC")
_CUT = {"rho": 0.8, "calibration": "theory"}
_STORED = {"dataset": "0123456789abcdef0123456789abcdef"}
_Z = [0.3, -1.1, 5.2, 0.8, -0.2, 4.7, 1.4, -0.6]

EXAMPLES: dict[str, dict[str, Any]] = {
    "auto": {"values": {"data": _FIRST, **_CUT}, "dataset": {"data": _STORED, "alpha": 0.01}},
    "cross": {
        "values": {"a": _FIRST, "b": _SECOND, **_CUT},
        "dataset": {"a": _STORED, "variables": ["TP53", "MYC"], "fdr": 0.05},
    },
    "persistent": {
        "values": {"treatments": [_FIRST, _SECOND], **_CUT},
        "dataset": {"data": _STORED, "by": "treatment"},
    },
    "modules": {"dataset": {"data": _STORED, "gene_sets": _STORED}},
    "enrichment": {
        "lists": {
            "genes": ["A", "B"],
            "gene_sets": {"all three": ["A", "B", "C"]},
            "background": _FIRST,
        }
    },
    "preservation": {
        "dataset": {"modules": {"first": ["TP53", "MDM2", "CDKN1A"]}, "data": _STORED}
    },
    "uscores": {"values": {"data": _FIRST}},
    "detect": {"z-scores": {"z": _Z}},
    "fit": {"dataset": {"data": _STORED, "column": "z"}},
    "discover": {
        "p-values": {"p": [0.001, 0.4, None], "ids": ["a", "b", "c"], "fdr": 0.1},
        "dataset": {"data": _STORED, "groups": "treatment", "compare": ["A", "B"]},
    },
    "screen": {"z-scores": {"z": _Z, "mdr": 0.1}},
    "multistage": {"z-scores": {"z": [_Z, _Z[::-1]]}},
    "design": {"two stages": {"n": 51_840, "signals": 451, "effect": 1, "capacity": 4000}},
}
