"""The adaptive null: tail probabilities of the correlation between two shuffled variables.

They depend on the variables' distributions. So `describe` sorts variables into classes by
kurtosis, and `estimate_tails` finds one tail curve for each pair of classes, called a block.
`log_q` is the natural log of the p-value at which a pair will be tested.
The method and its limits are in docs/correlation.md, and its accuracy in docs/error-rates.md.
"""

from gpuscreen.correlation.nulls.adaptive.counting import can_count
from gpuscreen.correlation.nulls.adaptive.curves import Tails
from gpuscreen.correlation.nulls.adaptive.equivalent import actual_r, equivalent_r
from gpuscreen.correlation.nulls.adaptive.estimating import estimate_tails
from gpuscreen.correlation.nulls.adaptive.null import Adaptive
from gpuscreen.correlation.nulls.adaptive.residuals import describe_residuals
from gpuscreen.correlation.nulls.adaptive.shapes import (
    CLASSES,
    SPARE_ORDERINGS,
    Shapes,
    describe,
    orderings_suffice,
)

__all__ = [
    "CLASSES",
    "SPARE_ORDERINGS",
    "Adaptive",
    "Shapes",
    "Tails",
    "actual_r",
    "can_count",
    "describe",
    "describe_residuals",
    "equivalent_r",
    "estimate_tails",
    "orderings_suffice",
]
