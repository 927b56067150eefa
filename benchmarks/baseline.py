"""What an expert would write: standardise, multiply float32 tiles with BLAS, threshold, count.

Each job takes the side of a tile last. None is exact, and only `edges` computes p-values.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse, special, stats

from gpuscreen.runtime.arrays import Array, namespace

CPU_TILES = (512, 1_024, 2_048)
GPU_TILES = (8_192, 16_384, 32_768)


def standardise(values: Array) -> Array:
    """Float32 unit vectors, one row a variable."""
    xp = namespace(values)
    centred = values - values.mean(axis=0)
    # Each library's quicker way to the sums of squares.
    squares = (
        np.einsum("ij,ij->j", centred, centred) if xp is np else (centred * centred).sum(axis=0)
    )
    centred /= xp.sqrt(squares)
    return centred.astype(np.float32).T


def tiles(rows: Array, columns: Array | None, side: int) -> Iterator[tuple[int, int, Array]]:
    """Products, in a reused buffer: all tiles, or the upper ones with a zero diagonal."""
    xp, others = namespace(rows), rows if columns is None else columns
    buffer = xp.empty(side * side, np.float32)
    for top in range(0, len(rows), side):
        for left in range(top if columns is None else 0, len(others), side):
            a, b = rows[top : top + side], others[left : left + side]
            tile = buffer[: len(a) * len(b)].reshape(len(a), len(b))
            xp.matmul(a, b.T, out=tile)
            if columns is None and top == left:
                buffer[: tile.size : len(b) + 1] = 0
            yield top, left, tile


def _count(degree: Array, top: int, left: int, passed: Array) -> None:
    if passed.any():
        degree[top : top + len(passed)] += passed.sum(axis=1, dtype=np.int32)
        if top != left:
            degree[left : left + passed.shape[1]] += passed.sum(axis=0, dtype=np.int32)


def degrees(values: Array, rho: float, side: int) -> Array:
    return _degrees(standardise(values), rho, side)


def _degrees(units: Array, rho: float, side: int) -> Array:
    xp = namespace(units)
    degree = xp.zeros(len(units), np.int64)
    for top, left, tile in tiles(units, None, side):
        _count(degree, top, left, xp.abs(tile, out=tile) > rho)
    return degree


def residual_degrees(counts: sparse.sparray, rho: float, side: int) -> np.ndarray:
    """On dense float32 Pearson residuals, with totals for depths and a common dispersion."""
    units, depths = counts.T.toarray(order="C"), counts.sum(axis=1) / counts.sum()
    for band in np.array_split(units, -(-len(units) // 16)):
        expected = band.sum(axis=1, keepdims=True) * depths + 1e-20
        band -= expected
        band /= np.sqrt(expected + 0.01 * expected**2)
        np.clip(band, -4, 4, out=band)
        band -= band.mean(axis=1, keepdims=True)
        band /= np.linalg.norm(band, axis=1, keepdims=True) + 1e-20
    return _degrees(units, rho, side)


def cross(a: np.ndarray, b: np.ndarray, rho: float, side: int) -> np.ndarray:
    degree = np.zeros(a.shape[1] + b.shape[1], np.int64)
    for top, left, tile in tiles(standardise(a), standardise(b), side):
        _count(degree, top, a.shape[1] + left, np.abs(tile, out=tile) > rho)
    return degree


def sparse_degrees(values: sparse.sparray, rho: float, side: int) -> np.ndarray:
    """By SciPy's sparse product, a band of rows at a time."""
    (n, p), values = values.shape, sparse.csc_array(values, dtype=np.float32)
    means = values.mean(axis=0)
    scales = 1 / np.sqrt((values * values).sum(axis=0) - n * means**2)
    units, means = sparse.csc_array(values * scales), means * scales * n**0.5
    by_sample, degree = units.tocsr(), np.empty(p, np.int64)
    for top in range(0, p, side):
        band = slice(top, top + side)
        r = (units[:, band].T @ by_sample).toarray() - np.outer(means[band], means)
        degree[band] = (np.abs(r) > rho).sum(axis=1) - 1
    return degree


def persistent(treatments: list[np.ndarray], rhos: list[float], side: int) -> np.ndarray:
    return np.min([degrees(*job, side) for job in zip(treatments, rhos, strict=True)], axis=0)


def spearman(values: np.ndarray, rho: float, side: int) -> np.ndarray:
    return degrees(stats.rankdata(values, axis=0), rho, side)


