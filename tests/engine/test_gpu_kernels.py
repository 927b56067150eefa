"""The GPU kernels through the real scan, against float64 brute force."""

import numpy as np
import pytest

from gpuscreen.engine import confirm
from gpuscreen.engine.collectors import Strongest
from gpuscreen.engine.graph import Degrees
from gpuscreen.engine.kernels import base, blas
from gpuscreen.engine.scan import scan
from gpuscreen.engine.self_check import check_kernel
from gpuscreen.engine.tiles import Thresholds, Tile
from gpuscreen.engine.vectors import Vectors
from tests.support import fake_cupy
from tests.support.gpu import REAL_CUPY, best_cupy, needs_fused


@pytest.fixture
def cupy():
    with best_cupy() as module:
        yield module


@pytest.fixture
def gpu():
    from gpuscreen.engine.kernels import gpu  # Only after `tests.support.gpu` has set up Triton.

    return gpu


@pytest.fixture(params=["blas", pytest.param("fused", marks=needs_fused)])
def kernel(request):
    if request.param == "blas":
        return blas.BlasKernel
    return request.getfixturevalue("gpu").FusedGpuKernel


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def random_vectors(count, dimension, seed=0):
    return unit(np.random.default_rng([seed, count]).standard_normal((count, dimension)))


def partners(rows, r):
    """For each row, a unit vector whose product with it is r."""
    other = random_vectors(*rows.shape, seed=99)
    aside = unit(other - rows * np.sum(rows * other, axis=1, keepdims=True))
    return r[:, None] * rows + np.sqrt(1 - r[:, None] ** 2) * aside


def with_side(kernel, side):
    class SmallTiles(kernel):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.side = side

    return SmallTiles


def scanned(xp, kernel, rows, columns, thresholds):
    vectors = [None if v is None else Vectors.copy_of(xp.asarray(v)) for v in (rows, columns)]
    edges = Strongest(None)
    scan(*vectors, thresholds, [edges], kernel=kernel)
    return edges.pairs()


def assert_exact(xp, kernel, rows, columns, thresholds):
    """Compare with brute force, and return the number of edges."""
    r = rows @ (rows if columns is None else columns).T
    cuts = thresholds
    if isinstance(thresholds, Thresholds):
        cuts = np.repeat(thresholds.values, np.diff(thresholds.row_bounds), axis=0)
        cuts = np.repeat(cuts, np.diff(thresholds.column_bounds), axis=1)
    passes = np.abs(r) > cuts
    if columns is None:
        passes = np.triu(passes, 1)

    edges = scanned(xp, kernel, rows, columns, thresholds)
    order = np.lexsort((edges.j, edges.i))
    np.testing.assert_array_equal((edges.i[order], edges.j[order]), np.nonzero(passes))
    np.testing.assert_allclose(edges.r[order], r[passes], rtol=0, atol=1e-12)
    return len(order)


@pytest.mark.parametrize(
    ("rows", "columns", "dimension"),
    [
        (2, None, 1),
        (127, None, 2),
        (128, None, 32),
        (129, None, 33),
        (257, None, 64),
        (140, None, 65),
        (130, None, 1_001),
        (1, 1, 1),
        (1, 300, 19),
        (300, 1, 128),
        (129, 255, 31),
        (3, 4_300, 7),  # Wider than one program of the first pass.
    ],
)
def test_awkward_shapes(cupy, kernel, rows, columns, dimension):
    others = columns and random_vectors(columns, dimension, seed=1)
    threshold = min(1.5 / dimension**0.5, 0.9)
    assert assert_exact(cupy, kernel, random_vectors(rows, dimension), others, threshold)


