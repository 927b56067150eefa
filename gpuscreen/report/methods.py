"""A methods paragraph that says what was run, with the works to cite for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from gpuscreen.declare import About
from gpuscreen.report import differential_methods, mixture_methods, network_methods, screen_methods
from gpuscreen.report.references import REFERENCES
from gpuscreen.results import Result


@dataclass(frozen=True)
class Methods:
    """What was run, in plain text that can go into a paper."""

    methods: Annotated[str, About("One paragraph.")]
    references: Annotated[list[str], About("The works that it cites.")]

    def __str__(self) -> str:
        return "\n\n".join([self.methods, *self.references])


class Writeup(NamedTuple):
    """How one class of result is reported."""

    title: str
    sentences: Callable[[Any], Iterable[str]] = mixture_methods.sentences
    tables: tuple[str, ...] = ("stages", "cases", "components", "plans")
    """Those to show the first rows of."""


_WRITEUPS = {
    "correlation.screen": Writeup("Screen", screen_methods.sentences, ("discoveries", "edges")),
    "correlation.differential": Writeup(
        "Differential correlation screen",
        differential_methods.sentences,
        ("levels", "edges", "discoveries", "modules", "candidate_edges", "candidate_genes"),
    ),
    "diagnostics.samples": Writeup("Samples", lambda _: (), ("columns", "samples")),
    "network.modules": Writeup(
        "Co-expression modules", network_methods.of_modules, ("modules", "traits", "enrichment")
    ),
    "network.enrichment": Writeup("Enrichment", network_methods.of_enrichment, ("enrichment",)),
    "network.preservation": Writeup(
        "Preservation of modules", network_methods.of_preservation, ("modules",)
    ),
    "mixture.detection": Writeup("Test for any signal"),
    "mixture.fit": Writeup("Fit of nulls and signals"),
    "mixture.discovery": Writeup("Discovery of signals"),
    "mixture.screen": Writeup("Screen of cases"),
    "mixture.multistage": Writeup("Screen in stages"),
    "mixture.design": Writeup("Design of a study in stages"),
}


def writeup(result: Result) -> Writeup:
    return _WRITEUPS.get(getattr(result, "tag", ""), Writeup("Result"))


def methods(result: Result) -> Methods:
    """The methods paragraph of a result, and its references."""
    text = " ".join(writeup(result).sentences(result))
    return Methods(text, [work for key, work in REFERENCES.items() if key in text])
