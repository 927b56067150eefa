"""The measures of correlation, by the names that the option `method` takes."""

from gpuscreen.preprocess.measures.base import Measure, Pearson
from gpuscreen.preprocess.measures.bicor import Bicor
from gpuscreen.preprocess.measures.partial import Partial
from gpuscreen.preprocess.measures.ranks import RankNormal, Spearman

__all__ = ["MEASURES", "Measure"]

MEASURES: dict[str, Measure] = {
    "pearson": Pearson(),
    "spearman": Spearman(),
    "rank-normal": RankNormal(),
    "bicor": Bicor(),
    "partial": Partial(),
}
