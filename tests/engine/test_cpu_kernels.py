"""What each fused CPU kernel skips or only counts, and when it is used."""

import numpy as np
import pytest

from gpuscreen.engine.collectors import Collector, CountOnly, Strongest
from gpuscreen.engine.graph import Degrees
from gpuscreen.engine.kernels.base import Problem
from gpuscreen.engine.kernels.cpu import choice, clustering, cones, listing, narrow, wide
from gpuscreen.engine.scan import scan
from gpuscreen.engine.tiles import Thresholds
from gpuscreen.engine.vectors import Vectors
from tests.support.scans import assert_exact, awkward, near, needs_fused, normalised

pytestmark = needs_fused


def noise(count, dimension, seed=0):
    return normalised(np.random.default_rng(seed).normal(size=(count, dimension)))


def with_factors(rng, count, dimension):
    shared = rng.normal(size=(count, 3)) @ rng.normal(size=(3, dimension))
    return normalised(rng.normal(size=(count, dimension)) + shared / 2)


@pytest.mark.parametrize("dimension", [100, 128, 129, 700])
def test_sums_in_16_bits_do_not_wrap_around(dimension):
    # Copies and opposites have the largest products, and these are all in one block.
    rng, vectors = np.random.default_rng(0), np.zeros((90, dimension))
    vectors[:, -100:] = rng.choice([-1.0, 1.0], (30, 100)).repeat(3, axis=0)
    vectors[::3] *= -1
    assert_exact(normalised(vectors), None, 0.99, narrow.NarrowKernel)


def test_many_sparse_counts_are_not_left_to_the_narrow_kernel():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.0002, 0.2, 200)[:, None], (200, 30_000)).astype(float)
    counts[:, 0] += 1
    vectors = Vectors.copy_of(normalised(counts - counts.mean(axis=1, keepdims=True)))
    kernel = choice.fused_cpu_kernel(Problem.uniform(vectors, vectors, 0.05))
    assert isinstance(kernel, wide.WideKernel)


@pytest.mark.parametrize("seed", range(10))
def test_cones_rule_out_no_edge(seed, monkeypatch):
    monkeypatch.setattr(cones.ConeKernel, "side", 1_152)
    monkeypatch.setattr(clustering, "cone_size", lambda _: (1 + seed % 3) * clustering.PANEL)
    rng = np.random.default_rng(seed)
    dimension, threshold = int(rng.choice([3, 6, 12, 19, 40])), rng.choice([0.9, 0.97, 0.9999])
    vectors = np.vstack([near(rng, threshold, 2_400, dimension), awkward(rng, 200, dimension)])
    assert_exact(vectors, None, threshold, cones.ConeKernel)
    assert_exact(vectors[:701], vectors[701:], threshold, cones.ConeKernel)


@pytest.mark.parametrize("seed", range(4))
def test_cones_keep_edges_that_lead_straight_away_from_an_axis(seed):
    # The bound is tight when axis, member and row lie on one great circle, as all do in a plane.
    rng = np.random.default_rng(seed)
    plane = np.linalg.qr(rng.normal(size=(2 + 5 * seed, 2)))[0].T
    angles, edge = rng.uniform(0, 2 * np.pi, 700), np.arccos(0.98) - 1e-9
    rows, columns = (
        np.column_stack([np.cos(a), np.sin(a)]) @ plane
        for a in (np.concatenate([angles + edge, angles - edge]), angles)
    )
    assert_exact(rows, columns, 0.98, cones.ConeKernel)


def test_cones_resume_across_bands_of_rows_and_full_batches():
    assert_exact(noise(cones.BAND + 300, 4), noise(700, 4, 1), 0.8, cones.ConeKernel)


class Listed(Collector):
    """Sees the pairs that are listed, and wants only the weakest."""

    def __init__(self, above):
        self.above, self.sizes = above, []

    def add(self, pairs, tile):
        self.sizes += np.abs(pairs.r).tolist()

    def count_only(self, tile):
        return CountOnly(lambda: 1.0, lambda *counts: None, self.above)


