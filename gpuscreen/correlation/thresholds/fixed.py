"""Keep the pairs whose |r| is above `rho`."""

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.thresholds.base import (
    Calibration,
    Rule,
    Selection,
)


class Fixed(Rule):
    def select(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        search, thresholds = calibration.search, calibration.search.thresholds(r=options.min_r)
        return Selection(search, thresholds, calibration.permuted_at(thresholds, options.seed))

    def description(self, over_treatments: bool) -> str:
        return "Pairs above a fixed threshold were kept"
