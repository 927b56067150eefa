"""The scan and its CPU kernels against float64 brute force."""

from dataclasses import replace

import numpy as np
import pytest

from gpuscreen.engine.collectors import Count, Relay, Strongest
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.graph import Components, Degrees, Smallest
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.blas import BlasKernel
from gpuscreen.engine.kernels.cpu.cones import ConeKernel
from gpuscreen.engine.scan import scan
from gpuscreen.engine.tiles import Thresholds, Tile
from gpuscreen.engine.vectors import Vectors
from tests.support.brute_force import pairs_where
from tests.support.scans import (
    CPU_KERNELS,
    assert_exact,
    awkward,
    found,
    near,
    needs_fused,
    normalised,
)

FUSED = [pytest.param(make, marks=needs_fused, id=name) for name, make in CPU_KERNELS.items()]


@pytest.fixture(params=[BlasKernel, *FUSED])
def kernel(request):
    return request.param


@pytest.mark.parametrize("seed", range(40))
def test_awkward_shapes_give_the_pairs_of_brute_force(kernel, seed):
    rng = np.random.default_rng(seed)
    dimension = int(rng.choice([2, 3, 4, 5, 15, 16, 17, 19, 33, 64, 127, 257, 700]))
    vectors = awkward(rng, int(rng.choice([2, 7, 47, 49, 385, 900])), dimension)
    threshold = rng.choice([0.003, 0.1, 0.5, 0.9, 0.999])
    assert_exact(vectors, None, threshold, kernel)
    cut = int(rng.integers(1, len(vectors)))
    assert_exact(vectors[:cut], vectors[cut:], threshold, kernel)


@pytest.mark.parametrize(
    ("dimension", "threshold"), [(4, 0.99), (19, 0.95), (128, 0.5), (2_100, 0.1)]
)
def test_pairs_just_either_side_of_the_threshold(kernel, dimension, threshold):
    assert_exact(
        near(np.random.default_rng(dimension), threshold, 600, dimension), None, threshold, kernel
    )


def test_without_the_margin_pairs_are_lost(kernel, monkeypatch):
    vectors = near(np.random.default_rng(0), 0.5, 1_000, 300)
    exact = len(found(vectors, None, 0.5, kernel).r)
    monkeypatch.setattr(base, "margin", lambda rows, columns, summing=0: 0.0 * (rows + columns))
    assert len(found(vectors, None, 0.5, kernel).r) < exact


@pytest.mark.parametrize("threshold", [-1e-3, -1.5])
def test_a_relay_gets_every_pair_under_a_negative_threshold(kernel, threshold):
    vectors = np.vstack([np.eye(6), awkward(np.random.default_rng(0), 94, 6)])
    relay = Relay(lambda pairs, _: pairs, [count := Count()])
    scan(Vectors.copy_of(vectors), None, threshold, [relay], kernel=kernel)
    assert count.total == 100 * 99 // 2


def test_dense_graphs_span_batches_and_tiles(kernel):
    vectors = awkward(np.random.default_rng(1), 2_500, 9)
    assert_exact(vectors, None, 0.4, kernel)


def test_each_pair_of_classes_has_its_own_threshold(kernel):
    vectors = awkward(np.random.default_rng(2), 1_200, 30)
    bounds = (0, 13, 13, 500, 1_200)
    values = np.array([[0.2, 0, 0.5, 1.0], [0, 0, 0, 0], [0.5, 0, 0.9, 0.4], [1.0, 0, 0.4, 0.7]])
    classes = np.repeat(range(4), np.diff(bounds))
    limits = np.where(values >= 1, 2, values)[np.ix_(classes, classes)]
    assert_exact(vectors, None, Thresholds(bounds, bounds, values), kernel, limits)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("threshold", [0.0, 0.4])
def test_a_one_sided_scan_finds_only_its_sign(kernel, sign, threshold):
    vectors = near(np.random.default_rng(5), threshold, 500, 21)
    passed = np.triu(sign * (vectors @ vectors.T.copy()) > threshold, 1)
    pairs = found(
        vectors, None, replace(Thresholds.uniform(threshold, 500, 500), sign=sign), kernel
    )
    assert sorted(zip(*pairs[:2], strict=True)) == sorted(pairs_where(passed))