@pytest.mark.parametrize("seed", range(12))
def test_only_unwanted_edges_are_counted_without_listing(seed, monkeypatch):
    monkeypatch.setattr(wide, "GROUPS_PER_SIDE", 1)
    rng = np.random.default_rng(seed)
    dimension, within = int(rng.choice([7, 30, 57, 200])), seed % 2 == 0
    rows = np.vstack([with_factors(rng, 1_000, dimension), near(rng, 0.3, 300, dimension)])
    rows[rng.integers(1_300, size=40)] = rows[:40] * rng.choice([-1, 1], (40, 1))
    columns = rows if within else np.vstack([with_factors(rng, 500, dimension), rows[:311]])
    bounds = [(0, 9, int(rng.integers(100, 700)), len(side)) for side in (rows, columns)]
    bounds[1] = bounds[not within]
    values = np.array([[0.3, 0.1, 0.5], [0.1, 0.3, 0.35], [0.5, 0.35, 0.3]])
    degrees = Degrees(bounds[0], None if within else bounds[1])
    strongest, listed = Strongest(500, floor=0.7), Listed(above=0.32)
    scan(
        Vectors.copy_of(rows),
        None if within else Vectors.copy_of(columns),
        Thresholds(*bounds, values),
        [degrees, strongest, listed],
        kernel=wide.WideKernel,
        threads=2,
    )

    classes = [np.repeat(range(3), np.diff(side)) for side in bounds]
    sizes = np.abs(rows @ columns.T.copy()).round(13) * (1 - np.eye(1_300) if within else 1)
    sizes *= sizes > values[np.ix_(*classes)]
    for links, table, labels in (
        (degrees.rows, sizes, classes[1]),
        (degrees.columns, sizes.T, classes[0]),
    ):
        for label, tally in enumerate(links):
            among = table * (labels == label)
            assert np.array_equal(tally["degree"], np.count_nonzero(among, axis=1))
            assert among[range(len(table)), tally["partner"]] == pytest.approx(
                among.max(1), abs=2e-13
            )
    edges = np.sort(np.triu(sizes) if within else sizes, None)[::-1]
    assert np.abs(strongest.pairs().r) == pytest.approx(edges[edges > 0.7][:500], abs=2e-13)
    assert sum(size <= 0.32 for size in listed.sizes) == np.count_nonzero(edges[edges <= 0.32])
    assert len(listed.sizes) < np.count_nonzero(edges) * 0.7


def test_a_full_batch_is_resumed_without_counting_twice():
    vectors = np.tile(noise(3, 9), (400, 1))  # Every edge ties for the strongest, so is listed.
    degrees = Degrees((0, 1_200))
    scan(Vectors.copy_of(vectors), None, 0.99, [degrees], kernel=wide.WideKernel)
    assert degrees.rows["degree"].tolist() == [[399] * 1_200]
    assert 2 * listing.BATCH < 600 * 399


@pytest.mark.parametrize(
    ("values", "threshold", "expected"),
    [
        (lambda: noise(20_000, 19), 0.95, cones.ConeKernel),
        (lambda: noise(1_500, 19), 0.95, narrow.NarrowKernel),
        (lambda: noise(20_000, 60), 0.81, narrow.NarrowKernel),
        (lambda: with_factors(np.random.default_rng(0), 3_000, 100), 0.4, wide.WideKernel),
        (lambda: noise(300, 30_000), 0.03, wide.WideKernel),
    ],
)
def test_the_kernel_suits_the_problem(values, threshold, expected):
    vectors = Vectors.copy_of(values())
    thresholds = Thresholds.uniform(threshold, len(vectors), len(vectors))
    problem = Problem(vectors, vectors, thresholds, upper_only=True, wanted_above=1)
    assert type(choice.fused_cpu_kernel(problem)) is expected
