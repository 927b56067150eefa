"""Keep the `top` strongest pairs."""

from functools import partial

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.pair_set import Threshold
from gpuscreen.correlation.thresholds.base import (
    AlreadyFound,
    Calibration,
    Rule,
    Selection,
)
from gpuscreen.engine.collectors import Strongest
from gpuscreen.engine.confirm import RESOLUTION


class Top(Rule):
    def select(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        pair_set, count = calibration.search.lead, int(self.value)
        threshold = zero, min_r = pair_set.threshold(r=options.min_r)
        draws = strongest.largest_sample(pair_set, divisor=16)
        floor = strongest.likely_floor(calibration.search, [threshold], count, options.seed, draws)
        pair_set.scan(Threshold(zero + floor, min_r), [kept := Strongest(count)])
        again = partial(pair_set.scan, threshold)
        pairs = strongest.at_least(count if floor else 0, kept, again).pairs()
        if len(pairs.r) == count:
            threshold = Threshold(zero + abs(pairs.r[-1]) - RESOLUTION / 2, min_r)
        permuted = calibration.permuted_at([threshold], options.seed)
        return AlreadyFound(calibration.search, [threshold], permuted, pairs=pairs)

    def description(self, over_treatments: bool) -> str:
        return f"The {self.value:,} strongest pairs were kept"
