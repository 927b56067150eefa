"""Permutation tails of the correlation, one curve for each pair of classes of variables.

`describe` reduces variables to their shapes and classes, and `estimate_tails` finds the curves.
The method and its limits are in docs/correlation.md, and its accuracy in docs/error-rates.md.
"""

from gpuscreen.correlation.nulls.adaptive.curves import Tails
from gpuscreen.correlation.nulls.adaptive.estimating import estimate_tails
from gpuscreen.correlation.nulls.adaptive.gaps import actual_r, equivalent_r
from gpuscreen.correlation.nulls.adaptive.null import Adaptive
from gpuscreen.correlation.nulls.adaptive.residuals import describe_residuals
from gpuscreen.correlation.nulls.adaptive.shapes import CLASSES, Shapes, describe

__all__ = [
    "CLASSES",
    "Adaptive",
    "Shapes",
    "Tails",
    "actual_r",
    "describe",
    "describe_residuals",
    "equivalent_r",
    "estimate_tails",
]
