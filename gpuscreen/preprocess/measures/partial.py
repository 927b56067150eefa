"""The correlation of two variables given all the others, with Schäfer and Strimmer's shrinkage.

The correlation matrix R is shrunk to (1 - l) R + l I, and a partial correlation is an entry of its
inverse, scaled by the diagonal and negated. Each is a constant times the product of two vectors
no longer than 1, so a scan finds the strongest. The only square matrix has the size of the
samples or of the variables, whichever are fewer.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuscreen.engine.vectors import AnyVectors, Vectors
from gpuscreen.errors import InputError, option_name
from gpuscreen.preprocess.measures.base import Conditioned, Pearson
from gpuscreen.preprocess.uscores import in_samples
from gpuscreen.runtime import memory

LARGEST_SQUARE = 15_000
VALUES_AT_ONCE = 1 << 19
# At 0 there may be no inverse. Nearer to 1, partial correlations would be so small as to tie.
SHRINKAGE_BOUNDS = (1e-10, 1 - 1e-6)


class Partial(Pearson):
    description = "shrinkage partial correlation"
    pairwise = False
    allows_missing = False
    keeps_sparse = False

    def conditioned(self, sides: Sequence[AnyVectors], n: int) -> Conditioned:
        p, dimension = sum(map(len, sides)), sides[0].dimension
        if min(p, dimension) > LARGEST_SQUARE:
            raise InputError(
                f"Partial correlation needs at most {LARGEST_SQUARE:,} samples or variables, and "
                f"this has {n:,} and {p:,}. Keep fewer with {option_name('most_variable')}."
            )
        if p <= dimension:
            units = np.concatenate(list(_blocks(sides)))
            square = units @ units.T
        else:
            square = np.zeros((dimension, dimension))
            for block in _blocks(sides):
                square += block.T @ block
        shrinkage = _shrinkage(sides, n, float(np.vdot(square, square)) - p)
        whitening = _inverse_factor(square, shrinkage / (1 - shrinkage))
        if p <= dimension:
            vectors = Vectors.copy_of((whitening / np.linalg.norm(whitening, axis=0)).T)
            scale = -1.0
        else:
            vectors, scale = _by_woodbury(sides, whitening)
        starts = np.cumsum([0, *map(len, sides)]).tolist()
        parts = [vectors.part(range(*starts[k : k + 2])) for k in range(len(sides))]
        return Conditioned(parts, scale, shrinkage)


def _blocks(sides: Sequence[AnyVectors]) -> Iterator[np.ndarray]:
    for vectors in sides:
        step = max(VALUES_AT_ONCE // vectors.dimension, 256)
        for top in range(0, len(vectors), step):
            yield vectors.part(range(top, min(top + step, len(vectors)))).dense().values
            memory.trim()


def _shrinkage(sides: Sequence[AnyVectors], n: int, squared_r: float) -> float:
    """The summed variances of all correlations, over their summed squares."""
    by_sample, fourth_powers = np.zeros(n), 0.0
    for block in _blocks(sides):
        squares = np.square(in_samples(block, n))
        by_sample += squares.sum(axis=0)
        fourth_powers += np.vdot(squares, squares)
    variances = (n * (by_sample @ by_sample - fourth_powers) - squared_r) / (n - 1)
    return float(np.clip(variances / squared_r if squared_r > 0 else 1, *SHRINKAGE_BOUNDS))


def _inverse_factor(square: np.ndarray, ridge: float) -> np.ndarray:
    """W, where W'W is the inverse of `square` + `ridge` I. Overwrites `square`."""
    from scipy.linalg import cholesky, lapack  # Slow to import.

    square[np.diag_indices_from(square)] += ridge
    return lapack.dtrtri(cholesky(square.T, lower=True, overwrite_a=True), 1, overwrite_c=1)[0]


def _by_woodbury(sides: Sequence[AnyVectors], whitening: np.ndarray) -> tuple[Vectors, float]:
    """With v = W u and h = |v|^2, each is v_i . v_j / sqrt((1 - h_i)(1 - h_j))."""
    vectors = Vectors.zeros(sum(map(len, sides)), len(whitening))
    top, largest = 0, 0.0
    for block in _blocks(sides):
        whitened = block @ whitening.T
        leverage = np.einsum("ij,ij->i", whitened, whitened)
        vectors.values[top : top + len(block)] = whitened / np.sqrt(1 - leverage)[:, None]
        top, largest = top + len(block), max(largest, float((leverage / (1 - leverage)).max()))
    vectors.values[...] *= largest**-0.5
    return vectors, largest