def partial(values: np.ndarray, covariates: np.ndarray, rho: float, side: int) -> np.ndarray:
    basis = np.linalg.qr(np.column_stack([np.ones(len(values)), covariates]))[0]
    return degrees(values - basis @ (basis.T @ values), rho, side)


def edges(values: np.ndarray, rho: float, most: int | None, side: int) -> np.ndarray:
    """The degrees among the `most` strongest edges, once listed in order with their p-values."""
    p, found, held = values.shape[1], [], 0
    for top, left, tile in tiles(standardise(values), None, side):
        passed = np.abs(tile) > rho
        flat = np.flatnonzero(np.triu(passed) if top == left else passed)
        i, j = np.divmod(flat, tile.shape[1])
        found.append((i + top, j + left, tile.ravel()[flat]))
        held += len(flat)
        if most and held > 2 * most:
            i, j, r = map(np.concatenate, zip(*found, strict=True))
            kept = np.argpartition(np.abs(r), -most)[-most:]
            found, held, rho = [(i[kept], j[kept], r[kept])], most, np.abs(r[kept]).min()
    i, j, r = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-np.abs(r))[:most]
    i, j, r = i[order], j[order], r[order]
    special.betainc(len(values) / 2 - 1, 0.5, 1 - np.float64(r) ** 2)
    return np.bincount(i, minlength=p) + np.bincount(j, minlength=p)


def _rho_at(p_value: np.ndarray | float, n: np.ndarray | int) -> np.ndarray:
    return np.sqrt(1 - special.betaincinv((n - 2) / 2, 0.5, p_value))


def step_up(values: np.ndarray, fdr: float, side: int) -> np.ndarray:
    """Benjamini-Hochberg: one pass for a histogram of the pairs that could pass, one to count."""
    (n, p), bins = values.shape, 1 << 16
    counts, lowest = np.zeros(bins + 1), float(_rho_at(fdr, n))
    for top, left, tile in tiles(standardise(values), None, side):
        sizes = np.abs(tile, out=tile)[tile > lowest]
        counts += np.bincount((sizes * bins).astype(np.intp), minlength=bins + 1) / (
            1 + (top == left)
        )
    cuts, above = np.arange(bins + 1) / bins, counts[::-1].cumsum()[::-1]
    holds = special.betainc((n - 2) / 2, 0.5, 1 - cuts**2) <= fdr * above / (p * (p - 1) / 2)
    return degrees(values, float(cuts[holds.argmax()]), side)


def pairwise(values: np.ndarray, rho: float, side: int) -> np.ndarray:
    """With missing values: six products a tile, and a threshold for each number of samples."""
    n, p = values.shape
    present = (~np.isnan(values)).astype(np.float32).T
    x = np.nan_to_num(values - np.nanmean(values, axis=0)).astype(np.float32).T
    level = special.betainc((n - 2) / 2, 0.5, 1 - rho**2)
    limits = np.append([2, 2, 2], _rho_at(level, np.arange(3, n + 1)) ** 2).astype(np.float32)
    squares, degree = x * x, np.zeros(p, np.int64)
    for top, left, products in tiles(x, None, side):
        a, b = slice(top, top + side), slice(left, left + side)
        m, sum_a, sum_b = present[a] @ present[b].T, x[a] @ present[b].T, present[a] @ x[b].T
        spread = (squares[a] @ present[b].T - sum_a**2 / m) * (
            present[a] @ squares[b].T - sum_b**2 / m
        )
        passed = (products - sum_a * sum_b / m) ** 2 > limits[m.astype(np.intp)] * spread
        if top == left:
            np.fill_diagonal(passed, False)
        _count(degree, top, left, passed)
    return degree


def _faiss_index(values: np.ndarray) -> tuple[Any, np.ndarray]:
    import faiss

    units = np.ascontiguousarray(standardise(values))
    index = faiss.IndexFlatIP(units.shape[1])
    index.add(units)
    return index, units


def faiss_neighbours(values: np.ndarray, k: int) -> np.ndarray:
    """For one sign only, which is half of the job."""
    index, units = _faiss_index(values)
    return index.search(units, k + 1)[1]


def faiss_degrees(values: np.ndarray, rho: float) -> np.ndarray:
    """Range search is one-sided, so each variable is looked up with both signs."""
    index, units = _faiss_index(values)
    return (
        sum(np.diff(index.range_search(sign * units, rho)[0].astype(int)) for sign in (1, -1)) - 1
    )


def corrcoef_degrees(values: np.ndarray, rho: float) -> np.ndarray:
    r = np.corrcoef(values, rowvar=False)
    return (np.abs(r, out=r) > rho).sum(axis=1) - 1