@pytest.mark.parametrize("seed", range(6))
def test_random_problems_with_duplicates_outliers_and_zeros(cupy, kernel, seed):
    random = np.random.default_rng(seed)
    count, dimension = random.integers(20, 330), random.integers(3, 150)
    values = unit(random.standard_cauchy((count, dimension)))
    values[random.integers(count, size=8)] = values[:8] * random.choice([-1, 1], (8, 1))
    values[random.integers(count)] = 0
    small = with_side(kernel, random.integers(100, 300))
    columns = values[::-1][: count // 2] if seed % 2 else None
    assert assert_exact(cupy, small, values, columns, random.uniform(0.2, 0.99))


@pytest.mark.parametrize("cross", [False, True])
def test_class_thresholds_with_unaligned_bounds(cupy, kernel, cross):
    bounds = (0, 1, 134, 301)
    values = np.array([[0.3, 0.2, 1.0], [0.2, 0.7, 0.5], [1.0, 0.5, 0.35]])
    columns = random_vectors(150, 20, seed=1) if cross else None
    thresholds = Thresholds(bounds, (0, 13, 13, 150) if cross else bounds, values)
    assert assert_exact(cupy, kernel, random_vectors(301, 20), columns, thresholds)


def marginal_pairs(dimension, threshold, count=120):
    """Rows and their partners, of which every other one passes, by a hair."""
    rows = random_vectors(count, dimension)
    r = (threshold + 1e-11 * np.resize([1, -1], count)) * np.resize([1, 1, -1, -1], count)
    return rows, partners(rows, r)


@pytest.mark.parametrize("dimension", [19, 63, 500])
def test_pairs_just_either_side_of_the_threshold(cupy, kernel, dimension):
    rows, columns = marginal_pairs(dimension, 0.95)
    assert assert_exact(cupy, kernel, rows, columns, 0.95) == 60
    assert assert_exact(cupy, kernel, np.vstack([rows, columns]), None, 0.95) == 60


@needs_fused
@pytest.mark.parametrize("dimension", [19, 500])
def test_pairs_either_side_of_the_threshold_are_counted_rightly(cupy, gpu, monkeypatch, dimension):
    monkeypatch.setattr(gpu.FusedGpuKernel, "count_from", 0)
    rows = random_vectors(120, dimension)
    r = 0.95 + np.geomspace(1e-11, 1e-3, 120) * np.resize([1, -1], 120)
    columns = partners(rows, r)
    # Copies give both ends a stronger pair, so that the marginal one need only be counted.
    values = np.vstack([rows, columns, rows, columns])
    degrees = Degrees((0, len(values)))
    scan(Vectors.copy_of(cupy.asarray(values)), None, 0.95, [degrees], kernel=gpu.FusedGpuKernel)
    np.testing.assert_array_equal(degrees.rows["degree"][0], np.resize([3, 1], len(values)))


@needs_fused
def test_pairs_are_lost_without_the_margin(cupy, gpu, monkeypatch):
    monkeypatch.setattr(base, "margin", lambda *errors: 0.0)
    edges = scanned(cupy, gpu.FusedGpuKernel, *marginal_pairs(19, 0.95), 0.95)
    assert len(edges.r) < 50
    with pytest.raises(ArithmeticError, match=r"[1-9]\d* pairs missed"):
        check_kernel(gpu.FusedGpuKernel, cupy, [31])


@needs_fused
def test_the_margin_covers_coordinates_that_float16_rounds_to_zero(cupy, gpu):
    # The spike is exact in float16, so all of the error lies in the subnormal range.
    spike = np.full((1, 4_096), 2.9e-8)
    spike[0, 0] = 1
    rows, columns = (Vectors.copy_of(cupy.asarray(v)) for v in (unit(spike), np.eye(1, 4_096)))
    screen = gpu.FusedGpuKernel(base.Problem.uniform(rows, columns, 0.5))
    assert screen.rows.error == pytest.approx(2.9e-8 * 4_095**0.5)
    assert screen.columns.error == 0


@needs_fused
def test_the_margin_is_about_a_thousandth(cupy, gpu):
    vectors = Vectors.copy_of(cupy.asarray(random_vectors(2_000, 31)))
    assert 3e-4 < gpu.FusedGpuKernel(base.Problem.uniform(vectors, vectors, 0.5)).margin < 1e-3


@needs_fused
def test_a_lone_pair_is_found_in_every_position_of_a_line_of_cells(cupy, gpu):
    row, columns = random_vectors(1, 30), random_vectors(34 * 128, 30, seed=1)
    columns[np.arange(0, 34, 3) * 128 + 127] = columns[31 * 128] = -row
    assert assert_exact(cupy, gpu.FusedGpuKernel, row, columns, 0.99) == 13


@needs_fused
@pytest.mark.parametrize("threshold", [0.0, 0.3])
def test_dense_graphs_come_in_bounded_batches(cupy, gpu, monkeypatch, threshold):
    monkeypatch.setattr(gpu, "VALUES_PER_ROUNDING", 1_000)
    monkeypatch.setattr(gpu, "CELLS_PER_LAUNCH", 4)
    monkeypatch.setattr(gpu, "WORDS_PER_BATCH", 300)
    values = random_vectors(300, 12)
    assert assert_exact(cupy, gpu.FusedGpuKernel, values, None, threshold) > 10_000
    vectors = Vectors.copy_of(cupy.asarray(values))
    tile = Tile(range(300), range(300), threshold, upper_only=True)
    screen = gpu.FusedGpuKernel(base.Problem.uniform(vectors, vectors, threshold))
    batches = list(screen.candidates(tile))
    assert max(len(i) for i, _ in batches) <= 300 * 32
    assert {positions.dtype for batch in batches for positions in batch} == {np.dtype(np.int32)}


def test_dense_graphs_across_batches_of_blas_and_of_confirming(cupy, monkeypatch):
    monkeypatch.setattr(blas, "BATCH", 5_000)
    monkeypatch.setattr(confirm, "VALUES_PER_CALL", 2_000)
    assert assert_exact(cupy, blas.BlasKernel, random_vectors(300, 12), None, 0.2) > 10_000


@needs_fused
@pytest.mark.skipif(REAL_CUPY is not None, reason="only the fake counts waits")
def test_the_host_waits_for_batches_of_tiles_and_not_for_each(cupy, gpu, monkeypatch):
    monkeypatch.setattr(gpu.FusedGpuKernel, "side", 16)
    rows, columns = random_vectors(16, 31), random_vectors(31 * 16, 31, seed=1)
    before = fake_cupy.meter.waits
    assert assert_exact(cupy, gpu.FusedGpuKernel, rows, columns, 0.95) == 0
    # Batches of 1, 2, 4, 8 and 16 tiles, after one wait for the rounding error of each side.
    assert fake_cupy.meter.waits - before == 2 + 2 * 5
    columns[[5, 40, 100, 495]] = rows[:4]
    assert assert_exact(cupy, gpu.FusedGpuKernel, rows, columns, 0.95) == 4


@needs_fused
def test_the_fused_kernel_runs_on_numpy_memory_in_the_interpreter(gpu):
    if REAL_CUPY is not None:
        pytest.skip("Triton is compiling for the GPU")
    assert assert_exact(np, gpu.FusedGpuKernel, random_vectors(150, 20), None, 0.5)


@pytest.mark.skipif(REAL_CUPY is None, reason="too large for the interpreter")
@pytest.mark.parametrize(("count", "dimension"), [(250_000, 31), (120_000, 299)])
def test_several_full_tiles_on_a_stream_of_the_callers(cupy, kernel, count, dimension):
    values = random_vectors(count, dimension)
    first, second = np.sort(np.random.default_rng(0).permutation(count)[:4_000].reshape(2, -1), 0)
    values[second] = partners(values[first], 0.98 + 1e-11 * np.resize([1, -1], 2_000))
    with cupy.cuda.Stream(non_blocking=True):
        edges = scanned(cupy, kernel, values, None, 0.98)
    assert sorted(zip(edges.i, edges.j, strict=True)) == sorted(
        zip(first[::2], second[::2], strict=True)
    )
