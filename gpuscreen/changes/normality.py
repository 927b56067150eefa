"""Normal scores for the variables that need them: the default measure of a differential screen.

Skewed variables and outliers give chance changes so large that they would set the threshold for
all. Ranks cure that, but weaken a high correlation, so variables that look normal are left alone.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from gpuscreen.preprocess.centring import centred
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import dense, to_host
from gpuscreen.runtime.blocks import in_blocks

NOT_NORMAL = 0.02
"""A variable with a p-value below this in either group is replaced in both."""


def scored_unless_normal(
    matrices: list[Preprocessed], candidates: np.ndarray, threads: int
) -> tuple[list[Preprocessed], np.ndarray]:
    """And which variables of the input were left alone. Only the `candidates` may be."""
    scores = [MEASURES["rank-normal"].apply(data.values, threads) for data in matrices]
    scores, normal = list(map(storage.as_float64, scores)), candidates.copy()
    for data, scored in zip(matrices, scores, strict=True):
        normal[data.index] &= p_values(data, scored, threads) > NOT_NORMAL
    for data, scored in zip(matrices, scores, strict=True):
        for part, block in storage.blocks(data.values):
            np.copyto(scored[:, part], to_host(dense(block)), where=normal[data.index[part]])
    return [replace(data, values=x) for data, x in zip(matrices, scores, strict=True)], normal


def p_values(data: Preprocessed, scores: np.ndarray, threads: int) -> np.ndarray:
    """Of Shapiro and Francia's test, on the correlation of values with their normal scores."""
    unexplained = np.empty(len(data.index))

    def compare_block(part: slice) -> None:
        x, y = centred(to_host(data.values[:, part])), centred(scores[:, part])
        xy, xx, yy = (np.einsum("ij,ij->j", *two) for two in ((x, y), (x, x), (y, y)))
        unexplained[part] = 1 - xy * xy / np.maximum(xx * yy, 1e-300)

    in_blocks(compare_block, scores, threads)
    # Royston's approximation.
    u = np.log(data.matrix.n - (0 if data.missing_counts is None else data.missing_counts))
    mean, spread = -1.2725 + 1.0521 * (np.log(u) - u), 1.0308 - 0.26758 * (np.log(u) + 2 / u)
    return special.ndtr((mean - np.log(np.maximum(unexplained, 1e-300))) / spread)
