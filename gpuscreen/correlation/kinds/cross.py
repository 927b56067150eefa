"""The pairs between two matrices, or between some variables of one and the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from gpuscreen.correlation.kinds.base import Aligned, Kind
from gpuscreen.correlation.options import PairOptions
from gpuscreen.correlation.theory import poisson
from gpuscreen.declare import About, Input
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import positions
from gpuscreen.preprocess import alignment, covariates, samples
from gpuscreen.preprocess.preprocessed import Preprocessed


@dataclass(frozen=True, kw_only=True)
class CrossOptions(PairOptions):
    variables: Annotated[
        str | Sequence[str] | None,
        About("Names or symbols of variables to screen against the rest of a, or against b."),
    ] = None


class Cross(Kind):
    name = "cross"
    title = "Cross-correlation screen"
    inputs = (
        Input("a", "The first matrix."),
        Input("b", "The second matrix, on the same samples.", required=False),
    )
    option_class = CrossOptions

    @classmethod
    def align(cls, matrices: list[Matrix], names: list[str] | None, options: Any) -> Aligned:
        a, named = matrices[0], None
        if options.variables is not None:
            typed, known = covariates.listed(options.variables), a.variables or range(a.p)
            named = np.zeros(a.p, bool)
            named[positions(typed, known, "the variables of the first matrix", a.symbols)] = True
        if len(matrices) == 1:
            if named is None:
                raise InputError(
                    "A cross screen needs a second matrix, or the names of some variables to "
                    "screen against the rest of the first. Give b, or variables."
                )
            (a,) = samples.selected([a], options)
            return Aligned([Preprocessed.of(a, wanted=named), Preprocessed.of(a, wanted=~named)])
        a, b, note = alignment.on_shared_samples(a, matrices[1])
        a, b = samples.selected_in_both(alignment.with_sheet_of(a, b), b, options, matrices)
        of_a, of_b = alignment.labels(a, b)
        first, second = Preprocessed.of(a, of_a, named), Preprocessed.of(b, of_b)
        return Aligned([first.recording("match samples", note) if note else first, second])

    @classmethod
    def partner(cls, options: Mapping[str, Any], treatments: list[str] | None) -> str:
        return "one on the other side"

    @property
    def pair_family(self) -> poisson.Family:
        return poisson.Cross(self.sizes[0], self.sizes[1])

    @property
    def fewest_variables(self) -> int:
        return 1
