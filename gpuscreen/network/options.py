"""The options of modules, enrichment and preservation."""

from dataclasses import dataclass
from typing import Annotated

from gpuscreen.correlation.options import RunOptions
from gpuscreen.declare import About

FDR = 0.05
"""The false discovery rate at which summaries count a trait, a gene set or a preserved module."""


@dataclass(frozen=True, kw_only=True)
class ModuleOptions(RunOptions):
    signed: Annotated[
        bool, About("Genes of a module rise together. If false, those that fall join it too.")
    ] = True
    resolution: Annotated[
        float,
        About("Above 1 for more and finer modules; below for fewer.", at_least=0.1, at_most=10),
    ] = 1.0


@dataclass(frozen=True, kw_only=True)
class EnrichmentOptions:
    fdr: Annotated[
        float, About("False discovery rate, over all lists and sets.", above=0, at_most=0.5)
    ] = FDR


@dataclass(frozen=True, kw_only=True)
class PreservationOptions(RunOptions):
    permutations: Annotated[
        int | None,
        About(
            "Random modules to draw for each given one; by default 499 to 9,999, by their number.",
            at_least=19,
            at_most=100_000,
        ),
    ] = None
