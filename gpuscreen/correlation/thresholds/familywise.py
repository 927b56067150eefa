"""The default rule: hold the chance of any false discovery to `alpha`."""

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.thresholds import permutation
from gpuscreen.correlation.thresholds.base import (
    Calibration,
    Rule,
    Selection,
    Unattainable,
    out_of_reach,
)
from gpuscreen.errors import percent


class Familywise(Rule):
    controls = "familywise"

    def select(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        search, permuted = calibration.search, None
        if count := calibration.permutations:
            permuted = permutation.at_alpha(calibration.shuffled_search(), count, options)
            thresholds = search.thresholds_beyond(permuted.log_p, options.min_r)
        else:
            thresholds = search.thresholds(calibration.log_p, options.min_r)
        if out_of_reach(thresholds):
            return Unattainable(search, thresholds)
        return Selection(search, thresholds, permuted)

    def description(self, over_treatments: bool) -> str:
        return f"Thresholds were set for a familywise error rate of {percent(self.value)}"