def test_collectors_describe_the_graph(kernel):
    from scipy.sparse.csgraph import connected_components

    vectors = normalised(np.random.default_rng(3).normal(size=(1_500, 12)))
    products = vectors @ vectors.T.copy() - np.eye(1_500)
    passed = np.abs(products) > 0.87
    degrees, strongest = Degrees((0, 1_500)), Strongest(25)
    components, second = Components(1_500, 0), Smallest(1_500, 2)
    collectors = [degrees, strongest, components, second]
    scan(Vectors.copy_of(vectors), None, 0.87, collectors, kernel=kernel, threads=3)

    links, linked = degrees.rows[0], passed.any(axis=1)
    assert np.array_equal(links["degree"], passed.sum(axis=1))
    assert np.array_equal(links["partner"][linked], np.abs(products).argmax(axis=1)[linked])
    assert np.abs(strongest.pairs().r) == pytest.approx(np.sort(np.abs(products), None)[::-2][:25])
    assert second.values == pytest.approx(np.sort(np.where(passed, products, np.inf))[:, 1])
    labels = connected_components(passed)[1]
    assert np.array_equal(components.roots(), np.unique(labels, return_index=True)[1][labels])


def test_a_rising_floor_keeps_the_first_of_equal_pairs(kernel):
    vectors = Vectors.copy_of(np.tile(normalised(np.array([[1.0, 2, 3]])), (1_300, 1)))
    kept = Strongest(5)
    scan(vectors, None, 0.0, [kept], kernel=kernel, threads=2)
    assert pairs_where(np.arange(6)[None] > 0) == set(zip(*kept.pairs()[:2], strict=True))


def test_progress_counts_every_pair_and_can_cancel(kernel, monkeypatch):
    monkeypatch.setattr(ConeKernel, "side", 3_072)
    vectors = Vectors.copy_of(normalised(np.random.default_rng(4).normal(size=(6_000, 400))))
    seen = []
    scan(vectors, None, 0.9, [Strongest(1)], kernel=kernel, progress=lambda *now: seen.append(now))
    assert seen == sorted(seen)
    assert seen[-1] == (6_000 * 5_999 // 2,) * 2

    def cancel(done, total):
        if done:
            raise KeyboardInterrupt(done < total)

    with pytest.raises(KeyboardInterrupt, match="True"):
        scan(vectors, None, 0.9, [Strongest(1)], kernel=kernel, progress=cancel)


@pytest.mark.parametrize("seed", range(20))
def test_blocks_and_their_quarters_hold_every_pair_once_at_its_own_threshold(seed):
    random, within = np.random.default_rng(seed), seed % 2 == 0
    rows, columns = ([0, *np.sort(random.integers(1, 40, 3)).tolist()] for _ in range(2))
    columns = rows if within else columns
    values = random.choice([0.2, 0.5, 0.7, 1], (3, 3))
    expected = np.repeat(np.repeat(values, np.diff(rows), 0), np.diff(columns), 1)
    expected[expected == 1] = 0
    found = np.zeros_like(expected)
    for block in Thresholds(rows, columns, values).blocks(int(random.integers(2, 30)), within):
        for part in block.quarters():
            for tile in part.thresholds.tiles(4, 4, part.upper_only, band=2):
                tile = tile.moved(*part.corner)
                found[np.ix_(tile.rows, tile.columns)] += tile.threshold
    np.testing.assert_array_equal(*(np.triu(x, 1) if within else x for x in (found, expected)))


def test_among_a_flood_of_ties_the_first_pairs_are_kept():
    i, j = (x.astype(np.int32) for x in np.triu_indices(60, 1))
    kept, tile = Strongest(25), Tile(range(60), range(60), 0.5, upper_only=True)
    for batch in np.array_split(np.random.default_rng(0).permutation(len(i)), 40):
        kept.add(Pairs(i[batch], j[batch], np.ones(len(batch))), tile)
    np.testing.assert_array_equal(kept.pairs()[:2], (i[:25], j[:25]))
