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
from gpuscreen.preprocess import alignment, covariates
from gpuscreen.preprocess.preprocessed import Preprocessed


@dataclass(frozen=True, kw_only=True)
class CrossOptions(PairOptions):
    variables: Annotated[
        str | Sequence[str] | None,
        About("Names of variables to screen against the rest of the first matrix, or the second."),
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
            named[positions(typed, known, "the variables of the first matrix")] = True
        if len(matrices) == 1:
            if named is None:
                raise InputError(
                    "A cross screen needs a second matrix, or the names of some variables to "
                    "screen against the rest of the first. Give b, or variables."
                )
            a = covariates.typed(a, options)[0]
            return Aligned([Preprocessed.of(a, wanted=named), Preprocessed.of(a, wanted=~named)])
        a, b, note = alignment.on_shared_samples(a, matrices[1])
        a, kept = covariates.typed(alignment.with_sheet_of(a, b), options)
        first = Preprocessed.of(a, "matrix a", named)
        second = Preprocessed.of(b if len(kept) == b.n else b.take_samples(kept), "matrix b")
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
