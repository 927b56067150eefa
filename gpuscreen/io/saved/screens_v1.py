"""What version 1 of a screen's result kept only in its options and in the words of its notes."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

from gpuscreen.preprocess.covariates import listed


def completed(result: dict[str, Any]) -> dict[str, Any]:
    """The saved fields, with the steps, the types of the covariates and `lowered_threshold`."""
    options, notes = result["run"]["options"], result["notes"]
    covariates = listed(options["covariates"])
    continuous = [name for name in covariates if _noted(f"{name!r} (as a number)", notes)]
    factors = [name for name in covariates if name not in continuous]
    types = {"factors": factors or None, "continuous": continuous or None}
    steps = list(
        _steps(options | types, notes, result["treatments"], isinstance(result["p"], dict))
    )
    return result | {
        "lowered_threshold": options.get("hub_degree", 1) > 1
        or options.get("require") == "jointly",
        "run": result["run"] | {"options": types | options, "steps": steps},
    }


def _steps(
    options: dict[str, Any], notes: list[str], treatments: list[str] | None, bipartite: bool
) -> Iterator[dict[str, Any]]:
    labels = [f"treatment {name!r}" for name in treatments or ()] or ["matrix a", "matrix b"][
        : 1 + bipartite
    ]
    thinning = [note for note in notes if "thinned at random" in note]
    for transform, label in zip(cycle(listed(options["transform"])), labels, strict=False):
        # A note names its matrices only where there are several.
        if transform == "log-normalise" and any(
            label in note or not note.startswith("In ") for note in thinning
        ):
            transform = "thin"
        if transform != "none":
            yield {"name": transform, "matrix": label if treatments or bipartite else None}
    done = {
        "covariates": options["covariates"]
        and {"names": listed(options["covariates"]), "factors": listed(options["factors"])},
        "sample weights": options["sample_weights"] and {"column": options["sample_weights"]},
        "principal components": options["remove_pcs"] and {"count": options["remove_pcs"]},
        "adaptive null": options["calibration"] == "adaptive" and {"methods": []},
        "permutations": options["permutations"] and {"count": options["permutations"]},
    }
    yield from ({"name": name, "details": details} for name, details in done.items() if details)
    if _noted("judged on the samples it shares", notes):
        yield {"name": "pairwise"}


def _noted(words: str, notes: list[str]) -> bool:
    return any(words in note for note in notes)
