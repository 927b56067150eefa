"""A methods paragraph that says what was run, with the works to cite for it."""

from dataclasses import dataclass
from typing import Annotated

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About
from gpuscreen.report import mixture_methods, screen_methods
from gpuscreen.report.references import REFERENCES
from gpuscreen.results import Result


@dataclass(frozen=True)
class Methods:
    """What was run, in plain text that can go into a paper."""

    methods: Annotated[str, About("One paragraph.")]
    references: Annotated[list[str], About("The works that it cites.")]

    def __str__(self) -> str:
        return "\n\n".join([self.methods, *self.references])


def methods(result: Result) -> Methods:
    """The methods paragraph of a result, and its references."""
    if isinstance(result, ScreenResult):
        text = " ".join(screen_methods.sentences(result))
    else:
        text = " ".join(mixture_methods.sentences(result))
    return Methods(text, [work for key, work in REFERENCES.items() if key in text])
